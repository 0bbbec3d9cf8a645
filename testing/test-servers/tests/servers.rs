//! Each outside tool can be set up, and runs.

use anyhow::{Context, Result};
use test_servers::{Etcd, Member, ZooKeeper, eventually, kafka_python, kcat, stdout_of};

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
fn an_etcd_ensemble_outlives_its_leader() -> Result<()> {
    replace_the_leader(Etcd::start_ensemble(&[])?)
}

#[test]
fn a_zookeeper_ensemble_outlives_its_leader() -> Result<()> {
    replace_the_leader(ZooKeeper::start_ensemble()?)
}

fn replace_the_leader<M: Member>(mut members: Vec<M>) -> Result<()> {
    let await_leader = |members: &[M]| {
        let leads = |member: &M| member.is_leader().unwrap_or(false);
        eventually("a leader", || members.iter().position(leads).context("there is none"))
    };
    let mut former = members.remove(await_leader(&members)?);
    former.process().kill()?;
    await_leader(&members)?;

    former.respawn()?;
    former.await_service()?;
    assert_eq!(former.watch_count()?, 0);
    Ok(())
}

#[test]
fn the_kafka_clients_run() -> Result<()> {
    assert!(stdout_of(kcat()?.arg("-V"))?.contains("librdkafka"));
    let script = "from kafka import KafkaAdminClient; print(KafkaAdminClient.__name__)";
    assert_eq!(stdout_of(kafka_python()?.args(["-c", script]))?, "KafkaAdminClient\n");
    Ok(())
}
