//! Plans that even out a cluster's replicas and leaders, or that empty some of its brokers.
//!
//! **Invariant:** a plan depends on its arguments alone. Nothing here reads a store or a clock.
//!
//! [`auto`] plans what the controller does of its own accord: it replaces lost replicas, and evens
//! out counts, bytes and load within a tolerance. [`ClusterLayout`] plans what a person asks for: a
//! rebalance, a drain, or a new replication factor. A rebalance or a drain is the best there is by
//! these aims, of which each yields to those before it:
//!
//! 1. No replica is on a drained broker, and each partition is spread evenly over the racks.
//! 2. The brokers' replica counts are as even as can be.
//! 3. The fewest replicas are copied.
//! 4. Given those replicas, the counts of preferred leaders are as even as can be, and the fewest
//!    change.
//!
//! So a balanced cluster gives an empty plan, and so does a plan's own result. Among moves that are
//! equally good, the planner leans to those that spread a topic.
//!
//! ```
//! use balancer::ClusterLayout;
//! use replica_fsm::{Assignment, BrokerId, TopicId, TopicPartition};
//!
//! let mut layout = ClusterLayout::default();
//! layout.add_broker(BrokerId(1), None);
//! layout.add_broker(BrokerId(2), None);
//! for number in 0..4 {
//!     let partition = TopicPartition::new("orders".parse()?, number);
//!     layout.add_partition(partition, TopicId([1; 16]), &Assignment::new([BrokerId(1)])?, true);
//! }
//! assert_eq!(layout.rebalance()?.copies, 2);
//! assert_eq!(layout.drain([BrokerId(1)])?.copies, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod auto;
mod exchanges;
mod layout;
mod leveling;
mod plan;
mod planner;
mod racks;
mod resize;

pub use layout::ClusterLayout;
pub use plan::{BalancePlan, BrokerShare, BrokerStanding, PlanError, Share};
