use std::fs;
use std::num::NonZeroU16;
use std::time::Duration;

use cluster::BrokerId;
use replication::Options;
use replication::testing::TestCluster;
use tokio::time;

use crate::support::{
    Command, Counters, first_replica, hand_to, other_than, patiently, restart, until,
};

/// One shard, whose leader has a snapshot of several requests' worth in place of its first records.
async fn trimmed_cluster(nodes: u16) -> (TestCluster<Counters>, BrokerId) {
    let options = Options::default().snapshot_after(100_000);
    let cluster = TestCluster::<Counters>::start_with(nodes, 1, options).await.unwrap();
    for nth in 0..300 {
        let name = format!("{nth:10000}");
        cluster.client().propose("a", &Command::Add(name, nth)).await.unwrap();
        // The paused clock moves only once all is idle, so each snapshot that is due gets written.
        time::sleep(Duration::from_millis(1)).await;
    }
    let leader = cluster.leader_of("a").await;
    let replica = first_replica(&cluster, leader);
    assert!(!replica.join("00000000000000000000.log").exists());
    assert!(fs::metadata(replica.join("snapshot")).unwrap().len() > 1 << 20);
    (cluster, leader)
}

async fn check_state(cluster: &TestCluster<Counters>, node: BrokerId) {
    hand_to(cluster, node).await;
    for nth in [1, 150, 299] {
        assert_eq!(cluster.client().read("a", &format!("{nth:10000}")).await, Ok(nth));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_with_an_empty_disk_or_a_damaged_snapshot_gets_its_leaders() {
    let (mut cluster, leader) = trimmed_cluster(3).await;
    let [emptied, damaged] = other_than(leader);
    cluster.wipe(emptied).await.unwrap();
    restart(&mut cluster, emptied).await;
    check_state(&cluster, emptied).await;

    cluster.kill(damaged).await;
    let snapshot = first_replica(&cluster, damaged).join("snapshot");
    let mut bytes = fs::read(&snapshot).unwrap();
    bytes[70_000] ^= 1;
    fs::write(&snapshot, &bytes).unwrap();
    restart(&mut cluster, damaged).await;
    check_state(&cluster, damaged).await;
    assert_eq!(fs::read(snapshot.with_extension("1.damaged")).unwrap(), bytes);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_its_snapshot_damaged_gives_way_and_passes_nothing_on() {
    let (mut cluster, leader) = trimmed_cluster(3).await;
    let [emptied, sound] = other_than(leader);
    let snapshot = first_replica(&cluster, leader).join("snapshot");
    let mut bytes = fs::read(&snapshot).unwrap();
    bytes[700_000] ^= 1;
    fs::write(&snapshot, &bytes).unwrap();
    cluster.wipe(emptied).await.unwrap();
    cluster.restart(emptied).await.unwrap();
    until(&cluster, sound, |it| *it.failed == [leader] && it.isr.contains(&emptied)).await;
    check_state(&cluster, emptied).await;
}

#[tokio::test(start_paused = true)]
async fn a_throttled_move_keeps_to_its_rate_and_resumes_its_copy_after_a_crash() {
    const RATE: u64 = 200_000;
    let (mut cluster, leader) = trimmed_cluster(3).await;
    let (newcomer, [dropped, _]) = (BrokerId(4), other_than(leader));
    cluster.restart(newcomer).await.unwrap();
    until(&cluster, newcomer, |_| true).await;
    let bytes = fs::metadata(first_replica(&cluster, leader).join("snapshot")).unwrap().len();
    let admin = cluster.cluster().admin().await.unwrap();
    let began = time::Instant::now();
    let plan = admin.plan_drain([dropped]).await.unwrap();
    admin.start_throttled_plan(&plan, NonZeroU16::MIN, RATE.try_into().unwrap()).await.unwrap();

    until(&cluster, newcomer, |it| it.assignment.contains(newcomer)).await;
    time::sleep(Duration::from_secs(3)).await;
    cluster.kill(newcomer).await;
    let part = first_replica(&cluster, newcomer).join("snapshot.part");
    let copied = fs::metadata(&part).unwrap().len();
    assert!((RATE..bytes).contains(&copied), "{copied} of {bytes}");

    cluster.restart(newcomer).await.unwrap();
    let never_shrinks = async {
        while let Ok(file) = fs::metadata(&part) {
            assert!(file.len() >= copied);
            time::sleep(Duration::from_millis(10)).await;
        }
    };
    patiently("the copy", never_shrinks).await;
    until(&cluster, newcomer, |it| !it.assignment.contains(dropped)).await;
    assert!(began.elapsed().as_secs() >= 2_000_000 / RATE, "{:?}", began.elapsed());
    check_state(&cluster, newcomer).await;
}
