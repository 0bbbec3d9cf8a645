//! What every driver does with a store session.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coord_api::{Notice, Session};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{SessionInfo, StoreAnswer, StoreCall};

const WATCH_RETRY: Duration = Duration::from_millis(200);

impl SessionInfo {
    /// Describes a session that has just begun.
    pub fn of(session: &dyn Session) -> Self {
        let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            id: session.id(),
            timeout: session.timeout(),
            limits: session.limits(),
            unix_millis: u64::try_from(unix_time.as_millis()).unwrap_or(u64::MAX),
        }
    }
}

impl StoreCall {
    /// Makes the call, and hands each answer to `deliver`.
    ///
    /// A watch takes its next notice only once the last one's permit is dropped. Until then its
    /// notices merge, so a busy core finds one in its queue and not thousands.
    pub async fn perform(
        self,
        session: Arc<dyn Session>,
        deliver: impl Fn(StoreAnswer, Option<OwnedSemaphorePermit>),
    ) {
        let select = match self {
            Self::Read(selects) => {
                return deliver(StoreAnswer::Read(session.read(&selects).await), None);
            }
            Self::Commit(ops) => {
                return deliver(StoreAnswer::Commit(session.commit(&ops).await), None);
            }
            Self::Watch(select) => select,
        };
        let mut warned = false;
        let mut watch = loop {
            match session.watch(select.clone()).await {
                Ok(watch) => break watch,
                Err(error) if !std::mem::replace(&mut warned, true) => {
                    tracing::warn!("cannot watch {}, and keep trying: {error}", select.root());
                }
                Err(_) => {}
            }
            tokio::time::sleep(WATCH_RETRY).await;
        };
        deliver(StoreAnswer::Notice(Notice::Missed), None);
        let turn = Arc::new(Semaphore::new(1));
        while let Ok(permit) = Arc::clone(&turn).acquire_owned().await
            && let Some(notice) = watch.next().await
        {
            deliver(StoreAnswer::Notice(notice), Some(permit));
        }
    }
}
