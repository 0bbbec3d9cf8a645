//! The znodes' contents, checked against what Kafka 3.9 reads and writes.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod reading;
mod round_trips;
mod support;
mod writing;
