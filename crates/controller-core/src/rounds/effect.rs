//! What to do to the context once a write has landed.

use std::collections::BTreeMap;

use controller_proto::Verdicts;
use controller_proto::inspect::Cause;
use replica_fsm::{BrokerId, PartitionIndex, Reason, Wait};
use znodes::{DeltaNumber, Key, Move, StateZnode, TopicZnode};

use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::job::Promise;

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    State(StateWrite),
    /// States of one topic, which this delta holds.
    States(TopicKey, DeltaNumber, Vec<StateWrite>),
    /// The partition's state znode has caught up with its delta.
    Checkpoint(PartitionKey),
    Topic(TopicWrite),
    /// Read these znodes back, so that our own write takes the path that anyone else's would.
    Reread(Vec<Key>, Option<Promise>),
}

/// A partition's next leader and ISR, with why.
#[derive(Clone, Debug)]
pub(crate) struct StateWrite {
    pub(crate) key: PartitionKey,
    pub(crate) promise: Option<Promise>,
    pub(crate) znode: StateZnode,
    pub(crate) reason: Reason,
    pub(crate) cause: Cause,
    pub(crate) verdicts: Verdicts,
    /// What a custom selection chose, though it was no candidate.
    pub(crate) overruled: Option<BrokerId>,
    /// What the partition waits for in that state, if it has no leader.
    pub(crate) wait: Option<Wait>,
}

/// A change to what a known topic's znode says.
#[derive(Clone, Debug)]
pub(crate) struct TopicWrite {
    pub(crate) key: TopicKey,
    pub(crate) moves: BTreeMap<PartitionIndex, Move>,
    /// The next znode, if that is to be rewritten. It gains the `moves` when the plan is finished.
    pub(crate) znode: Option<TopicZnode>,
    /// Otherwise, once the plan is finished, the delta that holds the `moves`.
    pub(crate) delta: Option<DeltaNumber>,
    /// The partitions whose assignments it changes.
    pub(crate) moved: Vec<PartitionKey>,
    pub(crate) promises: Vec<Promise>,
}
