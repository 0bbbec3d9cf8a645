use std::io;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Folder;

/// Each job takes a thread, and at most two file descriptors.
const JOBS_AT_ONCE: usize = 64;

/// Runs file I/O on the blocking threads of the runtime that made it, whichever runtime asks.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    folder: Arc<Folder>,
    runtime: Handle,
    room: Arc<Semaphore>,
}

impl Disk {
    pub(crate) fn new(folder: Arc<Folder>) -> Self {
        Self { folder, runtime: Handle::current(), room: Arc::new(Semaphore::new(JOBS_AT_ONCE)) }
    }

    /// Runs `job`, unless the folder has been closed. Cancelling the wait does not stop it.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let slot = Arc::clone(&self.room).acquire_owned().await.map_err(io::Error::other)?;
        let (folder, span) = (Arc::clone(&self.folder), tracing::Span::current());
        let job = self.runtime.spawn_blocking(move || {
            let _slot = slot;
            span.in_scope(|| folder.while_open(|| job(&folder)))
        });
        job.await?
    }
}
