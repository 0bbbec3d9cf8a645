//! Both ends of the protocol, over loopback sockets, against scripted hosts.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod admin;
mod admin_failover;
mod balance;
mod brokers;
mod codes;
mod configs;
mod inspect;
mod limits;
mod log_dirs;
mod manage;
mod metadata;
mod orders;
mod partitions;
mod router;
mod strategies;
mod support;
mod topics;
