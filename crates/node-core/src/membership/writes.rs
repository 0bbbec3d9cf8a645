//! What a node reads about itself, and which write that calls for.

use std::sync::Arc;

use controller_proto::StoreCall;
use coord_api::{Op, Select, SessionId, Version, Znode};
use replica_fsm::{BrokerEpoch, ControllerEpoch, Moment};
use znodes::{ClusterId, Folder, Key, Registration, check_format};

use super::Call;
use crate::admission::{end_term_ops, stored_controller_epoch};
use crate::stamps::{Freshness, Renewal};
use crate::{JoinRefusal, Node, Records};

/// A higher epoch is not written back to the store, or one faulty sender could use up the epochs.
const HIGHEST_EPOCH_PUT_BACK: ControllerEpoch = ControllerEpoch(i32::MAX / 2);
const STORE_IS_BEHIND: &str = "the store has gone back in time, as it lacks a write that this node knows \
    of; no partition is led until all its replicas have reported their logs, so start every node";

impl Node {
    pub(super) fn selects(&self, session: SessionId) -> Vec<Select> {
        let id = self.config.id;
        let mut keys = vec![
            Key::Broker(id),
            Key::Session(id, session),
            Key::LostRecords(id),
            Key::ClusterId,
            Key::ControllerEpoch,
            Key::Format,
            Key::Restoring,
            Key::Restored,
        ];
        if self.holds_records() {
            keys.extend([Key::Stamp(id), Key::Leaving(id)]);
        }
        if self.registration().is_none() {
            keys.push(Key::Controller);
            let last = self.history.last_session.filter(|&last| last != session);
            keys.extend(last.map(|last| Key::Session(id, last)));
        }
        let mut selects: Vec<_> = keys.iter().map(Key::select).collect();
        if self.registration().is_none() {
            selects.extend([Folder::Brokers, Folder::Suspicions].map(Folder::children));
        }
        if !(self.holds_records() || self.history.has_joined) {
            selects.extend([Folder::LostRecords, Folder::Stamps].map(Folder::children));
        }
        selects
    }

    /// Decides what to write next, given a fresh read of the znodes that concern this node.
    pub(super) fn handle_read(&mut self, now: Moment, znodes: &[Znode]) {
        let Some(session) = self.membership.as_ref().map(|it| it.session.id) else { return };
        if let Err(unknown) = check_format(znodes) {
            return self.refuse(unknown.into());
        }
        let own =
            Key::Broker(self.config.id).find(znodes).filter(|it| it.stat.owner == Some(session));
        if own.is_none() && self.registration().is_some() {
            self.out.warn("this node's registration was removed, so it registers again".to_owned());
            self.set_registration(None);
            // This read did not cover the other nodes.
            return self.read_again();
        }
        // A restore that begins after this read creates the cluster's id, which fails the registration.
        if own.is_none() && Key::Restoring.find(znodes).is_some() {
            return self.wait_for_restore(now);
        }
        let ops = match own {
            Some(own) => self.ops_while_registered(now, znodes, own),
            None => self.ops_to_register(now, znodes),
        };
        self.stamper.save(&mut self.out);
        match (ops, &mut self.membership) {
            (Err(refusal), _) => self.refuse(refusal),
            (Ok(ops), Some(membership)) if !ops.is_empty() => {
                debug_assert_eq!(membership.call, None, "one store call is under way at a time");
                membership.call = Some(Call::Write(self.out.store(StoreCall::Commit(ops))));
            }
            (Ok(_), _) => {}
        }
    }

    /// The write that a registered node needs next, if any.
    fn ops_while_registered(
        &mut self,
        now: Moment,
        znodes: &[Znode],
        own: &Znode,
    ) -> Result<Vec<Op>, JoinRefusal> {
        if let Some(conflict) = self.conflict(znodes, Some(own)) {
            return Err(conflict.refusal);
        }
        if self.config.cluster_id.is_none() {
            self.config.cluster_id =
                Key::ClusterId.find(znodes).and_then(|it| ClusterId::parse(&it.data).ok());
        }
        let is_other_tree = self.history.last_restore != restore_in(znodes);
        let continues = Registration::parse(&own.data).ok().and_then(|it| it.continues);
        // The controller may have noticed no gap, and would never give those roles again.
        let has_lost_roles = continues.is_some() && continues != self.acts_as().map(|it| it.epoch);
        // A node never writes to its registration, and a new controller ignores one it cannot read.
        let is_edited = own.stat.version != Version::CREATED;
        if is_edited {
            self.out.warn("this node's registration was edited, so it registers again".to_owned());
        }
        let is_current = self.freshness(znodes) == Freshness::Current;
        if !is_current || is_other_tree || has_lost_roles || is_edited {
            // Nothing that it was told under this registration can be relied on.
            self.set_registration(None);
            return Ok(vec![Op::delete(own.path.clone(), own.stat.version)]);
        }
        let epoch = continues.unwrap_or(BrokerEpoch(own.stat.created.0));
        self.set_registration(Some(epoch));
        if let Some(membership) = self.membership.as_mut().filter(|_| continues.is_some()) {
            let term = stored_controller_epoch(znodes).unwrap_or_default();
            membership.continued_in.get_or_insert(term);
        }
        if let Some(ops) = self.repair_controller_epoch(znodes) {
            return Ok(ops);
        }
        if self.stamper.is_renewing(now)
            && let Renewal::Write(renewal) = self.renew_stamp(znodes, false)
        {
            return Ok(vec![renewal]);
        }
        Ok(self.leaving_mark(znodes, epoch).into_iter().collect())
    }

