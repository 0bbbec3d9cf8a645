//! Kafka's znode paths and JSON, typed and validated.
//!
//! **Invariant:** any bytes parse to a valid value or to an error, and whatever is written here
//! Kafka 3.9 can read. Regent's own additions stand in a `regent` field, which Kafka skips, or
//! below `/regent`. A rewrite keeps the fields that it does not know. There is no I/O.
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

mod config;
mod json;
mod key;
mod listeners;
mod partition_list;
mod producer_ids;
mod registration;
mod seat;
mod small;
mod state;
mod topic;

pub use config::ConfigZnode;
pub use json::{Unknown, Unreadable};
pub use key::{Folder, Key, Spelling};
pub use listeners::{Listener, Listeners};
pub use partition_list::{ListEntry, PartitionList};
pub use producer_ids::ProducerIdBlock;
pub use registration::{Endpoint, EndpointError, Registration};
pub use seat::{Seat, encode_controller_epoch, parse_controller_epoch};
pub use small::{ClusterId, DiskFailure, Leaving};
pub use state::StateZnode;
pub use topic::TopicZnode;
