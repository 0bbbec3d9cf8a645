//! Loads and capacities reach the controller, and it acts on them.

use std::num::NonZeroU32;

use cluster::{Jobs, PartitionIndex};

use crate::fleet::{Fleet, SHARDS, TOPIC, settings, soon};

#[tokio::test(start_paused = true)]
async fn a_node_of_three_times_the_capacity_gets_three_times_the_shards() {
    let mut fleet = Fleet::default();
    fleet.grow(1).await;
    let large = fleet.any_node().await.capacity(NonZeroU32::new(300).unwrap());
    let id = large.id();
    fleet.work(soon(Jobs::join(large, TOPIC, SHARDS)).await.unwrap(), |_| {});
    fleet.until(|record| record.count(id) == 24).await;
}

#[tokio::test(start_paused = true)]
async fn the_owner_of_a_heavy_shard_is_relieved_of_others() {
    const HEAVY: PartitionIndex = PartitionIndex(0);
    let mut fleet = Fleet::default();
    for _ in 0..2 {
        let prompt = settings(&[("auto.replica.balance.delay.ms", "5000")]);
        let jobs = soon(Jobs::join(fleet.any_node().await.settings(prompt), TOPIC, SHARDS)).await;
        fleet.work(jobs.unwrap(), |it| it.report_load(if it.shard() == HEAVY { 250 } else { 10 }));
    }
    fleet.until(|record| record.count(record.owners[&HEAVY]) <= 8).await;
}
