//! Takeovers of scripted brokers on the in-memory store. `tests/kafka` has the real ones.

mod access;
mod checks;
mod leading;
mod serving;
mod storm;
mod support;
