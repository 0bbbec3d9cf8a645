//! Going on without a session while the store is out of reach.
//!
//! That rests on no clock. A commit needs every member of the ISR, a clean successor is one of them,
//! and it stops following the old leader before it leads. So a leader that has been replaced without
//! knowing it commits nothing more.
//!
//! Where that does not hold, the leadership ends with the session: on an exclusive topic, without
//! records, and where an unclean election could choose a replica outside the ISR.

use std::sync::Arc;
use std::time::Duration;

use controller_proto::{Envelope, Order, StepDown};
use replica_fsm::{BrokerEpoch, IsrTracker, Member, Moment};

use crate::replica::Role;
use crate::{Config, Metadata, Node, ReplicaId};

const CHECKS_PER_SESSION_TIMEOUT: u32 = 8;

/// Lasts from the end of a session until the node has registered again, or has given up its roles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    /// The registration under which the roles were given. The next one carries it on.
    pub(crate) epoch: BrokerEpoch,
    session_timeout: Duration,
    pub(crate) next_check: Moment,
}

impl Node {
    /// The session has run out by the node's own clock, so the store may be away for everyone. The
    /// roles that are safe without it go on.
    pub fn session_lapsed(&mut self, now: Moment) {
        let Some(membership) = &self.membership else { return };
        let may_go_on = self.holds_records()
            && self.is_ready()
            && self.metadata.node_without_probes().is_none();
        let session_timeout = membership.session.timeout;
        match self.acts_as() {
            Some(Member { epoch, .. }) if may_go_on => {
                self.membership = None;
                self.history.has_missed_news = true;
                self.outage = Some(Outage { epoch, session_timeout, next_check: now });
                self.proposer.resend();
                self.advance_outage(now);
            }
            _ => self.session_ended(),
        }
        self.set_store_away(true);
    }

    /// The registration that its roles were given under, which may have outlasted its session.
    pub(crate) fn acts_as(&self) -> Option<Member> {
        let epoch = self.registration().or(self.outage.map(|outage| outage.epoch))?;
        Some(Member { id: self.config.id, epoch })
    }

    /// A peer says that the cluster has gone on without this node, so the store is away for it alone.
    pub(crate) fn handle_left_behind(&mut self) {
        if self.outage.is_some() {
            self.out.warn("the other nodes reach the store, so this one gives up its roles".into());
            self.set_registration(None);
        }
    }

    /// Whether `envelope` makes this node an exclusive leader, and is from a term that may have read the
    /// store between two of its sessions. That term would take the leadership for ended, and not wait.
    pub(crate) fn is_exclusive_across_gap(&self, envelope: &Envelope) -> bool {
        let Order::LeaderAndIsr(roles) = &envelope.order else { return false };
        let continued_in = self.membership.as_ref().and_then(|membership| membership.continued_in);
        continued_in.is_some_and(|term| envelope.controller_epoch <= term)
            && roles.iter().any(|it| it.info.exclusive && it.info.leader == Some(self.config.id))
    }

    /// Registers afresh, for a controller that could replace an exclusive leader without waiting for it.
    /// Release 0.1.0 always could, as it takes a registration that is carried on for a new one.
    pub(crate) fn replace_continued_registration(&mut self) {
        if self.membership.as_ref().is_some_and(|membership| membership.continued_in.is_some()) {
            self.set_registration(None);
            self.read_again();
        }
    }

    pub(crate) fn set_store_away(&mut self, is_away: bool) {
        if self.metadata.is_store_away != is_away {
            let metadata = Arc::make_mut(&mut self.metadata);
            metadata.is_store_away = is_away;
            metadata.version += 1;
        }
    }

    /// Ends the leaderships that need the store, and those whose followers have left.
    pub(crate) fn advance_outage(&mut self, now: Moment) {
        let Some(outage) = self.outage.as_mut().filter(|it| it.next_check <= now) else { return };
        let patience = outage.session_timeout;
        outage.next_check = now + patience / CHECKS_PER_SESSION_TIMEOUT;
        let ending = self.replicas.all.iter().filter(|(id, replica)| match &replica.role {
            Role::Offered(..) => true,
            Role::Leading(tracker, _) => {
                replica.exclusive
                    || may_be_replaced_uncleanly(id, tracker, &self.metadata, &self.config)
                    || tracker.is_deserted(now, patience)
            }
            _ => false,
        });
        for id in ending.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.step_down(&id, StepDown::Lapsed);
        }
    }
}

/// Whether a replica that no commit waits for could be elected.
fn may_be_replaced_uncleanly(
    id: &ReplicaId,
    tracker: &IsrTracker,
    metadata: &Metadata,
    config: &Config,
) -> bool {
    let stored = tracker.stored();
    let info = metadata.partition(&id.partition);
    info.is_none_or(|info| info.allows_unclean.unwrap_or(config.allows_unclean))
        && stored.replicas.iter().any(|replica| !stored.isr.contains(replica))
}
