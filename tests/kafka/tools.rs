//! Kafka's own command-line tools, unchanged, against a cluster of `regent node` processes.

use std::fs;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use integration_tests::{Assignment, Cluster, JOBS, Kind, NOBODY, Plan, Store, same, sorted};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use test_servers::Kafka;

use crate::Case;

pub(crate) const CASES: &[Case] = &[
    Case { name: "tools::topics", is_quick: true, run: |kafka, _| run(kafka, topics) },
    Case { name: "tools::moves", is_quick: true, run: |kafka, _| run(kafka, moves) },
    Case { name: "tools::cancels", is_quick: true, run: |kafka, _| run(kafka, cancels) },
    Case { name: "tools::throttles", is_quick: true, run: |kafka, _| run(kafka, throttles) },
    Case { name: "tools::elections", is_quick: true, run: |kafka, _| run(kafka, elections) },
    Case { name: "tools::settings", is_quick: true, run: |kafka, _| run(kafka, settings) },
    Case { name: "tools::refusals", is_quick: false, run: |kafka, _| run(kafka, refusals) },
];

const TOPICS: &str = "org.apache.kafka.tools.TopicCommand";
const REASSIGN: &str = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand";
const ELECT: &str = "org.apache.kafka.tools.LeaderElectionCommand";
const CONFIGS: &str = "kafka.admin.ConfigCommand";

/// Four nodes, of which node 1 is the controller.
struct Scene<'a> {
    kafka: &'a Kafka,
    cluster: Cluster,
}

impl Scene<'_> {
    /// Runs a tool that must succeed with no complaint, and print all of `expected`.
    fn says(&self, class: &str, line: &str, expected: &[&str]) -> Result<String> {
        let Output { status, stdout, stderr } = self.output(class, line)?;
        let (said, complaint) = (String::from_utf8(stdout)?, String::from_utf8(stderr)?);
        let is_right = expected.iter().all(|words| said.contains(words));
        ensure!(
            status.success() && complaint.is_empty() && is_right,
            "`{line}` should say {expected:?}, but ended with {status}:\n{said}{complaint}"
        );
        Ok(said)
    }

    /// Runs a tool that must fail, and pass Regent's `reason` on.
    fn refuses(&self, class: &str, line: &str, reason: &str) -> Result<()> {
        let Output { status, stdout, stderr } = self.output(class, line)?;
        let said = String::from_utf8([stdout, stderr].concat())?;
        ensure!(
            !status.success() && said.contains(reason),
            "`{line}` should fail with {reason:?}, but ended with {status}:\n{said}"
        );
        Ok(())
    }

    fn output(&self, class: &str, line: &str) -> Result<Output> {
        let mut tool = self.kafka.tool(class)?;
        tool.args(["--bootstrap-server", &self.cluster.clients().bootstrap()]);
        Ok(tool.args(line.split(' ')).output()?)
    }

    fn stored_settings(&self) -> Result<Value> {
        Ok(self.cluster.tree()?.json("/config/topics/jobs")?["config"].take())
    }
}

fn run(kafka: &Kafka, test: fn(&mut Scene) -> Result<()>) -> Result<Option<String>> {
    let mut cluster = Cluster::patient(Store::shared(Kind::ZooKeeper));
    cluster.use_long_sessions();
    cluster.set("unclean.leader.election.enable", "false");
    cluster.form(&[1, 2, 3, 4])?;
    let mut scene = Scene { kafka, cluster };
    match test(&mut scene).and_then(|()| scene.cluster.check_nodes()) {
        Ok(()) => Ok(None),
        Err(error) => {
            let folder = scene.cluster.save_logs()?;
            Err(error.context(format!("the nodes' logs are in {}", folder.display())))
        }
    }
}

