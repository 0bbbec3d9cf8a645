//! Nodes that hang without crashing, and the probes that find them.

use controller_core::Ticket;
use node_core::{Probe, Work};
use replica_fsm::{BrokerId, TopicPartition};

use super::World;
use super::host::{Address, Mail};
use crate::coverage::Path;

impl World {
    pub(super) fn answer_probe(
        &mut self,
        id: BrokerId,
        from: Address,
        ticket: Ticket,
        probe: Probe,
    ) {
        let Some(process) = self.process(id) else { return };
        let (own, answer) = (process.address, process.node.answer_probe(probe));
        let [reply, silence] = [Some(answer), None].map(|it| from.mail(Mail::Probed(ticket, it)));
        self.transmit(own.party(), from.party(), reply, Some(silence));
    }

    /// A write of the node's does not end. Its service does nothing more, while the library runs on.
    pub(super) fn hang_disk(&mut self, id: BrokerId) {
        if let Some(process) = self.process(id).filter(|it| it.service.hung_write.is_none()) {
            process.service.hung_write = Some(process.node.work_began(Work::Disk));
        }
        self.set_stalled(id, true);
    }

    /// The controller's thread takes no more inputs, while the rest of the node runs on.
    pub(super) fn stick(&mut self, id: BrokerId) {
        if let Some(process) = self.process(id) {
            process.stuck.get_or_insert_default();
            process.node.note_controller_step(Some(0));
        }
    }

    /// Ends a stall of the node's service, disk and event thread.
    pub(super) fn unstall(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        if let Some(write) = process.service.hung_write.take() {
            process.node.work_ended(write);
        }
        process.node.note_controller_step(None);
        // A paused process does not work its queue off.
        if process.frozen.is_none() {
            for input in process.stuck.take().into_iter().flatten() {
                self.control(id, input);
            }
        }
        self.set_stalled(id, false);
    }

    /// Whoever leads the partition resigns.
    pub(super) fn resign(&mut self, partition: &TopicPartition) {
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            let Some(process) = self.process(id).filter(|it| it.frozen.is_none()) else { continue };
            let turns = process.service.leaderships_of(partition);
            for turn in &turns {
                process.node.resign(turn);
            }
            if !turns.is_empty() {
                self.coverage.reach(Path::Resigned);
            }
            self.flush(id);
        }
    }
}
