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
//! A service that only shares out work, and stores nothing, needs just [`Jobs`].
//!
//! Metrics go to the recorder of the [`metrics`](https://docs.rs/metrics) crate that is installed
//! when a node starts, and log lines to `tracing`.
//!
//! Each store is a cargo feature: `memory` (the default), `etcd`, `postgres` and `zookeeper`. The
//! feature `tls` brings `Tls`, which makes a [`Transport`] for [`Cluster::with_transport`]. The
//! feature `testing` brings the module of that name, which runs a whole cluster inside a test.

mod any_id;
mod builder;
mod change;
mod cluster;
pub mod driver;
mod error;
mod isr_changes;
mod jobs;
mod leadership;
mod node;
mod progress;
mod read_barrier;
mod runtime;
mod settings;
mod store_url;
#[cfg(feature = "testing")]
pub mod testing;

pub use balancer::{BalancePlan, BrokerShare, BrokerStanding, PlanError, Share};
pub use controller_core::{
    AutoMove, AutopilotEvent, Balancing, Chore, ConfigEdit, ConfigEntry, CopyRates, Decided, Event,
    Hang, LogSettings, Maintenance, NodeInfo, PartitionInfo, PlanProgress, RareBrokerIds,
    Resignation, Shortage, Summary, Symptom, Tally, Trigger, UnderWay, health, inspect, words,
};
pub use coord_api::{
    Security as StoreSecurity, SecurityError as StoreSecurityError, Store, StoreError,
};
pub use kafka_api::{
    Access, Admin, AdminError, CreatedTopic, DecommissionPlan, ErrorCode, LogDir, LogDirsError,
    NewTopic, PartitionResults, ReplicaLog, Route, Router, RouterError, Routes, StrandedPartition,
};
pub use node_core::{
    ClusterHealth, Cut, JoinRefusal, Metadata, NodeHang, NodeHealth, Records, ReplicaId,
    ReplicaIdError, TopicMetadata, Work,
};
pub use replica_fsm::{
    Aim, Assignment, AssignmentError, Ballot, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch,
    ElectionType, FollowerToken, LeaderEpoch, Motive, Offset, PartitionEpoch, PartitionIndex,
    PlanId, PlanStage, PlannedMove, ReadRound, Reason, Rule, Selection, StaleToken, TopicId,
    TopicIdError, TopicName, TopicNameError, TopicPartition, UncleanElection, Wait,
};
/// Kafka's protocol, for a service that [serves it](NodeBuilder::serve) on the node's port.
pub use wire;
#[cfg(feature = "tls")]
pub use wire::Tls;
pub use wire::{Plaintext, TlsError, Transport};
pub use znodes::{ClusterId, Endpoint, EndpointError};

pub use crate::builder::{NodeBuilder, Roles};
pub use crate::change::{Change, Follow, LogQuestion, Removal};
pub use crate::cluster::Cluster;
pub use crate::error::Error;
pub use crate::isr_changes::IsrChanges;
pub use crate::jobs::{Jobs, Lease};
pub use crate::leadership::{
    FollowerRefused, Leadership, NotLeader, Offer, OutcomeUnknown, Permit, PermitRefused,
};
pub use crate::node::{Handover, Node, NodeHandle};
pub use crate::progress::Progress;
pub use crate::read_barrier::ReadBarrier;
pub use crate::settings::{SettingError, Settings};
