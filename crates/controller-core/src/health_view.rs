//! The cluster's health, as the context shows it. Nothing is decided by any of it.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::health::{Conditions, Liveness, PartitionCounts};
use controller_proto::inspect::{Concerns, StuckDeletion};
use replica_fsm::BrokerId;

use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Topic};
use crate::context::Context;

/// Judges partitions by how the brokers stand now.
pub(crate) struct HealthView<'a> {
    cx: &'a Context,
    registered: BTreeMap<BrokerId, Liveness>,
}

impl<'a> HealthView<'a> {
    pub(crate) fn new(cx: &'a Context) -> Self {
        let suspects: BTreeSet<_> = cx.brokers.suspects().iter().map(|it| it.node).collect();
        let nodes = cx.brokers.nodes().iter();
        let registered = nodes
            .map(|(&id, node)| (id, Liveness::of(Some(&node.info(id)), suspects.contains(&id))));
        Self { cx, registered: registered.collect() }
    }

    /// Keeps the doubts of an earlier view. A suspicion ends with its observer, but its cause does not.
    pub(crate) fn with_doubts(mut self, doubts: &BTreeMap<BrokerId, Liveness>) -> Self {
        for (id, liveness) in &mut self.registered {
            *liveness = doubts.get(id).map_or(*liveness, |&doubt| doubt.max(*liveness));
        }
        self
    }

    pub(crate) fn liveness(&self, id: BrokerId) -> Liveness {
        self.registered.get(&id).copied().unwrap_or(Liveness::Absent)
    }

    pub(crate) fn conditions(
        &self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
    ) -> Conditions {
        let mut info = self.cx.info(key, topic, partition);
        // A leader that has restarted is registered, and does not lead until it is elected again.
        info.leader = info.leader.filter(|_| self.cx.brokers.is_led(partition));
        Conditions::of(&info, |id| self.liveness(id))
    }

    /// It goes through every partition.
    pub(crate) fn counts(&self) -> PartitionCounts {
        let all = self.cx.catalog().all();
        all.map(|(key, topic, partition)| self.conditions(key, topic, partition)).collect()
    }
}

/// The nodes that hang or are suspected, also those that hold no replicas.
pub(crate) fn doubts(cx: &Context) -> BTreeMap<BrokerId, Liveness> {
    let suspected = cx.brokers.suspects().into_iter().map(|it| (it.node, Liveness::Suspected));
    suspected.chain(cx.brokers.hung().map(|(id, _)| (id, Liveness::Hangs))).collect()
}

/// All that the context alone shows. It goes only through the topics that are being deleted.
pub(crate) fn concerns(cx: &Context) -> Concerns {
    let stuck = |topic: &Topic| {
        let awaited = cx.awaited_replicas(topic).map(|replica| replica.id);
        let down: BTreeSet<_> = awaited.filter(|&id| cx.brokers.node(id).is_none()).collect();
        let brokers = Vec::from_iter(down);
        (!brokers.is_empty()).then(|| StuckDeletion { topic: topic.name.clone(), brokers })
    };
    let mut concerns = Concerns::default();
    concerns.controller = cx.env.id;
    concerns.unregistered =
        cx.env.capabilities().hosts_controller && cx.brokers.node(cx.env.id).is_none();
    concerns.stuck_deletions = cx.catalog().deleting().filter_map(|(_, it)| stuck(it)).collect();
    concerns.stuck_deletions.sort_by(|a, b| a.topic.cmp(&b.topic));
    concerns.strays = cx.env.capabilities().reports_logs.then(Vec::new);
    concerns.suspects = cx.brokers.suspects();
    concerns.unreadable_topics = cx.topics.unreadable().cloned().collect();
    concerns.shortage = cx.shortage(0, 1);
    concerns
}
