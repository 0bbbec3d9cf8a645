//! Getting registered, and staying so.

use std::sync::Arc;

use controller_proto::{SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{CommitError, Op, Select, SessionId, StoreError, Version, Znode};
use replica_fsm::{Backoff, BrokerEpoch, ControllerEpoch, Moment};
use znodes::{
    ClusterId, DiskFailure, Folder, Key, Registration, check_format, parse_controller_epoch,
};

use crate::admission::end_term_ops;
use crate::candidacy::Candidacy;
use crate::replica::Replica;
use crate::stamps::{Freshness, Renewal};
use crate::{JoinRefusal, Node, Output, Records};

/// A higher epoch is not written back to the store, or one faulty sender could use up the epochs.
const HIGHEST_EPOCH_PUT_BACK: ControllerEpoch = ControllerEpoch(i32::MAX / 2);

/// The state of the node's registration during one store session.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub(crate) session: SessionInfo,
    began: Moment,
    watches: [Ticket; 2],
    call: Option<Call>,
    /// Whether the registration may have changed since the last read began.
    needs_read: bool,
    /// [`History::controller_epoch_seen`] when the last read began. The store held that epoch by then.
    epoch_seen_before_read: ControllerEpoch,
    not_before: Moment,
    backoff: Backoff,
    /// Another registration stands in the way: when to stop waiting for it to go, and what to say then.
    give_up: Option<(Moment, JoinRefusal)>,
    /// Whether the data plane has yet to let go of its exclusive partitions. The controller takes a
    /// new registration in the same session, or the end of the last one, as proof that it has.
    awaits_release: bool,
    /// `None` once it stands for controller.
    candidacy: Option<Candidacy>,
    pub(crate) epoch: Option<BrokerEpoch>,
    /// If that registration carries on one of an earlier session: the latest term that may have begun
    /// before it did.
    pub(crate) continued_in: Option<ControllerEpoch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Call {
    Read(Ticket),
    Write(Ticket),
    PostFailure(Ticket),
}

/// What outlives a session.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    has_joined: bool,
    /// The last session that may have registered. The store may keep it after we have given it up.
    pub(crate) last_session: Option<SessionId>,
    /// The restore that made the tree in which it last tried to register, if one did.
    last_restore: Option<Vec<u8>>,
    /// Whether it has kept its roles through an outage since it was last told everything. The store may
    /// have gone back meanwhile, and only a full update ends the roles that it has lost.
    pub(crate) has_missed_news: bool,
    /// Whether the controller has yet to be told that a replica has failed, or has stopped of itself.
    pub(crate) failure_to_post: bool,
    /// The latest controller whose orders named this cluster.
    pub(crate) controller_epoch_seen: ControllerEpoch,
    /// What the last read showed, so that each warning is given once.
    freshness: Option<Freshness>,
}

impl Node {
    /// The node has a new store session. Store calls now go to it.
    pub fn session_began(&mut self, now: Moment, session: SessionInfo) {
        if self.membership.is_some() {
            self.session_ended();
        }
        self.start_reporting(now, session.id);
        let candidacy = if self.metadata.is_store_away && self.metadata.nodes.len() > 1 {
            self.hangs.prober.await_returns();
            Candidacy::after_outage(now)
        } else {
            Candidacy::at_once(now)
        };
        self.membership = Some(Membership {
            session,
            began: now,
            watches: [Key::Broker(self.config.id), Key::Restored]
                .map(|key| self.out.store(StoreCall::Watch(key.select()))),
            call: None,
            needs_read: false,
            epoch_seen_before_read: ControllerEpoch(0),
            not_before: now,
            backoff: Backoff::default(),
            give_up: None,
            awaits_release: false,
            candidacy: Some(candidacy),
            epoch: None,
            continued_in: None,
        });
    }

    /// The store has ended the session, or the node is stopping. Every role ends.
    pub fn session_ended(&mut self) {
        self.set_registration(None);
        self.membership = None;
        // With no role left, a departure has nothing to wait for.
        self.advance_shutdown(Moment::START);
    }

