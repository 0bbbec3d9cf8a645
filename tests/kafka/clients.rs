//! Kafka's Java clients against the log of a `regent node`.

use std::fs;
use std::process::Output;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, JOBS, Kind, Store, same};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use test_servers::{Kafka, stdout_of};

use crate::Case;

pub(crate) const CASES: &[Case] = &[
    Case { name: "clients::defaults", is_quick: true, run: |kafka, _| defaults(kafka) },
    Case { name: "clients::refusals", is_quick: false, run: |kafka, _| refusals(kafka) },
];

const SECONDS: u64 = 5;
/// A connection gets five refusals a second, and the client may ask for metadata after each.
const MOST_REQUESTS_A_SECOND: u64 = 15;

fn with_disks() -> Result<Cluster> {
    let mut cluster = Cluster::patient(Store::shared(Kind::ZooKeeper));
    cluster.use_long_sessions();
    cluster.use_disks().map(|()| cluster)
}

/// The console producer works with no option, and `kafka-log-dirs.sh` shows what it wrote.
fn defaults(kafka: &Kafka) -> Result<Option<String>> {
    const LINES: &str = "one\ntwo\nthree\n";
    let mut cluster = with_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let (clients, input) = (cluster.clients(), NamedTempFile::new()?);
    fs::write(&input, LINES)?;

    let mut producer = kafka.tool("kafka.tools.ConsoleProducer")?;
    producer.args(["--bootstrap-server", &clients.bootstrap(), "--topic", "jobs"]);
    let Output { status, stderr, .. } = producer.stdin(input.reopen()?).output()?;
    let complaint = String::from_utf8(stderr)?;
    ensure!(status.success() && complaint.is_empty(), "it ended with {status}: {complaint}");
    same(&stdout_of(&mut clients.kcat("-C -t jobs -o beginning -e")?)?, &LINES)?;

    let mut log_dirs = kafka.tool("org.apache.kafka.tools.LogDirsCommand")?;
    let said =
        stdout_of(log_dirs.args(["--bootstrap-server", &clients.bootstrap(), "--describe"]))?;
    let report: Value = said.lines().last().context("it said nothing")?.parse()?;
    for id in [1, 2] {
        let mut brokers = report["brokers"].as_array().into_iter().flatten();
        let folder = &brokers.find(|it| it["broker"] == id).context(said.clone())?["logDirs"][0];
        let size = cluster.newest_segment(id, JOBS)?.metadata()?.len();
        let log = json!({"partition": "jobs-0", "size": size, "offsetLag": 0, "isFuture": false});
        same(&folder["partitions"], &json!([log]))?;
        same(&folder["logDir"], &json!(cluster.log_folder(id)?))?;
    }
    cluster.check_nodes().map(|()| None)
}

/// A program that never gives up on a consumer group or a transaction causes no storm of requests.
fn refusals(kafka: &Kafka) -> Result<Option<String>> {
    const CLIENT_ID: &str = "a-stubborn-client";
    let mut cluster = with_disks()?;
    let proxy = cluster.proxy_port(1)?;
    cluster.start(&[1])?;
    cluster.clients().regent("topic create --topic jobs")?;

    let mut figures = Vec::new();
    for (way, error) in
        [("group", "GroupAuthorizationException"), ("transaction", "TransactionalIdAuthorization")]
    {
        proxy.record();
        let began = Instant::now();
        let mut java = kafka.tool(concat!(env!("CARGO_MANIFEST_DIR"), "/Stubborn.java"))?;
        let said = stdout_of(java.args([proxy.address(), way, CLIENT_ID, &SECONDS.to_string()]))?;
        ensure!(said.contains(error), "the {way} was not refused with {error}: {said}");
        // Each request's header has the client's id.
        let (requests, seconds) =
            (proxy.times_recorded(CLIENT_ID) as u64, began.elapsed().as_secs());
        ensure!(
            (1..=MOST_REQUESTS_A_SECOND * seconds).contains(&requests),
            "the {way} made {requests} requests in {seconds} s"
        );
        figures.push(format!("{requests} for a {way}"));
    }
    cluster.check_nodes()?;
    Ok(Some(format!("requests in {SECONDS} s of being refused: {}", figures.join(", "))))
}
