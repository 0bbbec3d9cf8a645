//! The calls and fields of etcd's gRPC API that this crate uses.
//!
//! Protobuf skips the fields that a reader does not declare, and encodes a `oneof` as the one
//! field that is set, so these few structs are all it takes.

use bytes::Bytes;
use coord_api::StoreError;
use prost::Message;

/// A request, with the method that takes it and the message that answers it.
pub(crate) trait Call: Message + Clone + 'static {
    const METHOD: &'static str;
    type Reply: Message + Default + 'static;
}

macro_rules! calls {
    ($($method:literal: $request:ty => $reply:ty,)*) => {$(
        impl Call for $request {
            const METHOD: &'static str = concat!("/etcdserverpb.", $method);
            type Reply = $reply;
        }
    )*};
}

calls! {
    "Auth/Authenticate": Authenticate => AuthenticateReply,
    "KV/Range": Range => RangeReply,
    "KV/Put": Put => (),
    "KV/Txn": Txn => TxnReply,
    "Lease/LeaseGrant": Grant => LeaseReply,
    "Lease/LeaseKeepAlive": KeepAlive => LeaseReply,
    "Lease/LeaseRevoke": Revoke => (),
    "Maintenance/Status": GetStatus => StatusReply,
    "Watch/Watch": Watch => WatchReply,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Authenticate {
    #[prost(string, tag = "1")]
    pub(crate) user: String,
    #[prost(string, tag = "2")]
    pub(crate) password: String,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct AuthenticateReply {
    #[prost(string, tag = "2")]
    pub(crate) token: String,
}

#[derive(Clone, Message)]
pub(crate) struct Header {
    #[prost(int64, tag = "3")]
    pub(crate) revision: i64,
    /// The Raft term of the last entry that the answering member has applied.
    #[prost(uint64, tag = "4")]
    pub(crate) term: u64,
}

/// Its key and value stay in the reply's buffer, which goes back to the system in one piece. The
/// allocator would keep the room of a million copies for good.
#[derive(Clone, Message)]
pub(crate) struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(int64, tag = "2")]
    pub(crate) create_revision: i64,
    #[prost(int64, tag = "3")]
    pub(crate) mod_revision: i64,
    #[prost(int64, tag = "4")]
    pub(crate) version: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) value: Bytes,
    #[prost(int64, tag = "6")]
    pub(crate) lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Range {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub(crate) limit: i64,
    /// 0 is the latest.
    #[prost(int64, tag = "4")]
    pub(crate) revision: i64,
    #[prost(bool, tag = "7")]
    pub(crate) serializable: bool,
    #[prost(bool, tag = "8")]
    pub(crate) keys_only: bool,
}

#[derive(Clone, Message)]
pub(crate) struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    /// Each is a [`KeyValue`], which takes three times the room once it is decoded.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) found: Vec<Bytes>,
    #[prost(bool, tag = "3")]
    pub(crate) more: bool,
}

impl RangeReply {
    pub(crate) fn keys(&self) -> impl DoubleEndedIterator<Item = Result<KeyValue, StoreError>> {
        let garbled = |cause| StoreError::Unavailable(format!("etcd's reply is garbled: {cause}"));
        self.found.iter().map(move |key| KeyValue::decode(key.clone()).map_err(garbled))
    }

    /// The key that was asked for. One that does not exist has version 0.
    pub(crate) fn key(&self) -> Result<KeyValue, StoreError> {
        self.keys().next().unwrap_or_else(|| Ok(KeyValue::default()))
    }
}

#[derive(Clone, Message)]
pub(crate) struct Put {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) value: Bytes,
    #[prost(int64, tag = "3")]
    pub(crate) lease: i64,
    /// Without this, a put takes the key off its lease.
    #[prost(bool, tag = "6")]
    pub(crate) keep_lease: bool,
}

/// The keys from `key` up to but excluding `end`, or `key` alone if `end` is empty.
///
/// etcd's requests to delete a range and to create a watch both start with these fields.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) end: Vec<u8>,
}

/// Compares a key's version, which is 0 while the key is absent and 1 once it is created.
#[derive(Clone, Message)]
pub(crate) struct Compare {
    /// etcd's enum of operators, in which 0 is `EQUAL` and 1 is `GREATER`.
    #[prost(bool, tag = "1")]
    pub(crate) greater: bool,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) key: Vec<u8>,
    #[prost(int64, required, tag = "4")]
    pub(crate) version: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Step {
    #[prost(oneof = "Action", tags = "1, 2, 3")]
    pub(crate) action: Option<Action>,
}

#[derive(Clone, prost::Oneof)]
pub(crate) enum Action {
    #[prost(message, tag = "1")]
    Range(Range),
    #[prost(message, tag = "2")]
    Put(Put),
    #[prost(message, tag = "3")]
    Delete(Span),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action: Some(action) }
    }
}

#[derive(Clone, Message)]
pub(crate) struct StepReply {
    #[prost(message, required, tag = "1")]
    pub(crate) range: RangeReply,
}

#[derive(Clone, Message)]
pub(crate) struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub(crate) compares: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) success: Vec<Step>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) failure: Vec<Step>,
}

#[derive(Clone, Message)]
pub(crate) struct TxnReply {
    #[prost(bool, tag = "2")]
    pub(crate) succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    pub(crate) steps: Vec<StepReply>,
}

#[derive(Clone, Message)]
pub(crate) struct Grant {
    #[prost(uint64, tag = "1")]
    pub(crate) seconds: u64,
}

#[derive(Clone, Message)]
pub(crate) struct KeepAlive {
    #[prost(int64, tag = "1")]
    pub(crate) lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Revoke {
    #[prost(int64, tag = "1")]
    pub(crate) lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct LeaseReply {
    /// Filled in before the lease is renewed.
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    #[prost(int64, tag = "2")]
    pub(crate) lease: i64,
    /// 0 if the lease is gone, which etcd does not count as an error.
    #[prost(int64, tag = "3")]
    pub(crate) seconds: i64,
}

#[derive(Clone, Message)]
pub(crate) struct GetStatus {}

/// etcd calls these `dbSize`, `dbSizeInUse` and `dbSizeQuota`.
#[derive(Clone, Message)]
pub(crate) struct StatusReply {
    #[prost(int64, tag = "3")]
    pub(crate) allocated: i64,
    #[prost(int64, tag = "9")]
    pub(crate) in_use: i64,
    /// Zero before etcd 3.6, and negative if the quota is turned off.
    #[prost(int64, tag = "12")]
    pub(crate) quota: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Watch {
    #[prost(message, required, tag = "1")]
    pub(crate) create: Span,
}

#[derive(Clone, Message)]
pub(crate) struct WatchReply {
    #[prost(bool, tag = "4")]
    pub(crate) canceled: bool,
    #[prost(string, tag = "6")]
    pub(crate) cancel_reason: String,
    #[prost(message, repeated, tag = "11")]
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, Message)]
pub(crate) struct Event {
    /// etcd's enum of events, in which 0 is `PUT` and 1 is `DELETE`.
    #[prost(bool, tag = "1")]
    pub(crate) is_deletion: bool,
    #[prost(message, required, tag = "2")]
    pub(crate) subject: Key,
}

/// A [`KeyValue`] cut down to its key, so that decoding an event copies nothing.
#[derive(Clone, Message)]
pub(crate) struct Key {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
}
