//! The `regent` program as its users meet it: separate processes, real stores, outside clients.
//!
//! **Invariant:** no test depends on how fast the machine is, short of a stall that outlasts a
//! session. Each waits for conditions, and shows that something does not happen by waiting for a
//! later event. Every read of the store also checks the cluster's invariants.
//!
//! ```sh
//! cargo xtask test -p integration-tests                 # all
//! cargo xtask test -p integration-tests deletion::      # one subject
//! cargo xtask test -p integration-tests ::zookeeper     # one store
//! ```

#[macro_use]
mod stores;

mod admin;
mod autopilot;
mod balance;
mod catching_up;
mod compatibility;
mod config_file;
mod controller;
mod deletion;
mod deltas;
mod durability;
mod failover;
mod hangs;
mod health;
mod idempotence;
mod journal;
mod kafka_clients;
mod kafka_shapes;
mod kept_aside;
mod kubernetes;
mod late_messages;
mod leaders;
mod limits;
mod log_settings;
mod lost_store;
mod membership;
mod monitoring;
mod mutual_tls;
mod notices;
mod preferred;
mod promotion;
mod reassignment;
mod recovery;
mod restarts;
mod shutdown;
mod stale_folders;
mod store_access;
mod strangers;
mod topics;
mod unclean;
mod upheaval;
