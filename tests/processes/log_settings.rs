//! Retention, the largest batch, the throttle, and each replica's size and lag.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use integration_tests::{
    Assignment, BYSTANDER, Batch, Cluster, Id, JOBS, Kind, Record, Scrape, same,
};
use serde_json::{Value, json};
use test_servers::{eventually, stdout_of};

fn form(cluster: &mut Cluster, setting: &str) -> Result<()> {
    cluster.form_with_disks(&[1, 2])?;
    let create = format!("topic create --topic jobs --replica-assignment 1:2 --config {setting}");
    cluster.clients().regent(&create)?;
    cluster.await_health().map(drop)
}

fn await_earliest(cluster: &Cluster, offset: u64) -> Result<()> {
    eventually(&format!("the earliest offset to be {offset}"), || {
        let found = stdout_of(&mut cluster.clients().kcat("-Q -t jobs:0:-2")?)?;
        same(&found, &format!("jobs [0] offset {offset}\n"))
    })
}

/// Waits until both replicas have begun a segment at `offset`.
fn await_roll(cluster: &Cluster, offset: u64) -> Result<()> {
    eventually(&format!("a segment to begin at {offset}"), || {
        for id in [1, 2] {
            let newest = cluster.newest_segment(id, JOBS)?;
            ensure!(newest.ends_with(format!("{offset:020}.log")), "it has {}", newest.display());
        }
        Ok(())
    })
}

/// The log must begin at `kept` and hold only that, whoever leads and whatever befalls the nodes.
fn check_trimmed(cluster: &mut Cluster, kept: Record) -> Result<()> {
    let (start, kept) = (kept.offset, BTreeSet::from([kept]));
    let check = |cluster: &Cluster| {
        await_earliest(cluster, start)?;
        same(&cluster.clients().await_records("jobs", &kept)?, &kept)?;
        let below = "-C -t jobs -p 0 -o 0 -e -X auto.offset.reset=error";
        let said = String::from_utf8(cluster.clients().kcat(below)?.output()?.stderr)?;
        ensure!(said.contains("Offset out of range"), "{said}");
        Ok(())
    };
    check(cluster)?;
    for id in [1, 2] {
        let first = cluster.replica_folder(id, JOBS)?.join(format!("{:020}.log", 0));
        eventually("the first segment to be deleted", || same(&first.exists(), &false))?;
    }

    // With retention off, only what is stored can keep the start where it is.
    cluster
        .clients()
        .regent("topic alter --topic jobs --delete-config retention.ms,retention.bytes")?;
    cluster.stop(2)?;
    fs::remove_dir_all(cluster.log_folder(2)?)?;
    cluster.start(&[2])?;
    cluster.await_state(JOBS, 1, &[1, 2])?;
    cluster.hand_to_first(&[(JOBS, &[2, 1])])?;
    check(cluster)?;

    cluster.kill(1)?;
    cluster.kill(2)?;
    cluster.start(&[1, 2])?;
    cluster.await_health()?;
    check(cluster)
}

#[test]
fn retention_by_time_deletes_old_records_for_good() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, "retention.ms=86400000")?;
        let leader = cluster.address(1)?;
        Batch::of("from 1970", "--timestamp 1000")?.write(&leader, "jobs")?;
        await_roll(cluster, 1)?;
        let kept = Batch::of("from today", "")?.write(&leader, "jobs")?;
        check_trimmed(cluster, kept)
    });
}

#[test]
fn retention_by_size_deletes_the_oldest_records_for_good() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, "retention.bytes=1000")?;
        let (leader, batch) = (cluster.address(1)?, Batch::of(&"x".repeat(1000), "")?);
        batch.write(&leader, "jobs")?;
        await_roll(cluster, 1)?;
        await_earliest(cluster, 0)?;
        let kept = batch.write(&leader, "jobs")?;
        check_trimmed(cluster, kept)
    });
}

#[test]
fn a_segment_ends_at_its_topics_age_or_size() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, "segment.ms=86400000")?;
        let leader = cluster.address(1)?;
        let mut records =
            BTreeSet::from([Batch::of("old", "--timestamp 1000")?.write(&leader, "jobs")?]);
        await_roll(cluster, 1)?;

        cluster.clients().regent("topic alter --topic jobs --config segment.bytes=14")?;
        let batch = Batch::of("new", "")?;
        eventually("a third segment", || {
            records.insert(batch.write(&leader, "jobs")?);
            ensure!(cluster.segments(1, JOBS)?.len() > 2, "there is none");
            Ok(())
        })?;
        same(&cluster.clients().await_records("jobs", &records)?, &records)
    });
}

