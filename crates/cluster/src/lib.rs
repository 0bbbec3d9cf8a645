//! Kafka's failover for any sharded, replicated Rust service.
//!
//! A [`Node`] joins a [`Cluster`] and is told, in order, to lead, follow, pause or remove each
//! partition. The library elects the controller, keeps the ISR and the high watermark, and gives up
//! the node's roles when it is cut off.
//!
//! **Invariant:** this crate only does I/O. Every decision is made by `controller-core` or
//! `node-core`, on threads of the library's own, so a slow or panicking service stalls neither the
//! controller nor the session. The two exceptions are code that runs on those threads, which must
//! not block: a [`Selection`], and a handler given to [`NodeBuilder::serve`].
//!
//! ```
//! use cluster::{Change, Cluster, NewTopic};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::connect("memory://").await?;
//! let mut node = cluster.node(1).listen("127.0.0.1:0").join().await?;
//! cluster.admin().await?.create_topic(NewTopic::new("orders")).await?;
//!
//! let Some(Change::Lead(offer)) = node.next().await else { unreachable!() };
//! let leadership = offer.ready(0);
//! let permit = leadership.permit()?;
//! // Append a record here, stamped with `permit.epoch()`.
//! permit.committed(1).await?;
//! # Ok(()) }
//! ```
//!
//! Each store is a cargo feature: `memory` (the default), `etcd` and `zookeeper`.

mod builder;
mod change;
mod cluster;
mod error;
mod leadership;
mod node;
mod runtime;
mod settings;
mod store_url;

pub use controller_core::{ConfigEdit, ConfigEntry, Decided, Event, NodeInfo, PartitionInfo};
pub use kafka_api::{
    Admin, AdminError, CreatedTopic, ErrorCode, NewTopic, PartitionResults, Route, Router,
    RouterError, Routes,
};
pub use node_core::{JoinRefusal, Metadata, Records, ReplicaId, TopicMetadata};
pub use replica_fsm::{
    Assignment, AssignmentError, Ballot, BrokerEpoch, BrokerId, ControllerEpoch, FollowerToken,
    LeaderEpoch, Offset, PartitionEpoch, PartitionIndex, Reason, Rule, Selection, StaleToken,
    TopicId, TopicName, TopicNameError, TopicPartition, UncleanElection, Wish,
};
/// Kafka's protocol, for a service that [serves it](NodeBuilder::serve) on the node's port.
pub use wire;
pub use znodes::{ClusterId, Endpoint};

pub use crate::builder::{NodeBuilder, Roles};
pub use crate::change::{Change, Follow, LogQuestion, Removal};
pub use crate::cluster::Cluster;
pub use crate::error::Error;
pub use crate::leadership::{
    FollowerRefused, Leadership, NotLeader, Offer, OutcomeUnknown, Permit, PermitRefused,
};
pub use crate::node::{Node, NodeHandle};
pub use crate::settings::{SettingError, Settings};
