use bytes::Bytes;

use crate::ZPath;

/// Counts the writes to one znode: 0 at creation, and 0 again if it is created anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Version(pub i32);

impl Version {
    /// The version of a znode that was just created.
    pub const CREATED: Self = Self(0);

    /// The version after one more write. It wraps, as ZooKeeper's does.
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// Orders all of a store's transactions. The writes of one transaction share a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Revision(pub i64);

/// Names a session, which on etcd is a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SessionId(pub i64);

/// What the store knows about a znode besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Stat {
    /// How often it has been written since its creation.
    pub version: Version,
    /// The transaction that created it.
    pub created: Revision,
    /// The transaction that last wrote it.
    pub modified: Revision,
    /// The session that it dies with, if it is ephemeral.
    pub owner: Option<SessionId>,
}

/// A znode as it was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Znode {
    /// Where it stands.
    pub path: ZPath,
    /// Its bytes, unchanged.
    pub data: Bytes,
    /// Its version, revisions and owner.
    pub stat: Stat,
}
