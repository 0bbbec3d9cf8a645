//! `regent status` and `regent topic describe`, held against what `kafka-topics` says.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow};
use integration_tests::{Id, NOBODY, Tree, regent, same, sorted};
use serde::Deserialize;
use serde_json::Value;
use test_servers::{Kafka, stdout_of};

const TOPIC_COMMAND: &str = "org.apache.kafka.tools.TopicCommand";

/// Each filter that both tools have, and the count of `status` that goes with it.
const FILTERS: [(Option<&str>, &str); 4] = [
    (None, "partitions"),
    (Some("--unavailable-partitions"), "offline_partitions"),
    (Some("--under-replicated-partitions"), "under_replicated_partitions"),
    (Some("--under-min-isr-partitions"), "under_min_isr_partitions"),
];

/// By `TOPIC-NUMBER`.
type Listing = BTreeMap<String, Described>;

#[derive(Debug, PartialEq, Deserialize)]
struct Described {
    partition: usize,
    leader: Option<Id>,
    replicas: Vec<Id>,
    isr: Vec<Id>,
    adding: Vec<Id>,
    removing: Vec<Id>,
}

/// For a cluster at rest, whose store holds `tree`. Gives the status.
pub(crate) fn compare(kafka: &Kafka, bootstrap: &str, tree: &Tree) -> Result<Value> {
    kafka.warm_up(TOPIC_COMMAND, &["--bootstrap-server", bootstrap, "--describe"])?;
    let theirs = thread::scope(|scope| {
        let runs = FILTERS.map(|(filter, _)| scope.spawn(move || kafkas(kafka, bootstrap, filter)));
        runs.map(|run| run.join().unwrap_or_else(|_| Err(anyhow!("it panicked"))))
    });
    let status = status(bootstrap)?;
    let mut is_sound = true;
    for ((filter, count), theirs) in FILTERS.into_iter().zip(theirs) {
        let (ours, theirs) = (regents(bootstrap, filter)?, theirs?);
        same(&status[count], &ours.len()).with_context(|| format!("in {count} of {status}"))?;
        is_sound &= filter.is_none() || ours.is_empty();
        if filter.is_none() {
            let moving =
                ours.values().filter(|it| !it.adding.is_empty() || !it.removing.is_empty());
            same(&status["moving_partitions"], &moving.count()).context("in moving_partitions")?;
        }
        for name in ours.keys().chain(theirs.keys()) {
            same(&ours.get(name), &theirs.get(name))
                .with_context(|| format!("for {name}, with {filter:?}"))?;
        }
    }
    let has_stuck_deletion = status["stuck_deletions"].get(0).is_some();
    same(&status["healthy"], &(is_sound && !has_stuck_deletion)).context(status.to_string())?;
    same(&status["controller"], &tree.controller()?)?;
    Ok(status)
}

pub(crate) fn admin(bootstrap: &str, line: &str) -> Command {
    let mut command = regent();
    command.args(line.split(' ')).args(["--bootstrap-server", bootstrap]);
    command
}

pub(crate) fn status(bootstrap: &str) -> Result<Value> {
    let output = admin(bootstrap, "status --format json").output()?;
    let status: Value = serde_json::from_slice(&output.stdout).context(format!("{output:?}"))?;
    same(&output.status.code(), &Some(if status["healthy"] == true { 0 } else { 3 }))?;
    Ok(status)
}

fn regents(bootstrap: &str, filter: Option<&str>) -> Result<Listing> {
    #[derive(Deserialize)]
    struct Topics {
        topics: Vec<Topic>,
    }
    #[derive(Deserialize)]
    struct Topic {
        name: String,
        partitions: Vec<Described>,
    }

    let said = stdout_of(admin(bootstrap, "topic describe --format json").args(filter))?;
    let mut listing = Listing::new();
    for Topic { name, partitions } in serde_json::from_str::<Topics>(&said)?.topics {
        for it in partitions {
            let [isr, adding, removing] =
                [&it.isr, &it.adding, &it.removing].map(|ids| sorted(ids));
            listing.insert(
                format!("{name}-{}", it.partition),
                Described { isr, adding, removing, ..it },
            );
        }
    }
    Ok(listing)
}

fn kafkas(kafka: &Kafka, bootstrap: &str, filter: Option<&str>) -> Result<Listing> {
    let mut tool = kafka.tool(TOPIC_COMMAND)?;
    let said = stdout_of(tool.args(["--bootstrap-server", bootstrap, "--describe"]).args(filter))?;
    said.lines().filter(|line| line.contains("\tPartition: ")).map(read_line).collect()
}

/// Reads `Topic: a<TAB>Partition: 0<TAB>Leader: none<TAB>Replicas: 1,2`, and so on.
fn read_line(line: &str) -> Result<(String, Described)> {
    let fields: BTreeMap<_, _> = line.split('\t').filter_map(|it| it.split_once(": ")).collect();
    let field = |name| fields.get(name).copied().unwrap_or_default();
    let ids = |name| -> Result<Vec<Id>> {
        let words = field(name).split(',').filter(|word| !["", "none"].contains(word));
        words.map(|word| word.parse().with_context(|| line.to_owned())).collect()
    };
    let described = Described {
        partition: field("Partition").parse()?,
        leader: ids("Leader")?.pop().filter(|&id| id != NOBODY),
        replicas: ids("Replicas")?,
        isr: sorted(&ids("Isr")?),
        adding: sorted(&ids("Adding Replicas")?),
        removing: sorted(&ids("Removing Replicas")?),
    };
    Ok((format!("{}-{}", field("Topic"), described.partition), described))
}