    /// Takes the answer to an [`Output::Store`].
    pub fn store_answered(&mut self, now: Moment, ticket: Ticket, answer: StoreAnswer) {
        let Some(answer) = self.offer_to_reporter(now, ticket, answer) else {
            return self.advance(now);
        };
        let Some(membership) = &mut self.membership else { return };
        let failure = match (answer, membership.call) {
            (StoreAnswer::Notice(_), _) if membership.watches.contains(&ticket) => {
                membership.needs_read = true;
                None
            }
            (
                StoreAnswer::Read(Err(StoreError::Denied(why)))
                | StoreAnswer::Commit(Err(CommitError::NotApplied(StoreError::Denied(why)))),
                Some(Call::Read(awaited) | Call::Write(awaited)),
            ) if awaited == ticket => return self.refuse(JoinRefusal::Denied(why)),
            (StoreAnswer::Read(result), Some(Call::Read(awaited))) if awaited == ticket => {
                membership.call = None;
                match result {
                    Ok(znodes) => {
                        self.handle_read(now, &znodes);
                        None
                    }
                    Err(error) => Some(error.to_string()),
                }
            }
            (StoreAnswer::Commit(result), Some(Call::Write(awaited))) if awaited == ticket => {
                (membership.call, membership.needs_read) = (None, true);
                match result {
                    Ok(_) => None,
                    // Nodes that start together race to create the cluster's id.
                    Err(CommitError::Refused { .. }) => {
                        membership.not_before = membership.backoff.retry_at(now);
                        None
                    }
                    Err(error) => Some(error.to_string()),
                }
            }
            (StoreAnswer::Commit(result), Some(Call::PostFailure(awaited)))
                if awaited == ticket =>
            {
                membership.call = None;
                self.history.failure_to_post |= result.is_err();
                result.err().map(|error| error.to_string())
            }
            _ => None,
        };
        if let (Some(error), Some(membership)) = (failure, &mut self.membership) {
            if !membership.backoff.is_failing() {
                self.out.warn(format!("a call to the store failed, and is tried again: {error}"));
            }
            membership.needs_read = true;
            membership.not_before = membership.backoff.retry_at(now);
        }
        self.advance(now);
    }

    /// Takes the outcome of an [`Output::SaveStamps`]. An error names the file and the cause.
    pub fn stamps_saved(&mut self, now: Moment, ticket: Ticket, result: Result<(), String>) {
        self.stamper.saved(&mut self.out, ticket, result);
        if self.stamper.is_renewing(now) {
            self.read_again();
        }
        self.advance(now);
    }

    pub(crate) fn read_again(&mut self) {
        if let Some(membership) = &mut self.membership {
            membership.needs_read = true;
        }
    }

    /// The data plane has let go of a leadership.
    pub(crate) fn handle_release(&mut self) {
        if let Some(membership) = &mut self.membership
            && membership.awaits_release
        {
            (membership.awaits_release, membership.needs_read) = (false, true);
        }
    }

    pub(crate) fn membership_deadline(&self) -> Option<Moment> {
        let membership = self.membership.as_ref()?;
        let has_work =
            membership.needs_read || (self.history.failure_to_post && membership.epoch.is_some());
        let renewal = self.stamper.due().filter(|_| membership.epoch.is_some());
        let work = if has_work { Some(Moment::START) } else { renewal };
        let retry =
            work.filter(|_| membership.call.is_none()).map(|at| at.max(membership.not_before));
        let stand =
            membership.candidacy.filter(|_| membership.epoch.is_some()).map(Candidacy::deadline);
        [retry, stand, membership.give_up.as_ref().map(|&(at, _)| at)].into_iter().flatten().min()
    }

