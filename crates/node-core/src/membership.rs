//! Getting registered, and staying so.

use std::sync::Arc;

use controller_core::internal::Backoff;
use controller_core::{SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{CommitError, Op, SessionId, StoreError, Znode};
use replica_fsm::{BrokerEpoch, Moment};
use znodes::{ClusterId, DiskFailure, Key, RESTORED_MARK, check_format};

use crate::{JoinRefusal, Node, Output, Records};

/// The node's standing in the store during one session.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    session: SessionInfo,
    began: Moment,
    watch: Ticket,
    call: Option<Call>,
    /// Whether the registration may have changed since the last read began.
    doubt: bool,
    not_before: Moment,
    backoff: Backoff,
    give_up_at: Option<Moment>,
    /// Registering again says that the last registration's exclusive work has ended.
    awaits_release: bool,
    pub(crate) epoch: Option<BrokerEpoch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Call {
    Read(Ticket),
    Register(Ticket),
    PostFailure(Ticket),
}

/// What outlives a session.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    has_joined: bool,
    /// The last session that may have registered. The store may keep it after we have given it up.
    last_session: Option<SessionId>,
    /// The restore that made the tree in which it last tried to register, if one did.
    last_restore: Option<Vec<u8>>,
    /// Whether the controller has yet to be told that a replica has failed.
    pub(crate) failure_to_post: bool,
}

impl Node {
    /// The node has a new store session. Store calls now go to it.
    pub fn session_began(&mut self, now: Moment, session: SessionInfo) {
        self.session_ended();
        self.membership = Some(Membership {
            session,
            began: now,
            watch: self.out.store(StoreCall::Watch(Key::Broker(self.config.id).select())),
            call: None,
            doubt: false,
            not_before: now,
            backoff: Backoff::default(),
            give_up_at: None,
            awaits_release: false,
            epoch: None,
        });
    }

    /// The session is over, by the store's word or by the node's own clock. Every role ends.
    pub fn session_ended(&mut self) {
        self.set_registration(None);
        self.membership = None;
        // With no role left, a departure has nothing to wait for.
        self.advance_departure(Moment::START);
    }

