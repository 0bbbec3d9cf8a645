use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Unreadable;
use crate::json::{bytes, object};

/// Names one moment in the life of a broker's data. The broker keeps it with the data, and the store
/// keeps the latest, so whichever of the two is put back to an earlier time no longer matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Rises with each stamp.
    pub generation: u64,
    /// Tells apart two copies of the data that have each gone on.
    pub random: u64,
}

/// A broker's znode below `/regent/stamps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct StampZnode {
    /// The latest stamp.
    #[serde(flatten)]
    pub stamp: Stamp,
    /// Whether the broker keeps its stamps with its data, rather than in memory alone.
    #[serde(default)]
    pub is_kept: bool,
    /// Whether the broker may hold replicas that the store has forgotten, and is to get them back.
    #[serde(default)]
    pub reclaims: bool,
}

impl StampZnode {
    /// Reads the znode.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// Writes the znode.
    pub fn encode(self) -> Vec<u8> {
        let Self { stamp: Stamp { generation, random }, is_kept, reclaims } = self;
        bytes(
            &json!({"version": 1, "generation": generation, "random": random, "is_kept": is_kept, "reclaims": reclaims}),
        )
    }
}
