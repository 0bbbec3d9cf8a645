//! What clients and nodes agree on about a [`Call`](cluster::wire::messages::Call) and its answer.

use cluster::ErrorCode;

pub(crate) const COMMAND: i8 = 0;
pub(crate) const QUERY: i8 = 1;
/// Any replica answers, once it has applied what the client has seen.
pub(crate) const FOLLOWER_QUERY: i8 = 2;

/// How many calls a client has under way, and how far apart the numbers of its commands to one shard
/// may be.
pub(crate) const WINDOW: u16 = 4096;
/// The largest command, query, reply or answer.
pub(crate) const MOST_BYTES: usize = 16 << 20;

// An answer's codes. After these nothing was applied, and a later try may succeed.
pub(crate) const NOT_LEADER: ErrorCode = ErrorCode::NOT_LEADER_OR_FOLLOWER;
pub(crate) const UNDER_MIN_ISR: ErrorCode = ErrorCode::NOT_ENOUGH_REPLICAS;
pub(crate) const OVERLOADED: ErrorCode = ErrorCode::THROTTLING_QUOTA_EXCEEDED;
/// This try was not applied, but the shard cannot tell whether an earlier one was.
pub(crate) const FORGOTTEN: ErrorCode = ErrorCode::UNKNOWN_PRODUCER_ID;
/// This try was not applied, and no later one would be.
pub(crate) const REFUSED: ErrorCode = ErrorCode::INVALID_REQUEST;
/// It may have been applied, and a later try will tell.
pub(crate) const IN_DOUBT: ErrorCode = ErrorCode::REQUEST_TIMED_OUT;
/// It was applied, but there is no reply to give.
pub(crate) const REPLY_LOST: ErrorCode = ErrorCode::DUPLICATE_SEQUENCE_NUMBER;
