//! Replicas that this node holds and is not assigned. It removes those of a topic whose deletion did
//! not wait for it, and reports the rest in the store. None is ever removed on a guess.

use std::collections::BTreeSet;
use std::time::Duration;

use controller_proto::words::counted;
use controller_proto::{StoreAnswer, StoreCall, Ticket};
use coord_api::{Op, Znode};
use replica_fsm::Moment;
use znodes::{DELETED_MARK, Folder, Key, StraysZnode};

use crate::admission::put;
use crate::replica::Role;
use crate::{Node, ReplicaId};

/// Every replica that is deleted or moved away is a stray until its order to stop arrives. So one
/// counts only when two looks, this far apart, have found it.
const LOOK_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct StrayReporter {
    due: Option<Moment>,
    /// What the last look found.
    seen: BTreeSet<ReplicaId>,
    /// Those of them that the look before found too.
    lasting: BTreeSet<ReplicaId>,
    /// Whether the store is known to say so.
    is_stored: bool,
    was_logged: bool,
    call: Option<Ticket>,
}

impl StrayReporter {
    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.due.filter(|_| self.call.is_none())
    }

    /// The call under way has ended with its session.
    pub(crate) fn forget_session(&mut self) {
        (self.call, self.is_stored) = (None, false);
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.seen.is_empty()
    }
}

impl Node {
    /// The replicas that this node holds but is not assigned.
    pub fn strays(&self) -> impl Iterator<Item = &ReplicaId> {
        let idle =
            self.replicas.all.iter().filter(|(_, replica)| matches!(replica.role, Role::Paused(_)));
        idle.map(|(id, _)| id).filter(move |id| {
            self.metadata.is_complete && !self.metadata.assigns(id, self.config.id)
        })
    }

    /// A look goes through every replica, so it is put off, and shared among many changes.
    pub(crate) fn look_for_strays_soon(&mut self, now: Moment) {
        if self.holds_records() {
            self.stray_reporter.due.get_or_insert(now + LOOK_AFTER);
        }
    }

    pub(crate) fn advance_strays(&mut self, now: Moment) {
        if self.stray_reporter.deadline().is_none_or(|due| due > now) {
            return;
        }
        self.stray_reporter.due = None;
        // A new session, and being told everything, each ask for a look again.
        if self.membership.is_none() || !self.metadata.is_complete {
            return;
        }
        let found: BTreeSet<_> = self.strays().cloned().collect();
        let reporter = &mut self.stray_reporter;
        let lasting: BTreeSet<_> = found.intersection(&reporter.seen).cloned().collect();
        if found != lasting {
            reporter.due = Some(now + LOOK_AFTER);
        }
        if lasting != reporter.lasting {
            (reporter.is_stored, reporter.was_logged) = (false, false);
        }
        (reporter.seen, reporter.lasting) = (found, lasting);
        // An earlier process's report stays until it is known whether it still holds.
        let is_undecided = reporter.lasting.is_empty() && reporter.has_any();
        if !reporter.is_stored && !is_undecided {
            let mut selects = vec![Key::Strays(self.config.id).select()];
            selects.extend(reporter.has_any().then(|| Folder::Deleted.children()));
            reporter.call = Some(self.out.store(StoreCall::Read(selects)));
        }
    }

    /// Gives the answer back, unless it is to the reporter's own call.
    pub(crate) fn offer_to_stray_reporter(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
    ) -> Option<StoreAnswer> {
        if self.stray_reporter.call.take_if(|call| *call == ticket).is_none() {
            return Some(answer);
        }
        match answer {
            StoreAnswer::Read(Ok(znodes)) => {
                self.remove_deleted(now, &znodes);
                self.report_strays(&znodes);
            }
            StoreAnswer::Commit(Ok(_)) => self.stray_reporter.is_stored = true,
            _ => self.look_for_strays_soon(now),
        }
        None
    }

    fn remove_deleted(&mut self, now: Moment, znodes: &[Znode]) {
        let marked = znodes.iter().filter(|znode| znode.data == DELETED_MARK);
        let tombstones: BTreeSet<_> = marked.filter_map(|znode| Key::parse(&znode.path)).collect();
        let is_deleted = |id: &&ReplicaId| tombstones.contains(&Key::Deleted(id.topic_id));
        // Orders may have come since the look.
        let deleted: Vec<_> = self.strays().filter(is_deleted).cloned().collect();
        for id in &deleted {
            self.replicas.set_role(&mut self.out, id, Role::Removing(None));
            self.stray_reporter.seen.remove(id);
            self.stray_reporter.lasting.remove(id);
            // One that cannot be removed becomes a stray again.
            self.look_for_strays_soon(now);
        }
    }

    fn report_strays(&mut self, znodes: &[Znode]) {
        let (key, reporter) = (Key::Strays(self.config.id), &mut self.stray_reporter);
        let report = StraysZnode::new(reporter.lasting.iter().map(|id| &id.partition));
        let wanted = (report.count > 0).then(|| report.encode());
        if report.count > 0 && !std::mem::replace(&mut reporter.was_logged, true) {
            // With their topics' ids, as an assigned replica may have the same name.
            let named = reporter.lasting.iter().take(report.examples.len());
            self.out.warn(format!(
                "keeping {} that it is not assigned: {}",
                counted(report.count, "stray replica"),
                named.map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ));
        }
        reporter.is_stored = key.find(znodes).map(|znode| &znode.data[..]) == wanted.as_deref();
        if !reporter.is_stored {
            let op = match wanted {
                Some(data) => put(&key, data, znodes),
                None => Op::DeleteTree { path: key.path() },
            };
            reporter.call = Some(self.out.store(StoreCall::Commit(vec![op])));
        }
    }
}
