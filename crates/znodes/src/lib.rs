//! Kafka's znode paths and JSON, typed and validated.
//!
//! **Invariant:** any bytes parse to a valid value or to an error, and whatever is written here
//! Kafka 3.9 can read. Regent's own additions stand in a `regent` field, which Kafka skips, below
//! `/regent`, or in [deltas](Delta). A rewrite keeps the fields that it does not know. There is no I/O.
//!
//! ```
//! use znodes::{Key, TopicZnode};
//!
//! let key = Key::Topic("orders".parse()?);
//! assert_eq!(key.path().as_str(), "/brokers/topics/orders");
//!
//! let topic = TopicZnode::parse(br#"{"version":1,"partitions":{"0":[1,2],"1":[2,3]}}"#)?;
//! assert_eq!(topic.partitions.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod autopilot;
mod cluster_id;
mod config;
mod controller;
mod copy_rates;
mod delta;
mod endpoint;
mod folder;
mod format;
mod json;
mod key;
mod listeners;
mod marks;
mod partition_list;
mod plan;
mod producer_ids;
mod registration;
mod stamp;
mod state;
mod suspicion;
mod throttle;
mod topic;

pub use autopilot::{AutopilotZnode, Grant};
pub use cluster_id::ClusterId;
pub use config::{ConfigEntity, ConfigZnode};
pub use controller::{ControllerZnode, encode_controller_epoch, parse_controller_epoch};
pub use copy_rates::{CopyRates, CopyRatesZnode};
pub use delta::{Delta, DeltaNumber, Move, merge_deltas};
pub use endpoint::{Endpoint, EndpointError};
pub use folder::Folder;
pub use format::{FORMAT, FORMAT_WITH_DELTAS, UnknownFormat, check_format, check_format_mark};
pub use json::{Unknown, Unreadable};
pub use key::{Key, Spelling};
pub use listeners::{Listener, Listeners};
pub use marks::{
    DELETED_MARK, DiskFailure, Leaving, RECLAIM_MARK, RESTORED_MARK, StraysZnode,
    parse_last_node_id,
};
pub use partition_list::{ListEntry, PartitionList};
pub use plan::{Ending, PlanPart, PlanZnode};
pub use producer_ids::ProducerIdBlock;
pub use registration::{Incarnation, Registration, SessionZnode};
pub use stamp::{Stamp, StampZnode};
pub use state::StateZnode;
pub use suspicion::{Suspicion, Symptom};
pub use throttle::ThrottleZnode;
pub use topic::TopicZnode;