    /// Raises `/controller_epoch` if it is below an epoch that this node has seen. The node would refuse
    /// every order of that controller, which might never find out why.
    fn repair_controller_epoch(&mut self, znodes: &[Znode]) -> Option<Vec<Op>> {
        let controller_epoch_seen = self.membership.as_ref()?.epoch_seen_before_read;
        let stored = stored_controller_epoch(znodes)?;
        let created = Key::ControllerEpoch.find(znodes)?.stat.created;
        if stored >= controller_epoch_seen {
            self.history.epoch_znode = Some((created, stored));
            return None;
        }
        if controller_epoch_seen > HIGHEST_EPOCH_PUT_BACK {
            return None;
        }
        // Nobody has deleted or lowered the znode, so the store has lost that controller's whole term.
        let is_untouched = |(was_created, was)| was_created == created && was <= stored;
        if self.holds_records() && self.history.epoch_znode.is_some_and(is_untouched) {
            self.out.warn(STORE_IS_BEHIND.to_owned());
            return Some(self.store_behind_ops(znodes));
        }
        self.out.warn(format!(
            "/controller_epoch is at {stored}, but this node has heard from a controller of epoch \
             {controller_epoch_seen}; putting that back, and having a controller elected again"
        ));
        Some(end_term_ops(controller_epoch_seen, znodes))
    }

    /// The write that brings an unregistered node nearer to being registered, if any.
    fn ops_to_register(&mut self, now: Moment, znodes: &[Znode]) -> Result<Vec<Op>, JoinRefusal> {
        let Some((session, began)) = self.membership.as_ref().map(|it| (it.session, it.began))
        else {
            return Ok(Vec::new());
        };
        debug_assert_eq!(self.registration(), None, "a node has one registration at a time");
        let id = self.config.id;
        let in_session = Key::Session(id, session.id).find(znodes).is_some();
        let is_known = in_session || Key::Stamp(id).find(znodes).is_some();
        self.check_cluster(znodes, is_known && self.history.has_joined)?;
        let (registration, conflict) = (Key::Broker(id).find(znodes), self.conflict(znodes, None));
        if registration.is_none() && !self.history.has_joined {
            self.check_records(znodes)?;
        }
        let owner = registration.and_then(|znode| znode.stat.owner);
        let obstacle = match conflict {
            Some(conflict) if !conflict.may_expire => return Err(conflict.refusal),
            _ if owner.is_some() && owner != self.history.last_session => {
                Some(JoinRefusal::IdTaken(id))
            }
            conflict => conflict.map(|it| it.refusal),
        };
        let is_other_tree = self.handle_restore(restore_in(znodes));
        let freshness = self.freshness(znodes);
        let is_overtaken = self.outage.is_some_and(|it| it.epoch < self.intact_since(znodes));
        if is_other_tree || is_overtaken || freshness != Freshness::Current || obstacle.is_some() {
            self.set_registration(None);
        }
        let holds_work = self.holds_exclusive_work();
        let must_wait = (in_session && holds_work)
            || self.is_leaving()
            || obstacle.is_some()
            || owner.is_some();
        self.wait_for(now, obstacle, holds_work);
        if freshness == Freshness::StoreIsBehind {
            return Ok(self.store_behind_ops(znodes));
        }
        if let Some(Znode { path, stat, .. }) = registration.filter(|_| owner.is_none()) {
            return Ok(vec![
                Op::check(path.clone(), stat.version),
                Op::DeleteTree { path: path.clone() },
            ]);
        }
        let leftovers = self.ops_to_free_id(znodes, session.id);
        if !leftovers.is_empty() {
            return Ok(leftovers);
        }
        if must_wait {
            return Ok(Vec::new());
        }
        if let Some(withdrawal) = self.op_to_withdraw(znodes) {
            return Ok(vec![withdrawal]);
        }

        let starts_with_loss =
            self.config.records == Records::MayBeLost && !self.history.has_joined;
        let declares_loss = starts_with_loss || freshness == Freshness::Superseded;
        let unix_millis = session.unix_millis_after(now.since(began));
        let mut ops = self.registration_ops(znodes, session, unix_millis, declares_loss);
        match self.renew_stamp(znodes, declares_loss) {
            Renewal::Saving => return Ok(Vec::new()),
            Renewal::Write(renewal) => ops.push(renewal),
            Renewal::Skipped => {}
        }
        if starts_with_loss && Key::LostRecords(id).find(znodes).is_some() {
            self.out.warn(
                "this node has held records in this cluster, and starts without some or all of them; \
                 its replicas count for nothing until they have been copied from their leaders"
                    .to_owned(),
            );
        }
        self.history.last_session = Some(session.id);
        Ok(ops)
    }

