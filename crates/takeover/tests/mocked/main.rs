//! Takeovers of scripted brokers on the in-memory store. `tests/kafka` has the real ones.

mod checks;
mod leading;
mod serving;
mod storm;
mod support;
