//! Metrics, alert rules and the log, through the events that they are meant for.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use integration_tests::{Cluster, Id, JOBS, Kind, NOBODY, Scrape, regent_up, same};
use serde_json::json;
use tempfile::NamedTempFile;
use test_servers::{Process, eventually, promtool, stdout_of};

on_real_stores!(
    metrics_follow_under_replication_an_offline_partition_and_a_failover,
    the_brake_holds_unclean_elections_back_and_they_end_in_one_loud_line,
);

const ACTIVE: &str = "activecontrollercount";
const OFFLINE: &str = "offlinepartitionscount";
const UNDER_REPLICATED: &str = "underreplicatedpartitions";
const UNCLEAN: &str = "uncleanleaderelections_total";

fn form(cluster: &mut Cluster, ids: &[Id]) -> Result<()> {
    ids.iter().try_for_each(|&id| cluster.set_flags(id, Scrape::FLAGS))?;
    cluster.form(ids)
}

fn await_values(cluster: &Cluster, id: Id, values: &[(&str, u64)]) -> Result<()> {
    Scrape::await_values(|| cluster.log(id), id, values)
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn words<'a>(text: &'a str, prefixes: &[&str]) -> BTreeSet<&'a str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| prefixes.iter().any(|it| word.starts_with(it) && word != it)).collect()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let family = |name| {
        let parts = ["_bucket", "_sum", "_count"];
        parts.iter().find_map(|part| str::strip_suffix(name, part)).unwrap_or(name)
    };
    words(text, &["kafka_", "regent_"]).into_iter().map(family).collect()
}

fn metrics_follow_under_replication_an_offline_partition_and_a_failover(
    cluster: &mut Cluster,
) -> Result<()> {
    form(cluster, &[1, 2, 3])?;
    cluster.store.put_setting("jobs", "min.insync.replicas", "2")?;
    cluster.create_topic("jobs", &[&[3, 2], &[3], &[1, 2]])?;
    let cluster_wide = |active, brokers, offline, not_preferred| {
        [
            (ACTIVE, active),
            ("globaltopiccount", active),
            ("globalpartitioncount", 3 * active),
            ("activebrokercount", brokers),
            (OFFLINE, offline),
            ("preferredreplicaimbalancecount", not_preferred),
        ]
    };
    await_values(cluster, 1, &cluster_wide(1, 3, 0, 0))?;
    await_values(cluster, 2, &cluster_wide(0, 0, 0, 0))?;
    await_values(cluster, 3, &[("leadercount", 2), ("partitioncount", 2), (UNDER_REPLICATED, 0)])?;

    cluster.kill(3)?;
    await_values(cluster, 1, &cluster_wide(1, 2, 1, 2))?;
    await_values(cluster, 1, &[("leaderelectionrateandtimems_count", 1), (UNDER_REPLICATED, 0)])?;
    await_values(cluster, 2, &[(UNDER_REPLICATED, 1), ("underminisrpartitioncount", 1)])?;
    cluster.await_log(1, &["INFO", "after broker 3 went", "elected=1 leaderless=1 offline=1"])?;

    // It wakes to find its session over, and another in its place.
    cluster.pause(1)?;
    await_values(cluster, 2, &cluster_wide(1, 1, 1, 3))?;
    await_values(cluster, 2, &[("terms_total", 1), (UNDER_REPLICATED, 2)])?;
    cluster.resume(1)?;
    await_values(cluster, 1, &cluster_wide(0, 0, 0, 0))?;
    await_values(cluster, 1, &[("sessions_lost_total", 1), ("leadercount", 0)])?;

    cluster.start(&[3])?;
    await_values(cluster, 2, &cluster_wide(1, 3, 0, 2))?;
    await_values(cluster, 2, &[(UNDER_REPLICATED, 0), (UNCLEAN, 0), ("eventqueuesize", 0)])
}

fn the_brake_holds_unclean_elections_back_and_they_end_in_one_loud_line(
    cluster: &mut Cluster,
) -> Result<()> {
    const PARTITIONS: usize = 40;
    cluster.set("brake.hold.ms", "3600000");
    form(cluster, &[1, 2, 3, 4, 5])?;
    cluster.create_topic("jobs", &[&[2, 5][..]; PARTITIONS])?;
    cluster.create_topic("safe", &[&[3, 1]])?;
    cluster.stop(5)?;
    [2, 3, 4].into_iter().try_for_each(|id| cluster.kill(id))?;
    cluster.await_state(("safe", 0), 1, &[1])?;
    cluster.await_log(1, &["WARN", "the brake is on: 3 of 4 brokers"])?;
    // From here on it is the brake alone that holds them back.
    cluster.await_tree("its session to end", |tree| same(&tree.sessions(2), &0))?;
    cluster.start(&[5])?;
    assert_eq!(cluster.tree_when_settled(5)?.state(JOBS)?.leader, NOBODY);
    await_values(cluster, 1, &[("brake_on", 1), (OFFLINE, 40), (UNCLEAN, 0)])?;

    cluster.clients().regent("elect --election-type unclean --all-topic-partitions")?;
    await_values(cluster, 1, &[("brake_on", 1), (OFFLINE, 0), (UNCLEAN, 40)])?;
    cluster.await_log(1, &["WARN", "records may be lost", "unclean=40"])?;
    let log = cluster.log(1);
    let at = |level| {
        log.lines().filter(|it| it.contains(level) && it.contains("(unclean election")).count()
    };
    assert_eq!((at("WARN"), at("DEBUG")), (10, PARTITIONS - 10));
    Ok(())
}

