//! Electing the controller, and replacing it.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, same};
use serde_json::json;
use test_servers::{Process, Proxy, eventually};

on_real_stores!(
    nodes_that_start_together_elect_one_controller_at_epoch_1,
    killing_the_controller_raises_the_epoch_by_one,
    deleting_the_seat_raises_the_epoch_by_one,
    a_seat_that_names_nobody_or_is_garbage_leads_to_an_election,
    a_seat_that_no_session_owns_elects_nobody,
    a_controller_paused_past_its_session_changes_nothing_when_it_wakes,
    the_store_refuses_a_write_that_a_deposed_controller_sent_in_time,
    a_restart_while_there_is_no_controller_counts_as_a_bounce,
    only_the_controller_watches_brokers_and_topics,
);

fn nodes_that_start_together_elect_one_controller_at_epoch_1(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    (1..=3).try_for_each(|id| cluster.spawn(id))?;
    (1..=3).try_for_each(|id| cluster.await_registration(id, None))?;
    let tree = cluster.await_agreement()?;

    let (winner, seat) = (tree.controller()?, tree.json("/controller")?);
    let millis: u64 = seat["timestamp"].as_str().unwrap_or_default().parse()?;
    assert!(millis > 1_600_000_000_000, "{millis} is no recent time in milliseconds");
    assert_eq!(
        tree.znode("/controller")?.data,
        format!(r#"{{"version":1,"brokerid":{winner},"timestamp":"{millis}"}}"#)
    );
    let epoch = tree.znode("/controller_epoch")?;
    assert_eq!((epoch.data.as_str(), epoch.is_ephemeral), ("1", false));
    Ok(())
}

fn killing_the_controller_raises_the_epoch_by_one(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3]])?;

    cluster.kill(1)?;
    let successor = cluster.await_controller(2)?;
    assert_ne!(successor, 1);
    assert_eq!(cluster.await_state(JOBS, 2, &[2, 3])?.controller_epoch, 2);

    cluster.start(&[1])?;
    let tree = cluster.await_health()?;
    assert_eq!((tree.controller()?, tree.controller_epoch()?), (successor, 2));
    Ok(())
}

fn deleting_the_seat_raises_the_epoch_by_one(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3, 1]])?;
    let state = cluster.tree()?.state(JOBS)?;

    for epoch in 2..=4 {
        cluster.store.delete("/controller")?;
        cluster.await_controller(epoch)?;
        let tree = cluster.tree_when_settled(1)?;
        assert_eq!(tree.controller_epoch()?, epoch);
        assert_eq!(tree.state(JOBS)?, state, "a failover disturbs no healthy partition");
    }
    Ok(())
}

