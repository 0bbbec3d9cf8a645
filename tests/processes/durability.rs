//! No acknowledged record is lost, except through an election that is recorded as unclean.
//!
//! For a longer or another run of the first test:
//!
//! ```sh
//! FAULT_ROUNDS=100 FAULT_SEED=7 cargo xtask test -p integration-tests kills_and_pauses
//! ```

use std::collections::BTreeSet;
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result};
use fastrand::Rng;
use integration_tests::{Cluster, Id, JOBS, NOBODY, Producer, Record};

use crate::deletion::await_deletion;

on_real_stores!(
    kills_and_pauses_lose_no_acknowledged_record,
    each_loss_matches_a_recorded_unclean_election,
    an_unclean_election_takes_the_longest_log_and_records_where_it_ends,
    an_eligible_replica_leads_when_the_last_in_sync_one_returns_empty,
    the_longest_log_leads_when_the_only_in_sync_replica_returns_empty,
    an_unclean_election_waits_for_the_others_when_an_empty_disk_returns_first,
    records_follow_their_partition_to_other_brokers,
    a_topic_created_again_holds_none_of_the_old_records,
    a_topics_minimum_isr_takes_effect_at_once,
);

const UNCLEAN: &str = "unclean.leader.election.enable";

#[derive(Clone, Copy, Debug)]
enum Victim {
    Controller,
    Leader,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    /// Kills it and a second node, which leaves too few to commit, and starts both at once.
    KillTwo,
}

fn from_env<T: FromStr>(name: &str, default: T) -> Result<T> {
    let Ok(text) = env::var(name) else { return Ok(default) };
    text.parse().ok().with_context(|| format!("{name} must be a whole number"))
}

fn kills_and_pauses_lose_no_acknowledged_record(cluster: &mut Cluster) -> Result<()> {
    const PARTITIONS: [&[Id]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let mut random = Rng::with_seed(from_env("FAULT_SEED", 1)?);
    let mut deck: Vec<_> = [Victim::Controller, Victim::Leader]
        .into_iter()
        .flat_map(|victim| [Fault::Kill, Fault::Pause, Fault::KillTwo].map(|fault| (victim, fault)))
        .collect();

    cluster.use_disks()?;
    cluster.set(UNCLEAN, "false");
    cluster.set("min.insync.replicas", "2");
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &PARTITIONS)?;
    let producer = Producer::start(&cluster.clients(), "jobs")?;

    for round in 0..from_env("FAULT_ROUNDS", deck.len())? {
        if round % deck.len() == 0 {
            random.shuffle(&mut deck);
        }
        producer.await_progress(PARTITIONS.len())?;
        let (victim, fault) = deck[round % deck.len()];
        let tree = cluster.await_health()?;
        let id = match victim {
            Victim::Controller => tree.controller()?,
            Victim::Leader => tree.state(("jobs", random.usize(..PARTITIONS.len())))?.leader,
        };
        println!("round {round}: {fault:?} of {victim:?} {id}");
        match fault {
            Fault::Kill => {
                cluster.kill(id)?;
                cluster.await_departure(id)?;
                producer.await_progress(PARTITIONS.len())?;
                cluster.start(&[id])?;
            }
            Fault::Pause => {
                cluster.pause(id)?;
                cluster.await_departure(id)?;
                producer.await_progress(PARTITIONS.len())?;
                cluster.resume(id)?;
                cluster.await_registration(id, None)?;
            }
            Fault::KillTwo => {
                let second = (id + random.i32(0..2)) % 3 + 1;
                cluster.kill(id)?;
                cluster.kill(second)?;
                cluster.start(&[second, id])?;
            }
        }
    }
    producer.await_progress(PARTITIONS.len())?;
    let acknowledged = producer.finish()?;
    println!("{} records were acknowledged", acknowledged.len());

    // Only a leader serves its log, so each replica leads in turn.
    let tree = cluster.await_health()?;
    let mut logs = BTreeSet::new();
    for replicas in PARTITIONS {
        hand_all_to_first(cluster, replicas)?;
        logs.insert(cluster.clients().await_records("jobs", &acknowledged)?);
    }
    assert_eq!(logs.len(), 1, "the replicas' logs differ");
    for partition in tree.partitions() {
        assert_eq!(tree.state(partition)?.unclean.epoch, None);
    }
    Ok(())
}

/// Moves every partition of the topic to `replicas`, and has the first of them lead.
fn hand_all_to_first(cluster: &Cluster, replicas: &[Id]) -> Result<()> {
    let tree = cluster.tree()?;
    let partitions = tree.partitions().filter(|(topic, _)| *topic == "jobs");
    let moves: Vec<_> = partitions.map(|partition| (partition, replicas)).collect();
    cluster.hand_to_first(&moves)
}

/// Waits out any change of leader epoch first, which could make the client write a record twice.
fn produce(cluster: &Cluster, count: usize) -> Result<BTreeSet<Record>> {
    cluster.tree_when_settled(1)?;
    cluster.clients().produce("jobs", count)
}