#[test]
fn the_nodes_of_up_each_report_for_themselves() -> Result<()> {
    let (folder, mut up) = (tempfile::tempdir()?, regent_up());
    up.args(["--port", "0"]).args(Scrape::FLAGS).env("TMPDIR", folder.path());
    let up = Process::spawn(&mut up)?;
    eventually("one controller, and the sample topic's leaders spread evenly", || {
        let scrape = Scrape::of(&up.log())?;
        let each = |name| (1..=3).map(|id| scrape.value(id, name)).collect::<Result<Vec<_>>>();
        same(&each(ACTIVE)?.iter().sum::<u64>(), &1)?;
        same(&each("leadercount")?, &[2, 2, 2])
    })
}

#[test]
fn a_flood_of_warnings_goes_on_at_debug_level() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.form(&[1])?;
        let request = json!({"version": 1, "partitions": vec!["junk"; 500]});
        cluster.store.put("/admin/reassign_partitions", request)?;
        cluster.await_removal("/admin/reassign_partitions")?;
        cluster.await_log(1, &["WARN", "more warnings follow"])?;
        same(&cluster.log(1).matches("dropping entry").count(), &100)
    });
}

#[test]
fn promtool_accepts_a_live_nodes_metrics_and_rules_and_manual_name_just_those() {
    Cluster::run(Kind::Etcd, |cluster| {
        // Some gauges are the log's.
        cluster.use_disks()?;
        form(cluster, &[1, 2])?;
        cluster.create_topic("jobs", &[&[2, 1]])?;
        cluster.stop(2)?;
        let Scrape(text) = eventually("a sample in each histogram", || {
            let scrape = Scrape::of(&cluster.log(1))?;
            for name in ["eventqueuetimems", "leaderelectionrateandtimems", "duration_seconds"] {
                ensure!(scrape.value(1, &format!("{name}_count"))? > 0, "{name} has none");
                ensure!(scrape.0.contains(&format!("{name} histogram\n")), "{name} is none");
            }
            Ok(scrape)
        })?;
        ensure!(!text.contains("jobs"), "a label names the topic");
        let file = NamedTempFile::new()?;
        fs::write(&file, &text)?;
        stdout_of(promtool()?.args(["check", "metrics"]).stdin(File::open(&file)?))?;

        let served = metric_names(&text);
        let manual = fs::read_to_string(in_repository("docs/metrics.md"))?;
        same(&metric_names(&manual), &served)?;
        let rules = fs::read_to_string(in_repository("monitoring/alerts.yml"))?;
        same(&metric_names(&rules).difference(&served).next(), &None)
    });
}

#[test]
fn promtool_accepts_the_alert_rules_and_each_passes_a_test() -> Result<()> {
    let folder = in_repository("monitoring");
    stdout_of(promtool()?.current_dir(&folder).args(["check", "rules", "alerts.yml"]))?;
    stdout_of(promtool()?.current_dir(&folder).args(["test", "rules", "alerts.test.yml"]))?;

    let rules = fs::read_to_string(folder.join("alerts.yml"))?;
    let alerts = words(&rules, &["Regent"]);
    assert_eq!(alerts.len(), rules.matches("- alert:").count());
    for other in ["monitoring/alerts.test.yml", "docs/metrics.md"] {
        assert_eq!(words(&fs::read_to_string(in_repository(other))?, &["Regent"]), alerts);
    }
    Ok(())
}

#[test]
fn each_alert_points_to_a_heading_of_the_runbook() -> Result<()> {
    let runbook = fs::read_to_string(in_repository("docs/operations.md"))?;
    let headings = runbook.lines().filter_map(|line| line.strip_prefix("## "));
    let anchors: BTreeSet<_> = headings.map(|it| it.to_lowercase().replace(' ', "-")).collect();
    let rules = fs::read_to_string(in_repository("monitoring/alerts.yml"))?;
    for alert in rules.split("- alert: ").skip(1) {
        let anchor = alert.lines().find_map(|it| it.split_once("runbook: docs/operations.md#"));
        ensure!(anchor.is_some_and(|(_, it)| anchors.contains(it)), "no heading for {alert}");
    }
    Ok(())
}
