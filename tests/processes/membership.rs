//! Registering, losing the store, and coming back.

use anyhow::Result;
use integration_tests::{Cluster, JOBS};
use serde_json::json;
use test_servers::{PATIENCE, Process, free_port};

on_real_stores!(
    a_node_whose_session_expired_registers_again,
    a_node_that_cannot_reach_its_store_says_so_and_joins_later,
    a_node_whose_id_is_taken_exits_with_1,
    the_cluster_carries_on_after_its_store_restarts,
    a_registration_that_is_unreadable_or_has_no_owner_harms_nothing,
    a_broker_only_node_never_becomes_controller,
    a_controller_only_node_is_given_no_replicas,
);

fn a_node_whose_session_expired_registers_again(cluster: &mut Cluster) -> Result<()> {
    let link = cluster.proxy_store(2)?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;

    link.black_hole();
    cluster.await_log(2, &["the store session has ended"])?;
    cluster.await_state(JOBS, 3, &[3])?;

    link.heal();
    cluster.await_state(JOBS, 3, &[2, 3])?;
    assert_eq!(cluster.await_agreement()?.nodes(), [1, 2, 3]);
    Ok(())
}

fn a_node_that_cannot_reach_its_store_says_so_and_joins_later(cluster: &mut Cluster) -> Result<()> {
    let link = cluster.proxy_store(1)?;
    link.cut();
    cluster.spawn(1)?;
    cluster.await_log(1, &["cannot reach the store"])?;

    link.heal();
    assert_eq!(cluster.await_controller(1)?, 1);
    assert_eq!(cluster.await_agreement()?.nodes(), [1]);
    Ok(())
}

fn a_node_whose_id_is_taken_exits_with_1(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    let before = cluster.tree()?;

    // It waits two of its own session timeouts.
    cluster.set("session.timeout.ms", "2000");
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut impostor = Process::spawn(&mut cluster.command(1, &address)?)?;
    assert_eq!(impostor.wait(PATIENCE)?.code(), Some(1));
    assert!(impostor.log().contains("node id 1 is taken"));

    assert_eq!(cluster.await_agreement()?.znodes, before.znodes);
    Ok(())
}

fn the_cluster_carries_on_after_its_store_restarts(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3]])?;

    // Sessions may or may not outlast this. Either way the watches have to stand again.
    cluster.store.restart()?;
    cluster.create_topic("later", &[&[3, 2, 1]])?;
    cluster.await_health()?;
    cluster.kill(3)?;
    cluster.await_tree("broker 3 to leave every ISR", |tree| {
        tree.partitions().try_for_each(|partition| {
            let state = tree.state(partition)?;
            anyhow::ensure!(state.isr.len() == 2 && !state.isr.contains(&3), "{state:?}");
            Ok(())
        })
    })?;
    assert_eq!(cluster.await_agreement()?.nodes(), [1, 2]);
    Ok(())
}

fn a_registration_that_is_unreadable_or_has_no_owner_harms_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2])?;
    let unowned = json!({"version": 1, "host": "127.0.0.1", "port": free_port()?, "jmx_port": -1});
    let strays = [("7", "no json".to_owned()), ("8", unowned.to_string()), ("x", "{}".to_owned())];
    for (name, data) in &strays {
        cluster.store.put(&format!("/brokers/ids/{name}"), data)?;
    }
    cluster.await_log(1, &["ignoring", "/brokers/ids/7"])?;
    cluster.await_log(1, &["ignoring", "/brokers/ids/8"])?;

    cluster.store.delete("/controller")?;
    cluster.await_controller(2)?;
    cluster.create_topic("jobs", &[&[8, 7, 2]])?;
    cluster.await_state(JOBS, 2, &[2])?;
    let tree = cluster.tree()?;
    for (name, data) in &strays {
        assert_eq!(&tree.znode(&format!("/brokers/ids/{name}"))?.data, data);
    }
    Ok(())
}

fn a_broker_only_node_never_becomes_controller(cluster: &mut Cluster) -> Result<()> {
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.start(&[1, 2])?;
    assert_eq!(cluster.await_controller(1)?, 2);
    cluster.create_topic("jobs", &[&[1]])?;

    cluster.stop(2)?;
    cluster.start(&[3])?;
    assert_eq!(cluster.await_controller(2)?, 3);
    assert_eq!(cluster.await_agreement()?.state(JOBS)?.leader, 1);
    Ok(())
}

fn a_controller_only_node_is_given_no_replicas(cluster: &mut Cluster) -> Result<()> {
    cluster.set_flags(9, &["--roles", "controller"])?;
    cluster.form(&[9, 1, 2])?;
    let clients = cluster.clients();

    clients.refusal("topic create --topic jobs --partitions 1 --replication-factor 3")?;
    clients.regent("topic create --topic jobs --partitions 6 --replication-factor 2")?;
    let tree = cluster.await_health()?;
    assert_eq!(tree.partitions().count(), 6);
    for partition in tree.partitions() {
        assert!(!tree.assignment(partition)?.replicas.contains(&9));
    }
    Ok(())
}
