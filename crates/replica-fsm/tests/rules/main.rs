//! The rules, checked against Kafka 3.9's behaviour and against models of what replicas hold.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod any_state;
mod histories;
mod isr_changes;
mod kafkas_elections;
mod logs;
mod machines;
mod placement;
mod restores;
mod safer_elections;
mod support;
mod tracker;