fn each_loss_matches_a_recorded_unclean_election(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.set(UNCLEAN, "true");
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    let mut kept = BTreeSet::new();

    for (leader, follower) in [(2, 3), (3, 2)] {
        kept.extend(produce(cluster, 10)?);
        cluster.stop(follower)?;
        cluster.await_state(JOBS, leader, &[leader])?;
        let doomed = produce(cluster, 5)?;
        cluster.kill(leader)?;
        let before = cluster.await_state(JOBS, NOBODY, &[leader])?;

        cluster.start(&[follower])?;
        let state = cluster.await_state(JOBS, follower, &[follower])?;
        assert_eq!(state.unclean.epoch, Some(state.leader_epoch));
        assert!(state.leader_epoch > before.leader_epoch);
        let epoch = format!("epoch {},", state.leader_epoch);
        cluster.await_log(1, &["WARN", "jobs-0", &epoch, "unclean election"])?;

        // The old leader must drop what it alone holds, for the next round reads its log.
        kept.extend(produce(cluster, 3)?);
        cluster.start(&[leader])?;
        cluster.await_health()?;
        let read = cluster.clients().await_records("jobs", &kept)?;
        assert!(read.is_disjoint(&doomed));
        assert_eq!(read, kept);
    }
    Ok(())
}

fn an_unclean_election_takes_the_longest_log_and_records_where_it_ends(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_disks()?;
    cluster.set("min.insync.replicas", "1");
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[2, 3, 4]])?;
    let mut acknowledged = produce(cluster, 10)?;
    for (follower, isr) in [(3, &[2, 4][..]), (4, &[2])] {
        cluster.stop(follower)?;
        cluster.await_state(JOBS, 2, isr)?;
        acknowledged.extend(produce(cluster, 10)?);
    }
    cluster.kill(2)?;
    cluster.await_state(JOBS, NOBODY, &[2])?;

    // It is switched on only once both candidates are back.
    cluster.start(&[3, 4])?;
    cluster.await_agreement()?;
    cluster.store.put_setting("jobs", UNCLEAN, "true")?;
    let state = cluster.await_state(JOBS, 4, &[3, 4])?;
    assert_eq!((state.unclean.epoch, state.unclean.log_end), (Some(state.leader_epoch), Some(20)));
    cluster.await_log(1, &["WARN", "jobs-0", "unclean election", "from offset 20"])?;

    cluster.start(&[2])?;
    cluster.await_health()?;
    acknowledged.retain(|record| record.offset < 20);
    assert_eq!(cluster.clients().await_records("jobs", &acknowledged)?, acknowledged);
    Ok(())
}

fn an_eligible_replica_leads_when_the_last_in_sync_one_returns_empty(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    cluster.set("min.insync.replicas", "2");
    outlive_an_empty_disk(cluster)?;
    assert_eq!(cluster.tree()?.state(JOBS)?.unclean.epoch, None);
    Ok(())
}

fn the_longest_log_leads_when_the_only_in_sync_replica_returns_empty(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    outlive_an_empty_disk(cluster)?;
    assert_eq!(cluster.tree()?.state(JOBS)?.unclean.log_end, Some(20));
    Ok(())
}

fn an_unclean_election_waits_for_the_others_when_an_empty_disk_returns_first(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set("unclean.leader.election.hold.ms", "600000");
    outlive_an_empty_disk(cluster)?;
    assert_eq!(cluster.tree()?.state(JOBS)?.unclean.log_end, Some(20));
    Ok(())
}

fn outlive_an_empty_disk(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    let acknowledged = produce(cluster, 20)?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2])?;

    cluster.kill(2)?;
    fs::remove_dir_all(cluster.disk(2).context("it has no disk")?)?;
    cluster.start(&[2])?;
    assert_eq!(cluster.tree_when_settled(1)?.state(JOBS)?.leader, NOBODY);

    cluster.start(&[3])?;
    cluster.await_state(JOBS, 3, &[2, 3])?;
    assert_eq!(cluster.clients().await_records("jobs", &acknowledged)?, acknowledged);

    // The emptied replica is whole again.
    hand_all_to_first(cluster, &[2, 3])?;
    assert_eq!(cluster.clients().await_records("jobs", &acknowledged)?, acknowledged);
    Ok(())
}

fn records_follow_their_partition_to_other_brokers(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let producer = Producer::start(&cluster.clients(), "jobs")?;
    for replicas in [[3, 4], [2, 1], [4, 1]] {
        producer.await_progress(1)?;
        hand_all_to_first(cluster, &replicas)?;
    }
    producer.await_progress(1)?;
    cluster.clients().await_records("jobs", &producer.finish()?).map(drop)
}

fn a_topic_created_again_holds_none_of_the_old_records(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    produce(cluster, 10)?;
    cluster.clients().regent("topic delete --topic jobs")?;
    await_deletion(cluster)?;

    cluster.create_topic("jobs", &[&[2, 1]])?;
    let acknowledged = produce(cluster, 3)?;
    assert_eq!(acknowledged.iter().map(|record| record.offset).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(cluster.clients().await_records("jobs", &acknowledged)?, acknowledged);
    Ok(())
}

fn a_topics_minimum_isr_takes_effect_at_once(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    let clients = cluster.clients();
    let mut acknowledged = produce(cluster, 1)?;

    clients.regent("topic alter --topic jobs --config min.insync.replicas=2")?;
    cluster.tree_when_settled(1)?;
    let refusal = clients
        .kcat_produce("-t jobs -X acks=all -X retries=0", "refused\n")
        .expect_err("one replica is too few");
    assert!(refusal.to_string().contains("Not enough in-sync replicas"), "{refusal}");

    clients.regent("topic alter --topic jobs --delete-config min.insync.replicas")?;
    acknowledged.extend(produce(cluster, 1)?);
    assert_eq!(clients.await_records("jobs", &acknowledged)?, acknowledged);
    Ok(())
}
