//! The cluster at one glance. Its size depends on the brokers, and not on the partitions.

use cluster::{BrokerId, Metadata, PartitionIndex, PartitionInfo, TopicName};
use serde::Serialize;

use super::racks::Racks;
use crate::health::Report;
use crate::hosted::{HostedNode, RunState};

const MOST_MOVES: usize = 50;

/// The node whose metadata the overview shows, and how far it can be trusted.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Observer {
    node: BrokerId,
    /// Why the cluster may have moved on.
    stale: Option<&'static str>,
    /// The nodes that the dashboard may stop, start and freeze.
    embedded: Vec<Embedded>,
    #[serde(skip)]
    controller: Option<BrokerId>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Embedded {
    id: BrokerId,
    running: bool,
    frozen: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct Overview<'a> {
    #[serde(flatten)]
    observer: &'a Observer,
    status: Report,
    absent: Vec<Absent>,
    moves: Vec<Move<'a>>,
}

#[derive(Debug, Serialize)]
struct Absent {
    id: BrokerId,
    rack: Option<String>,
    replicas: usize,
}

#[derive(Debug, Serialize)]
struct Move<'a> {
    topic: &'a TopicName,
    partition: PartitionIndex,
    from: Vec<BrokerId>,
    to: Vec<BrokerId>,
    /// Those of `to` that are not in sync yet.
    behind: Vec<BrokerId>,
}

impl Observer {
    pub(super) fn of(
        source_node: &HostedNode,
        metadata: &Metadata,
        embedded: Option<Vec<HostedNode>>,
    ) -> Self {
        let is_running = source_node.state == RunState::Running;
        let active = source_node.handle.active_controller().filter(|_| is_running);
        let stale = if !is_running {
            Some("no node is running")
        } else if metadata.is_store_away {
            Some("the node cannot reach the store")
        } else if active.is_none() {
            Some("there is no controller, or the node cannot reach the store")
        } else if active != metadata.controller || !metadata.is_complete {
            Some("the controller has yet to tell the node everything")
        } else {
            None
        };
        let embedded = embedded.into_iter().flatten();
        Self {
            node: source_node.handle.id(),
            stale,
            embedded: embedded
                .map(|node| Embedded {
                    id: node.handle.id(),
                    running: node.state != RunState::Stopped,
                    frozen: node.state == RunState::Frozen,
                })
                .collect(),
            controller: active.filter(|_| active == metadata.controller),
        }
    }
}

impl<'a> Overview<'a> {
    pub(super) fn of(metadata: &'a Metadata, observer: &'a Observer, racks: &Racks) -> Self {
        let status = Report::of(metadata, observer.controller);
        let mut absent = status.missing_nodes.clone();
        for node in observer.embedded.iter().filter(|node| metadata.node(node.id).is_none()) {
            absent.entry(node.id).or_default();
        }
        let absent =
            absent.into_iter().map(|(id, replicas)| Absent { id, rack: racks.of(id), replicas });
        let moving = metadata.partitions().filter(|partition| partition.assignment.is_moving());
        let moves = moving.take(MOST_MOVES.min(status.moving_partitions)).map(Move::of).collect();
        Self { observer, status, absent: absent.collect(), moves }
    }
}

impl<'a> Move<'a> {
    fn of(info: &'a PartitionInfo) -> Self {
        let to = info.assignment.target().replicas().to_vec();
        Self {
            topic: &info.partition.topic,
            partition: info.partition.partition,
            from: info.assignment.origin().replicas().to_vec(),
            behind: to.iter().copied().filter(|id| !info.isr.contains(id)).collect(),
            to,
        }
    }
}
