//! A ZooKeeper client that runs only while we poll it.
//!
//! Left to itself, the client spawns a task that nobody can stop. That task goes on reconnecting
//! well past the session's timeout, and then sends the writes that it has queued. So we catch the
//! task as it is spawned: ceasing to poll it is as final as a crash.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use coord_api::BootInstant;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use spawns_core::{Spawn, Task};
use zookeeper_client::{Client, Connector, Error, SessionState};

/// Does all of a client's I/O, and completes when the session is closed or found expired.
///
/// The client's futures panic if this is dropped before them. Being [`Shared`], it can be kept by
/// all who use the client, and polled by one.
type Driver = Shared<BoxFuture<'static, ()>>;

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) address: String,
    /// A session that was opened over it began no earlier.
    pub(crate) dialled: BootInstant,
    pub(crate) client: Client,
    driver: Driver,
}

impl Connection {
    /// Tries the server at `address` once.
    pub(crate) async fn open(
        connector: Connector,
        scheme: &str,
        address: &str,
    ) -> Result<Self, Error> {
        let (url, dialled) = (format!("{scheme}://{address}"), BootInstant::now());
        let mut connecting = pin!(connector.with_fail_eagerly().connect(&url));
        let (client, task) = poll_fn(|context| {
            let catcher = TaskCatcher::default();
            let _scope = spawns_core::enter(&catcher);
            // The client spawns its task in the same poll in which it returns.
            connecting.poll_unpin(context).map_ok(|client| (client, catcher.0.take()))
        })
        .await?;
        let task = task.ok_or_else(|| Error::UnexpectedError("the client has no task".into()))?;
        let driver = Box::into_pin(task.future).shared();
        Ok(Self { address: address.to_owned(), dialled, client, driver })
    }

    pub(crate) fn chroot(self, root: &str) -> Result<Self, Error> {
        let client = self.client.chroot(root).map_err(|_| Error::BadArguments(&"bad chroot"))?;
        Ok(Self { client, ..self })
    }

    /// Runs the client until it has lost its server, and stops it before it finds another.
    pub(crate) async fn run_until_lost(&self) {
        let mut watcher = self.client.state_watcher();
        let lost = async {
            while watcher.state() == SessionState::SyncConnected {
                watcher.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = lost => {}
            () = self.driver.clone() => {}
        }
    }

    /// Runs the client for as long as `calls` takes.
    pub(crate) async fn drive<T>(&self, calls: impl Future<Output = T>) -> T {
        let mut calls = pin!(calls);
        tokio::select! {
            outcome = &mut calls => outcome,
            // A client that has stopped fails every call at once.
            () = self.driver.clone() => calls.await,
        }
    }

    /// Closes the session, which the client does on finding its last handle gone.
    pub(crate) async fn close(self) {
        drop(self.client);
        self.driver.await;
    }
}

#[derive(Default)]
struct TaskCatcher(Cell<Option<Task>>);

impl Spawn for TaskCatcher {
    fn spawn(&self, task: Task) {
        self.0.set(Some(task));
    }
}
