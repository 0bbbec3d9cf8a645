//! Writes go on when a node hangs or the store is away.
//!
//! Where a node is harmed, sessions are long and its registration is checked to stand, so that no
//! expiry can do the work of a demotion.

use anyhow::{Result, ensure};
use integration_tests::{Cluster, Firewall, Id, JOBS, Kind, Producer, SyncStall, Tree, same};
use serde_json::{Value, json};
use test_servers::eventually;

on_real_stores!(
    a_frozen_leader_is_demoted_and_catches_up_when_it_thaws,
    a_frozen_controller_is_deposed_and_demoted,
    writes_go_on_while_the_store_is_frozen,
    writes_go_on_while_the_store_is_down,
    nodes_outlast_a_store_that_keeps_restarting,
    nodes_that_are_killed_together_with_the_controller_return_at_once,
);

/// Each node leads one, and follows the others.
const PARTITIONS: [&[Id]; 3] = [&[2, 3, 1], &[1, 2, 3], &[3, 1, 2]];

/// With a timeout that a busy machine does not reach. The fault campaigns run with the default.
fn rely_on_hang_detection(cluster: &mut Cluster) {
    cluster.use_long_sessions();
    cluster.set("hang.detection.timeout.ms", "2000");
    cluster.set("hang.detection.stall.timeout.ms", "5000");
}

/// Node 1 is the controller, and node 2 leads [`JOBS`].
fn form_under_writes(cluster: &mut Cluster) -> Result<Producer> {
    cluster.use_disks()?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &PARTITIONS)?;
    cluster.await_health()?;
    let producer = Producer::start(&cluster.clients(), "jobs")?;
    producer.await_progress(PARTITIONS.len())?;
    Ok(producer)
}

/// Waits until all partitions take writes without `hung`, which must still be registered.
fn await_writes_without(cluster: &Cluster, producer: &Producer, hung: Id, why: &str) -> Result<()> {
    let tree = cluster.await_tree(&format!("every ISR to lose node {hung}"), |tree| {
        for partition in tree.partitions() {
            ensure!(!tree.state(partition)?.isr.contains(&hung), "{partition:?} has it");
        }
        Ok(tree.clone())
    })?;
    cluster.await_log(tree.controller()?, &[&format!("node {hung} is demoted: it {why}")])?;
    producer.await_progress(PARTITIONS.len())?;
    cluster.tree()?.registration(hung).map(drop)
}

/// Waits until the cluster is whole and takes writes, and reads back all that was acknowledged.
fn check_nothing_is_lost(cluster: &Cluster, producer: Producer) -> Result<()> {
    cluster.await_health()?;
    producer.await_progress(PARTITIONS.len())?;
    cluster.clients().await_records("jobs", &producer.finish()?).map(drop)
}

fn await_status(cluster: &Cluster, field: &str, expected: &Value) -> Result<()> {
    eventually(&format!("`status` to show {field}"), || {
        let status = cluster.clients().unhealthy_status("--format json")?;
        same(&serde_json::from_str::<Value>(&status)?.pointer(field), &Some(expected))
    })
}

fn a_frozen_leader_is_demoted_and_catches_up_when_it_thaws(cluster: &mut Cluster) -> Result<()> {
    rely_on_hang_detection(cluster);
    let producer = form_under_writes(cluster)?;

    cluster.pause(2)?;
    await_writes_without(cluster, &producer, 2, "answers no probes")?;
    await_status(cluster, "/nodes/1/hang/observers", &json!([1, 3]))?;
    let status = cluster.clients().unhealthy_status("")?;
    ensure!(status.contains("demoted: answers no probes from nodes 1 and 3"), "{status}");

    cluster.resume(2)?;
    check_nothing_is_lost(cluster, producer)
}

fn a_frozen_controller_is_deposed_and_demoted(cluster: &mut Cluster) -> Result<()> {
    rely_on_hang_detection(cluster);
    let producer = form_under_writes(cluster)?;

    cluster.pause(1)?;
    await_writes_without(cluster, &producer, 1, "answers no probes")?;
    assert_ne!(cluster.await_controller(2)?, 1);

    cluster.resume(1)?;
    check_nothing_is_lost(cluster, producer)
}

#[test]
fn a_leader_whose_disk_hangs_is_demoted_and_can_be_terminated() {
    Cluster::run(Kind::Etcd, |cluster| {
        let stall = SyncStall::new()?;
        rely_on_hang_detection(cluster);
        cluster.set_variables(2, stall.variables())?;
        let producer = form_under_writes(cluster)?;

        stall.begin()?;
        await_writes_without(cluster, &producer, 2, "has a stalled disk")?;
        cluster.await_state(JOBS, 3, &[3, 1])?;
        await_status(cluster, "/nodes/1/hang/symptom", &json!("disk"))?;

        cluster.terminate(2)?;
        cluster.await_failure(2)?;
        cluster.await_log(2, &["its disk has not finished a read or a write"])?;

        stall.end()?;
        cluster.start(&[2])?;
        check_nothing_is_lost(cluster, producer)
    });
}

