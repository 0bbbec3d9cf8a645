//! Asking the client's owner where the nodes are now.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time;
use znodes::Endpoint;

/// While a cluster is down, every one of its clients keeps asking.
const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(30);

type Find = dyn Fn() -> BoxFuture<'static, Vec<Endpoint>> + Send + Sync;

/// Runs in the background, so that a source which hangs keeps no node from being tried.
pub(crate) struct Lookup {
    find: Arc<Find>,
    /// Dropping the set aborts its one task.
    task: Mutex<JoinSet<()>>,
}

impl Lookup {
    pub(crate) fn new<F>(find: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Endpoint>> + Send + 'static,
    {
        Self { find: Arc::new(move || find().boxed()), task: Mutex::default() }
    }

    /// Starts a look-up, unless one is under way or has just ended. `found` gets any addresses.
    pub(super) fn start(&self, found: impl FnOnce(Vec<Endpoint>) + Send + 'static) {
        let mut task = self.task.lock().unwrap_or_else(PoisonError::into_inner);
        task.try_join_next();
        if task.is_empty() {
            let finding = time::timeout(TIMEOUT, (self.find)());
            task.spawn(async move {
                if let Some(addresses) = finding.await.ok().filter(|it| !it.is_empty()) {
                    found(addresses);
                }
                time::sleep(PAUSE).await;
            });
        }
    }
}

impl Clone for Lookup {
    fn clone(&self) -> Self {
        Self { find: Arc::clone(&self.find), task: Mutex::default() }
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").finish_non_exhaustive()
    }
}
