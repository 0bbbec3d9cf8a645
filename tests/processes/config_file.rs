//! A node and a takeover that are given a Kafka broker's file.

use std::fs;

use anyhow::Result;
use integration_tests::{Kind, Store, regent};
use tempfile::TempDir;
use test_servers::{Process, eventually, free_port};

#[test]
fn a_node_joins_the_zookeeper_that_a_brokers_file_names() -> Result<()> {
    let (store, home, port) = (Store::shared(Kind::ZooKeeper), TempDir::new()?, free_port()?);
    let file = home.path().join("server.properties");
    let text = format!(
        "broker.id=5\r\nbroker.rack=east\r\nlisteners=PLAINTEXT\\://127.0.0.1\\:{port}\r\n\
         num.io.threads=8\r\nzookeeper.connect={}, {}\r\n",
        store.address(),
        store.connect_string()
    );
    fs::write(&file, text)?;
    let _node = Process::spawn(regent().args(["node", "--config"]).arg(file))?;
    let broker = eventually("it to register", || store.read_unchecked()?.json("/brokers/ids/5"))?;
    assert_eq!((&broker["port"], &broker["rack"]), (&port.into(), &"east".into()));
    Ok(())
}

#[test]
fn a_takeover_lists_what_it_asks_the_brokers_for_instead_of_their_file() -> Result<()> {
    let (store, home) = (Store::shared(Kind::ZooKeeper), TempDir::new()?);
    store.put("/brokers/ids", "")?;
    let file = home.path().join("server.properties");
    fs::write(&file, "broker.id=5\nnum.partitions=3\nunclean.leader.election.enable=false\n")?;
    let arguments = ["takeover", "--check", "--id", "900", "--listen", "127.0.0.1:0", "--store"];
    let ran = regent().args(arguments).arg(store.url()).arg("--config").arg(file).output()?;
    let (report, log) = (String::from_utf8(ran.stdout)?, String::from_utf8(ran.stderr)?);
    assert!(report.contains("no broker is registered"), "{report}{log}");
    let listed = "from the brokers, not from this file: num.partitions, \
                  unclean.leader.election.enable\n";
    assert_eq!(log.matches(listed).count(), 1, "{log}");
    Ok(())
}
