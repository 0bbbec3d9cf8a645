//! Topic znodes: growth, placement, hand edits and damage.

use std::collections::BTreeSet;

use anyhow::Result;
use integration_tests::{Assignment, Cluster, JOBS, Kind, same};
use serde_json::json;
use test_servers::eventually;

on_real_stores!(
    partitions_added_to_the_znode_get_leaders,
    a_hand_edit_of_a_partitions_replicas_is_undone,
    an_unreadable_topic_is_left_as_it_is_and_harms_no_other,
    replicas_are_spread_over_racks,
);

const PATH: &str = "/brokers/topics/jobs";

fn partitions_added_to_the_znode_get_leaders(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let before = cluster.tree()?;

    let mut znode = before.json(PATH)?;
    znode["partitions"]["1"] = json!([2, 3]);
    znode["partitions"]["2"] = json!([3, 1]);
    cluster.store.put(PATH, znode)?;
    cluster.await_state(("jobs", 1), 2, &[2, 3])?;
    cluster.await_state(("jobs", 2), 3, &[3, 1])?;

    let after = cluster.await_agreement()?;
    assert_eq!(after.state(JOBS)?, before.state(JOBS)?);
    assert_eq!(after.topic_id("jobs")?, before.topic_id("jobs")?);
    Ok(())
}

fn a_hand_edit_of_a_partitions_replicas_is_undone(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let before = cluster.tree()?;

    let mut znode = before.json(PATH)?;
    znode["partitions"]["0"] = json!([3]);
    znode["owner"] = json!("billing");
    cluster.store.put(PATH, znode)?;
    eventually("the edit to be undone", || {
        same(&cluster.store.read_unchecked()?.assignment(JOBS)?, &Assignment::at_rest(&[1, 2]))
    })?;

    let after = cluster.tree_when_settled(1)?;
    assert_eq!(after.state(JOBS)?, before.state(JOBS)?);
    assert_eq!(after.json(PATH)?["owner"], "billing", "a rewrite keeps unknown fields");
    Ok(())
}

fn an_unreadable_topic_is_left_as_it_is_and_harms_no_other(cluster: &mut Cluster) -> Result<()> {
    let damaged = [
        ("/brokers/topics/garbage", "no json"),
        ("/brokers/topics/mistyped", r#"{"version":1,"partitions":{"0":"1"}}"#),
    ];
    cluster.form(&[1, 2])?;
    for (path, data) in damaged {
        cluster.store.put(path, data)?;
        cluster.await_log(1, &["WARN", path])?;
    }
    cluster.create_topic("jobs", &[&[1, 2]])?;

    cluster.stop(1)?;
    cluster.await_state(JOBS, 2, &[2])?;
    let tree = cluster.tree_when_settled(2)?;
    for (path, data) in damaged {
        assert_eq!(tree.znode(path)?.data, data);
    }

    cluster.store.put_topic("garbage", &[&[2]])?;
    cluster.await_state(("garbage", 0), 2, &[2]).map(drop)
}

fn replicas_are_spread_over_racks(cluster: &mut Cluster) -> Result<()> {
    for id in 1..=4 {
        cluster.set_flags(id, if id <= 2 { &["--rack", "a"] } else { &["--rack", "b"] })?;
    }
    cluster.form(&[1, 2, 3, 4])?;
    cluster.clients().regent("topic create --topic jobs --partitions 8 --replication-factor 2")?;
    cluster.clients().regent("topic alter --topic jobs --partitions 16")?;

    let tree = cluster.await_health()?;
    assert_eq!(tree.partitions().count(), 16);
    let mut leaders = BTreeSet::new();
    for partition in tree.partitions() {
        let replicas = tree.assignment(partition)?.replicas;
        assert_eq!(replicas.iter().filter(|&&id| id <= 2).count(), 1, "{replicas:?} share a rack");
        leaders.insert(replicas[0]);
    }
    assert_eq!(leaders.len(), 4);
    Ok(())
}

/// Only etcd lets a znode be deleted from above its children.
#[test]
fn a_new_topic_inherits_no_orphan_state_on_etcd() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.form(&[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[2, 3]])?;
        let old_id = cluster.tree()?.topic_id("jobs")?;
        cluster.stop(2)?;
        cluster.await_state(JOBS, 3, &[3])?;

        cluster.store.delete(PATH)?;
        cluster.await_agreement()?;
        cluster.create_topic("jobs", &[&[1, 3]])?;

        let tree = cluster.tree()?;
        let state = tree.state(JOBS)?;
        assert_eq!((state.leader, state.isr, state.leader_epoch), (1, vec![1, 3], 0));
        assert_ne!(tree.topic_id("jobs")?, old_id);
        Ok(())
    });
}
