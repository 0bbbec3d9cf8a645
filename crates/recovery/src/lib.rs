//! Checks a cluster's store, backs it up, and restores it to any kind of store.
//!
//! **Invariant:** what counts as a fault, what a backup holds and what a restore writes each follow
//! from a list of znodes alone. The asynchronous functions only read and commit. Only a restore
//! changes anything, and only in a tree that it has first closed to nodes and controllers.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use coord_api::{Op, Store};
//! use coord_memory::MemoryStore;
//! use recovery::{Backup, Diagnosis, Restore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let old = MemoryStore::new().connect(Duration::from_secs(10)).await?;
//! old.commit(&[Op::create("/cluster/id".parse()?, r#"{"id":"orders"}"#)]).await?;
//! old.commit(&[Op::create("/brokers/topics/t".parse()?, r#"{"partitions":{"0":[1]}}"#)]).await?;
//! let backup = Backup::take(&*old).await?;
//!
//! let new = MemoryStore::new().connect(Duration::from_secs(10)).await?;
//! Restore::new(&backup, backup.leap_at(SystemTime::now())).run(&*new).await?;
//! let diagnosis = Diagnosis::make(&*new).await?;
//! assert!(diagnosis.healthy && diagnosis.topics == 1);
//! # Ok(())
//! # }
//! ```

mod backup;
mod doctor;
mod restore;
mod topics;

pub use backup::{Backup, BackupError, Contents, SaveError};
pub use doctor::{Diagnosis, Example, Fault, FaultKind};
pub use frame_file::ReadError;
pub use restore::{Claim, Restore, RestoreError};
