//! A machine's disk, and the ways in which it loses records, with or without its node knowing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coord_api::Version;
use node_core::{ReplicaId, Stamps};
use replica_fsm::{BrokerId, LeaderEpoch, Offset, TopicPartition};
use replication_core::{Extent, Fingerprint, History, LogState};
use znodes::{ClusterId, Key};

use super::World;
use crate::coverage::Path;

/// It makes a batch of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) epoch: LeaderEpoch,
    pub(super) value: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Disk {
    /// What is synced. A snapshot is the records that it stands for, so those stay here too.
    pub(super) logs: BTreeMap<ReplicaId, Vec<Record>>,
    /// From the start of each log that has a snapshot, to the end of that.
    pub(super) trimmed: BTreeMap<ReplicaId, Range<Offset>>,
    /// A lower bound of each log's high watermark.
    pub(super) committed: BTreeMap<ReplicaId, Offset>,
    pub(super) stamps: Stamps,
    pub(super) cluster: Option<ClusterId>,
    /// Stays until the node has registered with it.
    pub(super) may_have_lost: bool,
    /// What an older copy has brought back, and may be assigned to it no longer.
    pub(super) revived: BTreeSet<ReplicaId>,
}

#[derive(Clone, Debug)]
pub(super) struct DiskCopy {
    disk: Disk,
    /// Of the node's stamp in the store at the time.
    stamp_version: Option<Version>,
}

impl Record {
    pub(super) fn extent(self, base: Offset) -> Extent {
        let fingerprint = Fingerprint(self.value.try_into().unwrap_or(u32::MAX));
        Extent { base, end: Offset(base.0 + 1), epoch: self.epoch, fingerprint }
    }
}

pub(super) fn offset(position: usize) -> Offset {
    Offset(i64::try_from(position).unwrap_or(i64::MAX))
}

pub(super) fn position(offset: Offset) -> usize {
    offset.0.try_into().unwrap_or_default()
}

pub(super) fn extents(from: Offset, records: &[Record]) -> impl Iterator<Item = Extent> + Clone {
    records.iter().zip(from.0..).map(|(record, base)| record.extent(Offset(base)))
}

pub(super) fn history_of(records: &[Record]) -> History {
    let mut history = History::default();
    for extent in extents(Offset(0), records) {
        history.append(&extent).expect("the engine has let each record in");
    }
    history
}

impl Disk {
    /// Recovers a replica, or creates it.
    pub(super) fn open(&mut self, replica: &ReplicaId) -> LogState {
        let history = history_of(self.logs.entry(replica.clone()).or_default());
        let trimmed = self.trimmed.get(replica).cloned().unwrap_or_default();
        LogState::recovered(history, trimmed.start, trimmed.end, self.committed_of(replica))
    }

    /// Keeps the first `count` records of a log, and no snapshot that stands for more.
    pub(super) fn truncate(&mut self, replica: &ReplicaId, count: usize) {
        self.logs.entry(replica.clone()).or_default().truncate(count);
        self.trimmed.retain(|it, trimmed| it != replica || trimmed.end <= offset(count));
        self.note_committed(replica, Offset(0));
    }

    pub(super) fn committed_of(&self, replica: &ReplicaId) -> Offset {
        self.committed.get(replica).copied().unwrap_or_default()
    }

    pub(super) fn note_committed(&mut self, replica: &ReplicaId, high_watermark: Offset) {
        let end = offset(self.logs.get(replica).map_or(0, Vec::len));
        let known = self.committed_of(replica).max(high_watermark).min(end);
        self.committed.insert(replica.clone(), known);
    }

    pub(super) fn remove(&mut self, replica: &ReplicaId) {
        self.logs.remove(replica);
        self.trimmed.remove(replica);
        self.committed.remove(replica);
    }
}

impl World {
    pub(super) fn wipe(&mut self, id: BrokerId) {
        self.damage(id, |disk, _| *disk = Disk { may_have_lost: true, ..Disk::default() });
    }

    /// Each log loses its end, and the node knows that it may have.
    pub(super) fn lose_tails(&mut self, id: BrokerId) {
        self.damage(id, |disk, random| {
            disk.may_have_lost = true;
            shorten(disk, random);
        });
    }

    /// Each log loses its end, and the node goes on to say that it is intact.
    pub(super) fn shorten(&mut self, id: BrokerId) {
        self.deceive(id);
        self.damage(id, shorten);
    }

    pub(super) fn drop_replica(&mut self, id: BrokerId, partition: &TopicPartition) {
        self.damage(id, |disk, _| {
            let named = disk.logs.keys().filter(|it| it.partition == *partition);
            named.cloned().collect::<Vec<_>>().iter().for_each(|replica| disk.remove(replica));
        });
    }

    pub(super) fn copy_disk(&mut self, id: BrokerId) {
        let stamp_version = self.stamp_version(id);
        if let Some(host) = self.hosts.get_mut(&id) {
            host.copy = Some(DiskCopy { disk: host.disk.clone(), stamp_version });
        }
    }

    pub(super) fn put_back_disk(&mut self, id: BrokerId) {
        let Some(DiskCopy { mut disk, stamp_version }) =
            self.hosts.get(&id).and_then(|host| host.copy.clone())
        else {
            return;
        };
        // The copy may hold the stamp that followed the one in the store, but no later one.
        let latest_in_copy = stamp_version.map_or(Version::CREATED, Version::next);
        let is_superseded = self.setup.keeps_stamps
            && !self.restores.has_begun
            && self.stamp_version(id).is_some_and(|stored| stored > latest_in_copy);
        if is_superseded {
            self.coverage.reach(Path::Superseded);
        } else {
            self.deceive(id);
        }
        disk.revived.extend(disk.logs.keys().cloned());
        self.damage(id, |present, _| *present = disk);
        if !is_superseded {
            // The copy also hides a loss that the node had yet to declare.
            self.deceive(id);
        }
    }

    fn stamp_version(&self, id: BrokerId) -> Option<Version> {
        self.store.tree.get(&Key::Stamp(id).path()).map(|znode| znode.stat.version)
    }

    /// No check of its own can tell the node that its replicas are about to lose records.
    fn deceive(&mut self, id: BrokerId) {
        for replica in self.hosts.get(&id).into_iter().flat_map(|host| host.disk.logs.keys()) {
            self.history.partitions.entry(replica.clone()).or_default().records.is_deceived = true;
        }
    }

    /// The node crashes, and its disk is changed.
    fn damage(&mut self, id: BrokerId, change: impl FnOnce(&mut Disk, &mut fastrand::Rng)) {
        self.crash(id);
        (self.history.unclean_is_possible, self.history.records_were_lost) = (true, true);
        let Some(host) = self.hosts.get_mut(&id) else { return };
        let before = host.disk.logs.clone();
        change(&mut host.disk, &mut self.random);
        for (replica, log) in before {
            let records = &mut self.history.partitions.entry(replica.clone()).or_default().records;
            records.is_damaged |= host.disk.logs.get(&replica) != Some(&log);
        }
        (host.has_left, host.was_damaged) = (false, true);
        self.forget_destroyed_records();
    }
}

fn shorten(disk: &mut Disk, random: &mut fastrand::Rng) {
    let lengths: Vec<_> = disk.logs.iter().map(|(it, log)| (it.clone(), log.len())).collect();
    for (replica, length) in lengths {
        disk.truncate(&replica, random.usize(..=length));
    }
}
