//! Linearizable reads: one that passes its barrier sees every record acknowledged before it began.

use node_core::ReplicaId;
use replica_fsm::{BrokerId, Offset};

use super::World;
use super::disks::{Record, offset};
use super::host::Host;
use super::service::Job;
use crate::coverage::Path;

#[derive(Clone, Copy, Debug)]
pub(super) struct Read {
    pub(super) round: u64,
    /// It is answered from the records before this.
    up_to: Offset,
    /// The last that anyone had acknowledged, and its position.
    must_see: Option<(usize, Record)>,
}

impl World {
    /// Begins a read, if the node believes that it leads the replica.
    pub(super) fn begin_read(&mut self, id: BrokerId, replica: &ReplicaId) {
        let must_see =
            self.history.partitions.get(replica).and_then(|it| it.records.last_acknowledged());
        let Some(process) = self.process(id) else { return };
        let Some(Job::Lead(lead)) = process.service.jobs.get_mut(replica) else { return };
        if let Some(status) = lead.status
            && let Some(round) = process.node.begin_read(&lead.turn)
        {
            process.copying.engine.begin_round(replica, round);
            let up_to = status.high_watermark.max(lead.start);
            lead.reads.push(Read { round: round.serial, up_to, must_see });
        }
    }

    pub(super) fn check_read(&mut self, id: BrokerId, replica: &ReplicaId, read: Read) {
        self.coverage.reach(Path::ReadConfirmed);
        let (Some((position, record)), Some(Host { disk, .. })) =
            (read.must_see, self.hosts.get(&id))
        else {
            return;
        };
        let is_seen = offset(position) < read.up_to
            && disk.logs.get(replica).and_then(|log| log.get(position)) == Some(&record);
        // Where records may have been lost, the checks of those say whether that was allowed.
        let is_excused = self.restores.has_begun
            || self.history.is_tampered(&replica.partition)
            || self.history.partitions.get(replica).is_none_or(|it| {
                it.records.is_deceived || it.records.is_damaged || !it.unclean.is_empty()
            });
        if !is_seen && !is_excused {
            self.violated(format!("node {id} answers a read of {replica} without {record:?}"));
        }
    }
}
