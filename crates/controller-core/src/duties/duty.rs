//! What a duty is.

use replica_fsm::{BrokerId, Moment, TopicName, TopicPartition};

use crate::brokers::BrokerChange;
use crate::brokers::holds::HoldCause;
use crate::catalog::deltas::DeltaKind;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::context::Context;
use crate::follow_up::FollowUps;
use crate::rounds::plan::RoundPlan;

/// A part of the controller's work that no other part depends on. It reads the [`Context`], and changes only its own
/// state. Whatever else it wants, it returns: writes in the [`RoundPlan`], the rest as [`FollowUps`].
///
/// That state ends with the term. So it is a copy of the store, or a to-do list that the next
/// controller's first read would rebuild.
///
/// Each method does nothing unless the duty overrides it.
pub(crate) trait Duty {
    /// Something has changed in the context. A standby is told too.
    fn handle_change(&mut self, _cx: &Context, _change: Change<'_>, _out: &mut FollowUps) {}

    /// When the duty wants a step, even if no input comes.
    fn deadline(&self) -> Option<Moment> {
        None
    }

    /// Called in every step, also before `cx.env.is_loaded`, so start a timer at [`Change::Loaded`].
    /// The duty compares `cx.env.now` with its deadline, and must move or clear one that has passed.
    fn handle_timeout(&mut self, _cx: &Context, _out: &mut FollowUps) {}

    /// Like [`Self::plan`], for writes that go before admin requests, and so overrule those.
    fn plan_before_requests(&mut self, _cx: &Context, _plan: &mut RoundPlan, _out: &mut FollowUps) {
    }

    /// Adds writes to a round. Only a loaded controller plans, and it does so after nearly every
    /// input, so this must be cheap when there is nothing to do. A long list of work asks
    /// [`RoundPlan::take_turn`] before each item.
    fn plan(&mut self, _cx: &Context, _plan: &mut RoundPlan, _out: &mut FollowUps) {}
}

/// What a duty may want to know of. The context already shows it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    /// This node is the controller, and has read the whole store.
    Loaded,
    /// A node has come, gone or changed its registration.
    Broker(&'a BrokerChange),
    /// This broker has now been absent for the repair delay.
    BrokerLost(BrokerId),
    /// A switch, a grant or a drain mark has changed what may be moved, or where to.
    Permissions,
    HoldEnded(HoldCause),
    /// Partitions without a leader are tried again, as a hold has ended or a setting has changed.
    LeaderlessRetried,
    /// This partition is being reassigned.
    MoveBegan(PartitionKey),
    MoveEnded(&'a TopicPartition),
    /// This topic has a new delta of this kind, or has some that have become so.
    Deltas(TopicKey, DeltaKind),
    /// This topic is served no longer: its deletion has begun, or its znode has vanished.
    TopicWithdrawn(&'a TopicName),
    /// A topic is gone, and its name is free.
    TopicRemoved,
    /// The store has said how full it is.
    SpaceRead,
}
