use bytes::Bytes;
use controller_proto::{
    Answer, Envelope, MetadataChange, Order, ReplicaStatus, Role, Stop, TopicInfo,
};
use kafka_api::{Dialect, ErrorCode, OrderSender, send_order};
use proptest::prelude::*;
use wire::messages::*;

use crate::strategies;
use crate::support::{Script, TOPIC_ID, at, cluster, ids, name, partition, tell};

/// The order as it should arrive: by topic name, and otherwise as it was.
fn grouped(mut envelope: Envelope) -> Envelope {
    match &mut envelope.order {
        Order::LeaderAndIsr(roles) => roles.sort_by_key(|it| it.info.partition.topic.clone()),
        Order::StopReplica(stops) => stops.sort_by_key(|it| it.partition.topic.clone()),
        Order::UpdateMetadata { change: MetadataChange::Partitions(slices), .. } => {
            let mut all = slices.concat();
            all.sort_by_key(|it| it.partition.topic.clone());
            *slices = if all.is_empty() { Vec::new() } else { vec![all.into()] };
        }
        Order::UpdateMetadata { .. } => {}
    }
    envelope
}

#[test]
fn every_order_and_answer_survives_the_trip() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let node = runtime.block_on(Script::start(1));
    let sender = OrderSender::default();
    proptest!(ProptestConfig::with_cases(600), |((envelope, answer) in strategies::exchange())| {
        *node.answer.lock().unwrap() = answer.clone();
        let trip = async { send_order(&mut node.connect().await, &envelope).await };
        let received = runtime.block_on(trip).unwrap();
        prop_assert_eq!(node.take_orders(), [grouped(envelope.clone())]);
        prop_assert_eq!(&received, &answer);

        for mut dialect in [Dialect::Kafka, Dialect::Packed] {
            let trip = async { sender.send(&mut node.connect().await, &mut dialect, &envelope).await };
            prop_assert_eq!(&runtime.block_on(trip).unwrap(), &answer);
            let arrived: Vec<_> = node.take_orders().into_iter().map(grouped).collect();
            prop_assert_eq!(arrived, [grouped(envelope.clone())]);
        }
    });
}

fn orders(node: &Script) -> Vec<Order> {
    node.take_orders().into_iter().map(|envelope| envelope.order).collect()
}

#[tokio::test]
async fn kafkas_leader_and_isr_is_understood_and_a_bad_entry_harms_only_itself() {
    let nodes = cluster::<1>().await;
    tell(&nodes, [partition("orders", 0, 2, 0)]);
    let state = |partition_index, replicas: &[i32]| LeaderAndIsrPartitionState {
        partition_index,
        controller_epoch: 1,
        leader: 1,
        isr: vec![1, 2, 3],
        replicas: replicas.into(),
        ..Default::default()
    };
    let topic = |name: &str, partition_states| LeaderAndIsrTopicState {
        topic_name: name.into(),
        partition_states,
        ..Default::default()
    };
    let topic_states = vec![
        topic("orders", vec![state(0, &[1, 2, 3]), state(1, &[]), state(-1, &[1])]),
        topic("../etc", vec![state(0, &[1])]),
    ];
    *nodes[0].answer.lock().unwrap() = Answer::Done(vec![(at("orders", 0), ReplicaStatus::Failed)]);

    let response =
        nodes[0].ask(&LeaderAndIsrRequest { topic_states, ..Default::default() }, 4).await;
    let results: Vec<_> =
        response.partition_errors.iter().map(|it| (&*it.topic_name, it.error_code)).collect();
    let expected = [
        ("orders", ErrorCode::KAFKA_STORAGE_ERROR),
        ("orders", ErrorCode::INVALID_REQUEST),
        ("orders", ErrorCode::INVALID_REQUEST),
        ("", ErrorCode::INVALID_TOPIC_EXCEPTION),
    ];
    assert_eq!(results, expected);
    let role = Role {
        info: partition("orders", 0, 1, 0),
        is_new: false,
        report_log: false,
        expects_records: false,
    };
    assert_eq!(orders(&nodes[0]), [Order::LeaderAndIsr(vec![role])]);
}

