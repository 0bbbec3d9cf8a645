//! What Regent does while it is the controller.

use anyhow::{Result, ensure};
use integration_tests::{JOBS, Metadata, NOBODY, call, same};
use test_servers::{Kafka, Process, eventually};
use wire::ErrorCode;
use wire::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource, IncrementalAlterableConfig,
    MetadataRequest,
};

use super::clients::{auto_create, create, mention, producer_id, tool};
use super::regent::{ID, Regent, check_healthy, command, free_address};
use crate::Args;
use crate::brokers::Brokers;

pub(super) fn serves_and_hands_back(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    let settings = [
        ("num.partitions", "6"),
        ("default.replication.factor", "2"),
        ("min.insync.replicas", "2"),
    ];
    Brokers::start(kafka, &[1, 2], &settings)?.run(|brokers| {
        let (one, two) =
            (brokers.broker(1)?.address().to_owned(), brokers.broker(2)?.address().to_owned());
        super::regent::await_kafkas_controller(brokers)?;
        auto_create(&one, "old")?;
        same(&producer_id(&one)?, &0)?;

        let before = brokers.store.read_unchecked()?;
        let mut check = command(brokers, ID);
        check.args(["--listen", &free_address()?, "--check"]).env_remove("REGENT_LOG");
        let output = check.output()?;
        ensure!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let said = String::from_utf8(output.stdout)?;
        ensure!(
            said.contains("num.partitions=6") && said.ends_with("Takeover is safe.\n"),
            "{said}"
        );
        same(&brokers.store.read_unchecked()?.znodes, &before.znodes)?;

        let mut regent = Regent::start(brokers, ID)?;
        regent.during(|Regent { address, process }| {
            let after = brokers.store.read_unchecked()?;
            same(&after.controller_epoch()?, &(before.controller_epoch()? + 1))?;
            same(&after.state(("old", 0))?, &before.state(("old", 0))?)?;
            same(&Metadata::of_node(address)?.nodes, &[1, 2, ID])?;
            same(&producer_id(&two)?, &1000)?;

            auto_create(address, "new")?;
            ensure!(process.log().contains("placed the new topic `new`"), "it never named us");
            // Its factor of three passes the broker's check only because we are counted.
            mention(&one, "__consumer_offsets")?;
            eventually("its creation to be undone", || {
                ensure!(process.log().contains("undid the creation"), "it has not been");
                brokers.store.read_unchecked()?.lacks("/brokers/topics/__consumer_offsets")
            })?;

            same(&create(address, "a", &[1, ID], &[])?, &ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
            same(
                &create(address, "b", &[1], &[("segment.bytes", "1")])?,
                &ErrorCode::INVALID_CONFIG,
            )?;
            same(
                &create(address, "jobs", &[1, 2], &[("cleanup.policy", "compact")])?,
                &ErrorCode::NONE,
            )?;
            let said = tool(kafka, "LogDirsCommand", address, "--describe")?;
            ensure!(said.contains("jobs-0") && said.contains(r#""broker":900"#), "{said}");

            brokers.broker(1)?.stop()?;
            let state = brokers.store.read_unchecked()?.state(JOBS)?;
            same(&(state.leader, state.isr), &(2, vec![2]))?;
            // Merely stopped, it would go on acknowledging records that its successor never sees.
            ensure!(
                brokers.broker(1)?.log().contains("Follower jobs-0 starts"),
                "it led to the end"
            );
            brokers.broker(1)?.start()?;
            brokers.await_tree("its return", |tree| check_healthy(tree, &[1, 2]))
        })?;
        regent.hand_back(brokers)?;
        let tree = brokers.store.read_unchecked()?;
        tree.lacks(&format!("/regent/takeovers/{ID}"))?;
        same(&producer_id(&one)?, &2000)?;
        check_healthy(&tree, &[1, 2]).map(|()| None)
    })
}

/// Three listeners, one of them for the controller; racks; and a setting that changes meanwhile.
pub(super) fn takes_the_clusters_setup(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    let settings = [
        (
            "listener.security.protocol.map",
            "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROL:PLAINTEXT",
        ),
        ("num.partitions", "6"),
    ];
    Brokers::start(kafka, &[1, 2], &settings)?.run(|brokers| {
        let mut outside = Vec::new();
        for (id, rack) in [(1, "a"), (2, "b")] {
            let broker = brokers.broker(id)?;
            outside.push(free_address()?);
            broker.stop()?;
            broker.set("listeners", &listeners(broker.address(), &outside[outside.len() - 1])?)?;
            broker.set("control.plane.listener.name", "CONTROL")?;
            broker.set("broker.rack", rack)?;
        }
        for id in [1, 2] {
            brokers.broker(id)?.start()?;
        }
        let (address, ours) = (free_address()?, free_address()?);
        let said = command(brokers, ID).args(["--listen", &address, "--check"]).output()?.stdout;
        ensure!(String::from_utf8(said)?.contains("listen on OUTSIDE://HOST:PORT"));

        let process =
            Process::spawn(command(brokers, ID).args(["--listen", &listeners(&address, &ours)?]))?;
        let mut regent = Regent { address, process }.in_control(brokers, ID)?;
        regent.during(|Regent { address, .. }| {
            let mut listed = call(&ours, &MetadataRequest::default())?.brokers;
            listed.sort_by_key(|it| it.node_id);
            let listed: Vec<_> =
                listed.iter().map(|it| format!("{}:{}", it.host, it.port)).collect();
            same(&listed, &[&*outside[0], &outside[1], &ours])?;
            auto_create(&ours, "racked")?;

            same(&create(address, "jobs", &[1, 2], &[])?, &ErrorCode::NONE)?;
            brokers.broker(2)?.stop()?;
            brokers.kill(1)?;
            brokers.broker(2)?.start()?;
            eventually("broker 2 to hear", || {
                same(&Metadata::of_node(address)?.roles(JOBS)?.leader, &NOBODY)
            })?;
            allow_unclean_elections(address)?;
            brokers
                .await_tree("an unclean election", |tree| same(&tree.state(JOBS)?.leader, &2))?;
            brokers.broker(1)?.start()?;
            brokers.await_tree("its return", |tree| check_healthy(tree, &[1, 2]))
        })?;
        regent.hand_back(brokers).map(|()| None)
    })
}

fn listeners(inside: &str, outside: &str) -> Result<String> {
    Ok(format!("PLAINTEXT://{inside},OUTSIDE://{outside},CONTROL://{}", free_address()?))
}

fn allow_unclean_elections(address: &str) -> Result<()> {
    let configs = vec![IncrementalAlterableConfig {
        name: "unclean.leader.election.enable".into(),
        value: Some("true".into()),
        ..Default::default()
    }];
    let all_brokers =
        IncrementalAlterConfigsResource { resource_type: 4, configs, ..Default::default() };
    let request =
        IncrementalAlterConfigsRequest { resources: vec![all_brokers], ..Default::default() };
    same(&call(address, &request)?.responses[0].error_code, &ErrorCode::NONE)
}
