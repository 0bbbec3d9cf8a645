//! The store and the disks, as an outside observer reads them.

use controller_core::{Envelope, MetadataChange, Order};
use node_core::ReplicaId;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, ControllerEpoch, LeaderAndIsr, PartitionEpoch, TopicName,
    TopicPartition,
};
use znodes::{Folder, Key, Seat, StateZnode, TopicZnode, parse_controller_epoch};

use super::World;

#[derive(Debug)]
pub(super) struct StoredPartition {
    pub(super) replica: ReplicaId,
    pub(super) assignment: Assignment,
    pub(super) state: Option<(LeaderAndIsr, PartitionEpoch)>,
}

fn list(ids: impl IntoIterator<Item = BrokerId>) -> String {
    ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(",")
}

impl World {
    /// How many transactions controllers have written in their terms.
    pub fn term_writes(&self) -> u64 {
        self.store.term_writes
    }

    /// What a run has come to, without the epochs and ids that depend on its way there.
    pub fn summary(&self) -> String {
        let mut lines: Vec<_> =
            self.stored_partitions().iter().map(|it| self.describe(it, false)).collect();
        for znode in self.store.tree.read(&[Folder::TopicConfigs.children()]) {
            lines.push(format!("{} {}", znode.path, String::from_utf8_lossy(&znode.data)));
        }
        lines.extend(self.leftovers());
        for (id, host) in &self.hosts {
            let mut held: Vec<_> =
                host.disk.logs.iter().map(|(it, log)| format!("{it}:{}", log.len())).collect();
            held.sort();
            lines.extend((!held.is_empty()).then(|| format!("disk {id} {}", held.join(" "))));
        }
        lines.join("\n")
    }

    pub(super) fn seated(&self) -> Option<BrokerId> {
        let znode =
            self.store.tree.get(&Key::Controller.path()).filter(|it| it.stat.owner.is_some())?;
        Seat::parse(&znode.data).ok()?.holder
    }

    pub(super) fn stored_epoch(&self) -> Option<ControllerEpoch> {
        parse_controller_epoch(&self.store.tree.get(&Key::ControllerEpoch.path())?.data).ok()
    }

    pub(super) fn stored_topic(&self, name: &TopicName) -> Option<TopicZnode> {
        TopicZnode::parse(&self.store.tree.get(&Key::Topic(name.clone()).path())?.data).ok()
    }

    pub(super) fn stored_topics(&self) -> Vec<(TopicName, TopicZnode)> {
        let znodes = self.store.tree.read(&[Folder::Topics.children()]);
        znodes
            .iter()
            .filter_map(|it| {
                Some((it.path.name().parse().ok()?, TopicZnode::parse(&it.data).ok()?))
            })
            .collect()
    }

    pub(super) fn stored_partition(&self, partition: &TopicPartition) -> Option<StoredPartition> {
        let znode = self.store.tree.get(&Key::Topic(partition.topic.clone()).path())?;
        let topic = TopicZnode::parse(&znode.data).ok()?;
        let state = self.store.tree.get(&Key::State(partition.clone()).path());
        let state = state.and_then(|state| {
            let read = StateZnode::parse(&state.data, |_| BrokerEpoch(0)).ok()?;
            let belongs = read
                .topic_id
                .map_or(state.stat.created >= znode.stat.created, |id| Some(id) == topic.id);
            belongs.then_some((read.state, PartitionEpoch(state.stat.version.0)))
        });
        Some(StoredPartition {
            replica: ReplicaId { topic_id: topic.id?, partition: partition.clone() },
            assignment: topic.partitions.get(usize::try_from(partition.partition.0).ok()?)?.clone(),
            state,
        })
    }

    pub(super) fn stored_partitions(&self) -> Vec<StoredPartition> {
        let names = self.stored_topics().into_iter().flat_map(|(name, topic)| {
            (0..)
                .take(topic.partitions.len())
                .map(move |index| TopicPartition::new(name.clone(), index))
        });
        names.filter_map(|name| self.stored_partition(&name)).collect()
    }

    /// Whatever in the store says that a duty is unfinished.
    pub(super) fn leftovers(&self) -> Vec<String> {
        let roots = [
            "/admin",
            "/isr_change_notification",
            "/log_dir_event_notification",
            "/regent/leaving",
        ];
        let selects: Vec<_> = roots
            .iter()
            .filter_map(|root| root.parse().ok())
            .map(coord_api::Select::Tree)
            .collect();
        let mut found: Vec<_> = self
            .store
            .tree
            .read(&selects)
            .iter()
            .map(|it| format!("pending {}", it.path))
            .collect();
        for (name, topic) in self.stored_topics() {
            found.extend(topic.id.is_none().then(|| format!("{name} has no id")));
            found.extend(topic.deleting.then(|| format!("{name} is being deleted")));
            let retiring = topic.retiring.into_iter();
            found.extend(retiring.map(|(index, ids)| {
                format!("{name}-{index} has yet to be deleted on {}", list(ids))
            }));
        }
        found
    }

    pub(super) fn show(&mut self) {
        for partition in self.stored_partitions() {
            let line = self.describe(&partition, true);
            self.say(format_args!("{line}"));
        }
        for line in self.leftovers() {
            self.say(format_args!("{line}"));
        }
    }

    pub(super) fn show_disks(&mut self) {
        let mut lines = Vec::new();
        for (id, host) in &self.hosts {
            for (replica, log) in &host.disk.logs {
                let epochs: Vec<_> = log.iter().map(|record| record.epoch.0).collect();
                lines.push(format!("{replica} on {id}: {epochs:?}"));
            }
        }
        lines.sort();
        for line in lines {
            self.say(format_args!("{line}"));
        }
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
        let mut fields = vec![replica.to_string()];
        let mut field = |name: &str, ids: &[BrokerId]| {
            fields
                .extend((!ids.is_empty()).then(|| format!("{name}={}", list(ids.iter().copied()))));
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
            field("eligible", &state.eligible.iter().map(|member| member.id).collect::<Vec<_>>());
            fields.extend(exactly.then(|| format!("epoch={}", state.leader_epoch)));
        }
        let acknowledged =
            self.history.partitions.get(replica).map_or(0, |it| it.acknowledged.len());
        fields.extend((acknowledged > 0).then(|| format!("acknowledged={acknowledged}")));
        fields.join(" ")
    }
}
