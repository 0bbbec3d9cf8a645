//! The cluster at one glance. Its size depends on the brokers, and not on the partitions.

use cluster::{BrokerId, ClusterHealth, Metadata, PartitionIndex, PartitionInfo, TopicName};
use serde::Serialize;

use super::last_seen::{LastSeen, Profile};
use crate::hosted::{HostedNode, RunState};
use crate::observation::Observation;

const MOST_MOVES: usize = 50;

#[derive(Debug, Serialize)]
pub(super) struct Overview<'a> {
    /// Whose metadata it shows.
    node: BrokerId,
    /// Why the cluster may have moved on.
    stale: Option<&'static str>,
    embedded: &'a [Embedded],
    status: &'a ClusterHealth,
    absent: Vec<Absent>,
    moves: Vec<Move<'a>>,
}

/// A node that the dashboard may stop, start and freeze.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Embedded {
    id: BrokerId,
    running: bool,
    frozen: bool,
}

#[derive(Debug, Serialize)]
struct Absent {
    id: BrokerId,
    #[serde(flatten)]
    profile: Profile,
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

impl Embedded {
    pub(super) fn of(node: &HostedNode) -> Self {
        let (running, frozen) = (node.state != RunState::Stopped, node.state == RunState::Frozen);
        Self { id: node.handle.id(), running, frozen }
    }
}

impl<'a> Overview<'a> {
    pub(super) fn of(
        observation: &Observation,
        metadata: &'a Metadata,
        status: &'a ClusterHealth,
        embedded: &'a [Embedded],
        last_seen: &LastSeen,
    ) -> Self {
        let mut absent = status.missing_nodes.clone();
        let expected = embedded.iter().map(|node| node.id).chain(last_seen.controllers());
        for id in expected.filter(|&id| metadata.node(id).is_none()) {
            absent.entry(id).or_default();
        }
        let describe = |(id, replicas)| Absent { id, profile: last_seen.profile(id), replicas };
        let moving = metadata.partitions().filter(|partition| partition.assignment.is_moving());
        let listed = MOST_MOVES.min(status.counts.moving.unwrap_or(0));
        Self {
            node: observation.node,
            stale: observation.stale,
            embedded,
            status,
            absent: absent.into_iter().map(describe).collect(),
            moves: moving.take(listed).map(Move::of).collect(),
        }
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
