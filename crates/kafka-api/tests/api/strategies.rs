//! Random orders and answers.

use controller_proto::{
    Answer, CopyRates, Digest, Envelope, LogSettings, MetadataChange, NodeInfo, Order,
    OrderRefusal, PartitionInfo, ReplicaStatus, Role, Stop, TopicInfo,
};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use replica_fsm::{
    BrokerId, BrokerIds, LogEnd, LogReport, TopicId, TopicPartition, UncleanElection,
};

use crate::support::{at, ids, name, node, replicas};

/// Few topics and partitions, so that orders repeat them. One name has had two ids.
fn place() -> impl Strategy<Value = (TopicPartition, TopicId)> {
    (select(&[("a", 1), ("a", 2), ("b", 3), ("c", 4)]), 0..3)
        .prop_map(|((topic, id), index)| (at(topic, index), TopicId([id; 16])))
}

fn brokers(least: usize) -> impl Strategy<Value = Vec<i32>> {
    subsequence(&[0, 1, 2, 3, 4], least..=5).prop_shuffle()
}

fn broker_ids() -> impl Strategy<Value = BrokerIds> {
    brokers(0).prop_map(|brokers| ids(&brokers))
}

prop_compose! {
    fn log_settings()(
        numbers in [option::of(0..3_u64), option::of(0..3), option::of(0..3), option::of(0..3)],
        (most, is_keyed) in (option::of(0..3_u32), any::<bool>()),
    ) -> LogSettings {
        let mut it = LogSettings::default();
        [it.retention_ms, it.retention_bytes, it.segment_bytes, it.segment_ms] = numbers;
        (it.max_message_bytes, it.is_keyed) = (most, is_keyed);
        it
    }
}

prop_compose! {
    fn partition()(
        (partition, topic_id) in place(),
        (origin, target) in (brokers(1), option::of(brokers(1))),
        epochs in (-1..9_i32, -1..9_i32, -1..9_i32),
        leader in option::of(0..5),
        (isr, eligible, failed) in (broker_ids(), broker_ids(), broker_ids()),
        (min_isr, recovering, exclusive) in (0..4_u16, any::<bool>(), any::<bool>()),
        unclean in option::of((0..3_i32, option::of(0..3_i64))),
        log in option::of(log_settings()),
    ) -> PartitionInfo {
        let target = replicas(target.as_ref().unwrap_or(&origin));
        let mut info = PartitionInfo::new(partition, topic_id, replicas(&origin).towards(&target));
        info.controller_epoch = epochs.0.into();
        info.leader = leader.map(BrokerId);
        info.leader_epoch = epochs.1.into();
        info.partition_epoch = epochs.2.into();
        (info.isr, info.eligible, info.failed) = (isr, eligible[..].into(), failed[..].into());
        (info.min_isr, info.recovering, info.exclusive) = (min_isr, recovering, exclusive);
        info.log = log.unwrap_or_default().into();
        info.last_unclean = unclean.map(|(epoch, end)| UncleanElection {
            leader_epoch: epoch.into(),
            log_end: end.map(Into::into),
        });
        info
    }
}

prop_compose! {
    fn node_info()(
        (id, port, epoch) in (0..5, any::<u16>(), 0..3_i64),
        rack in option::of("[a-c]{0,2}"),
        addresses in btree_map("[a-c]{0,2}", "[a-c]{0,2}", 0..3),
        (holds_replicas, leaving) in any::<(bool, bool)>(),
        (leader, follower) in (option::of(0..3_u64), option::of(0..3_u64)),
    ) -> NodeInfo {
        let mut info = node(id, port);
        (info.epoch, info.rack, info.addresses) = (epoch.into(), rack, addresses);
        (info.holds_replicas, info.leaving) = (holds_replicas, leaving);
        info.copy_rates = CopyRates { leader, follower };
        info
    }
}

fn change() -> impl Strategy<Value = MetadataChange> {
    let gone = (place(), 0..3_usize).prop_map(|((at, id), partitions)| TopicInfo {
        name: at.topic,
        id,
        partitions,
    });
    let names = vec(("[a-z]{1,5}".prop_map(|text| name(&text)), option::of(0..3_usize)), 0..4);
    prop_oneof![
        vec(vec(partition(), 0..4).prop_map(Into::into), 0..3).prop_map(MetadataChange::Partitions),
        vec(gone, 1..4).prop_map(|topics| MetadataChange::Deleted(topics.into())),
        names.prop_map(|names| MetadataChange::Complete(names.into())),
        digest().prop_map(MetadataChange::Compare),
        (vec((0..5).prop_map(Into::into), 0..3), digest(), digest()).prop_map(
            |(gone, nodes, partitions)| MetadataChange::CompareAll { gone, nodes, partitions }
        ),
        vec((0..5).prop_map(Into::into), 0..3).prop_map(MetadataChange::NodesGone),
    ]
}

