//! The API as a service sees it, with several nodes in one process over the in-memory store.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

#[cfg(feature = "tls")]
mod access;
mod changes;
mod commits;
mod elections;
mod evidence;
mod examples;
mod exclusive;
mod hangs;
mod isolation;
mod joining;
mod leaving;
mod line;
mod mistakes;
mod moving;
mod reads;
mod recorder;
mod registration;
mod rollback;
mod support;
mod what_if;
