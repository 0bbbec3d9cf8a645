//! What can be wrong with a partition. Every tool counts by these definitions, and by no others.

use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};

use crate::{NodeInfo, PartitionInfo};

/// How far a broker can be counted on for a commit, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Liveness {
    /// It is registered, and nobody doubts it.
    Serves,
    /// One node gets no answer from it, and no second node agrees.
    Suspected,
    /// It is registered, and seems to hang.
    Hangs,
    /// It is not registered as a broker.
    Absent,
}

impl Liveness {
    /// Of a node that is so registered, or is not.
    pub fn of(node: Option<&NodeInfo>, is_suspected: bool) -> Self {
        match node.filter(|node| node.holds_replicas) {
            None => Self::Absent,
            Some(node) if node.hang.is_some() => Self::Hangs,
            Some(_) if is_suspected => Self::Suspected,
            Some(_) => Self::Serves,
        }
    }
}

/// What is true of one partition. Several may be true at once, as in Kafka's tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is counted on its own")]
pub struct Conditions {
    /// It has no leader, or one that is absent or whose replica has failed.
    pub offline: bool,
    /// It is offline, or has fewer replicas in sync than a commit needs.
    pub under_min_isr: bool,
    /// It has a leader, but a member of its ISR hangs or is absent, and every commit waits for that.
    /// `None` if a member is only suspected.
    pub stalled: Option<bool>,
    /// It has fewer replicas in sync than its replication factor.
    pub under_replicated: bool,
    /// A move is under way, which is no fault.
    pub moving: bool,
}

impl Conditions {
    /// Judges a partition, given how each broker stands.
    pub fn of(info: &PartitionInfo, liveness: impl Fn(BrokerId) -> Liveness) -> Self {
        let of = |id| if info.failed.contains(&id) { Liveness::Absent } else { liveness(id) };
        let offline = info.leader.is_none_or(|leader| of(leader) == Liveness::Absent);
        let stalled = match info.isr.iter().copied().map(of).max().filter(|_| !offline) {
            None | Some(Liveness::Serves) => Some(false),
            Some(Liveness::Suspected) => None,
            Some(Liveness::Hangs | Liveness::Absent) => Some(true),
        };
        Self {
            offline,
            under_min_isr: offline || info.has_too_few_in_sync(),
            stalled,
            under_replicated: info.is_under_replicated(),
            moving: info.assignment.is_moving(),
        }
    }

    /// Whether the partition is known to commit nothing.
    pub fn is_stopped(self) -> bool {
        self.under_min_isr || self.stalled == Some(true)
    }
}

impl PartitionInfo {
    /// Whether its ISR is smaller than its replication factor, which a move does not raise.
    pub fn is_under_replicated(&self) -> bool {
        self.isr.len() < self.assignment.expected_in_sync()
    }

    /// Whether its ISR is smaller than its minimum.
    pub fn has_too_few_in_sync(&self) -> bool {
        self.isr.len() < self.min_isr.into()
    }
}

/// How many partitions are in each of the [`Conditions`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionCounts {
    /// All that were counted.
    pub partitions: usize,
    /// See [`Conditions::offline`].
    pub offline: usize,
    /// See [`Conditions::under_min_isr`].
    pub under_min_isr: usize,
    /// Those that are known to be [stalled](Conditions::stalled).
    pub stalled: usize,
    /// Those of which that is not known.
    pub maybe_stalled: usize,
    /// See [`Conditions::under_replicated`].
    pub under_replicated: usize,
    /// See [`Conditions::moving`].
    pub moving: usize,
}

impl PartitionCounts {
    /// Counts one more partition.
    pub fn add(&mut self, conditions: Conditions) {
        self.partitions += 1;
        self.offline += usize::from(conditions.offline);
        self.under_min_isr += usize::from(conditions.under_min_isr);
        self.stalled += usize::from(conditions.stalled == Some(true));
        self.maybe_stalled += usize::from(conditions.stalled.is_none());
        self.under_replicated += usize::from(conditions.under_replicated);
        self.moving += usize::from(conditions.moving);
    }

    /// The count of stalled partitions, unless a zero would hide that some may be.
    pub fn known_stalled(&self) -> Option<usize> {
        Some(self.stalled).filter(|&stalled| stalled > 0 || self.maybe_stalled == 0)
    }
}

