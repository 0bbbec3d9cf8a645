use std::io;
use std::sync::Arc;

use cluster::{NodeHandle, Work};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::storage::Folder;

/// Each job takes a thread, and a few file descriptors.
const JOBS_AT_ONCE: usize = 64;
/// Creations and removals come by the thousand. Each kind has slots of its own, so that no other job
/// queues behind them, and few, so that they leave the disk and the processors to the others.
const BULK_JOBS_AT_ONCE: usize = 8;

/// Runs file I/O on the blocking threads of the node's runtime, unless the folder has been closed.
/// Cancelling the wait for a job does not stop it.
#[derive(Debug)]
pub(crate) struct Disk {
    pub(crate) folder: Arc<Folder>,
    node: NodeHandle,
    room: Arc<Semaphore>,
    creations: Arc<Semaphore>,
    removals: Arc<Semaphore>,
    span: tracing::Span,
}

impl Disk {
    pub(crate) fn new(folder: Arc<Folder>, node: NodeHandle) -> Self {
        let span = tracing::info_span!("node", id = node.id().0);
        let [room, creations, removals] =
            [JOBS_AT_ONCE, BULK_JOBS_AT_ONCE, BULK_JOBS_AT_ONCE].map(Semaphore::new).map(Arc::new);
        Self { folder, node, room, creations, removals, span }
    }

    pub(crate) fn span(&self) -> tracing::Span {
        self.span.clone()
    }

    /// A job that stalls has its node demoted.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.run_in(&self.room, self.tracked(job)).await
    }

    /// For a job whose time grows with a replica's size, and so says nothing of the disk.
    pub(crate) async fn run_long<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.run_in(&self.room, job).await
    }

    /// As [`run`](Self::run), for creating a replica.
    pub(crate) async fn run_creation<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.run_in(&self.creations, self.tracked(job)).await
    }

    /// As [`run_long`](Self::run_long), for removing a replica.
    pub(crate) async fn run_removal<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.run_in(&self.removals, job).await
    }

    fn tracked<T, J: FnOnce(&Arc<Folder>) -> T>(
        &self,
        job: J,
    ) -> impl FnOnce(&Arc<Folder>) -> T + use<T, J> {
        let node = self.node.clone();
        move |folder| {
            let _progress = node.track(Work::Disk);
            job(folder)
        }
    }

    async fn run_in<T: Send + 'static>(
        &self,
        room: &Arc<Semaphore>,
        job: impl FnOnce(&Arc<Folder>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let slot = Arc::clone(room).acquire_owned().await.map_err(io::Error::other)?;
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use cluster::testing::TestCluster;
    use cluster::{NewTopic, Offset};
    use tempfile::TempDir;
    use tokio::sync::{RwLock, mpsc};
    use tokio::task::{self, JoinSet};

    use super::*;
    use crate::batch::Batch;
    use crate::log::{Leader, LogFolder, Replicas};

    /// Runs `test` on a node of its own. The timeout only turns a hang into a failure.
    async fn with_node(test: impl AsyncFnOnce(&TestCluster, &Replicas)) {
        let (network, dir) = (TestCluster::new(), TempDir::new().unwrap());
        let running = LogFolder::open(&dir).unwrap().start(network.node(1), |it| it).unwrap();
        let replicas = running.replicas().clone();
        let test = async {
            replicas.node().ready().await.unwrap();
            test(&network, &replicas).await;
        };
        // Drops the test as it times out, as the node's end waits for any job that it blocks.
        let test = async { tokio::time::timeout(Duration::from_mins(1), test).await };
        tokio::select! {
            ended = running.serve() => panic!("{ended:?}"),
            outcome = test => outcome.unwrap(),
        }
    }

    async fn create(network: &TestCluster, replicas: &Replicas) -> Leader {
        let admin = network.client().admin().await.unwrap();
        admin.create_topic(NewTopic::spread("orders", 1, 1)).await.unwrap();
        loop {
            let shard = replicas.driver().look(|state| state.by_id.values().next().cloned());
            match shard.and_then(|shard| replicas.leader(shard.id())) {
                Some(leader) => return leader,
                None => task::yield_now().await,
            }
        }
    }

    #[tokio::test]
    async fn a_replica_is_created_written_and_read_while_removals_are_blocked() {
        with_node(async |network, replicas| {
            let (gate, (sender, mut started)) =
                (Arc::new(RwLock::new(())), mpsc::unbounded_channel());
            let (_closed, mut jobs) = (gate.write().await, JoinSet::new());
            for _ in 0..2 * JOBS_AT_ONCE {
                let (driver, gate, sender) =
                    (replicas.driver().clone(), gate.clone(), sender.clone());
                let job = move |_: &_| {
                    let _ = sender.send(());
                    drop(gate.blocking_read());
                    Ok(())
                };
                jobs.spawn(async move { driver.disk.run_removal(job).await });
            }
            for _ in 0..BULK_JOBS_AT_ONCE {
                started.recv().await.unwrap();
            }

            let leader = create(network, replicas).await;
            let room = Arc::new(Semaphore::new(1)).acquire_owned().await.unwrap();
            leader.append(Batch::of(&["x"], 7).unwrap(), room).unwrap();
            assert!(leader.synced(Offset(1)).await);
            assert!(leader.first_reaching(7).await.unwrap().is_some());
            assert!(started.is_empty());
        })
        .await;
    }

    #[tokio::test]
    async fn creating_and_removing_a_replica_take_none_of_the_other_slots() {
        with_node(async |network, replicas| {
            let driver = replicas.driver();
            // Noting the join takes one of them.
            while !driver.disk.run(|folder| Ok(folder.meta(|meta| meta.intact))).await.unwrap() {}
            let _all = driver.disk.room.acquire_many(JOBS_AT_ONCE.try_into().unwrap()).await;
            create(network, replicas).await;
            network.client().admin().await.unwrap().delete_topic("orders").await.unwrap();
            while !driver.disk.folder.meta(|meta| meta.replicas.is_empty()) {
                task::yield_now().await;
            }
        })
        .await;
    }
}
