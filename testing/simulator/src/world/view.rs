//! The store, as an outside observer reads it.

use coord_api::{Select, Znode};
use node_core::ReplicaId;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, ControllerEpoch, LeaderAndIsr, PartitionEpoch, TopicName,
    TopicPartition,
};
use znodes::{
    ControllerZnode, Folder, Key, StateZnode, TopicZnode, merge_deltas, parse_controller_epoch,
};

use super::World;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct StoredPartition {
    pub(super) replica: ReplicaId,
    pub(super) assignment: Assignment,
    pub(super) state: Option<(LeaderAndIsr, PartitionEpoch)>,
}

impl StoredPartition {
    /// Whether the broker is a replica, and not one that a move is done with.
    pub(super) fn is_counted_on(&self, id: BrokerId) -> bool {
        let is_holder = |(state, _): &(LeaderAndIsr, _)| state.holders().any(|it| it.id == id);
        let is_done_with =
            self.assignment.removing().contains(&id) && !self.state.iter().any(is_holder);
        self.assignment.contains(id) && !is_done_with
    }
}

pub(super) fn list(ids: impl IntoIterator<Item = BrokerId>) -> String {
    ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(",")
}

impl World {
    /// How many transactions controllers have written in their terms.
    pub fn term_writes(&self) -> u64 {
        self.store.term_writes
    }

    pub(super) fn seated(&self) -> Option<BrokerId> {
        let znode =
            self.store.tree.get(&Key::Controller.path()).filter(|it| it.stat.owner.is_some())?;
        ControllerZnode::parse(&znode.data).ok()?.holder
    }

    pub(super) fn stored_epoch(&self) -> Option<ControllerEpoch> {
        parse_controller_epoch(&self.store.tree.get(&Key::ControllerEpoch.path())?.data).ok()
    }

    pub(super) fn stored_topic(&self, name: &TopicName) -> Option<TopicZnode> {
        TopicZnode::parse(&self.with_deltas(name, [Key::Topic(name.clone())])[0].as_ref()?.data)
            .ok()
    }

    /// Some of a topic's znodes, as its deltas leave them.
    pub(super) fn with_deltas<const N: usize>(
        &self,
        topic: &TopicName,
        keys: [Key; N],
    ) -> [Option<Znode>; N] {
        let tree = &self.store.tree;
        let mut znodes =
            if self.history.has_deltas { tree.read(&[Key::deltas_of(topic)]) } else { Vec::new() };
        if znodes.is_empty() {
            return keys.map(|key| tree.get(&key.path()));
        }
        let own = Key::Topic(topic.clone());
        let others = keys.iter().filter(|&key| *key != own);
        znodes.extend(others.chain([&own]).filter_map(|key| tree.get(&key.path())));
        merge_deltas(&mut znodes);
        keys.map(|key| key.find(&znodes).cloned())
    }

    pub(super) fn stored_topics(&self) -> Vec<(TopicName, TopicZnode)> {
        let znodes = self.store.tree.read(&[Folder::Topics.children()]);
        znodes
            .iter()
            .filter_map(|it| {
                let name = it.path.name().parse().ok()?;
                self.stored_topic(&name).map(|topic| (name, topic))
            })
            .collect()
    }

    pub(super) fn stored_partition(&self, partition: &TopicPartition) -> Option<StoredPartition> {
        let keys = [Key::Topic(partition.topic.clone()), Key::State(partition.clone())];
        let [Some(znode), state] = self.with_deltas(&partition.topic, keys) else { return None };
        let topic = TopicZnode::parse(&znode.data).ok()?;
        let state = state.and_then(|state| {
            let read = StateZnode::parse(&state.data, |_| BrokerEpoch(0)).ok()?;
            let belongs = read
                .topic_id
                .map_or(state.stat.created >= znode.stat.created, |id| Some(id) == topic.id);
            let epoch = read.partition_epoch(Some(state.stat.version));
            belongs.then_some((read.state, epoch))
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
        let selects: Vec<_> =
            roots.iter().filter_map(|root| root.parse().ok()).map(Select::Tree).collect();
        let mut found: Vec<_> = self
            .store
            .tree
            .read(&selects)
            .iter()
            .map(|it| format!("pending {}", it.path))
            .collect();
        found.extend(self.unfinished_plan());
        let ledger = self.stored_ledger();
        found.extend(ledger.absent.keys().map(|id| format!("{id} is noted as absent")));
        found.extend(ledger.maintenance.keys().map(|id| format!("{id} may stop")));
        for (name, topic) in self.stored_topics() {
            if !self.store.tree.read(&[Key::deltas_of(&name)]).is_empty() {
                found.push(format!("{name} has deltas"));
            }
            if topic.id.is_none() {
                found.push(format!("{name} has no id"));
            }
            if topic.deleting {
                found.push(format!("{name} is being deleted"));
            }
            let retiring = topic.retiring.into_iter();
            found.extend(retiring.map(|(index, ids)| {
                format!("{name}-{index} has yet to be deleted on {}", list(ids))
            }));
        }
        found
    }
}
