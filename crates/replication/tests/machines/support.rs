use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use cluster::{Assignment, BrokerId, ElectionType, PartitionInfo};
use replication::testing::{TOPIC, TestCluster};
use replication::{Failure, Offset, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};

/// Longer than any timeout of the cluster. Under the paused clock it costs nothing.
const PATIENCE: Duration = Duration::from_mins(5);

/// Counters, whose replies show a command that was applied twice.
pub(crate) struct Counters(BTreeMap<String, u64>);

#[derive(Serialize, Deserialize)]
pub(crate) enum Command {
    Add(String, u64),
    /// Adds 1, and takes room in the log.
    Padded(String, String),
    /// Panics on the first replica that applies it.
    PanicOnce(u32),
    /// Blocks until the gate is opened.
    AwaitGate,
    /// Blocks on the first replica that applies it, for as long as [`OBSTACLE`] is held.
    BlockOnce,
}

static PANICKED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static HAS_BLOCKED: AtomicBool = AtomicBool::new(false);
pub(crate) static OBSTACLE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
pub(crate) static GATE: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

impl StateMachine for Counters {
    type Command = Command;
    type Reply = u64;
    type Query = String;
    type Answer = u64;

    fn apply(&mut self, command: Command, _: Offset) -> Result<u64, Failure> {
        let (name, amount) = match command {
            Command::Add(name, amount) => (name, amount),
            Command::Padded(name, _) => (name, 1),
            Command::PanicOnce(id) => {
                let mut panicked = PANICKED.lock().unwrap();
                let is_first = !panicked.contains(&id);
                panicked.push(id);
                drop(panicked);
                assert!(!is_first, "as the test has asked");
                ("survived".to_owned(), 1)
            }
            Command::BlockOnce => {
                if !HAS_BLOCKED.swap(true, Ordering::Relaxed) {
                    drop(OBSTACLE.blocking_lock());
                }
                ("unblocked".to_owned(), 1)
            }
            Command::AwaitGate => {
                drop(GATE.1.wait_while(GATE.0.lock().unwrap(), |is_open| !*is_open));
                ("gate".to_owned(), 1)
            }
        };
        let count = self.0.entry(name).or_default();
        *count += amount;
        Ok(*count)
    }

    fn query(&self, name: String) -> Result<u64, Failure> {
        assert_ne!(name, "panic", "as the test has asked");
        Ok(self.0.get(&name).copied().unwrap_or(0))
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(Snapshot::of(self.0.clone()))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        from.value().map(Self)
    }
}

pub(crate) fn add(name: &str) -> Command {
    Command::Add(name.to_owned(), 1)
}

pub(crate) async fn patiently<T>(what: &str, step: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, step).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Waits until `node` sees every shard pass `test`, and gives the first.
pub(crate) async fn until<M: StateMachine>(
    cluster: &TestCluster<M>,
    node: BrokerId,
    test: impl Fn(&PartitionInfo) -> bool,
) -> PartitionInfo {
    let passed = cluster.node(node).unwrap().metadata_where(|metadata| {
        metadata.topics.get(TOPIC).is_some_and(|topic| topic.partitions.iter().all(&test))
    });
    let metadata = patiently("the shards' state", passed).await.unwrap();
    metadata.topics[TOPIC].partitions[0].clone()
}

/// Restarts a node, and waits until it is in sync again.
pub(crate) async fn restart<M: StateMachine>(cluster: &mut TestCluster<M>, node: BrokerId) {
    cluster.restart(node).await.unwrap();
    until(cluster, node, |it| it.isr.contains(&node) && it.isr.len() == 3).await;
}

/// Has `node` lead shard 0.
pub(crate) async fn hand_to<M: StateMachine>(cluster: &TestCluster<M>, node: BrokerId) {
    let info = until(cluster, node, |it| it.isr.contains(&node)).await;
    let mut replicas = info.assignment.replicas().to_vec();
    replicas.sort_by_key(|&id| id != node);
    let admin = cluster.cluster().admin().await.unwrap();
    admin.reassign([(info.partition.clone(), Assignment::new(replicas).unwrap())]).await.unwrap();
    until(cluster, node, |it| it.assignment.preferred() == node).await;
    admin.elect(ElectionType::Preferred, [info.partition]).await.unwrap();
    until(cluster, node, |it| it.leader == Some(node)).await;
}

pub(crate) fn other_than(node: BrokerId) -> [BrokerId; 2] {
    [1, 2].map(|step| BrokerId((node.0 - 1 + step) % 3 + 1))
}

pub(crate) fn first_replica<M: StateMachine>(cluster: &TestCluster<M>, node: BrokerId) -> PathBuf {
    let entries = std::fs::read_dir(cluster.folder(node)).unwrap().map(|it| it.unwrap().path());
    entries
        .into_iter()
        .find(|path| path.is_dir() && path.to_string_lossy().ends_with("-0"))
        .unwrap()
}