    fn wait_for(&mut self, now: Moment, obstacle: Option<JoinRefusal>, awaits_release: bool) {
        let Some(membership) = &mut self.membership else { return };
        membership.awaits_release = awaits_release;
        let Some(refusal) = obstacle else {
            membership.give_up = None;
            return;
        };
        let patience = membership.session.timeout.saturating_mul(2);
        if membership.give_up.is_none() {
            self.out.warn(match &refusal {
                JoinRefusal::Conflict { other, .. } => format!(
                    "node {other} advertises this node's address; waiting up to {patience:?} for it to go"
                ),
                _ => format!(
                    "node id {} is taken; waiting up to {patience:?} for it to be freed",
                    self.config.id
                ),
            });
        }
        // No watch covers the other node's registration.
        if matches!(refusal, JoinRefusal::Conflict { .. }) {
            (membership.needs_read, membership.not_before) =
                (true, membership.backoff.retry_at(now));
        }
        let at = membership.give_up.take().map_or(now + patience, |(at, _)| at);
        membership.give_up = Some((at, refusal));
    }

    fn freshness(&mut self, znodes: &[Znode]) -> Freshness {
        let restore = Key::Restored.find(znodes);
        let is_unmarked = |resumed_at| restore.is_none_or(|it| it.stat.modified < resumed_at);
        let freshness = if self.history.last_rollback.is_some_and(is_unmarked) {
            Freshness::StoreIsBehind
        } else if self.holds_records() {
            self.stamper.compare(Key::Stamp(self.config.id).find(znodes), restore)
        } else {
            Freshness::Current
        };
        let has_changed = self.history.freshness.replace(freshness) != Some(freshness);
        match freshness {
            Freshness::Superseded if has_changed => self.out.warn(
                "this node's data has been superseded, as the node has since run on other data; it \
                 counts as having lost records, and copies them from the other replicas"
                    .to_owned(),
            ),
            Freshness::StoreIsBehind if has_changed => self.out.warn(STORE_IS_BEHIND.to_owned()),
            Freshness::Current | Freshness::Superseded | Freshness::StoreIsBehind => {}
        }
        freshness
    }

    fn renew_stamp(&mut self, znodes: &[Znode], at_any_cost: bool) -> Renewal {
        if !self.holds_records() {
            return Renewal::Skipped;
        }
        let id = self.config.id;
        self.stamper.renew(&mut self.out, id, Key::Stamp(id).find(znodes), at_any_cost)
    }

    /// A node that has outlived its store waits, as it does while the store is out of reach.
    fn wait_for_restore(&mut self, now: Moment) {
        if !self.history.has_joined {
            return self.refuse(JoinRefusal::RestoreUnfinished);
        }
        self.set_registration(None);
        let Some(membership) = &mut self.membership else { return };
        if !membership.backoff.is_failing() {
            self.out.warn("waiting for the store's restore to finish".to_owned());
        }
        (membership.needs_read, membership.not_before) = (true, membership.backoff.retry_at(now));
    }

    /// What the node remembers of another tree must not be served as if it were of this one. Says whether
    /// the tree is another.
    fn handle_restore(&mut self, restore: Option<Vec<u8>>) -> bool {
        let is_other_tree = self.history.last_restore != restore;
        if is_other_tree {
            self.history.last_restore = restore;
            Arc::make_mut(&mut self.metadata).forget_topics();
        }
        is_other_tree
    }
}

fn restore_in(znodes: &[Znode]) -> Option<Vec<u8>> {
    Key::Restored.find(znodes).map(|znode| znode.data.to_vec())
}
