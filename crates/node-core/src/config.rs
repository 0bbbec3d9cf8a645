use std::time::Duration;

use replica_fsm::BrokerId;
use znodes::{ClusterId, Registration};

use crate::ReplicaId;

/// What a node is, and what it brings along.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Its id.
    pub id: BrokerId,
    /// What it says about itself. What that says about records is filled in from `records`.
    pub registration: Registration,
    /// What its replicas hold.
    pub records: Records,
    /// The cluster that its data belongs to, if it has been in one.
    pub cluster_id: Option<ClusterId>,
    /// The replicas that it finds on its disk.
    pub holdings: Vec<ReplicaId>,
    /// `replica.lag.time.max.ms`
    pub max_lag: Duration,
}

/// What a joining node's replicas hold. Elections trust this, so when in doubt say `MayBeLost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Records {
    /// They never hold any, so a live follower is always caught up.
    #[default]
    None,
    /// Every record that the node has ever acknowledged.
    Intact,
    /// Perhaps not all: the disk is new or empty, or the node crashed with unsynced data.
    MayBeLost,
}

impl Config {
    /// A node that holds no records, with Kafka's defaults.
    pub fn new(id: BrokerId, registration: Registration) -> Self {
        Self {
            id,
            registration,
            records: Records::None,
            cluster_id: None,
            holdings: Vec::new(),
            max_lag: Duration::from_secs(30),
        }
    }
}
