//! Controllers and nodes that look as if they belong, and do not.

use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::{Cluster, Id, JOBS, Store, same};
use test_servers::{Authority, Process, Proxy, eventually};

use crate::controller::hold_up_a_write;

on_real_stores!(
    a_node_refuses_the_orders_of_another_clusters_controller,
    a_broker_without_a_log_folder_cannot_join_brokers_that_have_one,
    a_broker_with_a_log_folder_cannot_join_brokers_that_have_none,
    a_node_with_tls_cannot_join_nodes_that_speak_plaintext,
    a_deposed_controllers_write_is_refused_though_the_epoch_was_deleted,
);

/// Starts broker 1 on a new server and controller 2 after it, and returns the broker's epoch.
///
/// The epoch is the same in each such cluster, as nothing else touches the store before it.
fn form_alike(cluster: &mut Cluster) -> Result<i64> {
    if let Ok(postgres) = cluster.store.postgres() {
        postgres.pin_revisions()?;
    }
    cluster.use_long_sessions();
    cluster.set("crash.detection.enable", "false");
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.spawn(1)?;
    cluster.await_log(1, &["registered at"])?;
    cluster.start(&[2])?;
    cluster.await_agreement()?.registration(1)
}

fn a_node_refuses_the_orders_of_another_clusters_controller(cluster: &mut Cluster) -> Result<()> {
    /// Every request between nodes carries it.
    const CLIENT_ID: &str = "regent-node";
    let mut foreign = Cluster::patient(Store::shared(cluster.store.kind()));
    cluster.store.use_own_server()?;
    foreign.store.use_own_server()?;
    let port = foreign.proxy_port(1)?;
    assert_eq!(form_alike(cluster)?, form_alike(&mut foreign)?, "the broker epochs differ");
    cluster.create_topic("jobs", &[&[1]])?;

    // The foreign node 1 freezes, and its address comes to lead to ours.
    foreign.pause(1)?;
    let (address, ours) = (port.address().to_owned(), cluster.address(1)?);
    drop(port);
    let port = eventually("the address to be free", || Proxy::start_at(&address, &ours))?;
    foreign.store.delete("/controller")?;
    foreign.await_controller(2)?;

    // A request is sent once the last is answered, and the first may only ask for versions.
    for round in 0..4 {
        port.record();
        foreign.store.put_topic(&format!("foreign-{round}"), &[&[1]])?;
        eventually("another request", || same(&port.has_recorded(CLIENT_ID), &true))?;
    }
    cluster.check_agreement(&cluster.tree()?)?;

    // Nor has the higher epoch made it deaf to its own controller.
    let tree = cluster.tree_when_settled(1)?;
    assert_eq!((tree.controller_epoch()?, tree.state(JOBS)?.leader), (1, 1));
    Ok(())
}

/// Runs `command`, which starts node `id` beside node 1.
fn check_conflict(cluster: &Cluster, id: Id, command: &mut Command) -> Result<()> {
    let mut node = Process::spawn(command)?;
    let status = eventually(&format!("node {id} to exit, or to join"), || {
        let status = node.exit_status()?;
        ensure!(status.is_some() || node.log().contains("registered at"), "it has done neither");
        Ok(status)
    })?;
    ensure!(status.is_some(), "node {id} has joined");
    assert_eq!(status.and_then(|status| status.code()), Some(1));
    assert!(node.log().contains("conflicts with node 1"), "{}", node.log());
    assert_eq!(cluster.tree_when_settled(1)?.nodes(), [1]);
    Ok(())
}

fn a_broker_without_a_log_folder_cannot_join_brokers_that_have_one(
    cluster: &mut Cluster,
) -> Result<()> {
    let mut without = cluster.command(2, "127.0.0.1:0")?;
    cluster.set_flags(3, &["--roles", "controller"])?;
    let mut controller = cluster.command(3, "127.0.0.1:0")?;
    cluster.use_disks()?;
    cluster.form(&[1])?;
    check_conflict(cluster, 2, &mut without)?;

    // A node that holds no replica needs no folder.
    let _controller = Process::spawn(&mut controller)?;
    cluster.await_registration(3, None)
}

fn a_broker_with_a_log_folder_cannot_join_brokers_that_have_none(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1])?;
    cluster.use_disks()?;
    let mut with = cluster.command(2, "127.0.0.1:0")?;
    check_conflict(cluster, 2, &mut with)
}

fn a_node_with_tls_cannot_join_nodes_that_speak_plaintext(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    let authority = Authority::new()?;
    let mut secure = cluster.command(2, "127.0.0.1:0")?;
    secure.arg("--tls-ca").arg(authority.certificate());
    secure.arg("--tls-cert").arg(authority.issue("node")?.keystore);
    check_conflict(cluster, 2, &mut secure)
}

fn a_deposed_controllers_write_is_refused_though_the_epoch_was_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    let link = hold_up_a_write(cluster)?;
    cluster.store.begin_timeline();
    cluster.store.delete("/controller_epoch")?;
    cluster.store.delete("/controller")?;
    eventually("a successor", || same(&cluster.store.read_unchecked()?.controller()?, &2))?;

    link.heal();
    cluster.await_log(1, &["resigned"])?;
    let tree = cluster.tree_when_settled(1)?;
    assert!(tree.assignment(("jobs", 1)).is_err(), "the write has landed");
    Ok(())
}
