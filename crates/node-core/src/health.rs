//! A cluster's health: the one verdict that every tool gives, and the reasons for it.

use std::collections::BTreeMap;
use std::fmt::Display;

use controller_proto::health::{PartitionCounts, ReportedCounts};
use controller_proto::inspect::{Concerns, StoreWrites, Strays, StuckDeletion};
use controller_proto::words::counted;
use controller_proto::{Event, Hang, NodeInfo};
use replica_fsm::{BrokerId, ControllerEpoch};
use serde::{Serialize, Serializer};

use crate::Metadata;

/// Any further problems of one kind are only counted.
const MOST_NAMED: usize = 3;

/// How a cluster stands. Whatever is not known is `None`, and never zero or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClusterHealth {
    /// Whether there is no problem.
    pub healthy: bool,
    /// A sentence for each reason against that.
    pub problems: Vec<String>,
    /// The cluster's id.
    pub cluster_id: Option<String>,
    /// The controller, if one answers.
    pub controller: Option<BrokerId>,
    /// The epoch of the last controller that was heard. Kafka's brokers do not tell it.
    pub controller_epoch: Option<ControllerEpoch>,
    /// Whether the node that was asked has lost its store session.
    pub store_away: bool,
    /// Whether the store takes writes.
    pub store_takes_writes: Option<bool>,
    /// The registered nodes, by rising id.
    pub nodes: Vec<NodeHealth>,
    /// The brokers that are not registered, with how many replicas each is assigned.
    #[serde(serialize_with = "keys")]
    pub missing_nodes: BTreeMap<BrokerId, usize>,
    /// The number of topics.
    pub topics: Option<usize>,
    /// The number of partitions.
    pub partitions: Option<usize>,
    /// How many of them are in each condition. Only a controller that answers can vouch for these.
    #[serde(flatten)]
    pub counts: ReportedCounts,
    /// The deletions that wait for brokers which are down.
    pub stuck_deletions: Option<Vec<StuckDeletion>>,
    /// The registered brokers that hold replicas which are not assigned to them.
    pub strays: Option<Vec<Strays>>,
}

/// One registered node in a [`ClusterHealth`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodeHealth {
    /// Its id.
    pub id: BrokerId,
    /// Where it speaks Kafka's protocol.
    pub address: String,
    /// Its rack.
    pub rack: Option<String>,
    /// False for a node that only stands for controller.
    pub holds_replicas: bool,
    /// False for a node that never stands for controller.
    pub candidate: bool,
    /// Whether it is in a controlled shutdown.
    pub leaving: bool,
    /// Why it seems to hang, if it does.
    pub hang: Option<NodeHang>,
    /// How many replicas it is assigned.
    pub replicas: usize,
    /// How many partitions it leads.
    pub leaders: Option<usize>,
}

/// A [`Hang`], with its words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodeHang {
    /// What has been observed.
    #[serde(flatten)]
    pub facts: Hang,
    /// Words that follow "node 1".
    pub text: String,
}

impl ClusterHealth {
    /// Judges a cluster by one node's `metadata`. It goes through every partition.
    ///
    /// `controller` is the one known to be active, which the metadata alone cannot tell. `concerns`
    /// are that controller's, if it is one that gives them.
    pub fn of(
        metadata: &Metadata,
        controller: Option<BrokerId>,
        concerns: Option<&Concerns>,
    ) -> Self {
        let mut health = Self {
            cluster_id: metadata.cluster_id.as_ref().map(ToString::to_string),
            controller,
            controller_epoch: Some(metadata.controller_epoch).filter(|epoch| epoch.0 > 0),
            store_away: metadata.is_store_away,
            nodes: metadata.nodes.iter().map(NodeHealth::idle).collect(),
            ..Self::default()
        };
        let counts = health.count(metadata, concerns);
        let doubt = health.doubt(metadata.is_complete, concerns);
        if doubt.is_none() {
            health.counts = counts.into();
        } else {
            for node in &mut health.nodes {
                node.leaders = None;
            }
        }
        // A node that has lost its roles is no longer complete, and still knows what there was.
        if metadata.is_complete || (controller.is_none() && counts.partitions > 0) {
            (health.topics, health.partitions) =
                (Some(metadata.topics.len()), Some(counts.partitions));
        }
        health.problems.extend(doubt.map(str::to_owned));
        health.note_hangs();
        health.note_counts();
        if let Some(concerns) = concerns {
            health.note_concerns(metadata, concerns);
        }
        health.healthy = health.problems.is_empty();
        health
    }

    /// Whether the node that was asked knows nothing of the cluster, not even if there is a controller.
    pub fn is_of_unregistered_node(&self) -> bool {
        self.cluster_id.is_none() && self.controller.is_none()
    }

