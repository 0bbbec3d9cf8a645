//! What the tools say of a cluster in trouble, held against each other and against what then happens.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use integration_tests::{Cluster, Id, JOBS, Kind, Scrape, Store, regent, same};
use serde_json::{Value, json};
use test_servers::{Scratch, eventually, stdout_of};

use crate::deletion::await_deletion;

on_real_stores!(
    what_if_foretells_the_counts_that_every_tool_then_gives,
    what_if_says_that_no_controller_would_be_left,
    a_stuck_deletion_is_unhealthy_until_its_broker_is_drained,
    whoever_sets_what_has_no_effect_is_told,
    a_wiped_disk_is_logged,
    strays_are_unhealthy_until_they_are_removed,
);

const COUNTS: [&str; 4] = ["offline", "stalled", "under_replicated", "under_min_isr"];

fn form(cluster: &mut Cluster, ids: &[Id]) -> Result<()> {
    ids.iter().try_for_each(|&id| cluster.set_flags(id, Scrape::FLAGS))?;
    cluster.form(ids)
}

/// What a command that judges prints. Its exit status must agree with `verdict`.
fn judged(command: &mut Command, verdict: &str) -> Result<Value> {
    let output = command.args(["--format", "json"]).output()?;
    let report: Value = serde_json::from_slice(&output.stdout).context(format!("{output:?}"))?;
    let is_good =
        report.pointer(verdict).and_then(Value::as_bool).context("it gives no verdict")?;
    same(&output.status.code(), &Some(if is_good { 0 } else { 3 })).map(|()| report)
}

pub(crate) fn status(cluster: &Cluster) -> Result<Value> {
    judged(&mut cluster.clients().admin("status"), "/healthy")
}

pub(crate) fn doctor(cluster: &Cluster) -> Result<Value> {
    judged(regent().args(["doctor", "--store", &cluster.store.url()]), "/healthy")
}

fn what_if(cluster: &Cluster, failure: &str) -> Result<Value> {
    judged(&mut cluster.clients().admin(&format!("what-if {failure} --check")), "/outlook/safe")
}

pub(crate) fn fault_kinds(diagnosis: &Value) -> Vec<&str> {
    let faults = diagnosis["faults"].as_array().into_iter().flatten();
    faults.filter_map(|fault| fault["kind"].as_str()).collect()
}

fn await_gauges(cluster: &Cluster, values: &[(&str, u64)]) -> Result<()> {
    Scrape::await_values(|| cluster.log(1), 1, values)
}

fn await_healthy(cluster: &Cluster) -> Result<()> {
    eventually("a healthy status", || same(&status(cluster)?["problems"], &json!([])))?;
    await_gauges(cluster, &[("healthy", 1)])
}

fn what_if_foretells_the_counts_that_every_tool_then_gives(cluster: &mut Cluster) -> Result<()> {
    form(cluster, &[1, 2, 3])?;
    cluster.store.put_setting("jobs", "min.insync.replicas", "2")?;
    cluster.create_topic("jobs", &[&[3], &[3, 2], &[2, 3], &[3, 2, 1], &[1]])?;
    await_healthy(cluster)?;
    let forecast = what_if(cluster, "--fail-broker 3")?;
    let foretold = COUNTS.map(|name| forecast["outlook"]["after"][name].clone());
    assert_eq!(
        (&foretold, &forecast["outlook"]["safe"]),
        (&[1, 0, 3, 3].map(Value::from), &json!(false))
    );
    assert_eq!(forecast["toll"]["under_min_isr"], 3);

    cluster.kill(3)?;
    let counts = |report: Value| COUNTS.map(|name| report[format!("{name}_partitions")].clone());
    eventually("status to give those counts", || same(&counts(status(cluster)?), &foretold))?;
    assert_eq!(counts(doctor(cluster)?), foretold);
    let gauges = COUNTS.map(|name| format!("{name}_partitions"));
    let gauges =
        gauges.iter().zip(&foretold).filter_map(|(name, it)| Some((&**name, it.as_u64()?)));
    await_gauges(cluster, &gauges.chain([("healthy", 0)]).collect::<Vec<_>>())?;
    // What is stopped already can still lose its leader.
    cluster.clients().regent("topic alter --topic jobs --config min.insync.replicas=3")?;
    assert_eq!(what_if(cluster, "--fail-broker 2")?["outlook"]["safe"], false);
    // Only the controller knows, and nobody else may say zero.
    let other = Scrape::of(&cluster.log(2))?.0;
    ensure!(other.contains("regent_offline_partitions{node=\"2\"} NaN"), "{other}");
    Ok(())
}

