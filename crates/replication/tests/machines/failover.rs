use std::time::Duration;

use cluster::{BrokerId, ConfigEdit};
use replication::testing::{TOPIC, TestCluster};
use replication::{CallError, Client, Options};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time;

use crate::support::{Command, Counters, add, hand_to, other_than, restart, until};

/// Adds to a counter of its own until it is told to stop. Each reply must be the next number.
async fn count(
    client: Client<Counters>,
    name: String,
    stop: watch::Receiver<bool>,
) -> (String, u64) {
    let mut total = 0;
    while !*stop.borrow() {
        total += 1;
        assert_eq!(client.propose(&name, &add(&name)).await, Ok(total));
        let staleness = Duration::from_millis(total % 2 * 500);
        assert_eq!(client.read_within(&name, &name, staleness).await, Ok(total));
        time::sleep(Duration::from_millis(total % 3 * 50)).await;
    }
    (name, total)
}

async fn each_command_is_applied_once_through_faults() {
    let options = Options::default().snapshot_after(2000);
    let mut cluster = TestCluster::<Counters>::start_with(3, 4, options).await.unwrap();
    let (stop, mut counters) = (watch::Sender::new(false), JoinSet::new());
    for nth in 0..8 {
        let client = cluster.client().with_timeout(Duration::from_mins(2));
        counters.spawn(count(client, format!("counter-{nth}"), stop.subscribe()));
    }
    let client = cluster.client();
    for fault in 0..5 {
        let leader = cluster.leader_of("counter-0").await;
        let [witness, _] = other_than(leader);
        match fault {
            0 => cluster.kill(leader).await,
            1 => cluster.pause(leader),
            2 => cluster.cut_off(leader),
            3 => cluster.wipe(leader).await.unwrap(),
            _ => {
                for id in 1..=3 {
                    cluster.restart(id).await.unwrap();
                }
            }
        }
        if fault < 4 {
            until(&cluster, witness, |it| !it.isr.contains(&leader)).await;
        }
        for nth in 1..=40 {
            assert_eq!(client.propose("counter-0", &add("own")).await, Ok(40 * fault + nth));
        }
        match fault {
            1 => cluster.resume(leader),
            2 => cluster.heal(leader),
            _ => restart(&mut cluster, leader).await,
        }
        until(&cluster, witness, |it| it.isr.len() == 3).await;
    }
    stop.send_replace(true);
    for (name, total) in counters.join_all().await {
        assert_eq!(client.read(&name, &name).await, Ok(total));
    }
}

#[tokio::test(start_paused = true)]
async fn each_command_is_applied_once_through_faults_under_the_paused_clock() {
    each_command_is_applied_once_through_faults().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_command_is_applied_once_through_faults_on_threads() {
    each_command_is_applied_once_through_faults().await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_answers_no_read() {
    let cluster = TestCluster::<Counters>::start(3, 1).await.unwrap();
    let client = cluster.client();
    client.propose("a", &add("a")).await.unwrap();
    cluster.cut_off(cluster.leader_of("a").await);
    let hasty = client.clone().with_timeout(Duration::from_millis(100));
    assert!(matches!(hasty.read("a", &"a".into()).await, Err(CallError::Unavailable(_))));
    assert!(matches!(hasty.propose("a", &add("b")).await, Err(CallError::OutcomeUnknown(_))));
    assert_eq!(client.propose("a", &add("a")).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_follower_answers_within_the_bound_and_no_longer() {
    let cluster = TestCluster::<Counters>::start(3, 1).await.unwrap();
    let (writer, name, bound) = (cluster.client(), "a".to_owned(), Duration::from_millis(300));
    let reader = Client::<Counters>::connect(&cluster.cluster(), TOPIC).await.unwrap();
    for total in 1..=3 {
        writer.propose(&name, &add(&name)).await.unwrap();
        time::sleep(bound).await;
        assert_eq!(reader.read_within(&name, &name, bound).await, Ok(total));
    }
    assert_eq!(writer.propose(&name, &add(&name)).await, Ok(4));
    let hasty = writer.with_timeout(Duration::from_millis(100));
    for _follower in 0..2 {
        assert_eq!(hasty.read_within(&name, &name, bound).await, Ok(4));
    }
    cluster.pause(cluster.leader_of(&name).await);
    assert_eq!(hasty.read_within(&name, &name, bound).await, Ok(4), "the leader is not needed");
}

#[tokio::test(start_paused = true)]
async fn a_panic_takes_down_one_replica_of_one_shard() {
    let mut cluster = TestCluster::<Counters>::start(3, 6).await.unwrap();
    let client = cluster.client();
    assert_eq!(client.propose("a", &Command::PanicOnce(1)).await, Ok(1));
    let has_failure = |it: &cluster::Metadata| it.partitions().any(|it| !it.failed.is_empty());
    let metadata = cluster.node(1).unwrap().metadata_where(has_failure).await.unwrap();
    let failed: Vec<_> = metadata.partitions().filter(|it| !it.failed.is_empty()).collect();
    let [info] = failed[..] else { panic!("{failed:?}") };
    assert_eq!((info.partition.partition, info.failed.len()), (client.shard_for("a"), 1));

    restart(&mut cluster, info.failed[0]).await;
    assert_eq!(client.read("a", &"survived".into()).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_an_unclean_election_has_passed_over_rebuilds_its_state() {
    for lost in [1, 100] {
        let options = Options::default().snapshot_after(2000);
        let mut cluster = TestCluster::<Counters>::start_with(3, 1, options).await.unwrap();
        let (client, admin) = (cluster.client(), cluster.cluster().admin().await.unwrap());
        let set = |name: &str, value: &str| (name.to_owned(), ConfigEdit::Set(value.to_owned()));
        let edits =
            [set("unclean.leader.election.enable", "true"), set("min.insync.replicas", "1")];
        admin.alter_topic_config(TOPIC, edits).await.unwrap();
        client.propose("a", &add("a")).await.unwrap();
        let first: BrokerId = cluster.leader_of("a").await;
        for follower in other_than(first) {
            cluster.kill(follower).await;
        }
        for _ in 0..lost {
            client.propose("a", &add("a")).await.unwrap();
        }
        cluster.kill(first).await;
        for follower in other_than(first) {
            cluster.restart(follower).await.unwrap();
        }
        let patient = client.with_timeout(Duration::from_mins(2));
        assert_eq!(patient.propose("a", &Command::Add("a".into(), 1000)).await, Ok(1001));
        restart(&mut cluster, first).await;
        hand_to(&cluster, first).await;
        assert_eq!(patient.read("a", &"a".into()).await, Ok(1001));
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_of_many_shards_leaves_each_whole_without_the_journal() {
    let mut cluster = TestCluster::<Counters>::start(1, 150).await.unwrap();
    let names = || (0..1500).map(|nth| format!("counter-{nth}"));
    let mut adds = JoinSet::new();
    for name in names() {
        let client = cluster.client();
        adds.spawn(async move { client.propose(&name, &add(&name)).await });
    }
    assert!(adds.join_all().await.iter().all(|reply| *reply == Ok(1)));
    let journal = cluster.folder(1).join("journal-0");
    assert!(journal.exists());
    time::sleep(Duration::from_secs(6)).await;
    assert!(!journal.exists());

    cluster.restart(1).await.unwrap();
    for name in names() {
        assert_eq!(cluster.client().read(&name, &name).await, Ok(1));
    }
}
