//! The program as its users meet it: real processes and ports, over the in-memory store.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod admin;
mod degraded;
mod lifecycle;
mod records;
mod settings;
mod support;
mod usage;
