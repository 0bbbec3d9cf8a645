//! Whole nodes, as a client and an operator see them.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

#[cfg(feature = "server-tests")]
mod clients;
mod failover;
mod folder;
mod protocol;
#[path = "../rig/mod.rs"]
mod rig;
#[path = "../rig/steps.rs"]
mod steps;
mod support;