fn topics(scene: &mut Scene) -> Result<()> {
    let create =
        "--create --topic jobs --replica-assignment 2:3,3:4 --config min.insync.replicas=2";
    scene.says(TOPICS, create, &["Created topic jobs."])?;
    let spread = "--create --topic mail --partitions 6 --replication-factor 3";
    scene.says(TOPICS, spread, &["Created topic mail."])?;
    scene.says(TOPICS, "--alter --topic jobs --partitions 3", &[])?;
    same(&scene.cluster.await_health()?.partitions().count(), &9)?;

    scene.cluster.stop(4)?;
    let id = scene.cluster.await_agreement()?.topic_id("jobs")?;
    let description = [
        &format!("TopicId: {id}\tPartitionCount: 3\tReplicationFactor: 2"),
        "Configs: min.insync.replicas=2\n",
        "Partition: 0\tLeader: 2\tReplicas: 2,3\tIsr: 2,3",
        "Partition: 1\tLeader: 3\tReplicas: 3,4\tIsr: 3\t",
    ];
    scene.says(TOPICS, "--describe --topic jobs", &description)?;
    let short = "--describe --topic jobs --under-min-isr-partitions";
    let said = scene.says(TOPICS, short, &["Partition: 1"])?;
    ensure!(!said.contains("Partition: 0"), "it said {said}");

    scene.says(TOPICS, "--delete --topic mail", &[])?;
    same(&scene.says(TOPICS, "--list", &[])?, &"jobs\n")
}

fn moves(scene: &mut Scene) -> Result<()> {
    scene.cluster.create_topic("jobs", &[&[1, 2], &[2, 1]])?;
    let file = NamedTempFile::new()?;
    let path = file.path().display();
    fs::write(&file, json!({"version": 1, "topics": [{"topic": "jobs"}]}).to_string())?;
    let generate = format!("--generate --topics-to-move-json-file {path} --broker-list 3,4");
    let said = scene.says(REASSIGN, &generate, &["Proposed partition reassignment"])?;
    fs::write(&file, said.lines().last().context("it proposed nothing")?)?;
    let plan = format!("--reassignment-json-file {path}");
    scene.says(REASSIGN, &format!("--execute {plan}"), &["Successfully started"])?;
    for partition in [JOBS, ("jobs", 1)] {
        scene.cluster.await_tree("the move to end", |tree| {
            same(&sorted(&tree.assignment(partition)?.replicas), &[3, 4])
        })?;
    }
    scene.cluster.await_health()?;
    let completed = ["jobs-0 is completed", "jobs-1 is completed"];
    scene.says(REASSIGN, &format!("--verify {plan}"), &completed).map(drop)
}

fn cancels(scene: &mut Scene) -> Result<()> {
    // With no leader to copy from, the move waits.
    scene.cluster.create_topic("jobs", &[&[4]])?;
    scene.cluster.stop(4)?;
    scene.cluster.await_agreement()?;
    let plan = Plan::moving(JOBS, &[2])?;
    scene.says(REASSIGN, &format!("--execute {plan}"), &["Successfully started"])?;
    scene.says(REASSIGN, "--list", &["jobs-0: replicas: 2,4. adding: 2. removing: 4."])?;
    scene.says(REASSIGN, &format!("--verify {plan}"), &["jobs-0 is still in progress"])?;
    scene.says(REASSIGN, &format!("--cancel {plan}"), &["Successfully cancelled"])?;
    same(&scene.cluster.tree()?.assignment(JOBS)?, &Assignment::at_rest(&[4]))
}