fn a_seat_that_names_nobody_or_is_garbage_leads_to_an_election(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    let seats =
        [r#"{"version":1,"brokerid":-1,"timestamp":"0"}"#, "no json", r#"{"brokerid":"1"}"#];
    for (epoch, seat) in (2..).zip(seats) {
        cluster.store.put("/controller", seat)?;
        cluster.await_controller(epoch)?;
        assert_eq!(cluster.tree_when_settled(1)?.controller_epoch()?, epoch);
    }
    Ok(())
}

fn a_seat_that_no_session_owns_elects_nobody(cluster: &mut Cluster) -> Result<()> {
    cluster.store.put("/controller", json!({"version": 1, "brokerid": 7, "timestamp": "0"}))?;
    cluster.store.put("/controller_epoch", 41)?;
    cluster.start(&[1])?;
    assert_eq!(cluster.await_controller(42)?, 1);
    Ok(())
}

fn a_controller_paused_past_its_session_changes_nothing_when_it_wakes(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;

    // These notices wait in its socket, and call for writes the moment it wakes.
    cluster.pause(1)?;
    cluster.store.put_topic("late", &[&[3, 2]])?;
    cluster.store.delete("/brokers/ids/2")?;

    let successor = cluster.await_controller(2)?;
    cluster.await_state(JOBS, 3, &[2, 3])?;
    let before = cluster.await_health()?;

    cluster.resume(1)?;
    cluster.await_log(1, &["resigned"])?;
    cluster.await_registration(1, None)?;
    let after = cluster.tree_when_settled(1)?;
    assert_eq!(after.controller()?, successor);
    for (path, znode) in before.znodes.iter().filter(|(_, znode)| !znode.data.is_empty()) {
        assert_eq!(after.znode(path)?, znode, "{path} has changed");
    }
    Ok(())
}

/// Leaves controller 1's write of a new partition on its way, until the link is healed.
pub(crate) fn hold_up_a_write(cluster: &mut Cluster) -> Result<Proxy> {
    const NEW_PARTITION: &str = r#""1":["#;
    // Its session lives throughout, so only the fence can stop the write.
    cluster.use_long_sessions();
    let link = cluster.proxy_store(1)?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[2]])?;

    link.black_hole_at(NEW_PARTITION);
    let mut grow = cluster.clients().admin("topic alter --topic jobs --partitions 2");
    let mut client = Process::spawn(&mut grow)?;
    eventually("the write to be on its way", || same(&link.has_recorded(NEW_PARTITION), &true))?;
    // It would ask the next controller too.
    client.kill()?;
    Ok(link)
}

fn the_store_refuses_a_write_that_a_deposed_controller_sent_in_time(
    cluster: &mut Cluster,
) -> Result<()> {
    let link = hold_up_a_write(cluster)?;
    cluster.store.delete("/controller")?;
    assert_eq!(cluster.await_controller(2)?, 2);

    link.heal();
    cluster.await_log(1, &["resigned"])?;
    let tree = cluster.tree_when_settled(1)?;
    assert_eq!((tree.controller()?, tree.controller_epoch()?), (2, 2));
    assert!(tree.assignment(("jobs", 1)).is_err(), "the write has landed");
    Ok(())
}

fn a_restart_while_there_is_no_controller_counts_as_a_bounce(cluster: &mut Cluster) -> Result<()> {
    cluster.set_flags(9, &["--roles", "controller"])?;
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.set_flags(2, &["--roles", "broker"])?;
    cluster.form(&[9, 1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2], &[1]])?;
    let alone = ("jobs", 1);

    cluster.stop(9)?;
    cluster.kill(1)?;
    cluster.start(&[1])?;
    let tree = cluster.tree()?;
    tree.lacks("/controller")?;
    assert_eq!(tree.state(JOBS)?.leader, 1);

    cluster.start(&[9])?;
    cluster.await_state(JOBS, 2, &[1, 2])?;
    let state = cluster.tree_when_settled(2)?.state(alone)?;
    assert_eq!(state.leader, 1);
    assert!(state.leader_epoch > tree.state(alone)?.leader_epoch, "its old life is not fenced");
    Ok(())
}

fn only_the_controller_watches_brokers_and_topics(cluster: &mut Cluster) -> Result<()> {
    let (controller, bystander) = (cluster.proxy_store(1)?, cluster.proxy_store(2)?);
    controller.record();
    bystander.record();
    cluster.form(&[1, 2])?;
    // A node reads the registrations when it joins, so this one comes after.
    cluster.start(&[4711])?;
    cluster.await_registration(4711, None)?;
    cluster.create_topic("jobs", &[&[2, 4711]])?;
    cluster.stop(4711)?;
    cluster.tree_when_settled(1)?;

    // Both stores' protocols carry paths as plain text.
    assert!(bystander.has_recorded(r#""brokerid":1"#), "every node follows /controller");
    for path in ["/brokers/ids/4711", "/brokers/topics/jobs"] {
        assert!(controller.has_recorded(path), "the controller never heard of {path}");
        assert!(!bystander.has_recorded(path), "another node heard of {path}");
    }
    Ok(())
}
