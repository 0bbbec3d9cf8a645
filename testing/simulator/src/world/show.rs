//! The store, the disks and the orders in words, for scripts and traces.

use controller_core::{Envelope, MetadataChange, Order};
use replica_fsm::BrokerId;
use znodes::Folder;

use super::World;
use super::view::{StoredPartition, list};

impl World {
    /// What a run has come to, without the epochs and ids that depend on its way there.
    pub fn summary(&self) -> String {
        let mut lines: Vec<_> =
            self.stored_partitions().iter().map(|it| self.describe(it, false)).collect();
        for znode in self.store.tree.read(&[Folder::TopicConfigs.children()]) {
            lines.push(format!("{} {}", znode.path, String::from_utf8_lossy(&znode.data)));
        }
        lines.extend(self.leftovers());
        for (id, host) in &self.hosts {
            let mut held: Vec<_> = host
                .disk
                .logs
                .iter()
                .map(|(it, log)| format!("{}:{}", it.partition, log.len()))
                .collect();
            held.sort();
            if !held.is_empty() {
                lines.push(format!("disk {id} {}", held.join(" ")));
            }
        }
        lines.join("\n")
    }

    pub(super) fn show(&mut self) {
        let mut lines: Vec<_> =
            self.stored_partitions().iter().map(|it| self.describe(it, true)).collect();
        lines.extend(self.leftovers());
        self.say_all(lines);
    }

    pub(super) fn show_disks(&mut self) {
        let mut lines = Vec::new();
        for (id, host) in &self.hosts {
            for (replica, log) in &host.disk.logs {
                let epochs: Vec<_> = log.iter().map(|record| record.epoch.0).collect();
                lines.push(format!("{} on {id}: {epochs:?}", replica.partition));
            }
        }
        lines.sort();
        self.say_all(lines);
    }

    pub(super) fn show_order(&mut self, id: BrokerId, envelope: &Envelope) {
        let from = envelope.controller;
        match &envelope.order {
            Order::UpdateMetadata { change: MetadataChange::Partitions(slices), .. }
                if self.setup.shows_metadata =>
            {
                for info in slices.iter().flat_map(|slice| slice.iter()) {
                    self.say(format_args!("c{from} -> {id}: UpdateMetadata {}", info.partition));
                }
            }
            Order::LeaderAndIsr(roles) => {
                for info in roles.iter().map(|role| &role.info) {
                    let (partition, leader) = (&info.partition, BrokerId::to_kafka(info.leader));
                    self.say(format_args!(
                        "c{from} -> {id}: LeaderAndIsr {partition} leader={leader} epoch={}",
                        info.leader_epoch
                    ));
                }
            }
            Order::StopReplica(stops) => {
                for stop in stops {
                    self.say(format_args!(
                        "c{from} -> {id}: StopReplica {} delete={}",
                        stop.partition, stop.delete
                    ));
                }
            }
            Order::UpdateMetadata { .. } => {}
        }
    }

    fn describe(&self, stored: &StoredPartition, exactly: bool) -> String {
        let StoredPartition { replica, assignment, state } = stored;
        let mut fields = vec![replica.partition.to_string()];
        let mut field = |name: &str, ids: &[BrokerId]| {
            if !ids.is_empty() {
                fields.push(format!("{name}={}", list(ids.iter().copied())));
            }
        };
        field("replicas", assignment.replicas());
        field("adding", assignment.adding());
        field("removing", assignment.removing());
        if let Some((state, _)) = state {
            let mut isr = state.isr_ids();
            if !exactly {
                isr.sort_unstable();
            }
            field("leader", &[BrokerId(BrokerId::to_kafka(state.leader))]);
            field("isr", &isr);
            field("eligible", &state.eligible().iter().map(|member| member.id).collect::<Vec<_>>());
            field(
                "unheard",
                &state.unheard().iter().filter_map(|it| it.broker).collect::<Vec<_>>(),
            );
            if exactly {
                fields.push(format!("epoch={}", state.leader_epoch));
            }
        }
        let acknowledged =
            self.history.partitions.get(replica).map_or(0, |it| it.records.acknowledged.len());
        if acknowledged > 0 {
            fields.push(format!("acknowledged={acknowledged}"));
        }
        fields.join(" ")
    }
}
