//! What goes into a controller and what comes out of it: requests, orders to brokers, their
//! answers, events and explanations.
//!
//! **Invariant:** this crate holds values only, and knows nothing of how a controller decides or
//! runs. So a node, a client or a tool can talk to a controller without linking one.
//!
//! ```
//! use controller_proto::{CallId, Input, Layout, Request};
//!
//! let create = Request::CreateTopic {
//!     topic: "orders".parse()?,
//!     layout: Layout::Spread { partitions: Some(6), replication_factor: None },
//!     config: Vec::new(),
//!     validate_only: false,
//! };
//! // A driver hands this to `controller_core::Controller::step`.
//! let input = Input::Call { id: CallId(1), requests: vec![create] };
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod autopilot;
mod balancing;
mod capabilities;
mod digest;
mod event;
mod hang;
pub mod health;
pub mod inspect;
mod io;
mod log_settings;
mod order;
mod request;
mod request_error;
mod shortage;
mod stats;
mod summary;
pub mod suspicions;
mod throttle;
pub mod topic_config;
pub mod words;

pub use autopilot::{
    AutoMove, AutoPlan, AutopilotEvent, AutopilotRequest, Chore, Load, Maintenance, StopBlocker,
};
pub use balancing::{BalanceRequest, Balancing, MoveBlocker, NewPlan, PlanProgress, UnderWay};
pub use capabilities::{BrokerKind, Capabilities};
pub use digest::Digest;
pub use event::{Decided, Event, Resignation, Verdicts};
pub use hang::{Hang, Symptom};
pub use io::{CallId, Input, Output, SessionInfo, StoreAnswer, StoreCall, Ticket, Tickets};
pub use log_settings::{LogSettings, SharedLogSettings};
pub use order::{
    Answer, Envelope, MetadataChange, NodeInfo, Order, OrderRefusal, PartitionInfo, RareBrokerIds,
    ReplicaStatus, Role, StepDown, Stop, TopicInfo,
};
pub use request::{ConfigEdit, ConfigEntry, Layout, Outcome, Request, Response, TopicRef};
pub use request_error::RequestError;
pub use shortage::Shortage;
pub use stats::ClusterStats;
pub use summary::{Summary, Tally, Trigger};
pub use throttle::CopySide;
pub use znodes::CopyRates;
