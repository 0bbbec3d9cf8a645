//! State machines on whole clusters, in one process.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod balancing;
mod calls;
mod failover;
mod on_disk;
mod readiness;
mod restarts;
mod snapshots;
mod support;