fn what_if_says_that_no_controller_would_be_left(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.set_flags(1, &["--rack", "a"])?;
    cluster.set_flags(2, &["--rack", "b", "--roles", "broker"])?;
    cluster.set_flags(3, &["--rack", "c", "--roles", "broker"])?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3], &[2, 3, 1]])?;
    assert_eq!(what_if(cluster, "--fail-rack b")?["outlook"]["safe"], true);

    let outlook = &what_if(cluster, "--fail-rack a")?["outlook"];
    assert_eq!((&outlook["safe"], &outlook["candidates"]), (&json!(false), &json!([])));
    assert_eq!(
        (&outlook["after"]["offline"], &outlook["after"]["stalled"]),
        (&json!(1), &json!(1))
    );
    let text = cluster.clients().regent("what-if --fail-rack a")?;
    assert!(text.contains("no controller could be elected"), "{text}");

    cluster.kill(1)?;
    cluster.await_departure(1)?;
    let diagnosis = doctor(cluster)?;
    assert_eq!([&diagnosis["offline_partitions"], &diagnosis["stalled_partitions"]], [1, 1]);
    let status = judged(&mut cluster.clients().admin("status --timeout 5"), "/healthy")?;
    assert_eq!((&status["healthy"], &status["offline_partitions"]), (&json!(false), &Value::Null));
    Ok(())
}

fn a_stuck_deletion_is_unhealthy_until_its_broker_is_drained(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    form(cluster, &[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    cluster.clients().produce("jobs", 3)?;
    let old_replica = cluster.replica_folder(3, JOBS)?;
    cluster.stop(3)?;

    let said = cluster.clients().regent("topic delete --topic jobs")?;
    assert!(said.contains("keeps its name until broker 3 is back"), "{said}");
    assert_eq!(status(cluster)?["stuck_deletions"], json!([{"topic": "jobs", "brokers": [3]}]));
    assert!(cluster.clients().unhealthy_status("")?.contains("regent drain --broker 3 --execute"));
    assert!(fault_kinds(&doctor(cluster)?).contains(&"stuck_deletion"));
    await_gauges(cluster, &[("stuck_deletions", 1), ("healthy", 0)])?;

    cluster.clients().regent("drain --broker 3 --execute")?;
    await_deletion(cluster)?;
    cluster.clients().regent("topic create --topic jobs --replica-assignment 1:2")?;
    await_healthy(cluster)?;

    // Should it come after all, it finishes the deletion by itself.
    ensure!(old_replica.exists());
    cluster.start(&[3])?;
    eventually("the old replica to go", || same(&old_replica.exists(), &false))?;
    await_healthy(cluster)
}

fn whoever_sets_what_has_no_effect_is_told(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    let warnings = |line: &str| -> Result<Vec<String>> {
        let output = cluster.clients().admin(line).output()?;
        ensure!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stderr)?.lines().map(str::to_owned).collect())
    };
    let set = [
        ("create --topic jobs --config min.insync.replicas=1", "flush.messages=100"),
        ("alter --topic jobs", "flush.ms=1000"),
    ];
    for (command, setting) in set {
        let said = warnings(&format!("topic {command} --config {setting}"))?;
        let name = setting.split('=').next().unwrap_or_default();
        ensure!(said.len() == 1 && said[0].contains(&format!("{name} has no effect")), "{said:?}");
        let described = cluster.clients().regent("topic describe --topic jobs")?;
        ensure!(described.contains(&format!("{setting} (no effect)")), "{described}");
        ensure!(described.contains("min.insync.replicas=1\n"), "{described}");
        cluster.await_log(1, &["WARN", name, "no effect"])?;
    }
    for setting in
        ["retention.ms=1000", "max.message.bytes=100", "leader.replication.throttled.replicas=*"]
    {
        let said = warnings(&format!("topic alter --topic jobs --config {setting}"))?;
        ensure!(said.is_empty(), "{said:?}");
    }
    Ok(())
}

fn a_wiped_disk_is_logged(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    cluster.stop(2)?;
    cluster.start(&[2])?;
    cluster.await_health()?;
    ensure!(!cluster.log(1).contains("wiped") && !cluster.log(2).contains("starts without"));

    cluster.stop(2)?;
    fs::remove_dir_all(cluster.log_folder(2)?)?;
    cluster.start(&[2])?;
    cluster.await_log(1, &["WARN", "broker 2 has lost records", "wiped disk"])?;
    cluster.await_log(2, &["WARN", "starts without"])
}

