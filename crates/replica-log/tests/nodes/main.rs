//! Whole nodes, as a client and an operator see them.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod failover;
mod folder;
mod protocol;
#[path = "../rig/mod.rs"]
mod rig;
