//! Work without data, shared among nodes that come and go, under default settings and a paused clock.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod fleet;
mod ids;
mod leases;
mod loads;
mod stopping;
mod turnover;
