//! Clusters that Regent must leave to Kafka's controller.

use anyhow::{Result, ensure};
use integration_tests::{Id, same};
use test_servers::{Kafka, stdout_of};

use super::regent::{ID, Regent, await_kafkas_controller, command, free_address};
use crate::Args;
use crate::brokers::Brokers;

pub(super) fn refuses(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    Brokers::start(kafka, &[1], &[])?.run(|brokers| {
        await_kafkas_controller(brokers)?;
        is_refused(brokers, 1, &["id 1 is a broker's"])?;
        is_refused(brokers, 1001, &["reserved.broker.max.id"])?;
        brokers.store.put("/migration", "{}")?;
        is_refused(brokers, ID, &["KRaft migration"])?;
        brokers.store.delete("/migration")?;

        // A broker that returns with an authorizer gets Kafka's controller back.
        let regent = Regent::start(brokers, ID)?;
        let broker = brokers.broker(1)?;
        broker.stop()?;
        broker.set("authorizer.class.name", "kafka.security.authorizer.AclAuthorizer")?;
        broker.set("allow.everyone.if.no.acl.found", "true")?;
        broker.start()?;
        regent.await_failure("has an authorizer")?;
        await_kafkas_controller(brokers)?;
        is_refused(brokers, ID, &["has an authorizer"])?;

        let broker = brokers.broker(1)?;
        broker.stop()?;
        broker.set("authorizer.class.name", "")?;
        broker.set("inter.broker.protocol.version", "3.8")?;
        broker.set(
            "listeners",
            &format!("PLAINTEXT://{},SASL_PLAINTEXT://{}", broker.address(), free_address()?),
        )?;
        broker.set("sasl.enabled.mechanisms", "PLAIN")?;
        let login = "org.apache.kafka.common.security.plain.PlainLoginModule required;";
        broker.set("listener.name.sasl_plaintext.plain.sasl.jaas.config", login)?;
        broker.start()?;
        await_kafkas_controller(brokers)?;
        let mut shell = kafka.tool("org.apache.zookeeper.ZooKeeperMain")?;
        shell.args(["-server", &brokers.store.connect_string()]);
        stdout_of(shell.args(["setAcl", "/brokers/topics", "world:anyone:r"]))?;
        let causes = ["version 3.8", "uses SASL_PLAINTEXT", "/brokers/topics has other znode ACLs"];
        is_refused(brokers, ID, &causes).map(|()| None)
    })
}

/// Both a check and a takeover must fail, name every one of `causes`, and change nothing.
fn is_refused(brokers: &Brokers, id: Id, causes: &[&str]) -> Result<()> {
    let before = brokers.store.read_unchecked()?;
    for flags in [&["--check"][..], &[]] {
        let output =
            command(brokers, id).args(["--listen", &free_address()?]).args(flags).output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        let is_explained = causes.iter().all(|cause| said.contains(cause));
        ensure!(output.status.code() == Some(1) && is_explained, "{}: {said}", output.status);
    }
    same(&brokers.store.read_unchecked()?.znodes, &before.znodes)
}
