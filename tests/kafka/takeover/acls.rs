//! Brokers that log in to ZooKeeper by SASL, and have `zookeeper.set.acl`.

use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::{JOBS, Metadata, regent, same};
use test_servers::{Authority, Kafka, PATIENCE, Process, ZooKeeper, eventually, stdout_of};

use super::regent::{ID, free_address};
use crate::Args;

const PASSWORD: &str = "correct-horse";

pub(super) fn honours_acls(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    let (authority, users) = (Authority::new()?, [("kafka", PASSWORD), ("other", PASSWORD)]);
    let (zookeeper, _) = ZooKeeper::start_secured(&users, &authority.issue("zk")?, &authority)?;
    let connect = format!("{}/kafka", zookeeper.address());
    let settings = [("zookeeper.connect", &*connect), ("zookeeper.set.acl", "true")];
    let mut broker = kafka.broker(1, &settings)?;
    broker.log_in_as("kafka", PASSWORD)?;
    broker.start()?;
    let await_view = |what, condition: &dyn Fn(&Metadata) -> Result<()>| {
        eventually(what, || condition(&Metadata::of_node(broker.address())?))
    };
    let admin = |arguments: &str| {
        stdout_of(
            regent().args(arguments.split(' ')).args(["--bootstrap-server", broker.address()]),
        )
    };
    await_view("Kafka's controller", &|view| same(&view.controller, &1))?;
    admin("topic create --topic older --replica-assignment 1")?;

    for flags in ["--store-user kafka", "--store-user other --store-set-acl"] {
        let output = takeover(&connect, flags)?.arg("--check").output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(!output.status.success() && said.contains("other znode ACLs"), "{flags}: {said}");
    }
    let mut process =
        Process::spawn(&mut takeover(&connect, "--store-user kafka --store-set-acl")?)?;
    await_view("Regent to lead", &|view| same(&view.controller, &ID))?;
    admin("topic create --topic jobs --replica-assignment 1")?;
    await_view("a leader", &|view| same(&view.roles(JOBS)?.leader, &1))?;
    let acls_of = |topic| {
        let mut shell = kafka.tool("org.apache.zookeeper.ZooKeeperMain")?;
        let state = format!("/brokers/topics/{topic}/partitions/0/state");
        let said = stdout_of(shell.args(["-server", &connect, "getAcl", &state]))?;
        let is_acl = |line: &&str| line.starts_with(['\'', ':']);
        anyhow::Ok(said.lines().filter(is_acl).collect::<Vec<_>>().join(" "))
    };
    let kafkas = acls_of("older")?;
    ensure!(kafkas.contains("'sasl,'kafka"), "Kafka's own state has the ACLs {kafkas:?}");
    same(&acls_of("jobs")?, &kafkas)?;

    // Kafka's controller must be able to undo all that Regent has made.
    process.terminate()?;
    ensure!(process.wait(PATIENCE)?.success(), "{}", process.log_tail());
    await_view("Kafka's controller", &|view| same(&view.controller, &1))?;
    admin("topic delete --topic jobs")?;
    eventually("the topic to go", || {
        let listing = ["store", "ls", "/brokers/topics", "--store", &connect];
        same(&stdout_of(regent().args(listing))?, &"older\n")
    })?;
    Ok(None)
}

fn takeover(connect: &str, flags: &str) -> Result<Command> {
    let mut command = regent();
    command.args(["takeover", "--id", &ID.to_string(), "--listen", &free_address()?]);
    command
        .args(["--store", connect])
        .args(flags.split(' '))
        .env("REGENT_STORE_PASSWORD", PASSWORD);
    Ok(command)
}
