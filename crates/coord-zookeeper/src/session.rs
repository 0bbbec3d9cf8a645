//! The [`Session`] that callers hold.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    CommitError, Committed, Limits, Op, Select, Session, SessionId, SessionState, StoreError,
    Watch, ZPath, Znode,
};

use crate::link::Link;
use crate::{commit, read, watch};

/// A session of a [`ZooKeeperStore`](crate::ZooKeeperStore), with the calls that only ZooKeeper has.
pub struct ZooKeeperSession(Arc<Link>);

impl ZooKeeperSession {
    pub(crate) fn start(link: Link) -> Self {
        let link = Arc::new(link);
        // The task holds a session of its own, so that being dropped with its runtime, or
        // panicking, ends the session rather than leaving calls unanswered.
        let keeper = Self(Arc::clone(&link));
        tokio::spawn(async move { keeper.0.keep_alive().await });
        Self(link)
    }

    /// Downcasts `session`. It is `None` for a session of any other store.
    pub fn of(session: &dyn Session) -> Option<&Self> {
        (session as &dyn Any).downcast_ref()
    }

    /// As [`commit`](Session::commit), with `old` deleted first if it exists. `ops` may create it
    /// anew, and nobody ever finds it missing.
    pub async fn commit_replacing(
        &self,
        old: &ZPath,
        ops: &[Op],
    ) -> Result<Committed, CommitError> {
        commit::commit(&self.0, Some(old), ops).await
    }

    /// Whether the znodes that this session creates are closed to other clients.
    pub fn sets_acls(&self) -> bool {
        self.0.ensemble.security.sets_acls
    }

    /// Whether the znode exists, and its ACL lets other clients write than the ACL that this session
    /// would give it. A root that is open to all does not count.
    pub async fn has_other_acl(&self, path: &ZPath) -> Result<bool, StoreError> {
        read::has_other_acl(&self.0, path).await
    }
}

impl Drop for ZooKeeperSession {
    fn drop(&mut self) {
        self.0.life.end();
    }
}

#[async_trait]
impl Session for ZooKeeperSession {
    fn id(&self) -> SessionId {
        SessionId(self.0.session.id().0)
    }

    fn timeout(&self) -> Duration {
        self.0.timeout
    }

    fn limits(&self) -> Limits {
        self.0.chroot.limits()
    }

    fn state(&self) -> tokio::sync::watch::Receiver<SessionState> {
        self.0.life.state()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        read::znodes(&self.0, selects).await
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        read::children(&self.0, parent).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        commit::commit(&self.0, None, ops).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        watch::start(&self.0, select).await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

impl fmt::Debug for ZooKeeperSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZooKeeperSession").field(&self.id()).finish()
    }
}
