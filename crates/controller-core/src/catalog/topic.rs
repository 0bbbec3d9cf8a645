//! A topic, its partitions and their replicas.

use std::collections::BTreeSet;

use controller_proto::topic_config::Overrides;
use controller_proto::{Capabilities, Digest, PartitionInfo, RareBrokerIds, SharedLogSettings};
use coord_api::{Revision, Stat, Version};
use replica_fsm::{
    Assignment, BrokerId, BrokerIds, LeaderAndIsr, LeaderEpoch, Moment, PartitionEpoch,
    PartitionIndex, PartitionState, ReplicaState, TopicId, TopicName, TopicPartition,
};
use smallvec::SmallVec;
use znodes::{DeltaNumber, Move, StateZnode, TopicZnode, Unknown};

use super::deltas::TopicDeltas;
use super::keys::{PartitionKey, TopicKey};
use crate::shared::Shared;

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub(crate) name: TopicName,
    pub(crate) id: TopicId,
    pub(crate) created: Revision,
    pub(crate) version: Version,
    /// Fields of its znode that this release does not know, and keeps.
    pub(crate) unknown: Unknown,
    pub(crate) overrides: Overrides,
    pub(crate) log: SharedLogSettings,
    pub(crate) partitions: Shared<Vec<Partition>>,
    /// See [`TopicZnode::placed_by_hand`].
    pub(crate) placed_by_hand: Option<Shared<BTreeSet<PartitionIndex>>>,
    /// Whether it may have more partitions than it was created with.
    pub(crate) may_have_grown: bool,
    pub(crate) deleting: bool,
    /// When its deletion began, if that was in this term.
    pub(crate) deleting_since: Option<Moment>,
    /// If it was restored from a backup, the leader epoch for a partition that has no state.
    pub(crate) restored_epoch: Option<LeaderEpoch>,
    /// Its znode is unreadable or too large, and is left as it is. Elections go on.
    pub(crate) frozen: bool,
    pub(crate) deltas: Shared<TopicDeltas>,
    /// The most bytes that its partitions take in its znode.
    pub(crate) list_bytes: usize,
    /// Of its partitions, as they were when the term was loaded.
    pub(crate) digest: Digest,
}

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) assignment: Assignment,
    pub(crate) status: PartitionState,
    /// The assigned replicas, and those moved away that have yet to be deleted.
    pub(crate) replicas: SmallVec<[Replica; 3]>,
    /// Changes only within `PartitionsMut::change_state`.
    pub(crate) stored: Option<StateZnode>,
    /// Of the state znode, if there is one.
    pub(crate) version: Option<Version>,
    /// The delta that holds its state, while the state znode is behind.
    pub(crate) delta: Option<DeltaNumber>,
    pub(crate) flaw: Option<Flaw>,
    /// Whether the term found it when it loaded, rather than saw it made.
    pub(crate) was_loaded: bool,
    /// The leader epoch that its replicas have been, or are about to be, told.
    pub(crate) told: Option<LeaderEpoch>,
    pub(super) digest: Digest,
}

/// Why a state znode is not what [`Partition::stored`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// It was left by an earlier topic of the same name.
    Orphan,
    /// Someone has damaged it, deleted it or wound it back.
    Tampered,
    /// It was written before the store was found to have gone back in time.
    Outdated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Replica {
    pub(crate) id: BrokerId,
    pub(crate) state: ReplicaState,
    pub(crate) failed: bool,
    /// Its broker is leaving, and it is to follow its successor rather than be stopped.
    pub(crate) steps_down: bool,
}

impl Topic {
    /// A topic that has no partitions yet.
    pub(crate) fn new(name: TopicName, id: TopicId, stat: Stat) -> Self {
        Self {
            name,
            id,
            created: stat.created,
            version: stat.version,
            unknown: Unknown::default(),
            overrides: Overrides::default(),
            log: SharedLogSettings::default(),
            partitions: Shared::default(),
            placed_by_hand: None,
            may_have_grown: false,
            deleting: false,
            deleting_since: None,
            restored_epoch: None,
            frozen: false,
            deltas: Shared::default(),
            list_bytes: 0,
            digest: Digest::default(),
        }
    }

    /// Whether it was restored from a backup, and its brokers can show what has happened since.
    pub(crate) fn is_restored(&self, brokers: Capabilities) -> bool {
        self.restored_epoch.is_some() && brokers.reports_logs
    }

    /// Whether Regent chose the partition's replicas, and no person has since.
    pub(crate) fn is_placed_by_regent(&self, index: PartitionIndex) -> bool {
        self.placed_by_hand.as_ref().is_some_and(|placed| !placed.contains(&index))
    }

    /// False if no partition [is balanced](Self::is_balanced), whatever becomes of it.
    pub(crate) fn may_be_balanced(&self) -> bool {
        self.overrides.balanced.unwrap_or(self.placed_by_hand.is_some())
    }

    /// Whether the partition may be moved for the sake of balance.
    pub(crate) fn is_balanced(&self, index: PartitionIndex) -> bool {
        self.overrides.balanced.unwrap_or_else(|| self.is_placed_by_regent(index))
    }

    pub(crate) fn name_of(&self, key: PartitionKey) -> TopicPartition {
        TopicPartition::new(self.name.clone(), key.index)
    }

    pub(crate) fn keys(&self, key: TopicKey) -> impl Iterator<Item = PartitionKey> + use<> {
        (0..).take(self.partitions.len()).map(move |index| key.partition(index))
    }

