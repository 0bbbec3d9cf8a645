//! The [`coord_api`] store on Apache ZooKeeper, 3.6 or later.
//!
//! **Invariant:** a znode is stored as itself, under real parents, and nothing else is stored. So
//! Kafka and `zkCli` read the tree that this crate wrote. Every write made on a caller's behalf,
//! down to an implied parent, is guarded by that caller's checks.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use coord_api::{Op, Store, ZPath};
//! use coord_zookeeper::ZooKeeperStore;
//!
//! # async fn register() -> Result<(), Box<dyn std::error::Error>> {
//! let store = ZooKeeperStore::new(vec!["127.0.0.1:2181".into()], ZPath::new("/kafka")?)?;
//! let session = store.connect(Duration::from_secs(18)).await?;
//! session.commit(&[Op::create_ephemeral(ZPath::new("/brokers/ids/1")?, "{}")]).await?;
//! assert_eq!(session.children(&ZPath::new("/brokers/ids")?).await?, ["1"]);
//! # Ok(())
//! # }
//! ```

mod acl;
mod channel;
mod chroot;
mod commit;
mod connection;
mod ensemble;
mod fetch;
mod link;
mod pace;
mod plan;
mod read;
mod renewal;
mod session;
mod store;
mod watch;

pub use session::ZooKeeperSession;
pub use store::{ConfigError, ZooKeeperStore};
