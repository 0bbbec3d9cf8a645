//! Builds what brokers are told, from the context as it is now.

use std::sync::Arc;

use controller_proto::{MetadataChange, Order, PartitionInfo, Role, Stop};
use replica_fsm::{BrokerId, LeaderAndIsr, ReplicaState};

use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::partitions::dirty::{DirtyPartitions, Priority};

pub(super) const PARTITIONS_PER_ORDER: usize = 4096;

/// The present state of these partitions, in slices of one order each.
pub(super) fn metadata(
    catalog: &Catalog,
    keys: impl IntoIterator<Item = PartitionKey>,
) -> Vec<MetadataChange> {
    let mut infos = keys.into_iter().filter_map(|key| {
        let (topic, partition) = catalog.get(key).filter(|(topic, _)| !topic.deleting)?;
        Some(topic.info(key, partition))
    });
    let next_slice = || {
        let slice: Arc<[PartitionInfo]> = infos.by_ref().take(PARTITIONS_PER_ORDER).collect();
        (!slice.is_empty()).then(|| MetadataChange::Partitions(vec![slice]))
    };
    std::iter::from_fn(next_slice).collect()
}

enum Instruction {
    Serve(Role),
    Stop(Stop),
}

/// The next LeaderAndIsr or StopReplica about `broker`'s `unsent` replicas. Roles go before stops.
pub(super) fn for_replicas(
    cx: &Context,
    broker: BrokerId,
    unsent: &mut DirtyPartitions,
    priority: Priority,
) -> Option<Order> {
    let (mut roles, mut stops) = (Vec::new(), Vec::new());
    while roles.len() + stops.len() < PARTITIONS_PER_ORDER
        && let Some(key) = unsent.pop(priority)
    {
        match instruction(cx, broker, key) {
            Some(Instruction::Serve(role)) => roles.push(role),
            Some(Instruction::Stop(stop)) => stops.push((key, stop)),
            None => {}
        }
    }
    if !roles.is_empty() {
        unsent.extend(stops.into_iter().map(|(key, _)| key), priority);
        Some(Order::LeaderAndIsr(roles))
    } else if !stops.is_empty() {
        Some(Order::StopReplica(stops.into_iter().map(|(_, stop)| stop).collect()))
    } else {
        None
    }
}

fn instruction(cx: &Context, broker: BrokerId, key: PartitionKey) -> Option<Instruction> {
    let (topic, partition) = cx.catalog().get(key)?;
    let state = partition.state();
    let stop = |delete| {
        let leader_epoch = state.filter(|_| !topic.deleting).map(|state| state.leader_epoch);
        let moved_from = state.filter(|_| delete && !topic.deleting);
        Instruction::Stop(Stop {
            partition: topic.name_of(key),
            topic_id: topic.id,
            leader_epoch,
            delete,
            last_unclean: moved_from.and_then(LeaderAndIsr::last_unclean),
            elected_log: moved_from.and_then(|it| it.unheard_of(broker)).map(|it| it.log_end),
        })
    };
    let Some(replica) = partition.replica(broker) else {
        // A leader that was moved away must still say that it has let go.
        return state?.releasing().filter(|holder| holder.id == broker).map(|_| stop(false));
    };
    // A lost state of a partition with records is about to be replaced, and all are told then.
    let is_fit =
        |it: &&LeaderAndIsr| !(topic.deleting || it.isr.is_empty() && cx.brokers.hold_records());
    match replica.state {
        ReplicaState::New | ReplicaState::Online => state.filter(is_fit).map(|state| {
            let report_log = match state.leader {
                Some(_) => state.unheard_of(broker).is_some(),
                None => cx.elections.awaits_log(key, broker),
            };
            let registered = cx.brokers.get(broker);
            Instruction::Serve(Role {
                info: topic.info(key, partition),
                is_new: replica.state == ReplicaState::New,
                report_log,
                expects_records: registered.is_some_and(|it| state.expects_records(broker, it)),
            })
        }),
        // Until the term has first reconciled the partition, every replica counts as offline.
        ReplicaState::Offline => partition.told.map(|_| stop(false)),
        ReplicaState::DeletionStarted => Some(stop(true)),
        ReplicaState::DeletionSuccessful => {
            state?.releasing().filter(|holder| holder.id == broker).map(|_| stop(false))
        }
        ReplicaState::NonExistent | ReplicaState::DeletionIneligible => None,
    }
}
