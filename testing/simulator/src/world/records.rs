//! The promise that users care about: no acknowledged record is lost while a copy of it survives.
//!
//! Only an unclean election that someone has allowed or asked for may give one up, and then it is
//! kept aside. Where a disk or the store has gone back unnoticed, a leader may lack a record for a
//! time. If it is overwritten before its holder is back, which does not know it to be committed, or if
//! that holder is moved away meanwhile, it is kept aside too.

use node_core::{Cut, ReplicaId};
use replica_fsm::{BrokerId, LeaderAndIsr, LeaderEpoch};
use znodes::Key;

use super::World;
use super::disks::{Record, offset};
use super::host::Host;
use crate::coverage::Path;

#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pub(super) acknowledged: Vec<Acknowledged>,
    /// Those that an unclean election has cost.
    given_up: Vec<Acknowledged>,
    /// Whether a disk or the store has gone back in a way that its owner cannot tell.
    pub(super) is_deceived: bool,
    /// Whether a disk has lost any of its records.
    pub(super) is_damaged: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Acknowledged {
    position: usize,
    record: Record,
    /// The latest epoch whose leader is known to have had it.
    held_in: LeaderEpoch,
    /// Whether an operator has had to choose between it and another.
    is_disputed: bool,
}

impl Acknowledged {
    fn is_on(&self, host: &Host, replica: &ReplicaId) -> bool {
        host.disk.logs.get(replica).and_then(|log| log.get(self.position)) == Some(&self.record)
    }
}

impl Records {
    pub(super) fn acknowledge(&mut self, position: usize, record: Record) {
        let held_in = record.epoch;
        self.acknowledged.push(Acknowledged { position, record, held_in, is_disputed: false });
    }

    pub(super) fn last_acknowledged(&self) -> Option<(usize, Record)> {
        self.acknowledged
            .iter()
            .map(|it| (it.position, it.record))
            .max_by_key(|(position, _)| *position)
    }

    /// Values rise with time.
    pub(super) fn has_acknowledged_since(&self, value: u64) -> bool {
        self.acknowledged.iter().any(|it| it.record.value > value)
    }

    pub(super) fn dispute(&mut self) {
        for it in &mut self.acknowledged {
            it.is_disputed = true;
        }
    }

    /// The store has forgotten who held what in which epoch.
    pub(super) fn forget_epochs(&mut self) {
        self.is_deceived = true;
        for it in &mut self.acknowledged {
            it.held_in = LeaderEpoch(0);
        }
    }
}

impl World {
    /// Nothing is promised of a record that damage has left on no replica. A move may end just before
    /// the controller hears of the damage, so this follows each change of the replicas too.
    pub(super) fn forget_destroyed_records(&mut self) {
        let damaged = self.history.partitions.iter().filter(|(_, it)| it.records.is_damaged);
        for replica in damaged.map(|(replica, _)| replica.clone()).collect::<Vec<_>>() {
            self.forget_destroyed_records_of(&replica);
        }
    }

    pub(super) fn forget_destroyed_records_of(&mut self, replica: &ReplicaId) {
        let stored = self.stored_partition(&replica.partition).filter(|it| it.replica == *replica);
        let state = stored.as_ref().and_then(|it| it.state.as_ref());
        let is_replica = |id| stored.as_ref().is_none_or(|it| it.is_counted_on(id));
        // A move may name a broker again before it has deleted the copy that an earlier one dropped.
        let is_dismissed =
            |host: &Host| host.process.iter().any(|it| it.service.dismissed.contains(replica));
        // What an election has missed is promised even on a replica that has been moved away since.
        let was_missed = |id, record: &Acknowledged| {
            let entry = state.and_then(|(state, _)| state.unheard_of(id));
            entry.is_some_and(|it| offset(record.position) >= it.log_end.offset)
        };
        let Some(history) = self.history.partitions.get_mut(replica) else { return };
        history.records.acknowledged.retain(|record| {
            let mut holders = self.hosts.iter().filter(|(_, host)| record.is_on(host, replica));
            holders.any(|(&id, host)| {
                (is_replica(id) && !is_dismissed(host)) || was_missed(id, record)
            })
        });
    }

