use std::time::Duration;

use replica_fsm::BrokerId;
use znodes::{ClusterId, Registration};

use crate::{HangTimeouts, ReplicaId, Stamps};

/// What a node is, and what it brings along.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Its id.
    pub id: BrokerId,
    /// What it says about itself. What that says about records and probes is filled in.
    pub registration: Registration,
    /// What its replicas hold.
    pub records: Records,
    /// The cluster that its data belongs to, if it has been in one.
    pub cluster_id: Option<ClusterId>,
    /// The replicas that it finds on its disk, if it says. Any other counts as lost.
    pub holdings: Option<Vec<ReplicaId>>,
    /// Replicas that it holds, but which may have lost records.
    pub damaged: Vec<ReplicaId>,
    /// What was last [saved](crate::Output::SaveStamps) with its data, or the default if that has
    /// none. `None` if the node is to save nothing.
    pub stamps: Option<Stamps>,
    /// `replica.lag.time.max.ms`
    pub max_lag: Duration,
    /// `unclean.leader.election.enable`, for topics that do not set it.
    pub allows_unclean: bool,
    /// `None` if it sends no [probes](crate::Output::Probe), which turns hang detection off for all nodes.
    pub hang_timeouts: Option<HangTimeouts>,
}

/// What a joining node's replicas hold. When in doubt say `MayBeLost`.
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
            holdings: None,
            damaged: Vec::new(),
            stamps: None,
            max_lag: Duration::from_secs(30),
            allows_unclean: false,
            hang_timeouts: None,
        }
    }
}
