//! Getting registered, and staying so. This file has the state, and makes one store call at a time.

mod writes;

use std::sync::Arc;

use controller_proto::{SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{CommitError, Revision, SessionId, StoreError};
use replica_fsm::{Backoff, BrokerEpoch, ControllerEpoch, Moment};
use znodes::{DiskFailure, Key};

use crate::candidacy::Candidacy;
use crate::replica::Replica;
use crate::stamps::Freshness;
use crate::{JoinRefusal, Node, Output};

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
    /// Whether the controller has yet to be told that a replica has failed, has stopped of itself, or
    /// has been let go of late.
    pub(crate) failure_to_post: bool,
    /// The latest controller whose orders named this cluster.
    pub(crate) controller_epoch_seen: ControllerEpoch,
    /// When `/controller_epoch` was created and what it held, as last read while it was not behind.
    epoch_znode: Option<(Revision, ControllerEpoch)>,
    /// The first revision after a rollback that the store itself has reported.
    pub(crate) last_rollback: Option<Revision>,
    /// What the last read showed, so that each warning is given once.
    freshness: Option<Freshness>,
}

impl Node {
    /// The store has lost writes, and went on from `resumed_at`. Say so before the session begins.
    pub fn store_went_back(&mut self, resumed_at: Revision) {
        self.history.last_rollback = Some(resumed_at);
    }

    /// The node has a new store session. Store calls now go to it.
    pub fn session_began(&mut self, now: Moment, session: SessionInfo) {
        if self.membership.is_some() {
            self.session_ended();
        }
        self.start_reporting(now, session.id);
        self.stray_reporter.forget_session();
        self.look_for_strays_soon(now);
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
        let answer = self.offer_to_reporter(now, ticket, answer);
        let Some(answer) = answer.and_then(|it| self.offer_to_stray_reporter(now, ticket, it))
        else {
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
