//! Kafka clients that we did not write, over mutual TLS.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::{Clients, regent_up};
use test_servers::{Authority, Etcd, Process, eventually, free_ports, stdout_of};

/// `regent up` with TLS, where `alice` is an admin.
fn up(authority: &Authority, flags: &[&str]) -> Result<(Process, Clients)> {
    let (ports, own) = (free_ports(3)?, authority.issue("node")?.keystore);
    let mut up = regent_up();
    up.args(["--port", &ports.start.to_string(), "--http", "127.0.0.1:0"]);
    up.arg("--tls-ca").arg(authority.certificate()).arg("--tls-cert").arg(own);
    let process = Process::spawn(up.args(["--tls-admin", "alice"]).args(flags))?;
    eventually("the welcome", || {
        ensure!(process.log().contains("Ctrl-C"), "{}", process.log_tail());
        Ok(())
    })?;
    Ok((process, Clients::of(ports)))
}

fn complaint(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(!output.status.success(), "{command:?} was let in");
    Ok(String::from_utf8(output.stderr)?)
}

#[test]
fn kcat_reads_and_writes_with_a_certificate_and_not_without() -> Result<()> {
    let authority = Authority::new()?;
    let ((_up, clients), own) = (up(&authority, &[])?, authority.issue("guest")?);
    let [ca, certificate, key] =
        [authority.certificate(), &own.certificate, &own.key].map(Path::display);
    let anonymous = format!("-X security.protocol=ssl -X ssl.ca.location={ca}");
    let known =
        format!("{anonymous} -X ssl.certificate.location={certificate} -X ssl.key.location={key}");

    clients.kcat_produce(&format!("-t orders -p 0 -X acks=all {known}"), "one\ntwo\n")?;
    let read = format!("-C -t orders -p 0 -o beginning -e {known}");
    assert_eq!(stdout_of(&mut clients.kcat(&read)?)?, "one\ntwo\n");

    let refused = Process::spawn(&mut clients.kcat(&format!("-L -m 600 {anonymous}"))?)?;
    eventually("kcat to say why", || {
        ensure!(refused.log().contains("certificate required"), "{}", refused.log_tail());
        Ok(())
    })
}

#[test]
fn kafka_python_changes_topics_only_as_an_admin() -> Result<()> {
    let authority = Authority::new()?;
    let (_up, clients) = up(&authority, &[])?;
    let admin = |name, line| {
        let mut python = clients.python("admin.py", line)?;
        python
            .env("TEST_TLS_CA", authority.certificate())
            .env("TEST_TLS_OWN", authority.issue(name)?.keystore);
        anyhow::Ok(python)
    };
    for change in ["create jobs 1 3", "grow orders 9", "delete orders"] {
        let said = complaint(&mut admin("guest", change)?)?;
        assert!(said.contains("TopicAuthorizationFailedError"), "{said}");
    }
    stdout_of(&mut admin("guest", "describe orders")?)?;
    stdout_of(&mut admin("alice", "create jobs 1 3")?).map(drop)
}

#[test]
fn only_an_admin_is_told_what_is_wrong_with_the_store() -> Result<()> {
    let (authority, mut etcd) = (Authority::new()?, Etcd::start()?);
    let store = format!("etcd://{}/a", etcd.address());
    let (_up, clients) =
        up(&authority, &["--store", &store, "--set", "session.timeout.ms=120000"])?;
    etcd.process().pause()?;
    for name in ["alice", "guest"] {
        let (ca, own) = (authority.certificate().display(), authority.issue(name)?.keystore);
        let said =
            clients.unhealthy_status(&format!("--tls-ca {ca} --tls-cert {}", own.display()))?;
        assert!(said.contains("the store takes no writes"), "{said}");
        assert_eq!(said.contains("only an admin is told why"), name == "guest", "{said}");
    }
    Ok(())
}

/// systemd copies a credential once, so a certificate that is passed as one is never renewed.
#[test]
fn the_manual_has_a_service_read_its_certificates_where_they_are() -> Result<()> {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let [operations, security] =
        ["operations.md", "security.md"].map(|it| fs::read_to_string(docs.join(it)));
    let manual = operations? + &security?;
    let advice: Vec<_> = manual
        .split("\n\n")
        .flat_map(|it| it.split("\n- "))
        .filter(|it| it.contains("LoadCredential="))
        .collect();
    assert!(!advice.is_empty() && advice.iter().all(|it| it.contains("restart")), "{advice:?}");
    assert!(manual.contains("[Service]\nSupplementaryGroups="));
    Ok(())
}
