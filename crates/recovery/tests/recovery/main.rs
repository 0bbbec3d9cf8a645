//! Doctor, backup and restore, on the in-memory store.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod backup;
mod doctor;
mod files;
mod restore;
mod support;