impl FromIterator<Conditions> for PartitionCounts {
    fn from_iter<I: IntoIterator<Item = Conditions>>(all: I) -> Self {
        let mut counts = Self::default();
        for conditions in all {
            counts.add(conditions);
        }
        counts
    }
}

/// The counts as tools report them. Each is `None` where it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReportedCounts {
    /// See [`Conditions::offline`].
    #[serde(rename = "offline_partitions")]
    pub offline: Option<usize>,
    /// See [`PartitionCounts::known_stalled`].
    #[serde(rename = "stalled_partitions")]
    pub stalled: Option<usize>,
    /// See [`Conditions::under_replicated`].
    #[serde(rename = "under_replicated_partitions")]
    pub under_replicated: Option<usize>,
    /// See [`Conditions::under_min_isr`].
    #[serde(rename = "under_min_isr_partitions")]
    pub under_min_isr: Option<usize>,
    /// See [`Conditions::moving`].
    #[serde(rename = "moving_partitions")]
    pub moving: Option<usize>,
}

impl ReportedCounts {
    /// For a store that takes no writes. A hang is stored before it counts, so a zero proves nothing.
    pub fn doubt_stalled(&mut self) {
        self.stalled.take_if(|stalled| *stalled == 0);
    }

    /// Each count that makes a cluster unhealthy, with the words for it.
    pub fn faults(&self) -> [(Option<usize>, &'static str); 4] {
        [
            (self.offline, "offline"),
            (self.stalled, "stalled"),
            (self.under_replicated, "under-replicated"),
            (self.under_min_isr, "under min ISR"),
        ]
    }
}

impl From<PartitionCounts> for ReportedCounts {
    fn from(counts: PartitionCounts) -> Self {
        Self {
            offline: Some(counts.offline),
            stalled: counts.known_stalled(),
            under_replicated: Some(counts.under_replicated),
            under_min_isr: Some(counts.under_min_isr),
            moving: Some(counts.moving),
        }
    }
}

#[cfg(test)]
mod tests {
    use replica_fsm::{Assignment, TopicId, TopicPartition};

    use super::Liveness::{Absent, Hangs, Serves, Suspected};
    use super::*;

    /// Of a partition on brokers 0, 1 and 2 that needs two in sync, and that broker 0 leads.
    fn reported(isr: &[i32], brokers: [Liveness; 3]) -> [Option<usize>; 4] {
        let name = TopicPartition::new("t".parse().unwrap(), 0);
        let replicas = Assignment::new([0, 1, 2].map(BrokerId)).unwrap();
        let mut info = PartitionInfo::new(name, TopicId([1; 16]), replicas);
        (info.leader, info.min_isr) = (Some(BrokerId(0)), 2);
        info.isr = isr.iter().copied().map(BrokerId).collect();
        let conditions = Conditions::of(&info, |id| brokers[usize::try_from(id.0).unwrap()]);
        ReportedCounts::from(PartitionCounts::from_iter([conditions])).faults().map(|it| it.0)
    }

    #[test]
    fn each_condition_is_counted_by_its_own_definition() {
        // Offline, stalled, under-replicated, under min ISR.
        assert_eq!(reported(&[0, 1, 2], [Serves; 3]), [0, 0, 0, 0].map(Some));
        assert_eq!(reported(&[0, 1], [Serves, Serves, Hangs]), [0, 0, 1, 0].map(Some));
        assert_eq!(reported(&[0], [Serves; 3]), [0, 0, 1, 1].map(Some));
        assert_eq!(reported(&[0, 1, 2], [Serves, Serves, Absent]), [0, 1, 0, 0].map(Some));
        assert_eq!(reported(&[0, 1, 2], [Hangs, Serves, Suspected]), [0, 1, 0, 0].map(Some));
        assert_eq!(reported(&[0, 1, 2], [Absent, Hangs, Serves]), [1, 0, 0, 1].map(Some));
    }

    #[test]
    fn a_doubt_is_not_reported_as_zero() {
        let doubtful = reported(&[0, 1, 2], [Serves, Suspected, Serves]);
        assert_eq!(doubtful, [Some(0), None, Some(0), Some(0)]);
    }
}
