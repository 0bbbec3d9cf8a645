//! Moving replicas, asked for by znode and by command.

use anyhow::Result;
use integration_tests::{Assignment, Cluster, Id, JOBS, Plan, move_list, same};
use serde_json::json;

use crate::deletion::await_deletion;

on_real_stores!(
    a_request_znode_adds_and_removes_replicas,
    a_move_by_znode_outlasts_its_controller,
    a_move_by_command_outlasts_its_controller,
    an_edit_to_the_pending_znode_replaces_the_move,
    a_second_command_replaces_the_move,
    cancelling_a_move_restores_the_replicas_and_clears_the_znode,
    bad_entries_are_dropped_while_good_ones_go_on,
    an_unreadable_request_is_removed_and_the_next_is_served,
    a_deletion_overrules_a_move,
);

const REQUEST: &str = "/admin/reassign_partitions";

fn ask_by_znode(cluster: &Cluster, target: &[Id]) -> Result<()> {
    cluster.store.put(REQUEST, move_list(&[(JOBS, target)]))
}

fn ask_by_command(cluster: &Cluster, target: &[Id]) -> Result<()> {
    let plan = Plan::moving(JOBS, target)?;
    cluster.clients().regent(&format!("reassign execute {plan}")).map(drop)
}

type Ask = fn(&Cluster, &[Id]) -> Result<()>;

/// Starts a move from brokers 2 and 3 to 4 and 3, which cannot end while broker 3 is down.
fn start_pending_move(cluster: &mut Cluster, ask: Ask) -> Result<()> {
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    cluster.stop(3)?;
    ask(cluster, &[4, 3])?;
    cluster.await_assignment(JOBS, &Assignment::moving(&[4, 3, 2], &[4], &[2]))?;
    cluster.await_state(JOBS, 2, &[2, 4]).map(drop)
}

fn await_end_of_move(cluster: &Cluster, target: &[Id]) -> Result<()> {
    cluster.await_assignment(JOBS, &Assignment::at_rest(target))?;
    cluster.await_state(JOBS, target[0], target)?;
    cluster.await_removal(REQUEST)?;
    cluster.await_agreement().map(drop)
}

fn a_request_znode_adds_and_removes_replicas(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let id = cluster.tree()?.topic_id("jobs")?;

    for target in [&[1, 2, 3][..], &[3], &[4, 2], &[1, 3]] {
        ask_by_znode(cluster, target)?;
        await_end_of_move(cluster, target)?;
    }
    assert_eq!(cluster.tree()?.topic_id("jobs")?, id);
    Ok(())
}

fn a_move_by_znode_outlasts_its_controller(cluster: &mut Cluster) -> Result<()> {
    a_move_outlasts_its_controller(cluster, ask_by_znode)
}

fn a_move_by_command_outlasts_its_controller(cluster: &mut Cluster) -> Result<()> {
    a_move_outlasts_its_controller(cluster, ask_by_command)
}

fn a_move_outlasts_its_controller(cluster: &mut Cluster, ask: Ask) -> Result<()> {
    start_pending_move(cluster, ask)?;
    cluster.kill(1)?;
    cluster.await_controller(2)?;
    assert_eq!(cluster.tree_when_settled(2)?.assignment(JOBS)?.adding, [4]);
    let listed = cluster.clients().regent("reassign list")?;
    assert!(listed.contains("jobs"), "{listed}");

    cluster.start(&[3])?;
    await_end_of_move(cluster, &[4, 3])
}

fn an_edit_to_the_pending_znode_replaces_the_move(cluster: &mut Cluster) -> Result<()> {
    a_move_is_replaced(cluster, ask_by_znode)
}

fn a_second_command_replaces_the_move(cluster: &mut Cluster) -> Result<()> {
    a_move_is_replaced(cluster, ask_by_command)
}

fn a_move_is_replaced(cluster: &mut Cluster, ask: Ask) -> Result<()> {
    start_pending_move(cluster, ask)?;
    ask(cluster, &[1, 3])?;
    cluster.await_assignment(JOBS, &Assignment::moving(&[1, 3, 2], &[1], &[2]))?;
    cluster.await_state(JOBS, 2, &[1, 2])?;

    cluster.start(&[3])?;
    await_end_of_move(cluster, &[1, 3])
}

fn cancelling_a_move_restores_the_replicas_and_clears_the_znode(
    cluster: &mut Cluster,
) -> Result<()> {
    start_pending_move(cluster, ask_by_znode)?;
    let plan = Plan::moving(JOBS, &[4, 3])?;
    cluster.clients().regent(&format!("reassign cancel {plan}"))?;
    // As in Kafka, the replicas keep the order that the move gave them.
    let restored = Assignment::at_rest(&[3, 2]);
    cluster.await_assignment(JOBS, &restored)?;
    cluster.await_state(JOBS, 2, &[2])?;
    cluster.await_removal(REQUEST)?;

    cluster.start(&[3])?;
    assert_eq!(cluster.await_health()?.assignment(JOBS)?, restored);
    Ok(())
}

fn bad_entries_are_dropped_while_good_ones_go_on(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[2, 3], &[1], &[1], &[1], &[1]])?;
    cluster.stop(3)?;

    let good = json!({"topic": "jobs", "partition": 0, "replicas": [4, 3]});
    let entries = json!([
        {"topic": "unknown", "partition": 0, "replicas": [2]},
        {"topic": "jobs", "partition": "1", "replicas": [2]},
        good,
        {"topic": "jobs", "partition": 2, "replicas": []},
        {"topic": "jobs", "partition": 3, "replicas": [2, 2]},
        {"topic": "jobs", "partition": 4, "replicas": [7]},
    ]);
    cluster.store.put(REQUEST, json!({"version": 1, "partitions": entries}))?;
    cluster.await_tree("only the good entry to be left", |tree| {
        same(&tree.json(REQUEST)?["partitions"], &json!([good]))
    })?;
    for reason in ["unknown-0", "entry 2", "entry 4", "entry 5", "jobs-4"] {
        cluster.await_log(1, &["WARN", "dropping", reason])?;
    }

    cluster.start(&[3])?;
    await_end_of_move(cluster, &[4, 3])?;
    let tree = cluster.tree()?;
    for number in 1..=4 {
        assert_eq!(tree.assignment(("jobs", number))?, Assignment::at_rest(&[1]));
    }
    Ok(())
}

fn an_unreadable_request_is_removed_and_the_next_is_served(cluster: &mut Cluster) -> Result<()> {
    cluster.store.put(REQUEST, "left for the first controller")?;
    cluster.form(&[1, 2])?;
    cluster.await_removal(REQUEST)?;
    cluster.await_log(1, &["WARN", REQUEST, "unreadable"])?;
    cluster.create_topic("jobs", &[&[1]])?;

    cluster.store.put(REQUEST, json!({"version": 1, "partitions": "all"}))?;
    cluster.await_removal(REQUEST)?;
    ask_by_znode(cluster, &[2])?;
    await_end_of_move(cluster, &[2])
}

fn a_deletion_overrules_a_move(cluster: &mut Cluster) -> Result<()> {
    start_pending_move(cluster, ask_by_znode)?;
    cluster.store.put("/admin/delete_topics/jobs", "")?;
    cluster.await_removal(REQUEST)?;

    cluster.start(&[3])?;
    await_deletion(cluster)
}