#[tokio::test]
async fn kafkas_stop_replica_means_the_topic_that_has_the_name() {
    let nodes = cluster::<1>().await;
    tell(&nodes, [partition("orders", 0, 2, 0)]);
    let state = StopReplicaPartitionState {
        leader_epoch: -2,
        delete_partition: true,
        ..Default::default()
    };
    let topic_states = vec![StopReplicaTopicState {
        topic_name: "orders".into(),
        partition_states: vec![state],
        ..Default::default()
    }];
    nodes[0].ask(&StopReplicaRequest { topic_states, ..Default::default() }, 3).await;
    let stop = Stop {
        partition: at("orders", 0),
        topic_id: TOPIC_ID,
        leader_epoch: None,
        delete: true,
        last_unclean: None,
        elected_log: None,
    };
    assert_eq!(orders(&nodes[0]), [Order::StopReplica(vec![stop])]);
}

#[tokio::test]
async fn kafkas_update_metadata_may_mix_deletions_with_news() {
    let node = Script::start(1).await;
    let topic = |name: &str, leader| UpdateMetadataTopicState {
        topic_name: name.into(),
        topic_id: wire::Uuid(TOPIC_ID.0),
        partition_states: vec![UpdateMetadataPartitionState {
            controller_epoch: 1,
            leader,
            isr: vec![1, 2, 3],
            replicas: vec![1, 2, 3],
            offline_replicas: vec![2, 3],
            ..Default::default()
        }],
        ..Default::default()
    };
    let broker_on = |port| UpdateMetadataBroker {
        id: 2,
        endpoints: vec![UpdateMetadataEndpoint { port, ..Default::default() }],
        ..Default::default()
    };
    let mut request = UpdateMetadataRequest {
        topic_states: vec![topic("kept", 1), topic("gone", -2)].into(),
        live_brokers: vec![broker_on(0)].into(),
        ..Default::default()
    };
    assert_eq!(node.ask(&request, 7).await.error_code, ErrorCode::NONE);
    let changes = orders(&node).into_iter().map(|order| match order {
        Order::UpdateMetadata { nodes, change } if nodes[0].holds_replicas => change,
        other => panic!("unexpected {other:?}"),
    });
    let gone = TopicInfo { name: name("gone"), id: TOPIC_ID, partitions: 1 };
    let mut kept = partition("kept", 0, 1, 0);
    kept.failed = ids(&[2])[..].into();
    assert_eq!(
        changes.collect::<Vec<_>>(),
        [MetadataChange::Deleted([gone].into()), MetadataChange::Partitions(vec![[kept].into()])]
    );

    request.live_brokers = vec![broker_on(70_000)].into();
    assert_eq!(node.ask(&request, 7).await.error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(orders(&node), []);
}

#[tokio::test]
async fn malformed_packed_rows_refuse_the_whole_metadata() {
    // Partition 1, led by 1 with replicas and ISR of 1. The numbers are zigzagged.
    const ROW: [u8; 14] = [2, 2, 2, 0, 0, 2, 0, 2, 2, 0, 0, 2, 2, 0];
    let node = Script::start(1).await;
    let ask = async |rows: &[u8], partitions: usize| {
        let first = UpdateMetadataPartitionState { replicas: vec![1], ..Default::default() };
        let mut topic = UpdateMetadataTopicState {
            topic_name: "orders".into(),
            topic_id: wire::Uuid(TOPIC_ID.0),
            partition_states: vec![first; partitions],
            ..Default::default()
        };
        topic.tags.set(10_202, &Bytes::copy_from_slice(rows));
        let request =
            UpdateMetadataRequest { topic_states: vec![topic].into(), ..Default::default() };
        (node.ask(&request, 7).await.error_code, orders(&node).len())
    };
    let refused = (ErrorCode::INVALID_REQUEST, 0);
    assert_eq!(ask(&ROW, 1).await, (ErrorCode::NONE, 1));
    assert_eq!(ask(&ROW, 0).await, refused, "no partition to follow");
    for end in 1..ROW.len() {
        assert_eq!(ask(&ROW[..end], 1).await, refused, "cut at {end}");
    }
    for (at, byte, what) in
        [(0, 1, "partition -1"), (7, 1, "-1 replicas"), (7, 255, "-192 replicas")]
    {
        let mut row = ROW;
        row[at] = byte;
        assert_eq!(ask(&row, 1).await, refused, "{what}");
    }
    // 2 to the 32nd, which would wrap to partition 0.
    let too_large = [&[128, 128, 128, 128, 32], &ROW[1..]].concat();
    assert_eq!(ask(&too_large, 1).await, refused, "a number that is too large");
    assert_eq!(ask(&[255; 11], 1).await, refused, "no number");
}
