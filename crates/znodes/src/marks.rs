//! Znodes that note one fact about a broker.

use coord_api::Op;
use replica_fsm::{BrokerEpoch, BrokerId, TopicPartition};
use serde::Deserialize;
use serde_json::json;

use crate::json::{bytes, object};
use crate::{Folder, Unreadable};

/// What a restore writes to a [`LostRecords`](crate::Key::LostRecords) znode. It still says that
/// the broker has held records, but its revision is not that of a loss.
pub const RESTORED_MARK: &str = "restored";

/// Ends a [`Restored`](crate::Key::Restored) znode that has nodes reclaim what the tree lacks. A
/// restore by Regent 0.1 left that to the operator, who may since have given those replicas up.
pub const RECLAIM_MARK: &str = "; nodes reclaim";

/// What a [`Deleted`](crate::Key::Deleted) znode holds if the topic's deletion was asked for, and did
/// not wait for every broker.
pub const DELETED_MARK: &str = "deleted";

/// Marks a controlled shutdown, so that it outlasts a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Leaving {
    /// The registration that is leaving. The mark says nothing about a later one.
    pub broker_epoch: BrokerEpoch,
}

impl Leaving {
    /// The mark of this registration.
    pub fn new(broker_epoch: BrokerEpoch) -> Self {
        Self { broker_epoch }
    }

    /// Reads the mark.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// Writes the mark.
    pub fn encode(self) -> Vec<u8> {
        bytes(&json!({"version": 1, "broker_epoch": self.broker_epoch}))
    }
}

/// A broker's notice that some of its replicas have gone offline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct DiskFailure {
    /// The broker, which the controller then asks about each replica.
    pub broker: BrokerId,
}

impl DiskFailure {
    /// Reads a notice.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// The write that posts `broker`'s notice.
    pub fn post(broker: BrokerId) -> Op {
        let notice = json!({"version": 1, "broker": broker, "event": 1});
        Op::create_sequential(Folder::DiskFailures.child("log_dir_event_"), bytes(&notice))
    }
}

/// A broker's own report of the replicas that it holds and is not assigned.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct StraysZnode {
    /// How many there are.
    pub count: usize,
    /// The names of the first few.
    pub examples: Vec<String>,
}

impl StraysZnode {
    const MOST_NAMED: usize = 10;

    /// The report of these replicas.
    pub fn new<'a>(strays: impl ExactSizeIterator<Item = &'a TopicPartition>) -> Self {
        let count = strays.len();
        Self { count, examples: strays.take(Self::MOST_NAMED).map(ToString::to_string).collect() }
    }

    /// Reads a report.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let mut report: Self = object(data)?;
        report.examples.truncate(Self::MOST_NAMED);
        Ok(report)
    }

    /// Writes a report.
    pub fn encode(&self) -> Vec<u8> {
        bytes(&json!({"version": 1, "count": self.count, "examples": self.examples}))
    }
}

/// Reads [`Key::LastNodeId`](crate::Key::LastNodeId), which holds a plain number.
pub fn parse_last_node_id(data: &[u8]) -> Option<BrokerId> {
    str::from_utf8(data).ok()?.trim().parse().ok().map(BrokerId)
}
