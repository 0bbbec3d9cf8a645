use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{
    BootInstant, CommitError, Committed, Limits, Op, Revision, Select, SessionId, StoreError,
    Watch, ZPath, Znode,
};

/// A read of at most this many [`Select::Node`]s, and nothing else, sees one moment of the tree.
pub const SNAPSHOT_NODES: usize = 16;

/// A place to open sessions.
#[async_trait]
pub trait Store: Debug + Send + Sync + 'static {
    /// Opens a session that the store ends after `timeout` of silence.
    ///
    /// This makes one attempt, in bounded time. The session renews itself until it is closed or
    /// dropped; dropping it leaves its ephemerals to expire, as a crash would.
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError>;

    /// Opens a session that is only to [read](Session::read) and list [children](Session::children).
    ///
    /// A store whose sessions take up room overrides this, so that it can be read when it is full.
    /// Such a session may reject every commit and watch.
    async fn connect_read_only(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        self.connect(timeout).await
    }
}

/// One session with a store. Every call returns in bounded time, and fails once the session is over.
///
/// What only one store can do is a method of that store's own session type, reached through [`Any`].
#[async_trait]
pub trait Session: Any + Debug + Send + Sync {
    /// The owner named in this session's ephemerals.
    fn id(&self) -> SessionId;

    /// The timeout that the store granted, which may differ from the one asked for.
    fn timeout(&self) -> Duration;

    /// The largest transaction that [`commit`](Self::commit) takes.
    fn limits(&self) -> Limits;

    /// Follows each renewal of the session, and its end.
    fn state(&self) -> tokio::sync::watch::Receiver<SessionState>;

    /// Returns the selected znodes that exist, in no fixed order, with few round trips.
    ///
    /// The result reflects every write that completed before the call. Beyond
    /// [`SNAPSHOT_NODES`] it need not be a snapshot. A znode selected twice may come twice.
    ///
    /// Paths and data may share the buffer of the store's reply, so copy out what is kept for long.
    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError>;

    /// The sorted names directly below `parent`, implied parents included.
    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError>;

    /// Applies all of `ops` or none. It never resends one whose outcome is unknown.
    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError>;

    /// Reports every change to the selected znodes that follows the return of this call.
    ///
    /// One watch reports no change in an earlier notice than a change that preceded it. Between two
    /// watches there is no order.
    ///
    /// The watch re-registers itself after a break, and then reports what happened meanwhile, or
    /// [`Missed`](crate::Notice::Missed). It ends with the session, or when it is dropped.
    async fn watch(&self, select: Select) -> Result<Watch, StoreError>;

    /// How full the store is. `None` from one that has no quota, and so need not be asked again.
    async fn space(&self) -> Result<Option<Space>, StoreError> {
        Ok(None)
    }

    /// Has an idle store count what it has freed, for a later [`space`](Self::space). This may
    /// cost a write, but changes no znode.
    async fn recount_space(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The first revision after the latest rollback that this [`Store`] value has noticed: the store
    /// had lost a write that an earlier session saw. A store that cannot tell gives `None`.
    fn last_rollback(&self) -> Option<Revision> {
        None
    }

    /// Ends the session now, deleting its ephemerals if the store can be reached.
    async fn close(&self);
}

/// How full a store is, in bytes. That includes its history, and the data of its other users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Space {
    /// The size of its file. Once this reaches the quota, the store takes no more writes.
    pub allocated: u64,
    /// The part of the file that holds data. The rest is used again before the file grows.
    pub in_use: u64,
    /// The quota, if the store tells it.
    pub quota: Option<u64>,
}

/// Whether a session can still be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionState {
    /// The store will not expire the session before `until`.
    Live {
        /// When the last renewal that the store's quorum has confirmed was *sent*, plus the timeout.
        until: BootInstant,
    },
    /// Closed, expired, or not renewed in time by the local clock. This is final.
    ///
    /// The store may keep the session's ephemerals a little longer.
    Ended,
}
