//! Regent as the controller of unmodified Kafka 3.9 brokers on ZooKeeper. **Experimental.**
//!
//! **Invariant:** at every moment the store holds a cluster that Kafka's own controller can take
//! up. So handing back is only letting go of `/controller`, and a crash does the same a session
//! timeout later. What cannot be honoured is refused before anything is written.
//!
//! Brokers find their controller in the list of live brokers, so this node lists itself there,
//! though it never registers. Two duties follow. Clients may ask it anything, and it relays what is
//! not a controller's to answer. Brokers may assign replicas to it, and it moves them to real ones.
//! All else is decided by `controller-core`, as for Regent's own nodes.
//!
//! ```no_run
//! use takeover::{Port, Takeover};
//!
//! # async fn lead(cluster: cluster::Cluster, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
//! let takeover = Takeover::new(&cluster, 900, vec![Port::new("10.0.0.9:9092".parse()?)]);
//! println!("{}", takeover.check().await?);
//! takeover.prepare().await?.lead_until(stop).await?;
//! # Ok(())
//! # }
//! ```

mod blocker;
mod broker_settings;
mod channel;
mod claim;
mod dial;
mod error;
mod facts;
mod handback;
mod host;
mod port;
mod producer_ids;
mod recheck;
mod registrations;
mod relay;
mod repair;
mod report;
mod security;
mod takeover;
mod takeover_ids;
mod term;
mod throttle;
mod view;

pub use blocker::Blocker;
pub use broker_settings::TAKEN_SETTINGS;
pub use error::Error;
pub use port::Port;
pub use report::Report;
pub use takeover::{Prepared, Takeover};
pub use view::Observer;
