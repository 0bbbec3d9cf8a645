//! A session without a lease, as an etcd that is over its quota grants none.

use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    BootInstant, CommitError, Committed, Limits, Op, Select, Session, SessionDeadline, SessionId,
    SessionState, StoreError, Watch, ZPath, Znode,
};
use tokio::sync::watch;

use crate::keys::Keys;
use crate::link::Link;
use crate::plan::LIMITS;
use crate::read::Reader;

/// etcd knows nothing of the session, so nothing but this ends one that is not closed.
const LIFE: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(crate) struct ReadOnlySession {
    link: Link,
    keys: Keys,
    timeout: Duration,
    life: SessionDeadline,
}

impl ReadOnlySession {
    pub(crate) async fn open(
        link: Link,
        keys: Keys,
        timeout: Duration,
    ) -> Result<Self, StoreError> {
        link.connection().await?;
        Ok(Self { link, keys, timeout, life: SessionDeadline::new(BootInstant::now() + LIFE) })
    }

    fn reader(&self) -> Reader<'_> {
        Reader { link: &self.link, keys: &self.keys }
    }
}

#[async_trait]
impl Session for ReadOnlySession {
    /// No lease has this id.
    fn id(&self) -> SessionId {
        SessionId(0)
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn limits(&self) -> Limits {
        LIMITS
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.life.state()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.life.during(self.reader().read(selects)).await?
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.life.during(self.reader().children(parent)).await?
    }

    async fn commit(&self, _: &[Op]) -> Result<Committed, CommitError> {
        Err(CommitError::NotApplied(only_reads()))
    }

    async fn watch(&self, _: Select) -> Result<Watch, StoreError> {
        Err(only_reads())
    }

    async fn close(&self) {
        self.life.end();
    }
}

fn only_reads() -> StoreError {
    StoreError::Rejected("this session only reads; open one with `Store::connect`".to_owned())
}
