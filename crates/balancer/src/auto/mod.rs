//! Plans the moves that the controller makes of its own accord: repair, and balancing.
//!
//! **Invariant:** a plan depends on its arguments alone, and its result gives an empty plan unless
//! the budget cut it short.
//!
//! Two measures are evened out, each in proportion to the hosts' capacities: what replicas weigh
//! (their count, or their bytes once any are reported) and what leaders weigh (their count, or
//! their load once any is reported).
//!
//! ```
//! use std::num::NonZeroU32;
//!
//! use balancer::auto::{Host, Shard, plan};
//! use replica_fsm::BrokerId;
//!
//! let host = |id| Host { id: BrokerId(id), rack: None, capacity: NonZeroU32::MIN };
//! let shard = Shard {
//!     topic: 0,
//!     replicas: [BrokerId(1), BrokerId(2)].into_iter().collect(),
//!     lost: [BrokerId(2)].into_iter().collect(),
//!     is_movable: true,
//!     load: None,
//!     bytes: None,
//! };
//! let proposal = plan(&[host(1), host(3)], &[shard], None);
//! assert_eq!(proposal.moves[0].to[..], [BrokerId(1), BrokerId(3)]);
//! ```

mod balance;
mod counts;
mod draft;
mod gauge;
mod proposal;
mod repair;
mod scope;
mod topics;
mod topology;
mod weights;

use std::num::NonZeroU32;

use replica_fsm::{BrokerId, BrokerIds, Motive};

use self::draft::Draft;
use self::topology::Topology;

/// A broker that may be given replicas and leaderships.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The broker.
    pub id: BrokerId,
    /// Its rack. A host without one is a rack of its own.
    pub rack: Option<String>,
    /// Its share of each measure is proportional to this.
    pub capacity: NonZeroU32,
}

/// A partition, as the planner sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Equal for the partitions of one topic.
    pub topic: u32,
    /// The first is the preferred leader. A broker that is no [`Host`] gets nothing, and keeps
    /// what it has unless it is in `lost`.
    pub replicas: BrokerIds,
    /// Those of `replicas` that are to be replaced. A [`Host`] is never lost.
    pub lost: BrokerIds,
    /// Whether balancing may change its replicas or their order. Either way, it counts on its
    /// hosts and is repaired.
    pub is_movable: bool,
    /// What its leader carries, in the service's own unit. If unreported, it counts as the mean.
    pub load: Option<u64>,
    /// What each replica carries. If unreported, it counts as the mean.
    pub bytes: Option<u64>,
}

/// How much unevenness is left alone, and how much copying one plan may spend on the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tolerance {
    /// A measure is evened out only if some host is further than this from its share.
    pub band_percent: u8,
    /// Whether a measure that is a plain count has no band.
    pub evens_counts_exactly: bool,
    /// The most copies that reported load and bytes may cause. Those that fill a host with under
    /// half of its share are not counted.
    pub budget: usize,
}

/// A change of one shard's replicas, or of their order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// The shard's index.
    pub shard: usize,
    /// As many replicas as before. The first is to lead.
    pub to: BrokerIds,
    /// Why, with the figures from before the plan.
    pub motive: Motive,
}

/// What should move, and what cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proposal {
    /// At most one for each shard, in the order of the shards.
    pub moves: Vec<Move>,
    /// The indexes of the shards with a lost replica that has nowhere to go.
    pub stranded: Vec<usize>,
}

/// Plans to replace lost replicas and, given a tolerance, to mend rack spread and even out hosts.
pub fn plan(hosts: &[Host], shards: &[Shard], balance: Option<Tolerance>) -> Proposal {
    let topology = Topology::new(hosts);
    let mut draft = Draft::new(&topology, shards);
    let before = draft.gauges.clone();
    let stranded = repair::repair(&mut draft, shards);
    if let Some(tolerance) = balance {
        balance::balance(&mut draft, tolerance);
    }
    Proposal { moves: proposal::moves(&draft, shards, &before), stranded }
}
