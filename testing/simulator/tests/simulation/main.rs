//! The cores, driven through the simulated world.

mod bulk;
mod expiry;
mod failover;
mod pairs;
mod plans;
mod restores;
mod scripts;
mod seeds;
mod what_if;
