//! Brokers whose only listener demands certificates.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use integration_tests::{JOBS, Tree, same};
use tempfile::NamedTempFile;
use test_servers::{Authority, Kafka, PATIENCE, Process, eventually};

use super::clients::tool;
use super::regent::{ID, command, free_address};
use crate::Args;
use crate::brokers::Brokers;

fn stores<'a>(authority: &'a Authority, own: &'a Path) -> Result<[(&'static str, &'a str); 4]> {
    let text = |path: &'a Path| path.to_str().context("the path is no text");
    Ok([
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.location", text(own)?),
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.location", text(authority.certificate())?),
    ])
}

pub(super) fn leads_over_mutual_tls(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    let authority = Authority::new()?;
    let (theirs, ours) = (authority.issue("broker")?.keystore, authority.issue("regent")?.keystore);
    let mut settings = stores(&authority, &theirs)?.to_vec();
    settings.extend([
        ("listener.security.protocol.map", "PLAINTEXT:SSL"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("listener.name.plaintext.ssl.client.auth", "required"),
    ]);
    Brokers::start(kafka, &[1, 2], &settings)?.run(|brokers| {
        let address = free_address()?;
        let mut takeover = command(brokers, ID);
        takeover.args(["--listen", &address, "--tls-admin", "alice"]);
        takeover.arg("--tls-ca").arg(authority.certificate()).arg("--tls-cert").arg(&ours);
        let mut check = command(brokers, ID);
        check.args(["--listen", &address, "--check", "--tls-allow-anonymous"]);
        check.arg("--tls-ca").arg(authority.certificate()).arg("--tls-cert").arg(&ours);
        let said = String::from_utf8(check.output()?.stdout)?;
        ensure!(said.contains("list that as a node") && said.contains("demands cert"), "{said}");

        let mut regent = Process::spawn(takeover.args(["--tls-node", "broker"]))?;
        eventually("Regent to lead", || {
            ensure!(regent.log().contains("loaded"), "{}", regent.log_tail());
            Ok(())
        })?;
        let create = |name| {
            let (own, file) = (authority.issue(name)?.keystore, NamedTempFile::new()?);
            let lines = stores(&authority, &own)?.map(|(name, value)| format!("{name}={value}\n"));
            fs::write(&file, lines.concat() + "security.protocol=SSL\n")?;
            let flags = "--create --topic jobs --replica-assignment 1:2 --command-config";
            tool(kafka, "TopicCommand", &address, &format!("{flags} {}", file.path().display()))
        };
        let refusal = format!("{:#}", create("guest").err().context("a client was let in")?);
        ensure!(refusal.contains("TopicAuthorizationException"), "{refusal}");
        create("alice")?;
        brokers.await_tree("a leader", Tree::check_in_sync)?;

        // Each takes a request of a broker's own: ControlledShutdown, and then AlterPartition.
        brokers.broker(1)?.stop()?;
        let log = brokers.broker(1)?.log();
        ensure!(log.contains("Controlled shutdown request returned successfully"), "{log}");
        brokers.await_tree("a new leader", |tree| same(&tree.state(JOBS)?.isr, &[2]))?;
        brokers.broker(1)?.start()?;
        brokers.await_tree("its return", Tree::check_in_sync)?;

        same(&brokers.store.read_unchecked()?.controller()?, &ID)?;
        regent.terminate()?;
        ensure!(regent.wait(PATIENCE)?.success(), "{}", regent.log_tail());
        Ok(None)
    })
}
