use controller_proto::PartitionInfo;
use replica_fsm::BrokerId;

/// One node's part of the cluster in numbers, as its metadata has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// Partitions of which it is assigned a replica.
    pub replicas: usize,
    /// Those of its replicas that have failed.
    pub failed: usize,
    /// Those of its replicas that have a leader, and are outside the ISR.
    pub behind: usize,
    /// Partitions that it leads. The counts below are of these, so that no partition is counted by
    /// two nodes.
    pub led: usize,
    /// With fewer in sync than the replication factor. Replicas that a move is adding do not raise that.
    pub under_replicated: usize,
    /// With fewer in sync than `min.insync.replicas`.
    pub under_min_isr: usize,
    /// With just that many in sync.
    pub at_min_isr: usize,
    /// With a move under way.
    pub moving: usize,
}

impl Share {
    pub(crate) fn add(&mut self, me: BrokerId, info: &PartitionInfo) {
        for count in self.counts_for(me, info) {
            *count += 1;
        }
    }

    pub(crate) fn remove(&mut self, me: BrokerId, info: &PartitionInfo) {
        for count in self.counts_for(me, info) {
            *count -= 1;
        }
    }

    /// The counts that include this partition.
    fn counts_for(
        &mut self,
        me: BrokerId,
        info: &PartitionInfo,
    ) -> impl Iterator<Item = &mut usize> {
        let (leads, in_sync) = (info.leader == Some(me), info.isr.len());
        let is_behind =
            info.leader.is_some() && info.assignment.contains(me) && !info.isr.contains(&me);
        let counts = [
            (&mut self.replicas, info.assignment.contains(me)),
            (&mut self.failed, info.failed.contains(&me)),
            (&mut self.behind, is_behind),
            (&mut self.led, leads),
            (&mut self.under_replicated, leads && info.is_under_replicated()),
            (&mut self.under_min_isr, leads && info.has_too_few_in_sync()),
            (&mut self.at_min_isr, leads && in_sync == usize::from(info.min_isr)),
            (&mut self.moving, leads && info.assignment.is_moving()),
        ];
        counts.into_iter().filter_map(|(count, applies)| applies.then_some(count))
    }
}