    fn count(&mut self, metadata: &Metadata, concerns: Option<&Concerns>) -> PartitionCounts {
        let suspects = concerns.map_or(&[][..], |it| &it.suspects);
        let mut counts = PartitionCounts::default();
        for info in metadata.partitions() {
            let conditions = metadata.conditions(info, suspects);
            counts.add(conditions);
            for &id in info.assignment.replicas() {
                self.count_replica(id, !conditions.offline && info.leader == Some(id));
            }
        }
        counts
    }

    fn count_replica(&mut self, id: BrokerId, leads: bool) {
        if let Ok(position) = self.nodes.binary_search_by_key(&id, |node| node.id) {
            let node = &mut self.nodes[position];
            node.replicas += 1;
            node.leaders = node.leaders.map(|led| led + usize::from(leads));
        } else {
            *self.missing_nodes.entry(id).or_default() += 1;
        }
    }

    /// Why the metadata may not show the cluster as it is.
    fn doubt(&self, is_complete: bool, concerns: Option<&Concerns>) -> Option<&'static str> {
        if self.store_away {
            Some("the store is out of reach, so no leader can change and the rest may be stale")
        } else if self.is_of_unregistered_node() {
            Some("the node that answers has yet to register; see its log, or ask another node")
        } else if self.controller.is_none() {
            Some("no controller answers, so the rest may be stale")
        } else if concerns.is_some_and(|it| it.unregistered) {
            Some("the controller's own node is not registered, so the rest may be stale")
        } else if !is_complete {
            Some("the controller is still loading the cluster")
        } else {
            None
        }
    }

    fn note_hangs(&mut self) {
        let hung = |node: &NodeHealth| Some(Event::Hung(node.id, node.hang.clone()?.facts));
        let hung: Vec<_> = self.nodes.iter().filter_map(hung).collect();
        self.note_each(hung, "more node", "hanging");
    }

    fn note_counts(&mut self) {
        for (count, state) in self.counts.faults() {
            if let Some(count @ 1..) = count {
                self.problems.push(format!("{} {state}", counted(count, "partition")));
            }
        }
    }

    fn note_concerns(&mut self, metadata: &Metadata, concerns: &Concerns) {
        self.store_takes_writes = match &concerns.store {
            StoreWrites::Unknown => {
                self.problems.push("the store has yet to show that it takes writes".to_owned());
                None
            }
            StoreWrites::Taken => Some(true),
            StoreWrites::Failing(why) => {
                let problem = format!("the store takes no writes, so no leader can change ({why})");
                self.problems.insert(0, problem);
                self.counts.doubt_stalled();
                Some(false)
            }
        };
        if let Some(shortage) = concerns.shortage {
            self.problems.push(shortage.warning());
        }
        self.note_each(&concerns.suspects, "more node", "suspected");
        let unreachable = concerns.unreachable.iter().filter(|it| !metadata.hangs(it.node));
        self.note_each(unreachable, "more node", "out of the controller's reach");
        let unreadable = concerns.unreadable_topics.iter();
        let unreadable =
            unreadable.map(|topic| format!("topic `{topic}` is unreadable, and not served"));
        self.note_each(unreadable, "more topic", "unreadable");
        self.note_each(&concerns.stuck_deletions, "more deletion", "stuck");
        self.stuck_deletions = Some(concerns.stuck_deletions.clone());

        // The report of a node that is no broker any more stays in the store, and may be outdated.
        let mut strays = concerns.strays.clone();
        if let Some(strays) = &mut strays {
            strays.retain(|it| metadata.node(it.broker).is_some_and(|node| node.holds_replicas));
            self.note_each(&*strays, "more broker", "with strays");
        }
        self.strays = strays;
    }

    fn note_each(&mut self, all: impl IntoIterator<Item: Display>, noun: &str, state: &str) {
        let mut all = all.into_iter();
        self.problems.extend(all.by_ref().take(MOST_NAMED).map(|it| it.to_string()));
        if let more @ 1.. = all.count() {
            self.problems.push(format!("{} {state}", counted(more, noun)));
        }
    }
}

impl NodeHealth {
    fn idle(node: &NodeInfo) -> Self {
        Self {
            id: node.id,
            address: node.endpoint.to_string(),
            rack: node.rack.clone(),
            holds_replicas: node.holds_replicas,
            candidate: node.is_candidate,
            leaving: node.leaving,
            hang: node.hang.clone().map(|facts| NodeHang { text: facts.to_string(), facts }),
            replicas: 0,
            leaders: Some(0),
        }
    }
}

fn keys<S: Serializer>(map: &BTreeMap<BrokerId, usize>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map.keys())
}