fn strays_are_unhealthy_until_they_are_removed(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    form(cluster, &[1, 2])?;
    cluster.create_topic("jobs", &[&[2]])?;
    cluster.clients().produce("jobs", 3)?;
    let stray = cluster.replica_folder(2, JOBS)?;
    cluster.stop(2)?;
    let copy = cluster.copy_log_folder(2)?;
    cluster.start(&[2])?;
    cluster.clients().regent("topic delete --topic jobs")?;
    await_deletion(cluster)?;
    cluster.create_topic("jobs", &[&[1]])?;
    cluster.stop(2)?;
    cluster.put_back_log_folder(2, &copy)?;
    cluster.start(&[2])?;

    let strays = json!([{"broker": 2, "count": 1, "examples": ["jobs-0"]}]);
    eventually("status to name the stray", || same(&status(cluster)?["strays"], &strays))?;
    cluster.clients().unhealthy_status("")?;
    assert_eq!(fault_kinds(&doctor(cluster)?), ["strays"]);
    await_gauges(cluster, &[("stray_replicas", 1), ("healthy", 0)])?;

    cluster.stop(2)?;
    fs::rename(&stray, stray.with_extension("removed"))?;
    cluster.start(&[2])?;
    await_healthy(cluster)
}

#[test]
fn no_failure_is_safe_while_the_store_is_frozen() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.store.use_own_server()?;
        cluster.use_long_sessions();
        cluster.form(&[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[2, 3, 1]])?;
        cluster.store.own_server()?.pause()?;
        assert_eq!(what_if(cluster, "--fail-broker 2")?["outlook"]["safe"], false);
        assert_eq!(status(cluster)?["store_takes_writes"], false);
        cluster.store.own_server()?.resume()?;
        eventually("that to be safe", || {
            same(&what_if(cluster, "--fail-broker 2")?["outlook"]["safe"], &true)
        })
    });
}

#[test]
fn a_full_etcd_is_unhealthy_and_can_still_be_read_and_backed_up() -> Result<()> {
    let mut cluster = Cluster::patient(Store::etcd_ensemble(&["--quota-backend-bytes=4000000"])?);
    cluster.use_long_sessions();
    form(&mut cluster, &[1])?;
    cluster.create_topic("jobs", &[&[1]])?;
    await_healthy(&cluster)?;

    let (etcd, ballast) = (cluster.store.etcd()?, "x".repeat(500_000));
    eventually("etcd to run out of space", || match etcd.put_key("ballast", &ballast) {
        Err(error) if error.to_string().contains("database space exceeded") => Ok(()),
        outcome => bail!("the write gave {outcome:?}"),
    })?;
    eventually("status to say so", || same(&status(&cluster)?["store_takes_writes"], &false))?;
    let said = cluster.clients().unhealthy_status("")?;
    assert!(said.contains("the store takes no writes") && said.contains("space"), "{said}");
    let diagnosis = doctor(&cluster)?;
    assert_eq!(fault_kinds(&diagnosis), ["no_writes"]);
    // A suspicion is a write too, so a node could hang unnoticed.
    for report in [diagnosis, status(&cluster)?] {
        assert_eq!(report.get("stalled_partitions"), Some(&Value::Null), "{report}");
    }
    let said = cluster.clients().regent("explain --topic jobs --partition 0")?;
    assert!(said.contains("may be stalled: the store takes no writes"), "{said}");
    await_gauges(&cluster, &[("store_takes_writes", 0), ("healthy", 0)])?;

    let (folder, url) = (Scratch::new()?, cluster.store.url());
    let store = |args: &[&str]| stdout_of(regent().arg("store").args(args).args(["--store", &url]));
    assert!(store(&["get", "/brokers/topics/jobs"])?.contains("partitions"));
    assert!(store(&["ls", "/brokers/topics"])?.contains("jobs"));
    let file = folder.path().join("backup");
    store(&["backup", &file.to_string_lossy()])?;
    assert!(String::from_utf8_lossy(&fs::read(file)?).contains("/brokers/topics/jobs"));
    Ok(())
}

/// The way to give up a stray must not be a way to lose records.
#[test]
fn an_assigned_replica_whose_folder_is_renamed_counts_as_lost() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.use_disks()?;
        cluster.form(&[3, 1, 2])?;
        cluster.create_topic("jobs", &[&[1, 2]])?;
        let records = cluster.clients().produce("jobs", 3)?;
        let folder = cluster.replica_folder(1, JOBS)?;
        cluster.kill(1)?;
        cluster.kill(2)?;
        fs::rename(&folder, folder.with_extension("removed"))?;
        cluster.start(&[1, 2])?;
        cluster.await_health()?;
        same(&cluster.clients().await_records("jobs", &records)?, &records)
    });
}