    pub(crate) fn advance_membership(&mut self, now: Moment) {
        let Some(membership) = &mut self.membership else { return };
        if let Some((_, refusal)) = membership.give_up.take_if(|(at, _)| *at <= now) {
            return self.refuse(refusal);
        }
        let is_due = |it: &mut Candidacy| it.advance(now, self.hangs.prober.awaits_return());
        if membership.epoch.is_some() && membership.candidacy.take_if(is_due).is_some() {
            self.out.push(Output::Stand);
        }
        if membership.call.is_some() || now < membership.not_before {
            return;
        }
        let id = self.config.id;
        if membership.epoch.is_some() && std::mem::take(&mut self.history.failure_to_post) {
            let post = vec![DiskFailure::post(id)];
            membership.call = Some(Call::PostFailure(self.out.store(StoreCall::Commit(post))));
        } else if std::mem::take(&mut membership.needs_read)
            || (membership.epoch.is_some() && self.stamper.due().is_some_and(|due| due <= now))
        {
            let session = membership.session.id;
            let ticket = self.out.store(StoreCall::Read(self.selects(session)));
            if let Some(membership) = &mut self.membership {
                membership.call = Some(Call::Read(ticket));
                membership.epoch_seen_before_read = self.history.controller_epoch_seen;
            }
        }
    }

    fn selects(&self, session: SessionId) -> Vec<Select> {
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
            selects.push(Folder::LostRecords.children());
        }
        selects
    }

    /// Decides what to write next, given a fresh read of the znodes that concern this node.
    fn handle_read(&mut self, now: Moment, znodes: &[Znode]) {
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
            let counter = Key::ControllerEpoch.find(znodes);
            let term = counter.and_then(|znode| parse_controller_epoch(&znode.data).ok());
            membership.continued_in.get_or_insert(term.unwrap_or_default());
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
        let stored = parse_controller_epoch(&Key::ControllerEpoch.find(znodes)?.data).ok()?;
        if stored >= controller_epoch_seen || controller_epoch_seen > HIGHEST_EPOCH_PUT_BACK {
            return None;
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
        if !self.holds_records() {
            return Freshness::Current;
        }
        let freshness = self
            .stamper
            .compare(Key::Stamp(self.config.id).find(znodes), Key::Restored.find(znodes));
        let has_changed = self.history.freshness.replace(freshness) != Some(freshness);
        match freshness {
            Freshness::Superseded if has_changed => self.out.warn(
                "this node's data has been superseded, as the node has since run on other data; it \
                 counts as having lost records, and copies them from the other replicas"
                    .to_owned(),
            ),
            Freshness::StoreIsBehind if has_changed => self.out.warn(
                "the store has gone back in time, as it lacks this node's latest stamp; no partition \
                 is led until all its replicas have reported their logs, so start every node"
                    .to_owned(),
            ),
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

    /// Ends any outage. The roles end too, unless `epoch` is the one that they were given under.
    pub(crate) fn set_registration(&mut self, epoch: Option<BrokerEpoch>) {
        if self.acts_as().is_some_and(|it| Some(it.epoch) != epoch) {
            self.give_up_roles();
        }
        debug_assert!(
            (epoch.is_some() && self.acts_as().map(|it| it.epoch) == epoch)
                || !self.replicas.all.values().any(Replica::is_active),
            "no role outlives the registration under which it was given"
        );
        self.outage = None;
        let Some(membership) = self.membership.as_mut().filter(|it| it.epoch != epoch) else {
            return;
        };
        (membership.epoch, membership.continued_in) = (epoch, None);
        if let Some(epoch) = epoch {
            membership.backoff.reset();
            membership.give_up = None;
            self.stamper.set_cluster(self.config.cluster_id.as_ref());
            self.history.has_joined = true;
            Arc::make_mut(&mut self.metadata).cluster_id.clone_from(&self.config.cluster_id);
            self.set_store_away(false);
            self.hangs.handle_registered();
            self.out.push(Output::Registered(epoch));
        }
    }

    fn refuse(&mut self, refusal: JoinRefusal) {
        self.session_ended();
        self.out.push(Output::Refused(refusal));
    }
}

fn restore_in(znodes: &[Znode]) -> Option<Vec<u8>> {
    Key::Restored.find(znodes).map(|znode| znode.data.to_vec())
}
