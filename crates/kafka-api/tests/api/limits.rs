//! Requests that ask for far more than their size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use controller_proto::{ConfigEdit, Request, Response};
use futures_util::FutureExt;
use kafka_api::{Admin, ErrorCode};
use replica_fsm::MAX_REPLICAS;
use tokio::runtime::Builder;
use tokio::time::timeout;
use wire::MAX_REQUEST_ITEMS;
use wire::messages::*;

use crate::support::{at, cluster, partition, replicas, tell, until};

#[tokio::test]
async fn one_request_may_ask_for_a_million_partitions_in_all() {
    let [node] = cluster().await;
    let asked = [("huge", 2_000_000_000), ("most", 999_999), ("over", 2), ("last", 1)];
    let topics = asked.map(|(name, num_partitions)| CreatableTopic {
        name: name.into(),
        num_partitions,
        ..Default::default()
    });
    let request = CreateTopicsRequest { topics: topics.into(), ..Default::default() };
    let results = node.ask(&request, 7).await.topics;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [44, 0, 44, 0]);

    let topics = asked.map(|(name, count)| CreatePartitionsTopic {
        name: name.into(),
        count,
        ..Default::default()
    });
    let request = CreatePartitionsRequest { topics: topics.into(), ..Default::default() };
    let results = node.ask(&request, 3).await.results;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [44, 0, 44, 0]);
    assert_eq!(node.take_requests().len(), 4);
}

#[tokio::test]
async fn a_topics_settings_cannot_be_asked_for_over_and_over() {
    let [node] = cluster().await;
    let topic = DescribeConfigsResource {
        resource_type: 2,
        resource_name: "t".into(),
        ..Default::default()
    };
    let request = DescribeConfigsRequest { resources: vec![topic; 2], ..Default::default() };
    let results = node.ask(&request, 4).await.results;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [42, 42]);
    assert_eq!(node.take_requests(), []);
}

#[tokio::test]
async fn past_so_much_text_results_have_only_their_codes() {
    let [node] = cluster().await;
    let partitions = (0..20_000).collect();
    let topic = TopicPartitions { topic: "\u{1}".repeat(250), partitions, ..Default::default() };
    let request = ElectLeadersRequest { topic_partitions: Some(vec![topic]), ..Default::default() };
    let results = node.ask(&request, 2).await.replica_election_results.remove(0).partition_result;
    let text: usize = results.iter().filter_map(|it| Some(it.error_message.as_ref()?.len())).sum();
    assert_eq!((results.len(), text), (20_000, 16 << 20));
    assert!(results.iter().all(|it| it.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
}

#[tokio::test]
async fn elections_for_every_partition_take_turns() {
    let [node] = cluster().await;
    let asked = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&asked);
    node.decides(move |_| {
        count.fetch_add(1, Ordering::SeqCst);
        None
    });
    let sweep = |timeout_ms| ElectLeadersRequest {
        topic_partitions: None,
        timeout_ms,
        ..Default::default()
    };
    let mut first = node.connect().await;
    first.send(&sweep(60_000), 2).await.unwrap();
    until(|| asked.load(Ordering::SeqCst) == 1).await;
    assert_eq!(node.ask(&sweep(1), 2).await.error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(node.take_requests(), [Request::ListPartitions]);
}

#[tokio::test]
async fn a_flood_of_admin_requests_leaves_room_for_the_brokers_own() {
    const CALLS_EACH: usize = 64;
    let [node] = cluster().await;
    node.decides(|request| match request {
        Request::ControlledShutdown { .. } => Some(Ok(Response::StillLeading(Vec::new()))),
        _ => None,
    });
    let hasty = ListPartitionReassignmentsRequest { timeout_ms: 1, ..Default::default() };
    let flood = async |_| {
        let mut connection = node.connect().await;
        for _ in 0..CALLS_EACH {
            connection.call(&hasty, 0).await.unwrap();
        }
    };
    futures_util::future::join_all((0..4096 / CALLS_EACH).map(flood)).await;
    assert_eq!(node.ask(&hasty, 0).await.error_code, ErrorCode::THROTTLING_QUOTA_EXCEEDED);
    let shutdown = node.ask(&ControlledShutdownRequest::default(), 3).await;
    assert_eq!(shutdown.error_code, ErrorCode::NONE);
}

#[tokio::test]
async fn no_list_of_brokers_is_longer_than_a_partition_can_have() {
    let [node] = cluster().await;
    let too_many = vec![1; 2 * MAX_REPLICAS + 1];
    let proposal =
        AlterPartitionRequestPartition { new_isr: too_many.clone(), ..Default::default() };
    let topics =
        vec![AlterPartitionRequestTopic { partitions: vec![proposal], ..Default::default() }];
    let response = node.ask(&AlterPartitionRequest { topics, ..Default::default() }, 2).await;
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::INVALID_REQUEST);

    let state =
        UpdateMetadataPartitionState { replicas: vec![1], isr: too_many, ..Default::default() };
    let topic = UpdateMetadataTopicState {
        topic_name: "t".into(),
        partition_states: vec![state],
        ..Default::default()
    };
    let request = UpdateMetadataRequest { topic_states: vec![topic].into(), ..Default::default() };
    assert_eq!(node.ask(&request, 8).await.error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!((node.take_requests(), node.take_orders()), (vec![], vec![]));
}

/// The runtime's only other thread is kept busy, so whatever is answered was made on the main one.
#[test]
fn a_large_description_is_made_aside_and_holds_up_no_small_one() {
    let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let nodes = cluster::<1>().await;
        tell(&nodes, (0..2001).map(|index| partition("t", index, 1, 0)));
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());

        let mut connection = nodes[0].connect().await;
        let all = MetadataRequest { topics: None, ..Default::default() };
        let mut large = Box::pin(connection.call(&all, 12));
        assert!(timeout(Duration::from_millis(20), &mut large).await.is_err());
        assert_eq!(nodes[0].ask(&MetadataRequest::default(), 12).await.brokers.len(), 1);
        assert!((&mut large).now_or_never().is_none());
        drop(release);
        assert_eq!(large.await.unwrap().topics[0].partitions.len(), 2001);
    });
}

#[tokio::test]
async fn admin_splits_what_one_request_cannot_hold() {
    let [node] = cluster().await;
    let wide = replicas(&(0..100).collect::<Vec<_>>());
    let count = MAX_REQUEST_ITEMS / 100;
    let moves = (0..).take(count).map(|index| (at("t", index), wide.clone()));
    let results = Admin::new([node.endpoint()]).reassign(moves).await.unwrap();
    assert_eq!(results.values().filter(|result| result.is_ok()).count(), count);
    assert_eq!(node.take_requests().len(), count);
}

#[tokio::test]
async fn admin_does_not_retry_what_it_cannot_send() {
    let [node] = cluster().await;
    let edits = [("a", ConfigEdit::Set("x".repeat(40_000)))];
    let error = Admin::new([node.endpoint()]).alter_topic_config("t", edits).await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (ErrorCode::INVALID_REQUEST, false));
    assert!(error.to_string().contains("IncrementalAlterableConfig.value is too long"), "{error}");
}
