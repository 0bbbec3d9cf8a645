use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])+ $name:ident($inner:ty);)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl From<$inner> for $name {
            fn from(number: $inner) -> Self {
                Self(number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

numbers! {
    /// Names a node for all its lives. Never negative.
    BrokerId(i32);
    /// Tells one registration of a broker from the next: the store revision that created it.
    BrokerEpoch(i64);
    /// Rises with each controller election. Brokers refuse requests that carry an older one.
    ControllerEpoch(i32);
    /// Orders the leaderships of one partition. It says nothing about any other partition.
    LeaderEpoch(i32);
    /// Rises with every write of a partition's state, also within one leader epoch.
    PartitionEpoch(i32);
    /// A partition's number within its topic, from 0.
    PartitionIndex(i32);
    /// A position in a partition's log. As an end, it is one past the last record.
    Offset(i64);
    /// Tells one plan of moves from another. Whoever asks for the plan draws it at random.
    PlanId(i64);
}

impl BrokerId {
    /// Reads Kafka's spelling of an optional broker, in which a negative number means none.
    pub fn from_kafka(id: i32) -> Option<Self> {
        (id >= 0).then_some(Self(id))
    }

    /// Kafka's spelling of an optional broker.
    pub fn to_kafka(id: Option<Self>) -> i32 {
        id.map_or(-1, |id| id.0)
    }
}

impl ControllerEpoch {
    /// `None` on overflow: after a wrap, every deposed controller would outrank the new one.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }
}

impl LeaderEpoch {
    /// `None` on overflow: after a wrap, every deposed leader would outrank the new one.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }
}

/// How far a replica's log reaches. The greater of two is the better one to elect.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LogEnd {
    /// The leader epoch of its last record; `None` for an empty log.
    pub last_epoch: Option<LeaderEpoch>,
    /// One past its last record.
    pub offset: Offset,
}