fn throttles(scene: &mut Scene) -> Result<()> {
    scene.cluster.create_topic("jobs", &[&[2]])?;
    let plan = Plan::moving(JOBS, &[3])?;
    scene.says(
        REASSIGN,
        &format!("--execute --throttle 1000 {plan}"),
        &["Successfully started"],
    )?;
    let rates = json!({"leader": 1000, "follower": 1000});
    same(
        &scene.cluster.tree()?.json("/regent/copy_rates")?["brokers"],
        &json!({"2": rates, "3": rates}),
    )?;
    same(&scene.stored_settings()?["follower.replication.throttled.replicas"], &"0:3")?;
    scene.says(CONFIGS, "--describe --broker 3", &["follower.replication.throttled.rate=1000"])?;

    scene.cluster.await_assignment(JOBS, &Assignment::at_rest(&[3]))?;
    scene.cluster.await_agreement()?;
    scene.says(
        REASSIGN,
        &format!("--verify {plan}"),
        &["is completed", "Clearing broker-level"],
    )?;
    same(&scene.cluster.tree()?.json("/regent/copy_rates")?["brokers"], &json!({}))?;
    let in_force = scene.says(CONFIGS, "--describe --broker 3", &[])?;
    same(&in_force.trim(), &"Dynamic configs for broker 3 are:")?;
    same(&scene.stored_settings()?, &json!({}))
}

fn elections(scene: &mut Scene) -> Result<()> {
    scene.cluster.create_topic("jobs", &[&[2, 3]])?;
    scene.cluster.stop(2)?;
    scene.cluster.start(&[2])?;
    scene.cluster.await_state(JOBS, 3, &[2, 3])?;
    scene.cluster.await_agreement()?;
    let preferred = "--election-type preferred --all-topic-partitions";
    scene.says(ELECT, preferred, &["Successfully completed", "jobs-0"])?;
    same(&scene.cluster.tree()?.state(JOBS)?.leader, &2)?;

    scene.cluster.stop(3)?;
    scene.cluster.stop(2)?;
    scene.cluster.start(&[3])?;
    same(&scene.cluster.await_agreement()?.state(JOBS)?.leader, &NOBODY)?;
    let unclean = "--election-type unclean --topic jobs --partition 0";
    scene.says(ELECT, unclean, &["Successfully completed", "jobs-0"])?;
    same(&scene.cluster.tree()?.state(JOBS)?.leader, &3)?;
    scene.says(ELECT, unclean, &["Valid replica already elected", "jobs-0"]).map(drop)
}

fn settings(scene: &mut Scene) -> Result<()> {
    scene.cluster.create_topic("jobs", &[&[2, 3]])?;
    let add = "--alter --topic jobs --add-config min.insync.replicas=2,retention.ms=9";
    scene.says(CONFIGS, add, &["Completed updating"])?;
    let delete = "--alter --topic jobs --delete-config retention.ms";
    scene.says(CONFIGS, delete, &["Completed updating"])?;
    same(&scene.stored_settings()?, &json!({"min.insync.replicas": "2"}))?;
    let own = scene.says(CONFIGS, "--describe --entity-type topics", &["min.insync.replicas=2"])?;
    ensure!(!own.contains("unclean"), "a default is shown as the topic's own: {own}");
    let all = "--describe --topic jobs --all";
    scene.says(CONFIGS, all, &["unclean.leader.election.enable=false"]).map(drop)
}

fn refusals(scene: &mut Scene) -> Result<()> {
    scene.cluster.create_topic("jobs", &[&[4]])?;
    scene.refuses(TOPICS, "--create --topic jobs", "exists")?;
    let compact = "--create --topic mail --config cleanup.policy=compact";
    scene.refuses(TOPICS, compact, "compaction is not supported")?;
    scene.refuses(
        CONFIGS,
        "--alter --topic jobs --add-config retention=1",
        "check its spelling",
    )?;
    for brokers in ["--broker 2", "--broker-defaults"] {
        let line = format!("--alter {brokers} --add-config min.insync.replicas=2");
        scene.refuses(CONFIGS, &line, "restart the node with the setting")?;
    }
    scene.says(CONFIGS, "--describe --entity-type brokers", &["for broker 4"])?;
    scene.cluster.stop(4)?;
    let elect = "--election-type unclean --topic jobs --partition 0";
    scene.refuses(ELECT, elect, "EligibleLeadersNotAvailable")
}
