//! Telling whether the node's data, or the store, has been put back to an earlier time.
//!
//! A new stamp is saved with the data first, and then stored. So after a crash at any point the store
//! holds one of the two that were saved, and any other proves that one side has gone back.

use std::time::Duration;

use controller_proto::Ticket;
use coord_api::{Op, Revision, Znode};
use replica_fsm::{BrokerId, Moment};
use serde::{Deserialize, Serialize};
use znodes::{ClusterId, Key, RECLAIM_MARK, Stamp, StampZnode};

use crate::Output;
use crate::output::Outbox;

/// Long enough to keep a renewal out of the failover that causes it, and to share it among many.
const RENEW_AFTER: Duration = Duration::from_secs(1);

/// What a node keeps with its data, to tell whether the data or the store has gone back in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamps {
    pub(crate) cluster: Option<ClusterId>,
    /// The tree's `/regent/restored`, when the store last held `stored`.
    restore: Option<Vec<u8>>,
    /// The last that the store was seen to hold.
    stored: Option<Stamp>,
    /// One that it may hold by now.
    next: Option<Stamp>,
}

/// What a comparison of the data's stamp with the store's shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Neither is known to be behind, or the store already says that it is.
    Current,
    /// The node has since run on other data.
    Superseded,
    /// The store has lost writes, and does not know.
    StoreIsBehind,
}

/// What a renewal needs next.
#[derive(Debug)]
pub(crate) enum Renewal {
    Saving,
    Write(Op),
    /// The stamp cannot be saved. A node must work on a full disk, so the last one stays.
    Skipped,
}

#[derive(Clone, Debug)]
pub(crate) struct Stamper {
    stamps: Stamps,
    /// `None` if the service keeps no stamps, which then last as long as the process.
    disk: Option<Disk>,
    random: u64,
    due: Option<Moment>,
    reclaims: Reclaims,
}

#[derive(Clone, Debug)]
struct Disk {
    /// What was last given to it.
    given: Stamps,
    saving: Option<Ticket>,
    has_failed: bool,
}

/// Whether the controller is to be told of replicas that the store has forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reclaims {
    No,
    Yes,
    /// None is left, which the store has yet to note.
    Done,
}

impl Stamper {
    pub(crate) fn new(saved: Option<Stamps>, random: u64) -> Self {
        let stamps = saved.clone().unwrap_or_default();
        let disk = saved.map(|given| Disk { given, saving: None, has_failed: false });
        Self { stamps, disk, random, due: None, reclaims: Reclaims::No }
    }

    /// Compares the data's stamps with the node's stamp znode, given the tree's `/regent/restored`.
    pub(crate) fn compare(&mut self, znode: Option<&Znode>, restore: Option<&Znode>) -> Freshness {
        let read = parse(znode);
        let predates_restore = restore
            .is_some_and(|it| znode.is_none_or(|znode| znode.stat.modified < it.stat.modified));
        let restore = restore.map(|znode| znode.data.to_vec());
        let is_new_restore = restore != self.stamps.restore;
        let is_other_restore = predates_restore && is_new_restore;
        // A stamp that was under way may have landed just after another node marked the store as behind.
        let is_missed = is_new_restore && self.stamps.stored.is_some();
        let must_reclaim = (predates_restore || is_missed)
            && restore.as_ref().is_some_and(|it| it.ends_with(RECLAIM_MARK.as_bytes()));
        self.reclaims = match self.reclaims {
            Reclaims::Yes => Reclaims::Yes,
            _ if !(must_reclaim || read.is_some_and(|it| it.reclaims)) => Reclaims::No,
            Reclaims::Done if !(is_other_restore || is_missed) => Reclaims::Done,
            Reclaims::No | Reclaims::Done => Reclaims::Yes,
        };

        let (found, stamps) = (read.map(|it| it.stamp), &mut self.stamps);
        // A service that keeps no stamps, or kept none until now, has none to show.
        let must_match = self.disk.is_some() && read.is_some_and(|it| it.is_kept);
        if found.is_some() && (found == stamps.next || (stamps.stored.is_none() && !must_match)) {
            (stamps.stored, stamps.next) = (found, None);
        }
        let generation = |stamp: Option<Stamp>| stamp.map(|it| it.generation);
        if found == stamps.stored {
            stamps.restore = restore;
            Freshness::Current
        } else if generation(found) >= generation(stamps.stored) {
            Freshness::Superseded
        } else if is_other_restore {
            Freshness::Current
        } else {
            Freshness::StoreIsBehind
        }
    }

    /// The content of `/regent/restored` when this node finds the store behind. It is unique.
    pub(crate) fn store_behind_mark(&self, id: BrokerId, resumed_at: Option<Revision>) -> String {
        let revision =
            resumed_at.map(|it| format!(" before revision {}", it.0)).unwrap_or_default();
        let generation = self.stamps.stored.map_or(0, |it| it.generation);
        format!(
            "found behind by node {id}{revision}, at its stamp {generation}-{:x}{RECLAIM_MARK}",
            self.random
        )
    }

