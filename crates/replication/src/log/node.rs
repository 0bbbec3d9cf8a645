//! A node with logs: opening its folder, joining, and handing each change to its replica.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;

use cluster::wire::Service;
use cluster::{Change, ClusterId, Node, NodeBuilder, NodeHandle, Records, ReplicaId};
use replication_core::LogState;
use tokio::task::{self, JoinSet};
use tracing::Instrument;

use super::Replicas;
use crate::Error;
use crate::driver::{self, Application, Disk, Driver, Mailbox};
use crate::storage::{Edit, Folder, Log, replay_journals, side_by_side};

const DEFAULT_SEGMENT_BYTES: u64 = 128 << 20;

/// A log folder that is locked and recovered, and ready for its node.
#[derive(Debug)]
pub struct LogFolder {
    folder: Arc<Folder>,
    /// With the error, if what the journal has of one could not be written to its segments.
    logs: Vec<(Log, LogState, io::Result<()>)>,
    unreadable: Vec<(ReplicaId, io::Error)>,
    segment_bytes: u64,
}

impl LogFolder {
    /// Locks `folder`, which is created if need be, and recovers its replicas.
    ///
    /// This blocks while it reads and checks every record and snapshot. A replica that cannot be read
    /// is no error: it starts offline.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = Arc::new(Folder::open(folder.as_ref())?);
        folder.unlist_renamed().map_err(|cause| folder.error(cause))?;
        let open_log = |id: ReplicaId| {
            let recovered = Log::recover(&folder, id.clone(), DEFAULT_SEGMENT_BYTES);
            let (log, state) = recovered.map_err(|cause| (id, cause))?;
            let flushed = log.files().finish_recovery();
            Ok((log, state, flushed))
        };
        let ids = folder.meta(|meta| meta.replicas.clone()).into_keys();
        let opened = replay_journals(&folder, || side_by_side(ids, open_log));
        let (mut logs, mut unreadable) = (Vec::new(), Vec::new());
        for outcome in opened.map_err(|cause| folder.error(cause))? {
            match outcome {
                Ok(log) => logs.push(log),
                Err((id, cause)) => {
                    folder.note_loss(&id).map_err(|cause| folder.error(cause))?;
                    unreadable.push((id, cause));
                }
            }
        }
        Ok(Self { folder, logs, unreadable, segment_bytes: DEFAULT_SEGMENT_BYTES })
    }

    /// Sets the size after which a segment takes no more writes. The default is 128 MiB.
    #[must_use]
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// The replicas that the node will say may have lost records.
    pub fn damaged(&self) -> Vec<ReplicaId> {
        self.folder.meta(|meta| meta.damaged.iter().cloned().collect())
    }

    /// What the node will say of its other records when it joins.
    pub fn records(&self) -> Records {
        if self.folder.meta(|meta| meta.intact) { Records::Intact } else { Records::MayBeLost }
    }

    /// Starts `node` on these logs, without waiting for the store.
    ///
    /// It sets the node's records, holdings and stamp file, and its cluster once that is known. Its
    /// port serves what `service` makes, which must not use the replicas before it returns.
    pub fn start<S: Service>(
        self,
        node: NodeBuilder,
        service: impl FnOnce(Replicas) -> S,
    ) -> Result<Running, Error> {
        self.start_with(node, None, service)
    }

    pub(crate) fn start_with<S: Service>(
        self,
        mut node: NodeBuilder,
        application: Option<Arc<dyn Application>>,
        service: impl FnOnce(Replicas) -> S,
    ) -> Result<Running, Error> {
        let meta = self.folder.meta(Clone::clone);
        if let Some(owner) = meta.node.filter(|&owner| owner != node.id()) {
            let folder = self.folder.path().to_owned();
            return Err(Error::WrongNode { folder, owner, node: node.id() });
        }
        if let Some(cluster) = meta.cluster {
            node = node.cluster_id(ClusterId::new(cluster));
        }
        let replicas = Replicas::default();
        let node = node
            .records(self.records())
            .holding(meta.replicas.into_keys())
            .damaged(meta.damaged.iter().cloned())
            .stamp_file(self.folder.stamp_path())
            .serve(service(replicas.clone()))
            .start()?;
        let disk = Disk::new(self.folder, node.handle().clone());
        let driver =
            Arc::new(Driver::new(node.handle().clone(), disk, application, self.segment_bytes));
        replicas.belong_to(Arc::clone(&driver));
        for (log, state, flushed) in self.logs {
            log.set_segment_bytes(self.segment_bytes);
            let shard = driver.add(log, state);
            // That is no loss, as the journal is kept.
            if let Err(cause) = flushed {
                driver.fail(&shard, &cause);
            }
        }
        for (id, cause) in &self.unreadable {
            driver::take_offline(node.handle(), id, cause);
        }
        let (tasks, damaged) = (JoinSet::new(), meta.damaged);
        Ok(Running { node, tasks, replicas, damaged, driver: CloseOnDrop(driver) })
    }
}

