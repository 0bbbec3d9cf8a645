use std::time::Duration;

use controller_proto::{Outcome, PartitionInfo, Request, RequestError, Response, TopicRef};
use kafka_api::{Admin, AdminError, ErrorCode, NewTopic};
use replica_fsm::ElectionType;

use crate::support::{
    Script, TOPIC_ID, announce, at, cluster, name, partition, replicas, soon, success, tell, until,
};

/// Node 1 stores `effect` and suffers `fault` before it can answer. Node 2 takes over.
fn fail_over(
    nodes: &[Script; 3],
    fault: fn(&Script),
    effect: Vec<PartitionInfo>,
    retry: Outcome,
) -> Admin {
    let all = nodes.clone();
    nodes[0].decides(move |_| {
        fault(&all[0]);
        tell(&all[1..], effect.clone());
        announce(&all[1..], 2, 2);
        None
    });
    nodes[1].always(retry);
    Admin::new([nodes[0].endpoint()])
}

fn two_partitions() -> Vec<PartitionInfo> {
    vec![partition("t", 0, 1, 0), partition("t", 1, 1, 0)]
}

#[tokio::test]
async fn a_create_that_meets_its_own_topic_is_done() {
    for fault in [Script::kill, Script::freeze] {
        let exists = Err(RequestError::TopicExists(name("t")));
        let admin = fail_over(&cluster().await, fault, two_partitions(), exists);
        let created = admin.create_topic(NewTopic::spread("t", 2, 3)).await.unwrap();
        assert_eq!(
            (created.id, created.partitions, created.replication_factor),
            (Some(TOPIC_ID), 2, 3)
        );
    }
}

#[tokio::test]
async fn a_create_that_asks_for_the_defaults_as_kafka_does_meets_its_own_topic_too() {
    let exists = Err(RequestError::TopicExists(name("t")));
    let admin = fail_over(&cluster().await, Script::kill, two_partitions(), exists);
    let created = admin.create_topic(NewTopic::spread("t", -1, -1)).await.unwrap();
    assert_eq!((created.partitions, created.replication_factor), (2, 3));
}

#[tokio::test]
async fn a_create_that_meets_another_topic_is_not() {
    let exists = || Err(RequestError::TopicExists(name("t")));
    let admin = fail_over(&cluster().await, Script::kill, two_partitions(), exists());
    let error = admin.create_topic(NewTopic::spread("t", 5, 3)).await.unwrap_err();
    assert!(matches!(
        error,
        AdminError::RetryRefused { code: ErrorCode::TOPIC_ALREADY_EXISTS, .. }
    ));

    let nodes = cluster().await;
    tell(&nodes, two_partitions());
    let admin = fail_over(&nodes, Script::kill, Vec::new(), exists());
    let error = admin.create_topic(NewTopic::spread("t", 2, 3)).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::TOPIC_ALREADY_EXISTS);
}

