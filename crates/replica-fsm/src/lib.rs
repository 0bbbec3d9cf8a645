//! Partition and replica state machines, and the rules that choose a leader and keep its ISR.
//!
//! **Invariant:** every result depends on the arguments alone. Nothing here reads a store, a
//! clock or a random source, so a failure seen in production replays as a unit test.
//!
//! A result is only a proposal until a controller has stored it under its epoch.
//!
//! ```
//! use replica_fsm::{Assignment, Broker, BrokerEpoch, BrokerId, Brokers, Facts, TopicPartition};
//!
//! let partition = TopicPartition::new("orders".parse()?, 0);
//! let assignment = Assignment::new([1, 2, 3].map(BrokerId))?;
//! let mut brokers: Brokers =
//!     (1..=3).map(|id| (BrokerId(id), Broker::new(BrokerEpoch(id.into())))).collect();
//!
//! let created = Facts::new(&partition, &assignment, &brokers).decide(None).change.unwrap();
//! assert_eq!(created.state.leader, Some(BrokerId(1)));
//!
//! brokers.remove(&BrokerId(1));
//! let facts = Facts::new(&partition, &assignment, &brokers);
//! let failover = facts.decide(Some(&created.state)).change.unwrap();
//! assert_eq!(failover.state.leader, Some(BrokerId(2)));
//! assert_eq!(failover.reason.to_string(), "clean election, as the leader is offline");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assignment;
mod backoff;
mod broker;
mod election;
mod ids;
mod isr_change;
mod isr_tracker;
mod machines;
mod moment;
mod placement;
mod planned;
mod state;
mod topic;

pub use assignment::{Assignment, AssignmentError, BrokerIds, MAX_REPLICAS};
pub use backoff::Backoff;
pub use broker::{Broker, Brokers, Fitness};
pub use election::{
    AssignmentOrder, Ballot, Decision, ElectionType, Facts, LogReports, Policy, Reason, Rule,
    Selection, StateChange, Unclean, Verdict, Wait,
};
pub use ids::{
    BrokerEpoch, BrokerId, ControllerEpoch, LeaderEpoch, LogEnd, LogReport, Offset, PartitionEpoch,
    PartitionIndex, PlanId,
};
pub use isr_change::{IsrProposal, IsrRefusal};
pub use isr_tracker::{FollowerToken, IsrTracker, ReadRound, StaleToken, StoredIsr};
pub use machines::{IllegalMove, PartitionState, ReplicaState, StateMachine};
pub use moment::Moment;
pub use placement::{Placement, PlacementError};
pub use planned::{Aim, Motive, PlanStage, PlannedMove};
pub use state::{LeaderAndIsr, Member, Members, UncleanElection, Unheard, Violation};
pub use topic::{TopicId, TopicIdError, TopicName, TopicNameError, TopicPartition};