    /// A restore may bring back a topic that was being deleted, but not the records that were gone by then.
    pub(super) fn forget_deleted_records(&mut self, replica: &ReplicaId) {
        if self.history.removed.contains(&replica.topic_id)
            && let Some(history) = self.history.partitions.get_mut(replica)
        {
            let is_held =
                |it: &Acknowledged| self.hosts.values().any(|host| it.is_on(host, replica));
            history.records.acknowledged.retain(is_held);
        }
    }

    /// A leader that begins in `epoch`, or with `None` the last of all, holds what is promised.
    pub(super) fn check_records(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        epoch: Option<LeaderEpoch>,
    ) {
        let loss_is_accepted = self.history.loss_is_accepted;
        // Until a rollback is noticed, a copy that a later move has made is only a stray.
        let stored = self
            .restores
            .unnoticed
            .as_ref()
            .and_then(|_| self.stored_partition(&replica.partition));
        let is_stray = |record: &Acknowledged| {
            stored.as_ref().is_some_and(|stored| {
                let holders = || self.hosts.iter().filter(|(_, host)| record.is_on(host, replica));
                holders().next().is_some() && !holders().any(|(&id, _)| stored.is_counted_on(id))
            })
        };
        let (Some(host), Some(history)) =
            (self.hosts.get(&id), self.history.partitions.get_mut(replica))
        else {
            return;
        };
        let (records, latest) = (&mut history.records, epoch.unwrap_or(LeaderEpoch(i32::MAX)));
        let mut lost = None;
        records.acknowledged.retain_mut(|it| {
            if it.held_in > latest || it.is_on(host, replica) {
                it.held_in = it.held_in.max(epoch.unwrap_or_default());
                return true;
            }
            let is_recorded = history.unclean.iter().any(|&at| it.held_in < at && at <= latest);
            if it.is_disputed
                || (is_recorded && loss_is_accepted)
                || (epoch.is_none() && is_stray(it))
            {
                self.coverage.reach(Path::ExcusedLoss);
                records.given_up.push(*it);
                return false;
            }
            let may_return = records.is_deceived && epoch.is_some();
            lost = lost.or((!may_return).then_some(*it));
            may_return
        });
        let still_stands =
            self.stored_partition(&replica.partition).is_some_and(|it| it.replica == *replica);
        if let Some(lost) = lost.filter(|_| still_stands) {
            self.violated(format!(
                "node {id} leads {} in {epoch:?} without {lost:?}",
                replica.partition
            ));
        }
    }

    /// A leader without a session acknowledges nothing that a successor lacks, not even an unclean one.
    /// Only an operator can overrule that, by asking for an election or changing a setting behind its back.
    pub(super) fn check_acknowledged_in_outage(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        position: usize,
        record: Record,
    ) {
        self.coverage.reach(Path::AcknowledgedInOutage);
        let stored = self.stored_partition(&replica.partition).filter(|it| it.replica == *replica);
        let Some((LeaderAndIsr { leader: Some(leader), leader_epoch, .. }, _)) =
            stored.and_then(|it| it.state)
        else {
            return;
        };
        let config = Key::TopicConfig(replica.partition.topic.clone());
        let history = &self.history;
        let is_excused = history.unclean_was_asked_for
            || history.tampered.contains(&config)
            || history.records_were_lost
            || self.restores.has_begun
            || history.partitions.get(replica).is_none_or(|it| {
                // The second of two unclean elections may cost what the first winner had.
                it.records.is_damaged || it.unclean.range(record.epoch..).count() > 1
            });
        let log = self.hosts.get(&leader).and_then(|host| host.disk.logs.get(replica));
        if leader_epoch > record.epoch
            && log.and_then(|log| log.get(position)) != Some(&record)
            && !is_excused
        {
            self.violated(format!(
                "node {id} acknowledged {record:?} of {replica} without a session, and its \
                 successor {leader} lacks it"
            ));
        }
    }

