//! Znodes that hold a single fact.

use std::fmt;

use coord_api::Op;
use replica_fsm::{BrokerEpoch, BrokerId, TopicId};
use serde::Deserialize;
use serde_json::json;

use crate::json::{bytes, object};
use crate::{Folder, Unreadable};

/// Tells one cluster from another, so that a node's data never joins the wrong one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct ClusterId {
    id: String,
}

impl ClusterId {
    /// A known id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into() }
    }

    /// A new id, which Kafka forms as it does a topic's.
    pub fn from_random(bits: u128) -> Self {
        Self::new(TopicId::from_random(bits).to_string())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.id
    }

    /// Reads `/cluster/id`.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// Writes `/cluster/id`.
    pub fn encode(&self) -> Vec<u8> {
        bytes(&json!({"version": "1", "id": self.id}))
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// Marks a controlled shutdown, so that it outlasts a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Leaving {
    /// The registration that is leaving. The mark says nothing about a later one.
    pub broker_epoch: BrokerEpoch,
}

impl Leaving {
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
pub struct DiskFailure {
    /// The broker, which the controller then asks about each replica.
    pub broker: BrokerId,
}

impl DiskFailure {
    /// Reads a notice.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// The write that posts the notice.
    pub fn post(self) -> Op {
        let notice = json!({"version": 1, "broker": self.broker, "event": 1});
        Op::create_sequential(Folder::DiskFailures.child("log_dir_event_"), bytes(&notice))
    }
}
