//! Each outside tool can be set up, and runs.

use anyhow::Result;
use test_servers::{Etcd, ZooKeeper, kafka_python, kcat, stdout_of};

#[test]
fn etcd_keeps_its_data_over_a_restart() -> Result<()> {
    let mut etcd = Etcd::start()?;
    etcd.etcdctl(&["put", "/key", "value"])?;
    etcd.restart()?;
    assert_eq!(etcd.etcdctl(&["get", "/key"])?, "/key\nvalue\n");
    assert!(etcd.etcdctl(&["lease", "grant", "1"])?.contains("TTL(1s)"));
    Ok(())
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let error = Etcd::start_with(&["--no-such-flag"]).unwrap_err();
    assert!(format!("{error:#}").contains("it ended with exit status"), "{error:#}");
}

#[test]
fn zookeeper_grants_short_sessions_after_a_restart() -> Result<()> {
    let mut zookeeper = ZooKeeper::start()?;
    zookeeper.restart()?;
    assert!(zookeeper.four_letter("conf")?.contains("minSessionTimeout=1000"));
    Ok(())
}

#[test]
fn the_kafka_clients_run() -> Result<()> {
    assert!(stdout_of(kcat()?.arg("-V"))?.contains("librdkafka"));
    let script = "from kafka import KafkaAdminClient; print(KafkaAdminClient.__name__)";
    assert_eq!(stdout_of(kafka_python()?.args(["-c", script]))?, "KafkaAdminClient\n");
    Ok(())
}
