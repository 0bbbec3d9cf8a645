use controller_proto::{RequestError as E, Shortage, StopBlocker, TopicRef};
use replica_fsm::{BrokerId, IsrRefusal, PlacementError, Violation};
use wire::messages::{DeleteTopicState, DeleteTopicsRequest};

use crate::support::{Script, TOPIC_ID, at, name};

#[tokio::test]
async fn each_refusal_has_kafkas_code_and_our_message() {
    let (topic, partition, broker) = (|| name("t"), || at("t", 0), BrokerId(4));
    let placement = |cause| E::Placement { topic: topic(), cause };
    let shortage =
        Shortage { used: 9, limit: 8, quota: 10, is_quota_assumed: true, needs_defrag: false };
    let cases = [
        (E::NotController, 41),
        (E::Overloaded, 89),
        (E::Store("it is full".into()), -1),
        (E::UnknownTopic(TopicRef::Name(topic())), 3),
        (E::UnknownTopic(TopicRef::Id(TOPIC_ID)), 100),
        (E::UnknownPartition(partition()), 3),
        (E::TopicExists(topic()), 36),
        (E::NameStillInUse(topic()), 36),
        (E::NameCollides { topic: topic(), other: topic() }, 17),
        (E::NameReserved(topic()), 42),
        (E::BeingDeleted(topic()), 17),
        (E::DeletionDisabled(topic()), 73),
        (E::TopicFrozen(topic()), 17),
        (E::TooFewPartitions { topic: topic(), asked: 0, least: 1 }, 37),
        (E::TooLarge { topic: topic(), limit: 1 }, 44),
        (E::TooManyPartitions { topic: topic(), limit: 1 }, 44),
        (E::NoSpaceForPartitions { topic: topic(), count: 1, shortage }, 44),
        (E::NoSpaceForMove { partition: partition(), shortage }, 44),
        (E::NoSpaceForPlan(shortage), 44),
        (placement(PlacementError::BadFactor), 38),
        (placement(PlacementError::TooFewBrokers { factor: 3, live: 1 }), 38),
        (placement(PlacementError::MissingRack(broker)), 39),
        (E::UnevenAssignment { topic: topic(), lists: 1, length: 1 }, 39),
        (E::BrokerNotLive { partition: partition(), broker }, 39),
        (E::ReassignmentInProgress(topic()), 60),
        (E::NoReassignment(partition()), 85),
        (E::WouldLoseRecords(partition()), 39),
        (E::WouldFallUnderMinIsr { partition: partition(), in_sync: 1, least: 2 }, 39),
        (E::BrokerDrained { partition: partition(), broker }, 39),
        (E::TooFewUndrained { topic: topic(), factor: 3, live: 2, drained: broker }, 38),
        (E::StillDraining(broker), 60),
        (E::NoPlan, 85),
        (E::PlanInvalid("it is bad"), 42),
        (E::PlanStale(partition()), 95),
        (E::CannotStop { broker, blocker: Box::new(StopBlocker::LastCandidate) }, 19),
        (E::NotEmptied(broker), 42),
        (E::NoAutopilot, 42),
        (E::ElectionNotNeeded(partition()), 84),
        (E::PreferredNotAvailable(partition()), 80),
        (E::NoReplicaAvailable(partition()), 83),
        (E::InvalidConfig { topic: topic(), name: "x".into(), cause: "no" }, 40),
        (E::UnknownBroker(broker), 8),
        (E::StaleBrokerEpoch(broker), 77),
        (IsrRefusal::Ahead.into(), 41),
        (IsrRefusal::Fenced.into(), 74),
        (IsrRefusal::Outdated.into(), 95),
        (IsrRefusal::Invalid(Violation::EmptyIsr).into(), 42),
        (IsrRefusal::BadRecovery.into(), 42),
        (IsrRefusal::Ineligible(broker).into(), 107),
    ];
    let node = Script::start(1).await;
    let request = DeleteTopicsRequest {
        topics: vec![DeleteTopicState { name: Some("t".into()), ..Default::default() }],
        timeout_ms: 60_000,
        ..Default::default()
    };
    for (error, code) in cases {
        node.always(Err(error.clone()));
        let result = node.ask(&request, 6).await.responses.remove(0);
        assert_eq!((result.error_code.0, result.error_message), (code, Some(error.to_string())));
    }
}

#[tokio::test]
async fn a_client_older_than_quotas_hears_of_overload_in_a_code_that_it_retries() {
    let node = Script::start(1).await;
    node.always(Err(E::Overloaded));
    let request = DeleteTopicsRequest { topic_names: vec!["t".into()], ..Default::default() };
    for (version, code) in [(4, 7), (5, 89)] {
        assert_eq!(node.ask(&request, version).await.responses[0].error_code.0, code);
    }
}
