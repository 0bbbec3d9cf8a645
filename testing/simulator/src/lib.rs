//! A whole cluster on one thread, with a virtual clock.
//!
//! **Invariant:** every decision is made by the production cores, `controller-core` and
//! `node-core`, over the in-memory store's tree. Only their drivers, the network and the disks are
//! modelled, and a run depends on its seed and its commands alone.
//!
//! Scripts, seeded runs and the exhaustive search all steer a [`World`] with the same commands, and
//! the same invariants are checked at every step.
//!
//! ```
//! let mut world = simulator::World::new(0);
//! world.run_all(["start 1 2", "wait 100", "create orders 1:2", "wait 100", "kill 1", "wait 100"])?;
//! assert!(world.summary().contains("orders-0 replicas=1,2 leader=2 isr=2"));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod coverage;
mod scenario;
mod search;
mod world;

pub use coverage::Coverage;
pub use scenario::{FailedSeed, Scenario};
pub use search::{Branch, Explored, Opening};
pub use world::World;
