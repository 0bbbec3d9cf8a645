//! The cores, driven through the simulated world.

mod bulk;
mod expiry;
mod failover;
mod pairs;
mod scripts;
mod seeds;
