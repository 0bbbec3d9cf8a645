//! Regent's orders and requests, spoken in Kafka's protocol at both ends.
//!
//! **Invariant:** nothing here decides anything about a cluster. A message is checked, translated
//! and handed on, and what Kafka has no field for travels in tagged fields that its peers skip. So
//! one port serves Regent's nodes and Kafka's clients alike.
//!
//! | For | Use |
//! |---|---|
//! | A node | [`Server`] over a [`Host`], with its [`Access`]; [`send_order`], [`alter_isr`], [`controlled_shutdown`], [`probe()`] |
//! | An operator's program | [`Admin`] |
//! | A client of the embedding service | [`Router`] |
//!
//! ```
//! use kafka_api::{Admin, NewTopic, Router};
//! use znodes::Endpoint;
//!
//! async fn find_server(node: Endpoint) -> Result<Option<String>, Box<dyn std::error::Error>> {
//!     Admin::new([node.clone()]).create_topic(NewTopic::spread("orders", 12, 3)).await?;
//!
//!     let routes = Router::new([node]).topic("orders").await?;
//!     let route = routes.route(routes.partition_for(b"customer-17"));
//!     Ok(route.and_then(|route| route.address("app").map(str::to_owned)))
//! }
//! ```

mod access;
mod admin;
mod calls;
mod client;
mod convert;
mod orders;
mod probe;
mod refusal;
mod router;
mod server;
mod tags;

pub use access::Access;
pub use admin::{
    Admin, AdminError, CreatedTopic, DecommissionPlan, LogDir, LogDirsError, NewTopic,
    PartitionResults, ReplicaLog, StrandedPartition,
};
pub use calls::{CallError, alter_isr, controlled_shutdown, report_loads};
pub use controller_proto::{Chore, Maintenance};
pub use node_core::IsrAccepted;
pub use orders::{Dialect, OrderSender, send_order, send_order_listing};
pub use probe::probe;
pub use router::{Route, Router, RouterError, Routes};
pub use server::{Host, Server};
pub use wire::ErrorCode;
