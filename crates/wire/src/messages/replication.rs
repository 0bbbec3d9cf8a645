//! Regent's own requests for replicated state machines.

use bytes::Bytes;

use crate::codec::structs;
use crate::{ErrorCode, Uuid};

structs! {
    /// Gives a node commands and queries for the shards of one topic.
    struct SubmitRequest {
        topic_id: Uuid,
        /// Random, and the same for as long as the client lives.
        client: Uuid,
        /// Without this the request gets no response.
        wants_answers: bool,
        calls: Vec<Call>,
    }

    /// A command or a query.
    struct Call {
        /// Names its answer on this connection.
        id: i64,
        partition: i32,
        /// 0 is a command, 1 a linearizable query, and 2 a query of any replica.
        kind: i8,
        /// A command's number among its client's for this partition. A retry has the same.
        sequence: i64,
        /// The lowest such number that the client may still send.
        oldest_sequence: i64,
        /// An offset that was committed before the call was first sent.
        seen: i64,
        body: Bytes,
    }

    /// The answers that are ready, to any of the connection's calls so far.
    struct SubmitResponse {
        answers: Vec<CallAnswer>,
    }

    /// What became of a [`Call`].
    struct CallAnswer {
        id: i64,
        error_code: ErrorCode,
        /// How far the partition had been applied.
        applied: i64,
        /// The reply, or the error's message.
        body: Bytes,
    }

    /// Asks a leader for some blocks of its snapshot.
    struct CopySnapshotRequest {
        topic_id: Uuid,
        partition: i32,
        /// The follower, as in the next two fields.
        broker_id: i32,
        broker_epoch: i64,
        leader_epoch: i32,
        /// The snapshot that it has begun to copy. Another is sent from its start.
        snapshot_id: i64,
        next_block: i64,
    }

    /// The answer to a [`CopySnapshotRequest`].
    struct CopySnapshotResponse {
        error_code: ErrorCode,
        /// Whole blocks, as they are stored.
        blocks: Bytes,
    }
}
