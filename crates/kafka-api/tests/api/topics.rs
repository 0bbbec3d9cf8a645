use controller_proto::{Layout, Request, RequestError, TopicRef};
use kafka_api::ErrorCode;
use wire::Uuid;
use wire::messages::*;

use crate::support::{TOPIC_ID, cluster, name, replicas};

fn topic(name: &str, counts: (i32, i16), lists: &[(i32, &[i32])]) -> CreatableTopic {
    let list = |&(partition_index, ids): &(i32, &[i32])| CreatableReplicaAssignment {
        partition_index,
        broker_ids: ids.into(),
        ..Default::default()
    };
    CreatableTopic {
        name: name.into(),
        num_partitions: counts.0,
        replication_factor: counts.1,
        assignments: lists.iter().map(list).collect(),
        ..Default::default()
    }
}

#[tokio::test]
async fn every_version_creates_the_good_topics_among_bad_ones() {
    let [node] = cluster().await;
    let valueless = CreatableTopicConfig { name: "x".into(), value: None, ..Default::default() };
    let (topics, codes): (Vec<_>, Vec<_>) = [
        (topic("twice", (1, 1), &[]), 42),
        (topic("spread", (2, -1), &[]), 0),
        (topic("twice", (1, 1), &[]), 42),
        (topic("a b", (1, 1), &[]), 17),
        (topic("both", (1, 1), &[(0, &[1])]), 42),
        (topic("gap", (-1, -1), &[(0, &[1]), (2, &[1])]), 39),
        (topic("repeat", (-1, -1), &[(0, &[1, 1])]), 39),
        (CreatableTopic { configs: vec![valueless], ..topic("null", (1, 1), &[]) }, 40),
        (topic("placed", (-1, -1), &[(1, &[2]), (0, &[1])]), 0),
    ]
    .into_iter()
    .unzip();
    let request = CreateTopicsRequest { topics, ..Default::default() };
    let create = |topic, layout| Request::CreateTopic {
        topic: name(topic),
        layout,
        config: Vec::new(),
        validate_only: false,
    };
    let expected = [
        create("spread", Layout::Spread { partitions: Some(2), replication_factor: None }),
        create("placed", Layout::Explicit(vec![replicas(&[1]), replicas(&[2])])),
    ];
    for version in 0..=7 {
        let results = node.ask(&request, version).await.topics;
        assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), codes);
        assert_eq!(results[1].topic_id == Uuid(TOPIC_ID.0), version == 7);
        assert_eq!(node.take_requests(), expected);
    }
}

#[tokio::test]
async fn a_request_that_will_not_wait_is_carried_out_and_hears_of_a_refusal() {
    let [node] = cluster().await;
    node.always(Err(RequestError::TopicExists(name("t"))));
    for timeout_ms in [0, -1] {
        let topics = vec![topic("t", (1, 1), &[])];
        let request = CreateTopicsRequest { topics, timeout_ms, ..Default::default() };
        let response = node.ask(&request, 4).await;
        assert_eq!(response.topics[0].error_code, ErrorCode::TOPIC_ALREADY_EXISTS);
    }
}

#[tokio::test]
async fn a_slow_controller_times_out_only_the_items_that_reached_it() {
    let [node] = cluster().await;
    node.decides(|_| None);
    let topics = vec![topic("t", (1, 1), &[]), topic("", (1, 1), &[])];
    let request = CreateTopicsRequest { topics, timeout_ms: 1, ..Default::default() };
    let codes: Vec<_> = node.ask(&request, 7).await.topics.iter().map(|it| it.error_code).collect();
    assert_eq!(codes, [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::INVALID_TOPIC_EXCEPTION]);
    assert_eq!(node.take_requests().len(), 1);
}

#[tokio::test]
async fn a_topic_is_deleted_by_name_or_by_id_but_not_both() {
    let [node] = cluster().await;
    let (id, zero) = (Uuid(TOPIC_ID.0), Uuid::ZERO);
    let topics = [(None, id), (Some("a"), id), (None, zero), (Some("b"), zero), (Some("b"), zero)];
    let topics = topics.map(|(name, topic_id)| DeleteTopicState {
        name: name.map(Into::into),
        topic_id,
        ..Default::default()
    });
    let request = DeleteTopicsRequest { topics: topics.into(), ..Default::default() };
    let results = node.ask(&request, 6).await.responses;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [0, 42, 42, 42, 42]);
    assert_eq!(results[0].name.as_deref(), Some("orders"));
    assert_eq!(node.take_requests(), [Request::DeleteTopic(TopicRef::Id(TOPIC_ID))]);

    node.always(Err(RequestError::DeletionDisabled(name("a"))));
    let request = DeleteTopicsRequest { topic_names: vec!["a".into()], ..Default::default() };
    for (version, code) in [(1, 42), (3, 73)] {
        assert_eq!(node.ask(&request, version).await.responses[0].error_code.0, code);
    }
}

#[tokio::test]
async fn partitions_are_added_to_each_sound_entry() {
    let [node] = cluster().await;
    let topics = [("a", Some(2)), ("b", Some(-2)), ("c", None), ("c", None), ("?", None)];
    let topics = topics.map(|(name, broker)| CreatePartitionsTopic {
        name: name.into(),
        count: 5,
        assignments: broker.map(|id| {
            vec![CreatePartitionsAssignment { broker_ids: vec![id], ..Default::default() }]
        }),
        ..Default::default()
    });
    let request = CreatePartitionsRequest {
        topics: topics.into(),
        validate_only: true,
        ..Default::default()
    };
    let results = node.ask(&request, 0).await.results;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [0, 39, 42, 42, 3]);
    let assignments = Some(vec![replicas(&[2])]);
    let expected =
        Request::AddPartitions { topic: name("a"), total: 5, assignments, validate_only: true };
    assert_eq!(node.take_requests(), [expected]);
}
