//! Regent's orders and requests, spoken in Kafka's protocol at both ends.
//!
//! **Invariant:** nothing here decides anything about a cluster. A message is checked, translated
//! and handed on, and what Kafka has no field for travels in tagged fields that its peers skip. So
//! one port serves Regent's nodes and Kafka's clients alike.

mod calls;
mod convert;
mod orders;
mod refusal;
mod server;
mod tags;

pub use calls::{CallError, IsrAccepted, alter_isr, controlled_shutdown};
pub use orders::send_order;
pub use server::{Host, Server};
