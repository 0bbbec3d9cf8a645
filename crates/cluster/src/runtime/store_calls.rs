//! Carries out a core's store calls.

use std::sync::Arc;
use std::time::Duration;

use controller_core::{StoreAnswer, StoreCall};
use coord_api::{Notice, Session};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const WATCH_RETRY: Duration = Duration::from_millis(200);

/// Makes `call`, and hands each answer to `deliver`.
///
/// A watch takes its next notice only once the last one's permit is dropped. Until then its
/// notices merge, so a busy core finds one in its queue and not thousands.
pub(super) async fn perform(
    session: Arc<dyn Session>,
    call: StoreCall,
    deliver: impl Fn(StoreAnswer, Option<OwnedSemaphorePermit>),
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
        deliver(StoreAnswer::Notice(notice), Some(permit));
    }
}
