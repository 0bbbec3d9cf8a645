//! Persistent watches that register again after a reconnection.

use std::sync::Arc;

use coord_api::{Notifier, Select, StoreError, Watch, ZPath};
use tracing::warn;
use zookeeper_client::{AddWatchMode, EventType, PersistentWatcher, SessionState};

use crate::chroot::REQUEST_BYTES;
use crate::ensemble::RETRY_PAUSE;
use crate::link::Link;

const REREGISTER_ATTEMPTS: usize = 20;

pub(crate) async fn start(link: &Arc<Link>, select: Select) -> Result<Watch, StoreError> {
    if link.chroot.cost(select.root()) > REQUEST_BYTES {
        let reason = format!("cannot watch a path of over {REQUEST_BYTES} bytes; shorten it");
        return Err(StoreError::Rejected(reason));
    }
    let watcher = add(link, select.root()).await?;
    let (notifier, watch) = Watch::channel();
    let link = Arc::clone(link);
    tokio::spawn(async move {
        tokio::select! {
            () = notifier.closed() => {}
            // A watch that cannot be restored ends the session, the only end its reader expects.
            _ = link.life.during(forward(&link, &select, watcher, &notifier)) => link.life.end(),
        }
    });
    Ok(watch)
}

/// The watch is recursive even for one znode. Before 3.9 a server keeps one mode for each path
/// and connection, so a plain watch would replace a recursive one on the same path.
async fn add(link: &Link, root: &ZPath) -> Result<PersistentWatcher, StoreError> {
    link.connected().await?;
    let adding = link.client().watch(root.as_str(), AddWatchMode::PersistentRecursive);
    link.life.during(adding).await?.map_err(|error| link.failure(&format!("watch {root}"), &error))
}

/// Returns when no more events can come.
async fn forward(link: &Link, select: &Select, mut watcher: PersistentWatcher, to: &Notifier) {
    loop {
        let event = watcher.changed().await;
        match (event.event_type, event.session_state) {
            (EventType::Session, state) if state.is_terminated() => return,
            // The new connection has no watch: the client does not send persistent ones again.
            (EventType::Session, SessionState::SyncConnected) => {
                let Some(renewed) = reregister(link, select.root()).await else { return };
                watcher = renewed;
                to.missed();
            }
            (EventType::Session | EventType::NodeChildrenChanged, _) => {}
            (EventType::NodeCreated | EventType::NodeDataChanged | EventType::NodeDeleted, _) => {
                if let Ok(path) = ZPath::new(event.path)
                    && select.covers(&path)
                    && !link.chroot.hides(&path)
                {
                    to.changed(path);
                }
            }
        }
        // The client's channel never yields to tokio, so a flood would starve other tasks.
        tokio::task::coop::consume_budget().await;
    }
}

async fn reregister(link: &Link, root: &ZPath) -> Option<PersistentWatcher> {
    for _ in 0..REREGISTER_ATTEMPTS {
        match add(link, root).await {
            Ok(watcher) => return Some(watcher),
            Err(StoreError::SessionEnded) => break,
            Err(error) => warn!(%error, "a watch is not restored yet"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    None
}