#[tokio::test]
async fn a_delete_is_retried_by_id_and_done_if_that_is_gone() {
    let nodes = cluster().await;
    tell(&nodes, two_partitions());
    let gone = Err(RequestError::UnknownTopic(TopicRef::Id(TOPIC_ID)));
    fail_over(&nodes, Script::kill, Vec::new(), gone).delete_topic("t").await.unwrap();
    assert_eq!(nodes[1].take_requests(), [Request::DeleteTopic(TopicRef::Id(TOPIC_ID))]);

    let never_there = Err(RequestError::UnknownTopic(TopicRef::Name(name("t"))));
    let admin = fail_over(&cluster().await, Script::kill, Vec::new(), never_there);
    let error = admin.delete_topic("t").await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[tokio::test]
async fn growth_that_meets_its_own_partitions_is_done() {
    let nodes = cluster().await;
    tell(&nodes, [partition("t", 0, 1, 0)]);
    let too_few = Err(RequestError::TooFewPartitions { topic: name("t"), asked: 2, least: 3 });
    let admin = fail_over(&nodes, Script::kill, two_partitions(), too_few);
    assert_eq!(admin.add_partitions_on("t", 2, [[1, 2, 3]]).await, Ok(()));
}

#[tokio::test]
async fn a_cancellation_is_done_only_where_the_move_did_not_end_first() {
    let nodes = cluster::<2>().await;
    let moving = replicas(&[1]).towards(&replicas(&[2]));
    let all = nodes.clone();
    nodes[0].decides(move |request| {
        if *request == Request::ListReassignments {
            return Some(Ok(Response::Moves([0, 1].map(|n| (at("t", n), moving.clone())).into())));
        }
        let rest = |n, on| {
            let mut info = partition("t", n, on, 1);
            info.assignment = replicas(&[on]);
            info
        };
        tell(&all, [rest(0, 1), rest(1, 2)]);
        announce(&all, 2, 2);
        Some(Err(RequestError::NotController))
    });
    nodes[1].always(Err(RequestError::NoReassignment(at("t", 0))));
    let admin = Admin::new([nodes[0].endpoint()]);
    let results = admin.cancel_reassignments([at("t", 0), at("t", 1)]).await.unwrap();
    let codes: Vec<_> = results.into_values().map(|it| it.map_err(|it| it.code())).collect();
    assert_eq!(codes, [Ok(()), Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)]);
}

#[tokio::test]
async fn a_batch_asks_the_successor_only_for_what_is_left() {
    let nodes = cluster::<2>().await;
    let all = nodes.clone();
    nodes[0].decides(move |request| match request {
        Request::ListPartitions => {
            let listed = two_partitions().into_iter().map(|it| (it.partition, it.assignment));
            Some(Ok(Response::Partitions(listed.collect())))
        }
        Request::Elect { partition, .. } if *partition == at("t", 0) => Some(Ok(Response::Done)),
        _ => {
            announce(&all[1..], 2, 2);
            Some(Err(RequestError::NotController))
        }
    });
    nodes[1].always(Ok(Response::Done));
    let results =
        Admin::new([nodes[0].endpoint()]).elect_all(ElectionType::Preferred).await.unwrap();
    assert_eq!(results, [(at("t", 0), Ok(())), (at("t", 1), Ok(()))].into());
    let rest = Request::Elect { partition: at("t", 1), election_type: ElectionType::Preferred };
    assert_eq!(nodes[1].take_requests(), [rest]);
}

#[tokio::test]
async fn frozen_and_dead_bootstrap_nodes_are_passed_over() {
    let nodes = cluster::<3>().await;
    nodes[0].freeze();
    nodes[1].kill();
    nodes[2].decides(|request| Some(Ok(success(request))));
    announce(&nodes[2..], 3, 2);
    assert_eq!(Admin::new(nodes.iter().map(Script::endpoint)).delete_topic("t").await, Ok(()));
}

#[tokio::test]
async fn a_search_that_waits_for_a_frozen_controller_finds_its_successor() {
    let nodes = cluster::<3>().await;
    nodes[0].freeze();
    nodes[2].decides(|request| Some(Ok(success(request))));
    let hour = Duration::from_hours(1);
    let admin = Admin::new([nodes[1].endpoint()]).with_timeout(hour).with_patience(hour);
    let fail_over = async {
        until(|| nodes[2].answered() > 0).await;
        announce(&nodes[1..], 3, 2);
    };
    let (deleted, ()) = soon(async { tokio::join!(admin.delete_topic("t"), fail_over) }).await;
    assert_eq!(deleted, Ok(()));
}

#[tokio::test]
async fn a_timeout_says_whether_the_change_may_have_been_made() {
    let [node] = cluster().await;
    let admin = Admin::new([node.endpoint()]).with_timeout(Duration::from_secs(1));
    node.decides(|_| None);
    let error = admin.delete_topic("t").await.unwrap_err();
    let was_sent = !node.take_requests().is_empty();
    assert_eq!((error.code(), error.outcome_unknown()), (ErrorCode::REQUEST_TIMED_OUT, was_sent));

    node.edit(|metadata| metadata.controller = None);
    let error = admin.delete_topic("t").await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (ErrorCode::REQUEST_TIMED_OUT, false));
}
