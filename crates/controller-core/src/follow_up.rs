//! How one part of a term asks another for something.
//!
//! No owner and no duty changes another's state. It returns [`FollowUp`]s instead, and
//! `Term::carry_out` hands each to the owner that it concerns, in order.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use controller_proto::inspect::Cause;
use controller_proto::{AutopilotEvent, Event, RequestError, TopicInfo};
use coord_api::ZPath;
use replica_fsm::{BrokerId, ElectionType, TopicPartition};
use znodes::{Key, Unreadable};

use crate::catalog::deltas::DeltaKind;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::job::{Job, Promise};

/// Room that is kept between steps, so that one mass event does not pin its memory for the term.
const KEPT_CAPACITY: usize = 256;

/// The large values are boxed, as the small ones come by the million.
#[derive(Clone, Debug)]
pub(crate) enum FollowUp {
    /// Tell the operator.
    Report(Box<Event>),

    /// Read this znode before the next plan.
    Reread(Key),
    /// Plan another round, even if no input comes.
    Replan,

    /// Reconcile this partition.
    Reconcile(PartitionKey),
    /// Reconcile every partition of this topic.
    ReconcileTopic(TopicKey),
    /// Hold an election that somebody wants.
    Elect(PartitionKey, ElectionType, Cause),

    /// Send every broker this partition's metadata.
    Announce(PartitionKey),
    /// Send every broker all metadata afresh.
    AnnounceAll,
    /// Have the brokers copy at this rate, for the sake of automatic moves.
    Throttle(Option<NonZeroU64>),
    /// Send a broker the LeaderAndIsr or StopReplica that its replica is due. See
    /// [`ChannelManager::send`](crate::channels::ChannelManager::send).
    SendRole(BrokerId, PartitionKey),
    /// The same for a new leader, which goes ahead of that broker's other replicas.
    SendRoleFirst(BrokerId, PartitionKey),
    /// The same after a pause, for a replica that was not ready.
    SendRoleLater(BrokerId, PartitionKey),

    /// Write this topic's znode from what the catalog now says.
    RewriteTopic(TopicKey),
    /// Store that a broker has deleted a copy of this partition, which a move had left there.
    Retired(PartitionKey),
    /// Stop waiting for this absent broker to delete the copies that moves have left there.
    ForgetCopies(BrokerId),
    /// See whether the last replica of this topic has been deleted.
    CheckDeletion(TopicKey),

    /// The catalog now shows this partition as being reassigned.
    MoveBegan(PartitionKey),
    /// The end of this partition's reassignment is stored.
    MoveEnded(TopicPartition),
    /// This topic has a new delta, or is due to lose some.
    DeltasChanged(TopicKey, DeltaKind),
    /// This topic is served no longer: its deletion has begun, or its znode has vanished.
    TopicWithdrawn(TopicKey, Box<TopicInfo>),
    /// This broker has now been absent for the repair delay.
    BrokerLost(BrokerId),
    /// A topic has left the catalog, and its name is free.
    TopicRemoved,

    /// Serve this request as if a client had made it.
    Submit(Box<Job>),
    /// What a request had to write has landed.
    Stored(Box<Promise>),
    /// A request that was planned cannot be written after all.
    Refuse(Box<(Job, RequestError)>),
}

/// Where an owner or a duty puts what it returns.
#[derive(Clone, Debug, Default)]
pub(crate) struct FollowUps(VecDeque<FollowUp>);

impl FollowUps {
    pub(crate) fn push(&mut self, follow_up: FollowUp) {
        self.0.push_back(follow_up);
    }

    pub(crate) fn report(&mut self, event: Event) {
        self.push(FollowUp::Report(Box::new(event)));
    }

    pub(crate) fn note(&mut self, event: AutopilotEvent) {
        self.report(Event::Autopilot(Box::new(event)));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.report(Event::Warning(text));
    }

    /// Gives what a request's znode holds. One that is unreadable is warned of, and its duty removes it.
    pub(crate) fn readable<T>(&mut self, path: &ZPath, parsed: Result<T, Unreadable>) -> Option<T> {
        let warn = |cause| self.warn(format!("removing {path}, which is unreadable: {cause}"));
        parsed.map_err(warn).ok()
    }

    pub(crate) fn pop(&mut self) -> Option<FollowUp> {
        self.0.pop_front()
    }

    pub(crate) fn end_step(&mut self) {
        debug_assert!(self.0.is_empty(), "a step carries out all its follow-ups");
        self.0.shrink_to(KEPT_CAPACITY);
    }
}