fn digest() -> impl Strategy<Value = Digest> {
    prop_oneof![Just(0), any::<u64>()].prop_map(Digest)
}

fn order() -> impl Strategy<Value = Order> {
    let role = (partition(), any::<[bool; 3]>()).prop_map(
        |(info, [is_new, report_log, expects_records])| Role {
            info,
            is_new,
            report_log,
            expects_records,
        },
    );
    let log_end = (option::of(0..3_i32), 0..3_i64).prop_map(|(epoch, offset)| LogEnd {
        last_epoch: epoch.map(Into::into),
        offset: offset.into(),
    });
    let stop = (partition(), option::of(0..3_i32), any::<bool>(), option::of(log_end)).prop_map(
        |(info, epoch, delete, elected_log)| {
            let PartitionInfo { partition, topic_id, last_unclean, .. } = info;
            let leader_epoch = epoch.map(Into::into);
            Stop { partition, topic_id, leader_epoch, delete, last_unclean, elected_log }
        },
    );
    prop_oneof![
        vec(role, 0..8).prop_map(Order::LeaderAndIsr),
        vec(stop, 0..8).prop_map(Order::StopReplica),
        (vec(node_info(), 0..4), change())
            .prop_map(|(nodes, change)| Order::UpdateMetadata { nodes: nodes.into(), change }),
    ]
}

fn answer(order: &Order) -> impl Strategy<Value = Answer> + use<> {
    let mut partitions: Vec<_> = match order {
        Order::LeaderAndIsr(roles) => roles.iter().map(|it| it.info.partition.clone()).collect(),
        Order::StopReplica(stops) => stops.iter().map(|it| it.partition.clone()).collect(),
        Order::UpdateMetadata { .. } => Vec::new(),
    };
    partitions.sort();
    partitions.dedup();
    let log_end = (option::of(0..3_i32), 0..3_i64).prop_map(|(epoch, offset)| LogEnd {
        last_epoch: epoch.map(Into::into),
        offset: offset.into(),
    });
    let note = prop_oneof![
        select(&[ReplicaStatus::Busy, ReplicaStatus::Failed, ReplicaStatus::Lost]),
        Just(ReplicaStatus::Ahead(7.into())),
        (0..3_i64).prop_map(|offset| ReplicaStatus::RefusesCut(offset.into())),
        log_end.clone().prop_map(ReplicaStatus::LogEnd),
        (log_end, 0..3_i64)
            .prop_map(|(end, it)| ReplicaStatus::Log(LogReport { end, committed: it.into() })),
    ];
    let done = vec(option::of(note), partitions.len()).prop_map(move |notes| {
        let noted = partitions.iter().cloned().zip(notes);
        Answer::Done(noted.filter_map(|(at, note)| Some((at, note?))).collect())
    });
    let refusals = &[
        OrderRefusal::NotRegistered,
        OrderRefusal::StaleBrokerEpoch,
        OrderRefusal::StaleControllerEpoch,
        OrderRefusal::WrongNode,
    ];
    let compares =
        matches!(order, Order::UpdateMetadata { change: MetadataChange::Compare(_), .. });
    let holdings = vec((any::<[u8; 16]>().prop_map(TopicId), digest()), 0..3);
    let verdict = prop_oneof![
        Just(Answer::InStep),
        Just(Answer::LacksNodes),
        vec(place().prop_map(|(at, id)| (id, at)), 0..3).prop_map(Answer::Reclaims),
        (holdings, any::<bool>())
            .prop_map(|(topics, is_consistent)| Answer::Holds { topics, is_consistent })
    ];
    prop_oneof![
        4 => if compares { verdict.boxed() } else { done.boxed() },
        1 => select(refusals).prop_map(Answer::Refused),
        1 => "[a-z]{1,9}".prop_map(Answer::Unreachable),
    ]
}

pub(crate) fn exchange() -> impl Strategy<Value = (Envelope, Answer)> {
    let names = (option::of("[a-z]{0,3}"), option::of(0..3_i32));
    let envelope = (any::<(i32, i32, i64)>(), names, prop_oneof![Just(0), any::<u64>()], order())
        .prop_map(|((id, epoch, broker_epoch), (cluster, addressee), sequence, order)| Envelope {
            cluster: cluster.map(znodes::ClusterId::new),
            addressee: addressee.map(Into::into),
            controller: id.into(),
            controller_epoch: epoch.into(),
            broker_epoch: broker_epoch.into(),
            sequence,
            order,
        });
    envelope.prop_flat_map(|envelope| (Just(envelope.clone()), answer(&envelope.order)))
}
