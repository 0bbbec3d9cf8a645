use std::io;
use std::sync::Arc;

use cluster::{NodeHandle, Work};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::storage::Folder;

/// Each job takes a thread, and a few file descriptors.
const JOBS_AT_ONCE: usize = 64;

/// Runs file I/O on the blocking threads of the node's runtime, unless the folder has been closed.
/// Cancelling the wait for a job does not stop it.
#[derive(Debug)]
pub(crate) struct Disk {
    pub(crate) folder: Arc<Folder>,
    node: NodeHandle,
    room: Arc<Semaphore>,
    span: tracing::Span,
}

impl Disk {
    pub(crate) fn new(folder: Arc<Folder>, node: NodeHandle) -> Self {
        let span = tracing::info_span!("node", id = node.id().0);
        Self { folder, node, room: Arc::new(Semaphore::new(JOBS_AT_ONCE)), span }
    }

    pub(crate) fn span(&self) -> tracing::Span {
        self.span.clone()
    }

    /// A job that stalls has its node demoted.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let node = self.node.clone();
        let tracked = move |folder: &Arc<Folder>| {
            let _progress = node.track(Work::Disk);
            job(folder)
        };
        self.run_long(tracked).await
    }

    /// For a job whose time grows with a replica's size, and so says nothing of the disk.
    pub(crate) async fn run_long<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let slot = Arc::clone(&self.room).acquire_owned().await.map_err(io::Error::other)?;
        let job = self.spawn(move |folder| {
            let _slot = slot;
            job(folder)
        });
        job.await?
    }

    /// Starts a job at once. The caller bounds how many it has.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> JoinHandle<io::Result<T>> {
        let (folder, span) = (Arc::clone(&self.folder), self.span());
        self.node
            .runtime()
            .spawn_blocking(move || span.in_scope(|| folder.while_open(|| job(&folder))))
    }
}
