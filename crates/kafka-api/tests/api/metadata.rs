use controller_proto::{LogSettings, MetadataChange};
use kafka_api::ErrorCode;
use wire::Uuid;
use wire::messages::*;

use crate::support::{Script, TOPIC_ID, cluster, ids, partition, tell, until};

fn about(names: &[&str]) -> MetadataRequest {
    let topic =
        |&name: &&str| MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
    MetadataRequest { topics: Some(names.iter().map(topic).collect()), ..Default::default() }
}

#[tokio::test]
async fn every_version_shows_what_a_client_can_reach() {
    let nodes = cluster::<2>().await;
    let mut on_failed_disk = partition("t", 0, 1, 4);
    (on_failed_disk.failed, on_failed_disk.min_isr) = (ids(&[2])[..].into(), 2);
    tell(&nodes, [on_failed_disk, partition("t", 1, 3, 4)]);
    for version in 0..=12 {
        let response = nodes[1].ask(&about(&["t", "t", "missing", "a b"]), version).await;
        let codes: Vec<_> = response.topics.iter().map(|it| it.error_code.0).collect();
        assert_eq!((response.brokers.len(), codes), (2, vec![0, 3, 17]));
        let [led, orphan] = &response.topics[0].partitions[..] else { panic!() };
        let (code, replicas) = match version {
            0 => (ErrorCode::REPLICA_NOT_AVAILABLE, &[1, 2][..]),
            _ => (ErrorCode::NONE, &[1, 2, 3][..]),
        };
        assert_eq!((led.leader_id, led.error_code), (1, code));
        assert_eq!([&led.replica_nodes, &led.isr_nodes], [replicas; 2]);
        assert_eq!((orphan.leader_id, orphan.error_code), (-1, ErrorCode::LEADER_NOT_AVAILABLE));
        assert!(
            response.tags.is_empty() && response.brokers[0].tags.is_empty() && led.tags.is_empty()
        );
        if version >= 5 {
            assert_eq!(
                (&*led.offline_replicas, &*orphan.offline_replicas),
                (&[2, 3][..], &[3][..])
            );
        }
    }
    assert_eq!(nodes[0].take_requests(), []);
}

#[tokio::test]
async fn topics_are_chosen_as_each_version_means_it() {
    let nodes = cluster::<1>().await;
    tell(&nodes, [partition("t", 0, 1, 0)]);
    let all = MetadataRequest { topics: None, ..Default::default() };
    for (request, version, count) in [(about(&[]), 0, 1), (about(&[]), 1, 0), (all, 1, 1)] {
        assert_eq!(nodes[0].ask(&request, version).await.topics.len(), count);
    }
    let by_id = [TOPIC_ID.0, [9; 16]].map(|id| MetadataRequestTopic {
        topic_id: Uuid(id),
        name: None,
        ..Default::default()
    });
    let request = MetadataRequest { topics: Some(by_id.into()), ..Default::default() };
    let topics = nodes[0].ask(&request, 12).await.topics;
    assert_eq!(topics[0].name.as_deref(), Some("t"));
    assert_eq!((topics[1].error_code, &topics[1].name), (ErrorCode::UNKNOWN_TOPIC_ID, &None));
}

#[tokio::test]
async fn a_client_that_asks_is_told_that_every_operation_is_allowed() {
    let nodes = cluster::<1>().await;
    tell(&nodes, [partition("t", 0, 1, 0)]);
    let bits = |codes: &[i32]| codes.iter().map(|code| 1 << code).sum::<i32>();
    let allowed = (bits(&[5, 7, 8, 9, 10, 11, 12]), bits(&[3, 4, 5, 6, 7, 8, 10, 11]));
    for (asks, (on_cluster, on_topic)) in [(true, allowed), (false, (i32::MIN, i32::MIN))] {
        let request = MetadataRequest {
            include_cluster_authorized_operations: asks,
            include_topic_authorized_operations: asks,
            ..about(&["t"])
        };
        let response = nodes[0].ask(&request, 8).await;
        assert_eq!(response.cluster_authorized_operations, on_cluster);
        assert_eq!(response.topics[0].topic_authorized_operations, on_topic);

        let request = DescribeClusterRequest {
            include_cluster_authorized_operations: asks,
            ..Default::default()
        };
        assert_eq!(nodes[0].ask(&request, 0).await.cluster_authorized_operations, on_cluster);
    }
}