    /// What its znode should hold.
    pub(crate) fn znode(&self) -> TopicZnode {
        let mut znode = self.znode_without_partitions();
        znode.partitions = self.partitions.iter().map(|it| it.assignment.clone()).collect();
        let retiring = (0..)
            .map(PartitionIndex)
            .zip(&self.partitions)
            .map(|(index, partition)| (index, partition.retiring_under(&partition.assignment)));
        znode.retiring = retiring.filter(|(_, ids)| !ids.is_empty()).collect();
        znode
    }

    pub(crate) fn znode_without_partitions(&self) -> TopicZnode {
        let mut znode = TopicZnode::new(self.id, Vec::new());
        znode.placed_by_hand = self.placed_by_hand.as_deref().cloned();
        znode.deleting = self.deleting;
        znode.restored_epoch = self.restored_epoch;
        znode.unknown = self.unknown.clone();
        znode
    }

    pub(crate) fn info(&self, key: PartitionKey, partition: &Partition) -> PartitionInfo {
        let mut info = PartitionInfo::new(self.name_of(key), self.id, partition.assignment.clone());
        info.failed = partition.failed();
        info.exclusive = self.overrides.exclusive;
        info.allows_unclean = self.overrides.unclean;
        info.log = self.log.clone();
        if let Some(StateZnode { state, controller_epoch, .. }) = &partition.stored {
            info.controller_epoch = *controller_epoch;
            info.leader = state.leader;
            info.leader_epoch = state.leader_epoch;
            info.partition_epoch = partition.epoch();
            info.isr = state.isr_ids();
            info.eligible = state.eligible().iter().map(|member| member.id).collect();
            info.min_isr = state.min_isr;
            info.recovering = state.recovering;
            info.last_unclean = state.last_unclean();
        }
        info
    }
}

impl Partition {
    pub(super) fn new(assignment: Assignment, was_loaded: bool) -> Self {
        Self {
            assignment,
            status: PartitionState::New,
            replicas: SmallVec::new(),
            stored: None,
            version: None,
            delta: None,
            flaw: None,
            was_loaded,
            told: None,
            digest: Digest::default(),
        }
    }

    /// Leaves it as if no state had been read yet.
    pub(crate) fn forget_state(&mut self) {
        (self.stored, self.version, self.flaw, self.told) = (None, None, None, None);
        (self.delta, self.status) = (None, PartitionState::New);
        for replica in &mut self.replicas {
            replica.state = ReplicaState::Offline;
        }
    }

    pub(crate) fn state(&self) -> Option<&LeaderAndIsr> {
        self.stored.as_ref().map(|stored| &stored.state)
    }

    pub(crate) fn leader(&self) -> Option<BrokerId> {
        self.state()?.leader
    }

    /// Replicas that a move is still adding are not missed.
    pub(crate) fn is_under_replicated(&self) -> bool {
        self.state().is_some_and(|state| state.isr.len() < self.assignment.expected_in_sync())
    }

    pub(crate) fn epoch(&self) -> PartitionEpoch {
        self.stored.as_ref().map_or(PartitionEpoch(-1), |it| it.partition_epoch(self.version))
    }

    /// Whether its stored state is in doubt, or was lost.
    pub(crate) fn needs_repair(&self) -> bool {
        self.flaw.is_some() || self.state().is_some_and(|state| state.isr.is_empty())
    }

    /// Notes that the state znode has another version, and no state that counts.
    pub(crate) fn set_version(&mut self, version: Option<Version>) {
        let epoch = self.epoch();
        self.version = version;
        if let Some(stored) = &mut self.stored {
            stored.set_partition_epoch(epoch, version);
        }
    }

    /// The version that the state znode has once it is written.
    pub(crate) fn next_version(&self) -> Version {
        self.version.map_or(Version::CREATED, Version::next)
    }

    /// What its topic's znode is to say of it, once `assignment` is in force.
    pub(crate) fn move_to(&self, assignment: Assignment) -> Move {
        Move { retiring: self.retiring_under(&assignment), assignment, is_by_hand: false }
    }

    /// Its share of [`Topic::list_bytes`]. Deleted copies count too, so that only `assign` changes it.
    pub(crate) fn list_bytes(&self, index: PartitionIndex) -> usize {
        let ids = self.replicas.iter().map(|replica| replica.id);
        let retiring: BrokerIds = ids.filter(|&id| !self.assignment.contains(id)).collect();
        TopicZnode::bytes_for(index, &self.assignment, &retiring)
    }

    pub(crate) fn replica(&self, id: BrokerId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.id == id)
    }

    pub(crate) fn replica_mut(&mut self, id: BrokerId) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.id == id)
    }

    pub(crate) fn failed(&self) -> RareBrokerIds {
        self.replicas.iter().filter(|replica| replica.failed).map(|replica| replica.id).collect()
    }

    /// The brokers that would still hold a copy to delete, were `assignment` in force.
    pub(crate) fn retiring_under(&self, assignment: &Assignment) -> BrokerIds {
        let holds_copy =
            |it: &&Replica| self.stored.is_some() && it.state != ReplicaState::DeletionSuccessful;
        let holders = self.replicas.iter().filter(holds_copy).map(|replica| replica.id);
        holders.filter(|&id| !assignment.contains(id)).collect()
    }
}
