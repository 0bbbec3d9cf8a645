//! Runs the [`Engine`](replication_core::Engine) on real disks and sockets.
//!
//! What every write passes through (appending, fetching, syncing) is done under one lock, for all
//! the replicas that have news at once. Anything slow is left to the replica's own task, in `roles`.

mod disk;
mod fetch_server;
mod fetcher;
mod housekeeping;
mod protocol;
mod readiness;
mod roles;
mod shard;
mod size;
mod snapshots;
mod state;
mod syncer;
mod throttle;

pub(crate) use self::disk::Disk;
pub(crate) use self::fetch_server::serve_follower;
pub(crate) use self::housekeeping::{TICK, keep_house, tidy_up};
pub(crate) use self::roles::{run_replica, take_offline};
pub(crate) use self::shard::{Key, Lead, Mailbox, Shard};
pub(crate) use self::snapshots::{begin_snapshot, finish_snapshot, roll, serve_snapshot};
pub(crate) use self::state::{Application, Driver, LogChange, State};