#[tokio::test]
async fn a_node_that_knows_too_little_waits_and_then_denies_no_topic() {
    let nodes = cluster::<1>().await;
    nodes[0].edit(|metadata| metadata.is_complete = false);
    let request = about(&["t"]);
    let response = nodes[0].ask(&request, 4).await;
    assert_eq!(response.topics[0].error_code, ErrorCode::LEADER_NOT_AVAILABLE);

    let (response, ()) = tokio::join!(nodes[0].ask(&request, 4), async {
        until(|| nodes[0].waiters() == 1).await;
        tell(&nodes, [partition("t", 0, 1, 0)]);
        nodes[0].edit(|metadata| metadata.is_complete = true);
    });
    assert_eq!(response.topics[0].partitions.len(), 1);
}

/// Given a topic and no broker, librdkafka forgets every broker and never asks again.
#[tokio::test]
async fn a_node_that_knows_no_broker_names_no_topic_either() {
    let node = Script::start(1).await;
    let mut request = about(&["t"]);
    // The longest wait for a controller's word.
    request.tags.set(10_502, &0_u32);
    let response = node.ask(&request, 12).await;
    assert_eq!((response.brokers.len(), response.topics.len()), (0, 0));

    // Regent's own clients are told that the answer is incomplete.
    request.tags.set(10_500, &true);
    let response = node.ask(&request, 12).await;
    assert_eq!(response.topics[0].error_code, ErrorCode::LEADER_NOT_AVAILABLE);
}

#[tokio::test]
async fn the_cluster_is_described_by_its_broker_endpoints() {
    let [_, node] = cluster().await;
    let response = node.ask(&DescribeClusterRequest::default(), 0).await;
    assert_eq!(
        (&*response.cluster_id, response.controller_id, response.brokers.len()),
        ("test", 1, 2)
    );
    let request = DescribeClusterRequest { endpoint_type: 2, ..Default::default() };
    assert_eq!(node.ask(&request, 1).await.error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
}

#[test]
fn the_partitions_of_a_topic_keep_one_copy_of_its_settings() {
    let allocations_kept = |retention_ms| {
        let mut metadata = node_core::Metadata::default();
        let mut settings = LogSettings::default();
        settings.retention_ms = retention_ms;
        let as_read = |index| {
            let mut info = partition("t", index, 1, 0);
            info.log = settings.into();
            info
        };
        let tell = || {
            for slice in [0..50, 50..100, 20..70] {
                metadata
                    .update(&[], &MetadataChange::Partitions(vec![slice.map(as_read).collect()]));
            }
        };
        allocation_counter::measure(tell).count_current
    };
    assert_eq!(allocations_kept(Some(5)), allocations_kept(None) + 1);
}

#[tokio::test]
async fn topics_are_left_out_for_a_client_that_has_their_digest_from_any_node() {
    let nodes = cluster::<2>().await;
    tell(&nodes, [partition("t", 0, 1, 4)]);
    let ask = async |node: &Script, known: u64| {
        let mut request = about(&["t"]);
        request.tags.set(10_503, &known);
        let response = node.ask(&request, 12).await;
        (response.topics.len(), response.tags.get::<u64>(10_605).unwrap().unwrap())
    };
    let (described, digest) = ask(&nodes[0], 0).await;
    assert_eq!(described, 1);
    tell(&nodes, [partition("other", 0, 1, 4)]);
    assert_eq!(ask(&nodes[1], digest).await, (0, digest));
    tell(&nodes, [partition("t", 0, 2, 5)]);
    assert_eq!(ask(&nodes[1], digest).await.0, 1);
}
