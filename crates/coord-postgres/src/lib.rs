//! A znode store in a PostgreSQL database.
//!
//! **Invariant:** every write is one call of a procedure, which locks the tree, checks the session
//! and the conditions, and commits durably before it answers. So the writes of a tree have one
//! order, and no client can hold up another, however it hangs.
//!
//! The first session makes the schema `regent`. That takes no superuser and no extension.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use coord_api::{Op, Security, Store, ZPath};
//! use coord_postgres::PostgresStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = PostgresStore::new(vec!["127.0.0.1:5432".to_owned()], "shop", ZPath::new("/orders")?)?
//!     .secured(Security::default().login("orders", std::env::var("PASSWORD")?))?;
//! let session = store.connect(Duration::from_secs(6)).await?;
//!
//! // `regent.znodes` has this row until the session ends.
//! session.commit(&[Op::create_ephemeral(ZPath::new("/controller")?, "{}")]).await?;
//! # Ok(())
//! # }
//! ```

mod commit;
mod connection;
mod dial;
mod failure;
mod history;
mod lease;
mod link;
mod primary;
mod read;
mod schema;
mod server;
mod session;
mod span;
mod store;
mod watch;

pub use store::{ConfigError, PostgresStore};
