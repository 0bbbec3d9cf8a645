//! What openraft's nodes and their clients say to each other.

use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendResult, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};

use super::Types;
use crate::table::Put;

pub(super) type Group = u16;

/// Names a call, or a stream of appends, on one connection. Each response repeats it.
pub(super) type CallId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Form the group, and lead it.
    Found,
    Put(Put),
    Get(String),
    Vote(VoteRequest<Types>),
    Append(AppendEntriesRequest<Types>),
    /// One of a stream, which does not wait for the answer to the one before.
    Streamed(AppendEntriesRequest<Types>),
    EndOfStream,
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Response {
    Value(Option<String>),
    Vote(VoteResponse<Types>),
    Append(StreamAppendResult<Types>),
    EndOfStream,
    Snapshot(SnapshotResponse<Types>),
    Failed(String),
}
