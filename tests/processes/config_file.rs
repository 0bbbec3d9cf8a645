//! A node that has nothing but a Kafka broker's file.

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
