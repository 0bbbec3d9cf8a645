use std::io;
use std::sync::Arc;

use cluster::{NodeHandle, Work};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Folder;

/// Each job takes a thread, and at most two file descriptors.
const JOBS_AT_ONCE: usize = 64;

/// Runs file I/O on the blocking threads of the runtime that made it, whichever runtime asks. A job
/// that stalls has its node demoted.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    folder: Arc<Folder>,
    node: NodeHandle,
    runtime: Handle,
    room: Arc<Semaphore>,
}

impl Disk {
    pub(crate) fn new(folder: Arc<Folder>, node: NodeHandle) -> Self {
        let room = Arc::new(Semaphore::new(JOBS_AT_ONCE));
        Self { folder, node, runtime: Handle::current(), room }
    }

    /// Runs `job`, unless the folder has been closed. Cancelling the wait does not stop it.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let slot = Arc::clone(&self.room).acquire_owned().await.map_err(io::Error::other)?;
        let (folder, span) = (Arc::clone(&self.folder), tracing::Span::current());
        let progress = self.node.track(Work::Disk);
        let job = self.runtime.spawn_blocking(move || {
            let _held = (slot, progress);
            span.in_scope(|| folder.while_open(|| job(&folder)))
        });
        job.await?
    }
}
