//! The connections by which nodes notice each other's crashes.

use controller_core::Ticket;
use replica_fsm::BrokerId;

use super::World;
use super::host::{Address, Mail};
use super::network::Party;

impl World {
    /// One to a node that is down comes about once that is back, like a real one.
    pub(super) fn monitor(&mut self, watcher: Address, ticket: Ticket, node: BrokerId) {
        if let Some(process) = self.process(watcher.id) {
            process.monitors.insert(ticket, node);
        }
    }

    /// The node's connections break, and new ones are refused: it has died, or a proxy says so.
    pub(super) fn refuse_connections(&mut self, node: BrokerId) {
        let reports = self.processes().flat_map(|process| {
            let tickets = process.monitors.iter().filter(|(_, monitored)| **monitored == node);
            tickets.map(|(&ticket, _)| (process.address, ticket))
        });
        for (watcher, ticket) in reports.collect::<Vec<_>>() {
            self.transmit(
                Party::Host(node),
                watcher.party(),
                watcher.mail(Mail::Vanished(ticket)),
                None,
            );
        }
    }
}
