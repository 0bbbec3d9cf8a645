//! What a follower and its leader say about one replica.

use replica_fsm::{FollowerToken, Offset, ReadRound, StaleToken};

use crate::{EpochEnd, Tip};

/// A follower's request. It stands until the leader has sent records or a round, or has turned it down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    /// Left out once the session knows it.
    pub token: Option<FollowerToken>,
    /// The follower's log is synced up to here.
    pub tip: Tip,
    /// The round that it was last sent, if it has yet to confirm that.
    pub round: Option<ReadRound>,
}

/// A leader's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The logs agree.
    Records {
        /// Where the follower's log ends, if there are records beyond that to send.
        from: Option<Offset>,
        /// The high watermark.
        committed: Offset,
        /// A round of reads, for the follower to confirm.
        round: Option<ReadRound>,
    },
    /// The follower has records that the leader lacks.
    Diverged(EpochEnd),
    /// The logs agree, but what the follower needs next is only in the leader's snapshot.
    Trimmed,
    /// The follower is to ask again later.
    Refused(Refusal),
}

/// Why a follower is not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The node does not lead the partition, or its session has forgotten the follower.
    #[error("the node does not lead the partition")]
    NotLeader,
    /// The token is not of this leadership.
    #[error(transparent)]
    Stale(StaleToken),
    /// The replica is being added by a move, and has had its share of bytes for now.
    #[error("the copying is throttled")]
    Throttled,
    /// Any other of Kafka's error codes.
    #[error("the leader answered with error code {0}")]
    Other(i16),
}
