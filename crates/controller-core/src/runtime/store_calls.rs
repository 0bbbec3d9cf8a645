//! What every driver does with a store session.

use std::sync::Arc;
use std::time::Duration;

use controller_proto::{SessionInfo, StoreAnswer, StoreCall};
use coord_api::{Notice, Session};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::clock::unix_millis;

const WATCH_RETRY: Duration = Duration::from_millis(200);

/// Comes with a watch's notice. The watch takes its next one only once this is dropped.
///
/// Until then its notices merge, so a busy core finds one in its queue and not thousands.
#[derive(Debug)]
pub struct NoticePermit {
    _turn: OwnedSemaphorePermit,
}

/// Describes a session that has just begun.
pub fn session_info(session: &dyn Session) -> SessionInfo {
    SessionInfo {
        id: session.id(),
        timeout: session.timeout(),
        limits: session.limits(),
        unix_millis: unix_millis(),
    }
}

/// Makes the call, and hands each answer to `deliver`.
pub async fn perform(
    call: StoreCall,
    session: Arc<dyn Session>,
    deliver: impl Fn(StoreAnswer, Option<NoticePermit>),
) {
    let select = match call {
        StoreCall::Read(selects) => {
            return deliver(StoreAnswer::Read(session.read(&selects).await), None);
        }
        StoreCall::Commit(ops) => {
            return deliver(StoreAnswer::Commit(session.commit(&ops).await), None);
        }
        StoreCall::Watch(select) => select,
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
        deliver(StoreAnswer::Notice(notice), Some(NoticePermit { _turn: permit }));
    }
}
