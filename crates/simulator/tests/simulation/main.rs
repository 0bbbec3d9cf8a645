//! The cores, driven through the simulated world.

mod failover;
mod pairs;
mod scripts;
mod seeds;