    /// Whether a leader has added a follower to its ISR that lacks one of its acknowledged records.
    /// That loses the record only if the follower is elected before its next fetch, which is too rare
    /// to wait for.
    pub(super) fn admits_lagging_follower(
        &self,
        replica: &ReplicaId,
        last: &LeaderAndIsr,
        next: &LeaderAndIsr,
    ) -> bool {
        let leader = next.leader.filter(|_| next.leader_epoch == last.leader_epoch);
        let (Some(leader), Some(history)) = (leader, self.history.partitions.get(replica)) else {
            return false;
        };
        let Records { acknowledged, is_damaged, is_deceived, .. } = &history.records;
        let holds =
            |id, it: &Acknowledged| self.hosts.get(&id).is_some_and(|host| it.is_on(host, replica));
        let lags = |id| acknowledged.iter().any(|it| holds(leader, it) && !holds(id, it));
        let mut added = next.isr.iter().map(|it| it.id).filter(|&id| last.member(id).is_none());
        !is_damaged && !is_deceived && added.any(lags)
    }

    /// A follower of `leader` is about to keep only the first `keep` records of its log.
    pub(super) fn check_cut(
        &mut self,
        id: BrokerId,
        leader: BrokerId,
        replica: &ReplicaId,
        keep: usize,
        cut: Cut,
    ) {
        let (Some(host), Some(history)) =
            (self.hosts.get(&id), self.history.partitions.get_mut(replica))
        else {
            return;
        };
        let newest = host.disk.logs.get(replica).and_then(|log| log.last());
        let is_on_record = history.unclean.iter().any(|&at| newest.is_some_and(|it| it.epoch < at));
        if offset(keep) < host.disk.committed_of(replica) && !is_on_record {
            return self.violated(format!(
                "node {id} cut what it knew to be committed of {replica}, with no unclean election"
            ));
        }
        let records = &mut history.records;
        let is_cut = |it: &Acknowledged| it.position >= keep && it.is_on(host, replica);
        if cut == Cut::KeepAside {
            // A replica that has missed an unclean election cannot tell which records that spared.
            records.acknowledged.retain(|it| !(records.is_deceived && is_cut(it)));
            return self.coverage.reach(Path::KeptAside);
        }
        let log_of = |id| self.hosts.get(&id).and_then(|host| host.disk.logs.get(replica));
        let last_epoch = |id| log_of(id).and_then(|log| log.last()).map(|record| record.epoch);
        let is_mere_prefix = log_of(leader).is_some_and(|log| log.len() == keep)
            && (keep == 0 || last_epoch(leader) == last_epoch(id));
        let is_known = |it: &Acknowledged| offset(it.position) < host.disk.committed_of(replica);
        // A restart between showing its log and cutting it makes a replica forget the comparison.
        let has_shown = host.process.as_ref().is_some_and(|it| it.service.shown.contains(replica));
        let is_excused = |it: &Acknowledged| {
            records.is_deceived && !is_known(it) && !is_mere_prefix && !has_shown
        };
        let unkept = records.given_up.iter().filter(|_| !records.is_deceived).find(|it| is_cut(it));
        let lost = records.acknowledged.iter().find(|it| is_cut(it) && !is_excused(it));
        let flaw = lost.or(unkept).copied();
        records.acknowledged.retain(|it| !is_cut(it));
        if let Some(flaw) = flaw.filter(|_| !self.history.is_tampered(&replica.partition)) {
            self.violated(format!(
                "node {id} cut {flaw:?} of {}, and kept no copy",
                replica.partition
            ));
        }
    }

    /// A replica with this `log` has been removed. That `is_harmless` if it was kept aside, or its topic is deleted.
    pub(super) fn check_removal(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        log: &[Record],
        is_harmless: bool,
    ) {
        let Some(history) =
            self.history.partitions.get_mut(replica).filter(|it| it.records.is_deceived)
        else {
            return;
        };
        let is_gone =
            |it: &mut Acknowledged| !self.hosts.values().any(|host| it.is_on(host, replica));
        let gone = history.records.acknowledged.extract_if(.., is_gone);
        let gone = gone.filter(|it| log.get(it.position) == Some(&it.record)).last();
        if let Some(gone) =
            gone.filter(|_| !is_harmless && !self.history.removed.contains(&replica.topic_id))
        {
            self.violated(format!("node {id} deleted the last copy of {gone:?} of {replica}"));
        }
    }
}
