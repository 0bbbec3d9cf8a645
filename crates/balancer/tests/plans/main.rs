//! Plans: some by example, what holds of all, and how they compare with the best there is.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod examples;
mod factor;
mod optimum;
mod properties;
mod support;