    /// Takes the answer to an [`Output::Store`].
    pub fn store_answered(&mut self, now: Moment, ticket: Ticket, answer: StoreAnswer) {
        let Some(membership) = &mut self.membership else { return };
        let failure = match (answer, membership.call) {
            (StoreAnswer::Notice(_), _) if ticket == membership.watch => {
                membership.doubt = true;
                None
            }
            (
                StoreAnswer::Read(Err(StoreError::Denied(why)))
                | StoreAnswer::Commit(Err(CommitError::NotApplied(StoreError::Denied(why)))),
                Some(Call::Read(awaited) | Call::Register(awaited)),
            ) if awaited == ticket => return self.refuse(JoinRefusal::Denied(why)),
            (StoreAnswer::Read(result), Some(Call::Read(awaited))) if awaited == ticket => {
                membership.call = None;
                result.map(|znodes| self.look(now, &znodes)).err().map(|error| error.to_string())
            }
            (StoreAnswer::Commit(result), Some(Call::Register(awaited))) if awaited == ticket => {
                (membership.call, membership.doubt) = (None, true);
                // Nodes that start together race to create the cluster's id.
                if let Err(CommitError::Refused { .. }) = result {
                    membership.not_before = membership.backoff.retry_at(now);
                }
                result
                    .err()
                    .filter(|it| !matches!(it, CommitError::Refused { .. }))
                    .map(|it| it.to_string())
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
            membership.doubt = true;
            membership.not_before = membership.backoff.retry_at(now);
        }
        self.advance(now);
    }

    /// The data plane has let go of a leadership.
    pub(crate) fn note_release(&mut self) {
        if let Some(membership) = &mut self.membership {
            membership.doubt |= std::mem::take(&mut membership.awaits_release);
        }
    }

    pub(crate) fn membership_deadline(&self) -> Option<Moment> {
        let membership = self.membership.as_ref()?;
        let has_work =
            membership.doubt || (self.history.failure_to_post && membership.epoch.is_some());
        let retry = (has_work && membership.call.is_none()).then_some(membership.not_before);
        retry.into_iter().chain(membership.give_up_at).min()
    }

    pub(crate) fn advance_membership(&mut self, now: Moment) {
        let Some(membership) = &mut self.membership else { return };
        if membership.give_up_at.is_some_and(|at| at <= now) {
            return self.refuse(JoinRefusal::IdTaken(self.config.id));
        }
        if membership.call.is_some() || now < membership.not_before {
            return;
        }
        let id = self.config.id;
        if membership.epoch.is_some() && std::mem::take(&mut self.history.failure_to_post) {
            let post = vec![DiskFailure::post(id)];
            membership.call = Some(Call::PostFailure(self.out.store(StoreCall::Commit(post))));
        } else if std::mem::take(&mut membership.doubt) {
            let in_session = Key::Session(id, membership.session.id);
            let keys = [
                Key::Broker(id),
                in_session,
                Key::LostRecords(id),
                Key::ClusterId,
                Key::Format,
                Key::Restoring,
                Key::Restored,
            ];
            let read = StoreCall::Read(keys.iter().map(Key::select).collect());
            membership.call = Some(Call::Read(self.out.store(read)));
        }
    }

    fn look(&mut self, now: Moment, znodes: &[Znode]) {
        if let Err(unknown) = check_format(znodes) {
            return self.refuse(unknown.into());
        }
        let find = |key: Key| znodes.iter().find(|znode| znode.path == key.path());
        let id = self.config.id;
        let Some(session) = self.membership.as_ref().map(|it| it.session) else { return };
        let registration = find(Key::Broker(id));
        let owner = registration.and_then(|znode| znode.stat.owner);
        let own = registration.filter(|_| owner == Some(session.id));
        if own.is_none() && self.registration().is_some() {
            self.out.warn("this node's registration was removed, so it registers again".to_owned());
        }
        // One that begins after this read creates the cluster's id, and so fails the registration.
        if own.is_none() && find(Key::Restoring).is_some() {
            return self.keep_out_of_restore(now);
        }
        if own.is_none()
            && let Err(refusal) = self.check_cluster(find(Key::ClusterId))
        {
            return self.refuse(refusal);
        }
        // It would pass for intact, and vouch for followers that have copied nothing.
        let lacks_records =
            self.config.records == Records::None && self.config.registration.holds_replicas;
        let is_first_try = registration.is_none() && !self.history.has_joined;
        if lacks_records && is_first_try && find(Key::LostRecords(id)).is_some() {
            return self.refuse(JoinRefusal::RecordsMissing(id));
        }
        if own.is_some() && self.config.cluster_id.is_none() {
            self.config.cluster_id =
                find(Key::ClusterId).and_then(|it| ClusterId::parse(&it.data).ok());
        }
        self.set_registration(own.map(|znode| BrokerEpoch(znode.stat.created.0)));
        if own.is_none() {
            self.note_restore(find(Key::Restored));
        }

        let in_session = find(Key::Session(id, session.id));
        let awaits_release = own.is_none() && in_session.is_some() && self.holds_exclusive_work();
        let ops = match registration {
            None if !(self.is_leaving() || awaits_release) => self.registration_ops(
                now,
                in_session,
                find(Key::ClusterId),
                find(Key::LostRecords(id)),
            ),
            Some(Znode { path, stat, .. }) if owner.is_none() => {
                vec![Op::check(path.clone(), stat.version), Op::DeleteTree { path: path.clone() }]
            }
            _ => Vec::new(),
        };
        let Some(membership) = &mut self.membership else { return };
        membership.awaits_release = awaits_release;
        let is_taken = owner.is_some() && own.is_none() && owner != self.history.last_session;
        if is_taken && membership.give_up_at.is_none() {
            let patience = session.timeout.saturating_mul(2);
            self.out.warn(format!(
                "node id {id} is taken; waiting up to {patience:?} for it to be freed"
            ));
            membership.give_up_at = Some(now + patience);
        }
        membership.give_up_at = membership.give_up_at.filter(|_| is_taken);
        if !ops.is_empty() {
            self.history.last_session = Some(session.id);
            membership.call = Some(Call::Register(self.out.store(StoreCall::Commit(ops))));
        }
    }

    /// A node that has outlived its store waits, as it does while the store is out of reach.
    fn keep_out_of_restore(&mut self, now: Moment) {
        if !self.history.has_joined {
            return self.refuse(JoinRefusal::RestoreUnfinished);
        }
        self.set_registration(None);
        let Some(membership) = &mut self.membership else { return };
        if !membership.backoff.is_failing() {
            self.out.warn("waiting for the store's restore to finish".to_owned());
        }
        (membership.doubt, membership.not_before) = (true, membership.backoff.retry_at(now));
    }

    /// A restored topic may have fewer partitions than the node remembers, which no order can say.
    fn note_restore(&mut self, record: Option<&Znode>) {
        let restore = record.map(|znode| znode.data.to_vec());
        if self.history.last_restore != restore {
            self.history.last_restore = restore;
            Arc::make_mut(&mut self.metadata).forget_topics();
        }
    }

    fn check_cluster(&mut self, znode: Option<&Znode>) -> Result<(), JoinRefusal> {
        let found = match znode.map(|znode| ClusterId::parse(&znode.data)) {
            Some(Ok(found)) => Some(found),
            Some(Err(cause)) => {
                self.out
                    .warn(format!("cannot check the cluster's id, as it is unreadable: {cause}"));
                return Ok(());
            }
            // It was there when this node joined, and the node puts it back.
            None if self.history.has_joined => return Ok(()),
            None => None,
        };
        match self.config.cluster_id.clone() {
            Some(expected) if found.as_ref() != Some(&expected) => {
                Err(JoinRefusal::WrongCluster { expected, found })
            }
            _ => Ok(()),
        }
    }

    /// A loss is also noted in a znode that stays. So the mark outlives this registration, and
    /// every later one can say since when the node has been intact.
    fn registration_ops(
        &self,
        now: Moment,
        in_session: Option<&Znode>,
        cluster: Option<&Znode>,
        loss: Option<&Znode>,
    ) -> Vec<Op> {
        let Some(membership) = &self.membership else { return Vec::new() };
        let id = self.config.id;
        let declares_loss = self.config.records == Records::MayBeLost && !self.history.has_joined;
        let mut registration = self.config.registration.clone();
        registration.reports_logs = self.config.records != Records::None;
        let lost_at = loss.filter(|mark| mark.data != RESTORED_MARK).map(|mark| mark.stat.modified);
        registration.intact_since =
            (!declares_loss).then(|| BrokerEpoch(lost_at.map_or(0, |revision| revision.0)));
        let data =
            registration.encode(membership.session.unix_millis_after(now.since(membership.began)));

        let mut ops = vec![Op::create_ephemeral(Key::Broker(id).path(), data)];
        ops.push(match in_session {
            Some(znode) => Op::put(znode.path.clone(), "", Some(znode.stat.version)),
            None => Op::create_ephemeral(Key::Session(id, membership.session.id).path(), ""),
        });
        if declares_loss {
            ops.push(Op::put(Key::LostRecords(id).path(), "", loss.map(|mark| mark.stat.version)));
        }
        if cluster.is_none() {
            let id = self.config.cluster_id.clone().unwrap_or(ClusterId::from_random(self.random));
            ops.push(Op::create(Key::ClusterId.path(), id.encode()));
        }
        ops
    }

    fn set_registration(&mut self, epoch: Option<BrokerEpoch>) {
        let Some(membership) = self.membership.as_mut().filter(|it| it.epoch != epoch) else {
            return;
        };
        if std::mem::replace(&mut membership.epoch, epoch).is_some() {
            self.give_up_roles();
        }
        if let (Some(epoch), Some(membership)) = (epoch, &mut self.membership) {
            membership.backoff.reset();
            self.history.has_joined = true;
            Arc::make_mut(&mut self.metadata).cluster_id.clone_from(&self.config.cluster_id);
            self.out.push(Output::Registered(epoch));
        }
    }

    fn refuse(&mut self, refusal: JoinRefusal) {
        self.session_ended();
        self.out.push(Output::Refused(refusal));
    }
}
