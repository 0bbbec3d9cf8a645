//! A znode store on etcd v3.
//!
//! **Invariant:** a znode is the key PREFIX + path, holding the znode's bytes unchanged, and no
//! key outside the prefix is read or written. There is no index to keep in step, so whatever
//! `etcdctl` puts or deletes there is a znode created or deleted.
//!
//! A session is a lease, and etcd itself checks in every transaction that the lease still lives.
//! A role that may read and write the keys below PREFIX + `/` is all that it needs.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use coord_api::{Op, Store, ZPath};
//! use coord_etcd::EtcdStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = EtcdStore::new(vec!["127.0.0.1:2379".to_owned()], ZPath::new("/orders")?)?;
//! let session = store.connect(Duration::from_secs(6)).await?;
//!
//! // `etcdctl get /orders/controller` shows these bytes until the session ends.
//! session.commit(&[Op::create_ephemeral(ZPath::new("/controller")?, "{}")]).await?;
//! # Ok(())
//! # }
//! ```

mod client;
mod commit;
mod connection;
mod failure;
mod health;
mod keys;
mod lease;
mod link;
mod member;
mod plan;
mod proto;
mod read;
mod read_only;
mod space;
mod store;
mod stream;
mod token;
mod watch;

pub use store::{ConfigError, EtcdStore};
