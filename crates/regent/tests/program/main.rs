//! The program as its users meet it: real processes and ports, over the in-memory store.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod admin;
mod autopilot;
mod balance;
mod config_files;
mod dashboard;
mod degraded;
mod inspect;
mod lifecycle;
mod log_settings;
mod logs;
mod monitoring;
mod plan_files;
mod records;
mod reference;
mod replay;
mod security;
mod settings;
mod support;
mod usage;