#[test]
fn a_leader_that_nobody_reaches_is_demoted_and_leads_no_new_topic() {
    Cluster::run(Kind::Etcd, |cluster| {
        rely_on_hang_detection(cluster);
        let port = cluster.proxy_port(2)?;
        let producer = form_under_writes(cluster)?;

        port.black_hole();
        await_writes_without(cluster, &producer, 2, "answers no probes")?;
        cluster.store.put_topic("new", &[&[2, 3, 1]])?;
        cluster.await_state(("new", 0), 3, &[3, 1])?;

        port.heal();
        check_nothing_is_lost(cluster, producer)
    });
}

#[test]
fn a_node_that_reaches_nobody_is_demoted() {
    Cluster::run(Kind::Etcd, |cluster| {
        let firewall = Firewall::new()?;
        rely_on_hang_detection(cluster);
        cluster.set_variables(2, firewall.variables())?;
        let ports = [cluster.proxy_port(1)?, cluster.proxy_port(3)?];
        let producer = form_under_writes(cluster)?;

        firewall.block(&[ports[0].address(), ports[1].address()])?;
        // Everyone loses the connections that it has, and only node 2 gets no new ones.
        for port in &ports {
            port.cut();
            port.heal();
        }
        await_writes_without(cluster, &producer, 2, "cannot reach other nodes")?;

        firewall.block(&[])?;
        check_nothing_is_lost(cluster, producer)
    });
}

#[test]
fn a_leader_that_is_killed_behind_a_proxy_is_demoted() {
    Cluster::run(Kind::Etcd, |cluster| {
        rely_on_hang_detection(cluster);
        // It accepts each connection, and closes it on finding the node gone.
        let _port = cluster.proxy_port(2)?;
        let producer = form_under_writes(cluster)?;

        cluster.kill(2)?;
        await_writes_without(cluster, &producer, 2, "answers no probes")?;
        cluster.clients().await_records("jobs", &producer.finish()?).map(drop)
    });
}

/// Waits until every node has outlived its session, and writes are still acknowledged.
fn await_writes_without_the_store(cluster: &Cluster, producer: &Producer) -> Result<()> {
    for id in [1, 2, 3] {
        cluster.await_log(id, &["the store session has ended"])?;
    }
    producer.await_progress(PARTITIONS.len())?;
    await_status(cluster, "/store_away", &json!(true))
}

/// Checks that the outage has ended with the leaderships that there were `before` it.
fn check_no_election(cluster: &Cluster, producer: Producer, before: &Tree) -> Result<()> {
    eventually("`status` to be healthy", || cluster.clients().regent("status"))?;
    let after = cluster.tree_when_settled(1)?;
    for partition in before.partitions() {
        same(&after.state(partition)?.leader_epoch, &before.state(partition)?.leader_epoch)?;
    }
    check_nothing_is_lost(cluster, producer)
}

fn writes_go_on_while_the_store_is_frozen(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    let producer = form_under_writes(cluster)?;
    let before = cluster.tree()?;

    cluster.store.own_server()?.pause()?;
    await_writes_without_the_store(cluster, &producer)?;
    cluster.store.own_server()?.resume()?;
    check_no_election(cluster, producer, &before)
}

fn writes_go_on_while_the_store_is_down(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    let producer = form_under_writes(cluster)?;
    let before = cluster.tree()?;

    cluster.store.own_server()?.kill()?;
    await_writes_without_the_store(cluster, &producer)?;
    cluster.store.restart()?;
    check_no_election(cluster, producer, &before)
}

/// Each start of the store renews the sessions that the nodes have given up, so their old
/// registrations never run out. A node that misses some of the store's short lives may cost an election.
fn nodes_outlast_a_store_that_keeps_restarting(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    let producer = form_under_writes(cluster)?;

    cluster.store.own_server()?.kill()?;
    await_writes_without_the_store(cluster, &producer)?;
    for _ in 0..4 {
        cluster.store.restart()?;
        producer.await_progress(PARTITIONS.len())?;
    }
    eventually("`status` to be healthy", || cluster.clients().regent("status"))?;
    check_nothing_is_lost(cluster, producer)
}

fn nodes_that_are_killed_together_with_the_controller_return_at_once(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    let producer = form_under_writes(cluster)?;
    let before = cluster.tree()?;

    // No node must see their ports refuse it, which would end their registrations for them.
    [3, 2].into_iter().try_for_each(|id| cluster.pause(id))?;
    [1, 2].into_iter().try_for_each(|id| cluster.kill(id))?;
    [1, 2].into_iter().try_for_each(|id| cluster.spawn(id))?;
    for id in [1, 2] {
        cluster.await_registration(id, Some(before.registration(id)?))?;
        ensure!(cluster.tree()?.sessions(id) == 2, "node {id} has waited for its old session");
    }
    cluster.resume(3)?;
    check_nothing_is_lost(cluster, producer)
}

#[test]
fn status_at_a_node_that_has_yet_to_register_says_so() {
    Cluster::run(Kind::Etcd, |cluster| {
        let link = cluster.proxy_store(1)?;
        link.black_hole();
        cluster.spawn(1)?;
        let status = eventually("an answer", || cluster.clients().unhealthy_status(""))?;
        ensure!(status.contains("has yet to register"), "{status}");
        ensure!(!status.to_lowercase().contains("controller"), "{status}");
        Ok(())
    });
}
