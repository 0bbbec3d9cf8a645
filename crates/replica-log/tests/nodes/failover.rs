use std::fs;

use cluster::{BrokerId, NewTopic, Records};
use replica_log::{Client, ProduceError, ReplicaLog};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::rig::{Rig, TOPIC, patiently};

const UNCLEAN: (&str, &str) = ("unclean.leader.election.enable", "true");

async fn produce_until_told(
    mut client: Client,
    name: usize,
    acknowledged: mpsc::UnboundedSender<(usize, String)>,
    stop: watch::Receiver<bool>,
) {
    for nth in (0..).take_while(|_| !*stop.borrow()) {
        let value = format!("{name}:{nth}");
        match client.produce(0, &[&value]).await {
            Ok(offset) => acknowledged.send((offset.0.try_into().unwrap(), value)).unwrap(),
            Err(ProduceError::OutcomeUnknown(_)) => {}
            Err(other) => panic!("{other}"),
        }
    }
}

#[tokio::test]
async fn crashing_leaders_lose_nothing_acknowledged() {
    let mut rig = Rig::with_topic(3, &[("min.insync.replicas", "2")]).await;
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let (stop, mut producers) = (watch::Sender::new(false), JoinSet::new());
    for name in 0..4 {
        let client = rig.client().await;
        producers.spawn(produce_until_told(client, name, sender.clone(), stop.subscribe()));
    }
    let mut acknowledged = Vec::new();
    for _ in 0..3 {
        let leader = rig.until_isr(3).await.leader.unwrap().0;
        acknowledged.extend(std::iter::from_fn(|| receiver.try_recv().ok()));
        for _ in 0..50 {
            acknowledged.push(patiently("a write", receiver.recv()).await.unwrap());
        }
        rig.crash(leader).await;
        rig.until_isr(2).await;
        assert_eq!(rig.start(leader).await, Records::Intact);
    }
    stop.send_replace(true);
    producers.join_all().await;
    acknowledged.extend(std::iter::from_fn(|| receiver.try_recv().ok()));

    assert_eq!(rig.until_isr(3).await.last_unclean, None);
    let mut values = rig.values().await;
    for (offset, value) in acknowledged {
        assert_eq!(values.get(offset), Some(&value));
    }
    values.sort();
    assert!(values.is_sorted_by(|a, b| a < b), "a record was written twice");
}

#[tokio::test]
async fn a_replica_drops_what_an_unclean_election_has_passed_over() {
    let mut rig = Rig::with_topic(2, &[UNCLEAN]).await;
    rig.produce(&["shared"]).await;
    rig.crash(2).await;
    for _ in 0..3 {
        rig.produce(&[&"lost".repeat(1000)]).await;
    }
    rig.crash(1).await;
    rig.start(2).await;
    assert_eq!(rig.produce(&["new"]).await, 1);
    rig.start(1).await;
    assert!(rig.until_isr(2).await.last_unclean.is_some());
    rig.crash(2).await;
    assert_eq!(rig.values().await, ["shared", "new"]);
}

async fn the_last_in_sync_replica_returns_empty(settings: &[(&str, &str)]) {
    let mut rig = Rig::with_topic(3, settings).await;
    rig.produce(&["a"]).await;
    rig.crash(2).await;
    rig.produce(&["b"]).await;
    rig.crash(3).await;
    rig.until_isr(1).await;
    rig.crash(1).await;
    fs::remove_dir_all(rig.folder(1)).unwrap();

    assert_eq!(rig.start(1).await, Records::MayBeLost);
    assert_eq!(rig.start(2).await, Records::Intact);
    assert_eq!(rig.start(3).await, Records::Intact);
    assert_eq!(rig.until_isr(3).await.leader, Some(BrokerId(3)));
    assert_eq!(rig.values().await, ["a", "b"]);
    rig.crash(3).await;
    assert_eq!(rig.values().await, ["a", "b"]);
}

#[tokio::test]
async fn an_empty_disk_does_not_win_with_unclean_election_off() {
    the_last_in_sync_replica_returns_empty(&[]).await;
}

#[tokio::test]
async fn an_empty_disk_does_not_win_with_unclean_election_on() {
    let hold = ("unclean.leader.election.hold.ms", "60000");
    the_last_in_sync_replica_returns_empty(&[UNCLEAN, hold]).await;
}

#[tokio::test]
async fn a_failing_disk_takes_only_its_replica_offline() {
    let mut rig = Rig::with_topic(2, &[]).await;
    rig.produce(&["a"]).await;
    let replica = rig.replica_folders(1).remove(0);
    rig.admin().add_partitions_on(TOPIC, 2, [[1, 2]]).await.unwrap();
    fs::remove_dir_all(&replica).unwrap();
    fs::write(&replica, "").unwrap();

    let mut client = rig.client().await;
    assert!(matches!(client.produce(0, &["b"]).await, Err(ProduceError::OutcomeUnknown(_))));
    let info = rig.until(|it| it.leader == Some(BrokerId(2))).await;
    assert_eq!(*info.failed, [BrokerId(1)]);
    rig.produce(&["c"]).await;
    // The follower may have copied the write while its leader failed to sync it.
    let values = rig.values().await;
    assert!(values == ["a", "c"] || values == ["a", "b", "c"], "{values:?}");
    assert_eq!(rig.client().await.produce(1, &["other"]).await, Ok(0.into()));

    rig.crash(1).await;
    assert_eq!(ReplicaLog::open(rig.folder(1)).unwrap().damaged().len(), 1);
    assert_eq!(rig.start(1).await, Records::Intact);
    rig.until(|it| *it.failed == [BrokerId(1)]).await;
    rig.crash(1).await;
    fs::remove_file(&replica).unwrap();
    assert_eq!(ReplicaLog::open(rig.folder(1)).unwrap().damaged().len(), 1);
    assert_eq!(rig.start(1).await, Records::Intact);
    rig.until_isr(2).await;
    rig.crash(2).await;
    assert_eq!(rig.values().await, values);
}

#[tokio::test]
async fn a_deleted_topic_leaves_nothing_for_the_next_of_its_name() {
    let mut rig = Rig::with_topic(2, &[]).await;
    rig.produce(&["old"]).await;
    rig.admin().delete_topic(TOPIC).await.unwrap();
    assert_eq!([rig.replica_folders(1).len(), rig.replica_folders(2).len()], [0, 0]);

    rig.admin().create_topic(NewTopic::explicit(TOPIC, [[2, 1]])).await.unwrap();
    assert_eq!(rig.produce(&["new"]).await, 0);
    rig.crash(2).await;
    assert_eq!(rig.values().await, ["new"]);
    assert_eq!(rig.start(2).await, Records::Intact);
}

#[tokio::test]
async fn many_partitions_share_their_fetchers() {
    let mut rig = Rig::new(&[]).await;
    for id in 1..=3 {
        rig.start(id).await;
    }
    rig.admin().create_topic(NewTopic::spread(TOPIC, 30, 3)).await.unwrap();
    let mut client = rig.client().await;
    for partition in 0..30 {
        client.produce(partition, &[partition.to_string()]).await.unwrap();
    }
    rig.crash(1).await;
    for partition in 0..30 {
        let records = client.read(partition, 0).await.unwrap();
        let values: Vec<_> = records.into_iter().filter_map(|record| record.value).collect();
        assert_eq!(values, [partition.to_string()]);
    }
}
