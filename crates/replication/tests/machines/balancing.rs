//! What leaders report, as the controller's own moves show it.

use std::collections::BTreeSet;
use std::time::Duration;

use cluster::{Metadata, PartitionIndex};
use replication::testing::TestCluster;

use crate::support::{Command, Counters};

/// Several checks of the balance.
const PATIENCE: Duration = Duration::from_mins(20);

async fn until(cluster: &TestCluster<Counters>, test: impl FnMut(&Metadata) -> bool) {
    let passed = cluster.node(1).unwrap().metadata_where(test);
    tokio::time::timeout(PATIENCE, passed).await.expect("the shards were not moved").unwrap();
}

#[tokio::test(start_paused = true)]
async fn busy_shards_that_share_a_leader_are_parted() {
    let cluster = TestCluster::<Counters>::start(3, 9).await.unwrap();
    for key in 0..100 {
        cluster.client().read(key.to_string(), &String::new()).await.unwrap();
    }
    let metadata = cluster.node(1).unwrap().metadata();
    let led = metadata.partitions().filter(|it| it.leader == Some(1.into()));
    let busy: Vec<PartitionIndex> = led.map(|it| it.partition.partition).collect();
    assert_eq!(busy.len(), 3);
    for shard in (0..9).map(PartitionIndex) {
        cluster.report_load(shard, if busy.contains(&shard) { 1000 } else { 1 });
    }
    until(&cluster, |metadata| {
        let busy = metadata.partitions().filter(|it| busy.contains(&it.partition.partition));
        busy.filter_map(|it| it.leader).collect::<BTreeSet<_>>().len() == 3
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn shards_that_have_grown_large_are_spread() {
    let cluster = TestCluster::<Counters>::start(4, 8).await.unwrap();
    let client = cluster.client();
    until(&cluster, |metadata| metadata.partitions().count() == 8).await;
    let metadata = cluster.node(1).unwrap().metadata();
    let is_held = |it: &&cluster::PartitionInfo| it.assignment.contains(1.into());
    let large: Vec<_> =
        metadata.partitions().filter(is_held).map(|it| it.partition.partition).collect();
    for &shard in &large {
        let key = (0..1000).map(|nth| nth.to_string()).find(|key| client.shard_for(key) == shard);
        let command = Command::Padded("a".into(), "-".repeat(900_000));
        client.propose(key.unwrap(), &command).await.unwrap();
    }
    // By their number, the replicas are even as they are.
    until(&cluster, |metadata| {
        let held = metadata.partitions().filter(is_held);
        held.filter(|it| large.contains(&it.partition.partition)).count() < large.len()
    })
    .await;
}