#[test]
fn max_message_bytes_lowers_and_raises_the_largest_batch() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, "max.message.bytes=1000")?;
        let clients = cluster.clients();
        let write = |bytes| {
            clients.kcat_produce(
                "-t jobs -X acks=all -X message.max.bytes=9000000",
                &"x".repeat(bytes),
            )
        };
        let check_refused = |bytes| {
            let refusal = write(bytes).err().context("it was taken")?.to_string();
            ensure!(refusal.contains("Broker: Message size too large"), "{refusal}");
            Ok(())
        };
        let alter = |change: &str| {
            clients.regent(&format!("topic alter --topic jobs {change}"))?;
            cluster.tree_when_settled(BYSTANDER)
        };
        write(900)?;
        check_refused(1000)?;
        alter("--config max.message.bytes=4000000")?;
        write(3_000_000)?;
        check_refused(4_000_000)?;
        alter("--delete-config max.message.bytes")?;
        write(1_048_000)?;
        check_refused(1_048_588)?;

        cluster.hand_to_first(&[(JOBS, &[2, 1])])?;
        eventually("the follower to serve them", || {
            let sizes = stdout_of(&mut clients.kcat("-C -t jobs -o beginning -e -q -f %S,")?)?;
            same(&sizes, &"900,3000000,1048000,")
        })
    });
}

/// Gives node 2 the only replica, with 20 batches of 50,000 bytes. A drain moves it to node 1.
fn fill_one_replica(cluster: &mut Cluster) -> Result<BTreeSet<Record>> {
    cluster.prepare_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[2]])?;
    let (leader, batch) = (cluster.address(2)?, Batch::of(&"x".repeat(50_000), "")?);
    (0..20).map(|_| batch.write(&leader, "jobs")).collect()
}

#[test]
fn a_throttle_limits_a_move() {
    Cluster::run(Kind::Etcd, |cluster| {
        let records = fill_one_replica(cluster)?;
        let began = Instant::now();
        cluster.clients().regent("drain --broker 2 --execute --detach --throttle 200000")?;
        cluster.await_assignment(JOBS, &Assignment::at_rest(&[1]))?;
        // Of the five seconds' worth, one may be saved up, and the last portion is not waited for.
        let took = began.elapsed();
        println!("the move took {took:?}");
        ensure!(took > Duration::from_millis(3500), "the move took only {took:?}");
        cluster.await_whole(&[1], &records)
    });
}

fn described(cluster: &Cluster, id: Id) -> Result<Value> {
    let topics: Value =
        cluster.clients().regent("topic describe --topic jobs --format json")?.parse()?;
    let logs = topics["topics"][0]["partitions"][0]["logs"].as_array().context("it has no logs")?;
    logs.iter().find(|log| log["broker"] == id).cloned().context("it is no replica")
}

#[test]
fn the_description_and_the_metrics_have_each_replicas_size_and_lag() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.set_flags(1, Scrape::FLAGS)?;
        cluster.set_flags(2, Scrape::FLAGS)?;
        fill_one_replica(cluster)?;
        // At this rate the new replica gets a batch or two, and then stands still.
        cluster.clients().regent("drain --broker 2 --execute --detach --throttle 1")?;

        let batch_bytes = cluster.newest_segment(2, JOBS)?.metadata()?.len() / 20;
        for (id, batches) in [(2, 20..21), (1, 1..20)] {
            eventually(&format!("the figures of node {id}"), || {
                let size = cluster.newest_segment(id, JOBS)?.metadata()?.len();
                ensure!(batches.contains(&(size / batch_bytes)), "it has {size} bytes");
                let (lag, folder) = (20 - size / batch_bytes, cluster.log_folder(id)?);
                let log = json!({"broker": id, "size_bytes": size, "lag": lag, "log_dir": folder});
                same(&described(cluster, id)?, &log)?;
                let scrape = Scrape::of(&cluster.log(id))?;
                same(
                    &[scrape.value(id, "log_log_size")?, scrape.value(id, "maxlag")?],
                    &[size, lag],
                )
            })?;
        }
        Ok(())
    });
}
