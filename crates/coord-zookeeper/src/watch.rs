//! Persistent watches that register again after a reconnection.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use coord_api::{Notifier, Select, StoreError, Watch, ZPath};
use tracing::warn;
use zookeeper_client::{AddWatchMode, EventType, PersistentWatcher};

use crate::channel::Channel;
use crate::chroot::REQUEST_BYTES;
use crate::connection::Connection;
use crate::ensemble::RETRY_PAUSE;
use crate::link::Link;

const REREGISTER_ATTEMPTS: usize = 20;

/// A watch lasts as long as the connection that it was added on.
struct Registered {
    watcher: PersistentWatcher,
    connection: Arc<Connection>,
}

pub(crate) async fn start(link: &Arc<Link>, select: Select) -> Result<Watch, StoreError> {
    if link.chroot.cost(select.root()) > REQUEST_BYTES {
        let reason = format!("cannot watch a path of over {REQUEST_BYTES} bytes; shorten it");
        return Err(StoreError::Rejected(reason));
    }
    let first = add(link, select.root()).await?;
    let (notifier, watch) = Watch::channel();
    let link = Arc::clone(link);
    tokio::spawn(async move {
        tokio::select! {
            () = notifier.closed() => {}
            // A watch that cannot be restored ends the session, the only end its reader expects.
            _ = link.life.during(relay(&link, &select, first, &notifier)) => link.life.end(),
        }
    });
    Ok(watch)
}

/// The watch is recursive even for one znode. Before 3.9 a server keeps one mode for each path
/// and connection, so a plain watch would replace a recursive one on the same path.
async fn add(link: &Link, root: &ZPath) -> Result<Registered, StoreError> {
    let channel = link.connected().await?;
    let adding = channel.client().watch(root.as_str(), AddWatchMode::PersistentRecursive);
    let added = channel.during(adding).await?;
    let watcher = added.map_err(|error| link.failure(&format!("watch {root}"), &error))?;
    Ok(Registered { watcher, connection: channel.into_connection() })
}

/// Returns when no more events can come.
async fn relay(link: &Link, select: &Select, mut registered: Registered, to: &Notifier) {
    loop {
        let Registered { watcher, connection } = registered;
        let channel = Channel::new(link, connection);
        let _ = channel.during(forward(link, select, watcher, to)).await;
        drop(channel);
        let Some(renewed) = reregister(link, select.root()).await else { return };
        registered = renewed;
        to.missed();
    }
}

async fn forward(
    link: &Link,
    select: &Select,
    mut watcher: PersistentWatcher,
    to: &Notifier,
) -> Infallible {
    loop {
        let event = watcher.changed().await;
        match event.event_type {
            // The watcher may not be asked again, and the channel is about to be lost.
            EventType::Session if event.session_state.is_terminated() => return pending().await,
            EventType::Session | EventType::NodeChildrenChanged => {}
            EventType::NodeCreated | EventType::NodeDataChanged | EventType::NodeDeleted => {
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

async fn reregister(link: &Link, root: &ZPath) -> Option<Registered> {
    for _ in 0..REREGISTER_ATTEMPTS {
        match add(link, root).await {
            Ok(registered) => return Some(registered),
            Err(StoreError::SessionEnded) => break,
            Err(error) => warn!(%error, "a watch is not restored yet"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    None
}