    /// With `at_any_cost` the store gets a new stamp even if the disk does not.
    pub(crate) fn renew(
        &mut self,
        out: &mut Outbox,
        id: BrokerId,
        znode: Option<&Znode>,
        at_any_cost: bool,
    ) -> Renewal {
        self.due = None;
        let known = parse(znode).map(|it| it.stamp).into_iter().chain(self.stamps.stored);
        let generation = known.map(|it| it.generation.saturating_add(1)).max().unwrap_or(1);
        // One that may still land must not be forgotten.
        let stamp = self.stamps.next.filter(|next| next.generation >= generation);
        let stamp =
            *self.stamps.next.insert(stamp.unwrap_or(Stamp { generation, random: self.random }));
        self.save(out);
        match &self.disk {
            Some(disk) if disk.saving.is_some() => Renewal::Saving,
            Some(disk) if disk.has_failed && !at_any_cost => {
                self.stamps.next = None;
                Renewal::Skipped
            }
            disk => {
                debug_assert!(
                    disk.as_ref().is_none_or(|disk| disk.given.next == Some(stamp)),
                    "a stamp goes to the disk before it goes to the store"
                );
                let data =
                    StampZnode { stamp, is_kept: self.disk.is_some(), reclaims: self.reclaims() }
                        .encode();
                Renewal::Write(Op::put(
                    Key::Stamp(id).path(),
                    data,
                    znode.map(|it| it.stat.version),
                ))
            }
        }
    }

    /// Has the disk brought up to date, one write at a time.
    pub(crate) fn save(&mut self, out: &mut Outbox) {
        if let Some(disk) = &mut self.disk
            && disk.saving.is_none()
            && disk.given != self.stamps
        {
            let ticket = out.tickets.take();
            (disk.given, disk.saving) = (self.stamps.clone(), Some(ticket));
            out.push(Output::SaveStamps { ticket, stamps: self.stamps.clone() });
        }
    }

    pub(crate) fn saved(&mut self, out: &mut Outbox, ticket: Ticket, result: Result<(), String>) {
        let Some(disk) = self.disk.as_mut().filter(|disk| disk.saving == Some(ticket)) else {
            return;
        };
        let had_failed = disk.has_failed;
        (disk.saving, disk.has_failed) = (None, result.is_err());
        if let (Err(cause), false) = (result, had_failed) {
            out.warn(format!(
                "cannot save this node's stamp, so an older copy of its data may pass for the \
                 latest: {cause}; free or repair the disk"
            ));
        }
        self.save(out);
    }

    pub(crate) fn set_cluster(&mut self, cluster: Option<&ClusterId>) {
        self.stamps.cluster = cluster.cloned();
    }

    /// Schedules a new stamp, after which a copy of the data or the store from before `now` shows as old.
    pub(crate) fn renew_soon(&mut self, now: Moment) {
        self.due.get_or_insert(now + RENEW_AFTER);
    }

    pub(crate) fn renew_at(&mut self, at: Moment) {
        self.due = Some(at);
    }

    pub(crate) fn due(&self) -> Option<Moment> {
        self.due
    }

    /// Whether a renewal is due, or has begun and not been seen in the store.
    pub(crate) fn is_renewing(&self, now: Moment) -> bool {
        self.due.is_some_and(|due| due <= now) || self.stamps.next.is_some()
    }

    /// A number for the write that the disk has yet to end, if there is one.
    pub(crate) fn write_under_way(&self) -> Option<u64> {
        Some(self.disk.as_ref()?.saving?.serial)
    }

    pub(crate) fn is_idle(&self) -> bool {
        let is_saving = self.disk.as_ref().is_some_and(|disk| disk.saving.is_some());
        self.due.is_none() && self.stamps.next.is_none() && !is_saving
    }

    pub(crate) fn reclaims(&self) -> bool {
        self.reclaims == Reclaims::Yes
    }

    pub(crate) fn has_reclaimed_all(&mut self, now: Moment) {
        self.reclaims = Reclaims::Done;
        self.renew_soon(now);
    }
}

fn parse(znode: Option<&Znode>) -> Option<StampZnode> {
    StampZnode::parse(&znode?.data).ok()
}

#[cfg(test)]
mod tests {
    use coord_api::{Stat, Version};

    use super::*;

    fn znode(key: &Key, data: Vec<u8>, written: Revision) -> Znode {
        let stat =
            Stat { version: Version::CREATED, created: written, modified: written, owner: None };
        Znode { path: key.path(), data: data.into(), stat }
    }

    #[test]
    fn a_stamp_that_lands_just_after_a_finding_still_leads_to_a_reclaim() {
        let [stored, next] = [1, 2].map(|generation| Stamp { generation, random: 7 });
        let saved = Stamps { stored: Some(stored), next: Some(next), ..Stamps::default() };
        let mut stamper = Stamper::new(Some(saved), 7);
        let store_behind_mark = Stamper::new(None, 8).store_behind_mark(BrokerId(2), None);
        let store_behind_mark = znode(&Key::Restored, store_behind_mark.into_bytes(), Revision(10));
        let landed = StampZnode { stamp: next, is_kept: true, reclaims: false };
        let landed = znode(&Key::Stamp(BrokerId(1)), landed.encode(), Revision(11));

        assert_eq!(stamper.compare(Some(&landed), Some(&store_behind_mark)), Freshness::Current);
        assert!(stamper.reclaims());
    }
}
