//! What to do to the context once a write has landed.

use controller_proto::Verdicts;
use controller_proto::inspect::Cause;
use replica_fsm::{BrokerId, Reason, Wait};
use znodes::{Key, StateZnode, TopicZnode};

use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::job::Promise;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every effect is of the largest kind")]
pub(crate) enum Effect {
    State(StateWrite),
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

/// A known topic's next znode.
#[derive(Clone, Debug)]
pub(crate) struct TopicWrite {
    pub(crate) key: TopicKey,
    pub(crate) znode: TopicZnode,
    /// The partitions whose assignments it changes.
    pub(crate) moved: Vec<PartitionKey>,
    pub(crate) promises: Vec<Promise>,
}
