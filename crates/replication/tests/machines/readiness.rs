//! A replica whose machine is far behind its log. These run on the real clock, as the machine blocks.

use std::path::PathBuf;
use std::sync::{Condvar, Mutex};

use cluster::{BrokerId, PartitionInfo};
use replication::testing::TestCluster;
use replication::{Failure, Offset, Snapshot, Source, StateMachine};

use crate::support::{first_replica, other_than, until};

/// So that the leader of the first leads another.
const SHARDS: u16 = 6;

static BARRED: Mutex<Vec<(PathBuf, Stage)>> = Mutex::new(Vec::new());
static BAR_LIFTED: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Restore,
    Apply,
}

/// Blocks the machine of the replica in this folder, until it is dropped.
struct Bar(PathBuf);

impl Drop for Bar {
    fn drop(&mut self) {
        BARRED.lock().unwrap().retain(|(replica, _)| *replica != self.0);
        BAR_LIFTED.notify_all();
    }
}

struct Count {
    folder: PathBuf,
    total: u64,
}

impl Count {
    fn pass(&self, stage: Stage) {
        let is_barred = |barred: &mut Vec<(PathBuf, Stage)>| {
            barred.iter().any(|(replica, at)| *at == stage && self.folder.starts_with(replica))
        };
        drop(BAR_LIFTED.wait_while(BARRED.lock().unwrap(), is_barred));
    }
}

impl StateMachine for Count {
    type Command = ();
    type Reply = u64;
    type Query = ();
    type Answer = ();

    fn apply(&mut self, (): (), _: Offset) -> Result<u64, Failure> {
        self.pass(Stage::Apply);
        self.total += 1;
        Ok(self.total)
    }

    fn query(&self, (): ()) -> Result<(), Failure> {
        Ok(())
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(Snapshot::of(self.total))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        let count = Self { folder: from.folder()?.to_owned(), total: from.value()? };
        count.pass(Stage::Restore);
        Ok(count)
    }
}

/// A follower of the first shard has missed a command of each, and is back in every ISR but that one.
struct Scene {
    // Dropped first, as a node that stops waits for its machines.
    bar: Bar,
    cluster: TestCluster<Count>,
    key: String,
    slow: BrokerId,
    other_follower: BrokerId,
}

impl Scene {
    async fn stuck_at(stage: Stage) -> Self {
        let mut cluster = TestCluster::<Count>::start(3, SHARDS).await.unwrap();
        let client = cluster.client();
        let key_of = |shard: u16| {
            let mut keys = (0_u32..).map(|nth| nth.to_string());
            keys.find(|key| client.shard_for(key).0 == i32::from(shard)).unwrap()
        };
        let leader = cluster.leader_of(key_of(0)).await;
        let [slow, other_follower] = other_than(leader);
        // Once a read is confirmed, every replica has its folder.
        client.read(key_of(0), &()).await.unwrap();
        cluster.kill(slow).await;
        until(&cluster, leader, |it| !it.isr.contains(&slow)).await;
        for shard in 0..SHARDS {
            assert_eq!(client.propose(key_of(shard), &()).await, Ok(1));
        }

        let bar = Bar(first_replica(&cluster, slow));
        BARRED.lock().unwrap().push((bar.0.clone(), stage));
        cluster.restart(slow).await.unwrap();
        let scene = Self { bar, cluster, key: key_of(0), slow, other_follower };
        let is_back = |it: &PartitionInfo| it.partition.partition.0 == 0 || it.isr.contains(&slow);
        until(&scene.cluster, slow, is_back).await;
        scene
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_joins_the_isr_only_once_its_machine_has_restored_and_applied_its_backlog() {
    for stage in [Stage::Restore, Stage::Apply] {
        let scene = Scene::stuck_at(stage).await;
        let node = scene.cluster.node(scene.slow).unwrap();
        for total in 2..=20 {
            assert_eq!(scene.cluster.client().propose(&scene.key, &()).await, Ok(total));
        }
        assert!(!until(&scene.cluster, scene.slow, |_| true).await.isr.contains(&scene.slow));
        assert!(!node.has_caught_up());

        drop(scene.bar);
        until(&scene.cluster, scene.slow, |it| it.isr.contains(&scene.slow)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_isr_under_its_minimum_waits_for_no_machine() {
    let mut scene = Scene::stuck_at(Stage::Restore).await;
    scene.cluster.kill(scene.other_follower).await;
    for total in 2..=20 {
        assert_eq!(scene.cluster.client().propose(&scene.key, &()).await, Ok(total));
    }
}