/// A started node, whose replicas do nothing until it is [served](Self::serve).
///
/// Dropping it, or the future of `serve`, is a crash. That blocks until the reads and writes under
/// way have ended, so the folder can be opened again at once.
#[derive(Debug)]
#[must_use = "dropping it stops the node"]
pub struct Running {
    // Dropped in this order: the roles end, then the work, and only then is the folder free.
    node: Node,
    tasks: JoinSet<()>,
    replicas: Replicas,
    /// Those that it has joined with as damaged, until a change comes for them.
    damaged: BTreeSet<ReplicaId>,
    driver: CloseOnDrop,
}

impl Running {
    /// The node's state and controls. To stop in good order, [leave](NodeHandle::leave) while
    /// [`serve`](Self::serve) runs.
    pub fn handle(&self) -> &NodeHandle {
        self.node.handle()
    }

    /// The node's replicas.
    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    /// Leads, follows and removes replicas until the node has stopped. An error says why, if
    /// nobody asked it to.
    ///
    /// It ends only once the node's file I/O has, so bound the wait if the disk may hang.
    pub async fn serve(mut self) -> Result<(), Error> {
        let (driver, node) = (Arc::clone(&self.driver.0), self.handle().clone());
        match node.joined().await {
            Err(cluster::Error::Stopped) => return Ok(()),
            joined => joined?,
        }
        note_join(&driver).await.map_err(|cause| driver.disk.folder.error(cause))?;

        let housekeeping = driver::keep_house(Arc::clone(&driver));
        self.spawn(async { match housekeeping.await {} });
        let mut mailboxes = HashMap::<ReplicaId, Arc<Mailbox<Change>>>::new();
        while let Some(change) = self.next_change().await {
            let id = change.replica().clone();
            let mailbox = mailboxes.remove(&id).unwrap_or_else(|| {
                let (mailbox, is_damaged) = (Arc::default(), self.damaged.remove(&id));
                self.spawn(driver::run_replica(
                    id.clone(),
                    is_damaged,
                    Arc::clone(&mailbox),
                    driver.clone(),
                ));
                mailbox
            });
            // A removal ends the replica's task, and no change for it comes before that.
            if !matches!(change, Change::Remove(_)) {
                mailboxes.insert(id, Arc::clone(&mailbox));
            }
            mailbox.put(change);
        }
        // Dropping would wait for the disk too, but on a thread that the runtime's timers may need.
        self.tasks.shutdown().await;
        let _ = task::spawn_blocking(move || close(&driver, || driver::tidy_up(&driver))).await;
        Ok(node.stopped().await?)
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let driver = &self.driver.0;
        self.tasks.spawn_on(task.instrument(driver.disk.span()), driver.node.runtime());
    }

    async fn next_change(&mut self) -> Option<Change> {
        loop {
            tokio::select! {
                change = self.node.next() => return change,
                Some(ended) = self.tasks.join_next() => {
                    // A replica without its task would keep its roles, and do nothing.
                    if let Err(Ok(panic)) = ended.map_err(task::JoinError::try_into_panic) {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }
}

/// Binds the folder to its node and cluster, which from now on remembers any loss.
async fn note_join(driver: &Driver) -> io::Result<()> {
    let id = driver.node.id();
    let cluster = driver.node.metadata().cluster_id.as_ref().map(ClusterId::to_string);
    let note = driver.disk.run(move |folder| {
        // A node must be able to start on a full disk, so that replicas can be removed from it.
        if folder.meta(|meta| meta.intact && meta.cluster == cluster) {
            return Ok(());
        }
        folder.edit_meta(Edit::Join { node: id, cluster })
    });
    note.await
}

fn close(driver: &Driver, last_job: impl FnOnce()) {
    driver.disk.folder.close_after(|| {
        last_job();
        if let Some(application) = &driver.application {
            application.close();
        }
    });
}

#[derive(Debug)]
struct CloseOnDrop(Arc<Driver>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        close(&self.0, || ());
    }
}
