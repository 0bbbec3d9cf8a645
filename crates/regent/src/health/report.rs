//! A cluster's health, which `regent status` and the dashboard both give.

use std::collections::BTreeMap;

use cluster::{BrokerId, ControllerEpoch, Event, Hang, Metadata, NodeInfo};
use serde::{Serialize, Serializer};

use super::{count_stalled, is_under_min_isr, is_under_replicated, live_leader};
use crate::output::counted;

/// Any further nodes that hang are only counted among the problems.
const MOST_HANGS_NAMED: usize = 3;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub(crate) healthy: bool,
    pub(crate) problems: Vec<String>,
    pub(crate) cluster_id: Option<String>,
    pub(crate) controller: Option<BrokerId>,
    pub(crate) controller_epoch: ControllerEpoch,
    pub(crate) store_away: bool,
    pub(crate) nodes: Vec<Node>,
    /// They are not registered, but are assigned this many replicas.
    #[serde(serialize_with = "keys")]
    pub(crate) missing_nodes: BTreeMap<BrokerId, usize>,
    pub(crate) topics: usize,
    pub(crate) partitions: usize,
    pub(crate) offline_partitions: usize,
    pub(crate) under_replicated_partitions: usize,
    pub(crate) under_min_isr_partitions: usize,
    pub(crate) stalled_partitions: usize,
    pub(crate) moving_partitions: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Node {
    pub(crate) id: BrokerId,
    pub(crate) address: String,
    pub(crate) rack: Option<String>,
    pub(crate) holds_replicas: bool,
    pub(crate) leaving: bool,
    pub(crate) hang: Option<DescribedHang>,
    pub(crate) replicas: usize,
    pub(crate) leaders: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct DescribedHang {
    #[serde(flatten)]
    pub(crate) facts: Hang,
    /// Words that follow "node 1".
    pub(crate) text: String,
}

impl Report {
    /// `controller` is the one known to be active, which the metadata alone cannot tell.
    pub(crate) fn of(metadata: &Metadata, controller: Option<BrokerId>) -> Self {
        let mut report = Self {
            cluster_id: metadata.cluster_id.as_ref().map(ToString::to_string),
            controller,
            controller_epoch: metadata.controller_epoch,
            store_away: metadata.is_store_away,
            nodes: metadata.nodes.iter().map(Node::idle).collect(),
            topics: metadata.topics.len(),
            stalled_partitions: count_stalled(metadata),
            ..Self::default()
        };
        for partition in metadata.partitions() {
            let leader = live_leader(partition, metadata);
            report.partitions += 1;
            report.offline_partitions += usize::from(leader.is_none());
            report.under_replicated_partitions += usize::from(is_under_replicated(partition));
            report.under_min_isr_partitions += usize::from(is_under_min_isr(partition, metadata));
            report.moving_partitions += usize::from(partition.assignment.is_moving());
            for &id in partition.assignment.replicas() {
                report.count_replica(id, leader == Some(id));
            }
        }
        report.problems = report.problems(metadata.is_complete);
        report.healthy = report.problems.is_empty();
        report
    }

    fn count_replica(&mut self, id: BrokerId, leads: bool) {
        if let Ok(position) = self.nodes.binary_search_by_key(&id, |node| node.id) {
            self.nodes[position].replicas += 1;
            self.nodes[position].leaders += usize::from(leads);
        } else {
            *self.missing_nodes.entry(id).or_default() += 1;
        }
    }

    fn problems(&self, is_complete: bool) -> Vec<String> {
        let mut problems = Vec::from_iter(self.doubt(is_complete).map(str::to_owned));
        let mut hangs = self.nodes.iter().filter_map(|node| {
            Some(Event::Hung(node.id, node.hang.as_ref()?.facts.clone()).to_string())
        });
        problems.extend(hangs.by_ref().take(MOST_HANGS_NAMED));
        if let more @ 1.. = hangs.count() {
            problems.push(format!("{} hanging", counted(more, "more node")));
        }
        for (count, state) in [
            (self.offline_partitions, "offline"),
            (self.stalled_partitions, "stalled"),
            (self.under_replicated_partitions, "under-replicated"),
            (self.under_min_isr_partitions, "under min ISR"),
        ] {
            if count > 0 {
                problems.push(format!("{} {state}", counted(count, "partition")));
            }
        }
        problems
    }

    /// Why the report may not show the cluster as it is.
    fn doubt(&self, is_complete: bool) -> Option<&'static str> {
        if self.store_away {
            Some("the store is out of reach, so no leader can change and the rest may be stale")
        } else if self.is_of_unregistered_node() {
            Some("the node that answers has yet to register; see its log, or ask another node")
        } else if self.controller.is_none() {
            Some("no controller answers, so the rest may be stale")
        } else if !is_complete {
            Some("the controller is still loading the cluster")
        } else {
            None
        }
    }

    /// Such a node knows nothing of the cluster, not even whether there is a controller.
    pub(crate) fn is_of_unregistered_node(&self) -> bool {
        self.cluster_id.is_none() && self.controller.is_none()
    }
}

impl Node {
    fn idle(node: &NodeInfo) -> Self {
        Self {
            id: node.id,
            address: node.endpoint.to_string(),
            rack: node.rack.clone(),
            holds_replicas: node.holds_replicas,
            leaving: node.leaving,
            hang: node.hang.clone().map(|facts| DescribedHang { text: facts.to_string(), facts }),
            replicas: 0,
            leaders: 0,
        }
    }
}

fn keys<S: Serializer>(map: &BTreeMap<BrokerId, usize>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map.keys())
}
