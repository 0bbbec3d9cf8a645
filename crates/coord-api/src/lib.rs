//! A tree of versioned znodes, as a trait that memory, etcd, PostgreSQL and ZooKeeper all implement.
//!
//! **Invariant:** code written against [`Session`] cannot tell the stores apart, so what holds on
//! the in-memory store holds on the real ones. Where they do differ, the contract says so.
//!
//! Parents are implied: creating a znode never fails for want of one. A store may report such a
//! parent as an empty znode, or not at all.
//!
//! For a leader election with a fencing token, in ten lines, see [`Election`].
//!
//! ```
//! use coord_api::{Op, Select, Version, ZPath};
//!
//! let fence = ZPath::new("/controller_epoch")?;
//! let state = ZPath::new("/brokers/topics/orders/partitions/0/state")?;
//! let fenced_write = [Op::check(fence, Version(6)), Op::create(state.clone(), "{}")];
//! assert_eq!(fenced_write[1].path(), &state);
//!
//! let states = Select::matching(ZPath::new("/brokers/topics")?, ["*/partitions/*/state"]);
//! assert!(states.covers(&state));
//! # Ok::<(), coord_api::PathError>(())
//! ```

mod clock;
#[cfg(feature = "conformance")]
pub mod conformance;
mod deadline;
mod election;
mod error;
mod op;
mod path;
mod security;
mod select;
mod store;
#[cfg(feature = "tls")]
mod tls;
mod watch;
mod znode;

pub use clock::BootInstant;
pub use deadline::SessionDeadline;
pub use election::{Election, FencedError, FencingToken, Leader, Leadership, LeadershipLost};
pub use error::{CommitError, Refusal, StoreError};
pub use op::{Committed, CreateMode, Limits, Op};
pub use path::{PathError, ZPath};
pub use security::{Login, Secret, Security, SecurityError, Tls};
pub use select::{Pattern, Scope, Select};
pub use store::{SNAPSHOT_NODES, Session, SessionState, Space, Store};
pub use watch::{Notice, Notifier, Watch};
pub use znode::{Revision, SessionId, Stat, Version, Znode};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
