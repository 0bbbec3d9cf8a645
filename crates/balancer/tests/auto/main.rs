//! Automatic plans: some by example, what holds of all, and how near they come to their targets.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod examples;
mod properties;
mod support;
mod targets;
