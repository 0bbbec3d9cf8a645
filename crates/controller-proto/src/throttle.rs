//! The broker settings that make up the replication throttle.

use serde::{Deserialize, Serialize};
use znodes::CopyRates;

/// One of a node's two [`CopyRates`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopySide {
    /// What it fetches.
    Follower,
    /// What it sends.
    Leader,
}

impl CopySide {
    /// Both, in the order of their settings' names.
    pub const ALL: [Self; 2] = [Self::Follower, Self::Leader];

    /// The side that the broker setting `name` limits, if it is such a setting.
    pub fn of_setting(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|side| side.setting() == name)
    }

    /// Kafka's name for its setting.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Follower => "follower.replication.throttled.rate",
            Self::Leader => "leader.replication.throttled.rate",
        }
    }

    /// Its rate among `rates`.
    pub fn rate(self, rates: &mut CopyRates) -> &mut Option<u64> {
        match self {
            Self::Follower => &mut rates.follower,
            Self::Leader => &mut rates.leader,
        }
    }
}
