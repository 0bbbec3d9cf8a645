use std::convert::Infallible;
use std::str::FromStr;

use derive_more::Display;
use replica_fsm::TopicId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Unreadable;
use crate::json::{bytes, object};

/// Tells one cluster from another, so that a node's data never joins the wrong one.
///
/// It prints, parses and serialises as its text.
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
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
        #[derive(Deserialize)]
        struct Json {
            id: ClusterId,
        }
        object(data).map(|Json { id }| id)
    }

    /// Writes `/cluster/id`.
    pub fn encode(&self) -> Vec<u8> {
        bytes(&json!({"version": "1", "id": self.id}))
    }
}

/// Skips the line break that a file ends with.
impl FromStr for ClusterId {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::new(text.trim()))
    }
}
