//! A node's side of the protocol: registering, taking or refusing orders, keeping the ISR of the
//! partitions that it leads, and noticing nodes that hang.
//!
//! **Invariant:** a [`Node`] depends on the calls made to it alone. It reads no clock, store or
//! socket, so the real node and a simulated one run the same decisions.
//!
//! A node acts only under its present registration, and only on the latest order that it has seen.
//! Debug assertions state the finer invariants where they arise. No order, store answer or call by
//! the data plane may trip one, however wrong it is.
//!
//! ```
//! use node_core::{Config, Node};
//! use replica_fsm::BrokerId;
//! use znodes::Registration;
//!
//! let registration = Registration::new("127.0.0.1:9092".parse()?);
//! let mut node = Node::new(Config::new(BrokerId(1), registration), 7);
//! // Without a session it is not registered, and so has nothing for its data plane to do.
//! assert_eq!(node.registration(), None);
//! assert_eq!(node.next_change(), None);
//! # Ok::<(), znodes::EndpointError>(())
//! ```

mod admission;
mod candidacy;
mod change;
mod config;
mod free_id;
mod hangs;
mod health;
mod leading;
mod leftovers;
mod loads;
mod membership;
mod metadata;
mod node;
mod orders;
mod outage;
mod output;
mod releases;
mod replica;
mod replica_id;
mod share;
mod shutdown;
mod stamps;
mod strays;

pub use change::{Change, Cut, Moved, ReplicaAction, Turn};
pub use config::{Config, Records};
pub use free_id::TakenIds;
pub use hangs::{HangTimeouts, Probe, ProbeAnswer, Work, WorkId};
pub use health::{ClusterHealth, NodeHang, NodeHealth};
pub use leading::{IsrAccepted, LeaderStatus};
pub use loads::{LoadAnswer, LoadReport};
pub use metadata::{Metadata, TopicMetadata};
pub use node::Node;
pub use output::{JoinRefusal, Output};
pub use replica_id::{ReplicaId, ReplicaIdError};
pub use share::Share;
pub use stamps::Stamps;
