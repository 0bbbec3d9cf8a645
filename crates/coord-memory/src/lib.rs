//! A znode store in memory: the synchronous [`Tree`], and [`MemoryStore`] to share one.
//!
//! **Invariant:** a [`Tree`] depends on nothing but the calls made on it. It reads no clock and
//! iterates in path order, so a simulation over it replays exactly. [`MemoryStore`] adds only
//! time and watches, so the conformance suite that it passes vouches for the tree as well.
//!
//! Where the contract leaves a choice, this store does as etcd does: an implied parent is no
//! znode, and deleting a znode leaves its children.
//!
//! ```
//! use coord_api::{Op, ZPath};
//! use coord_memory::Tree;
//!
//! let controller = ZPath::new("/controller")?;
//! let claim = [Op::create_ephemeral(controller.clone(), "{}")];
//!
//! let mut tree = Tree::new();
//! let (first, second) = (tree.open_session(), tree.open_session());
//! tree.commit(first, &claim)?;
//! assert!(tree.commit(second, &claim).is_err());
//!
//! assert_eq!(tree.end_session(first), [controller]);
//! tree.commit(second, &claim)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod store;
mod tree;

pub use store::MemoryStore;
pub use tree::{Applied, Tree};
