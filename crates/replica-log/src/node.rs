//! A node with a log: opening its folder, joining, and handing each change to its replica.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;

use cluster::{Change, ClusterId, Node, NodeBuilder, NodeHandle, Records, ReplicaId};
use tokio::task::{self, JoinSet};
use tracing::Instrument;

use crate::Error;
use crate::fetcher::Fetchers;
use crate::leaders::Leaders;
use crate::replica::{self, Context, Mailbox, Recovered};
use crate::service::LogService;
use crate::storage::{Disk, Folder, Log};

const DEFAULT_SEGMENT_BYTES: u64 = 128 << 20;

/// A log folder that is locked and recovered, and ready for its node.
#[derive(Debug)]
pub struct ReplicaLog {
    folder: Arc<Folder>,
    logs: HashMap<ReplicaId, Log>,
    unreadable: Vec<(ReplicaId, io::Error)>,
    segment_bytes: u64,
}

impl ReplicaLog {
    /// Locks `folder`, which is created if need be, and recovers its replicas.
    ///
    /// This blocks while it reads and checks every record. A replica that cannot be read is no
    /// error: it starts offline.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = Arc::new(Folder::open(folder.as_ref())?);
        folder.unlist_renamed().map_err(|cause| folder.error(cause))?;
        let (mut logs, mut unreadable) = (HashMap::new(), Vec::new());
        for id in folder.meta(|meta| meta.replicas.clone()).into_keys() {
            match Log::open(&folder, id.clone()) {
                Ok(log) => _ = logs.insert(id, log),
                Err(cause) => unreadable.push((id, cause)),
            }
        }
        for (id, _) in &unreadable {
            folder.note_loss(id).map_err(|cause| folder.error(cause))?;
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

    /// Starts `node` on this log, without waiting for the store.
    ///
    /// It sets the node's records, holdings, stamp file and service, and its cluster once that is known.
    pub fn start(self, mut node: NodeBuilder) -> Result<Running, Error> {
        let meta = self.folder.meta(Clone::clone);
        if let Some(owner) = meta.node.filter(|&owner| owner != node.id()) {
            let folder = self.folder.path().to_owned();
            return Err(Error::WrongNode { folder, owner, node: node.id() });
        }
        if let Some(cluster) = meta.cluster {
            node = node.cluster_id(ClusterId::new(cluster));
        }
        let leaders = Arc::new(Leaders::default());
        let node = node
            .records(self.records())
            .holding(meta.replicas.into_keys())
            .damaged(meta.damaged.iter().cloned())
            .stamp_file(self.folder.stamp_path())
            .serve(LogService::new(Arc::clone(&leaders)))
            .start()?;
        leaders.belong_to(node.handle().clone());
        for (id, cause) in &self.unreadable {
            replica::take_offline(node.handle(), id, cause);
        }
        Ok(Running {
            node,
            replicas: JoinSet::new(),
            leaders,
            recovered: self.logs,
            damaged: meta.damaged,
            segment_bytes: self.segment_bytes,
            folder: CloseOnDrop(self.folder),
        })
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
    replicas: JoinSet<()>,
    leaders: Arc<Leaders>,
    recovered: HashMap<ReplicaId, Log>,
    /// Those that it has joined with as damaged, until a change comes for them.
    damaged: BTreeSet<ReplicaId>,
    segment_bytes: u64,
    folder: CloseOnDrop,
}

impl Running {
    /// The node's state and controls. To stop in good order, [leave](NodeHandle::leave) while
    /// [`serve`](Self::serve) runs.
    pub fn handle(&self) -> &NodeHandle {
        self.node.handle()
    }

    /// Leads, follows and removes replicas until the node has stopped. An error says why, if
    /// nobody asked it to.
    ///
    /// It needs a tokio runtime with I/O and timers, and does its file I/O on that runtime's
    /// blocking threads. It ends only once that I/O has, so bound the wait if the disk may hang.
    pub async fn serve(mut self) -> Result<(), Error> {
        let node = self.handle().clone();
        let disk = Disk::new(Arc::clone(&self.folder.0), node.clone());
        match node.joined().await {
            Err(cluster::Error::Stopped) => return Ok(()),
            joined => joined?,
        }
        note_join(&node, &disk).await.map_err(|cause| self.folder.0.error(cause))?;

        let span = tracing::info_span!("node", id = node.id().0);
        let context = Arc::new(Context {
            node,
            disk,
            leaders: Arc::clone(&self.leaders),
            fetchers: Fetchers::default(),
            segment_bytes: self.segment_bytes,
        });
        let mut mailboxes = HashMap::<ReplicaId, Arc<Mailbox>>::new();
        while let Some(change) = self.next_change().await {
            let id = change.replica().clone();
            let mailbox = mailboxes.remove(&id).unwrap_or_else(|| {
                let (mailbox, log) = (Arc::default(), self.recovered.remove(&id));
                let found = Recovered { log, is_damaged: self.damaged.remove(&id) };
                let task = replica::run(id.clone(), found, Arc::clone(&mailbox), context.clone());
                self.replicas.spawn(task.instrument(span.clone()));
                mailbox
            });
            // A removal ends the replica's task, and no change for it comes before that.
            if !matches!(change, Change::Remove(_)) {
                mailboxes.insert(id, Arc::clone(&mailbox));
            }
            mailbox.put(change);
        }
        // Dropping would wait for the disk too, but on a thread that the runtime's timers may need.
        self.replicas.shutdown().await;
        let folder = Arc::clone(&self.folder.0);
        let _ = task::spawn_blocking(move || folder.close()).await;
        Ok(context.node.stopped().await?)
    }

    async fn next_change(&mut self) -> Option<Change> {
        loop {
            tokio::select! {
                change = self.node.next() => return change,
                Some(ended) = self.replicas.join_next() => {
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
async fn note_join(node: &NodeHandle, disk: &Disk) -> io::Result<()> {
    let (id, cluster) = (node.id(), node.metadata().cluster_id.as_ref().map(ClusterId::to_string));
    disk.run(move |folder| {
        // A node must be able to start on a full disk, so that replicas can be removed from it.
        if folder.meta(|meta| meta.intact && meta.cluster == cluster) {
            return Ok(());
        }
        folder.edit_meta(|meta| (meta.node, meta.cluster, meta.intact) = (Some(id), cluster, true))
    })
    .await
}

#[derive(Debug)]
struct CloseOnDrop(Arc<Folder>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
