//! Deleting topics.

use anyhow::Result;
use integration_tests::{Cluster, JOBS};

on_real_stores!(
    a_marker_deletes_a_topic_and_its_name_can_be_used_again,
    a_deletion_waits_for_a_dead_replica_and_outlasts_its_controller,
    a_marker_for_an_unknown_topic_is_removed,
    with_deletion_off_the_topic_stays,
);

const MARKER: &str = "/admin/delete_topics/jobs";

/// Waits until the store and every node have forgotten the topic.
pub(crate) fn await_deletion(cluster: &Cluster) -> Result<()> {
    cluster.await_removal(MARKER)?;
    let tree = cluster.tree()?;
    tree.lacks("/brokers/topics/jobs")?;
    tree.lacks("/config/topics/jobs")?;
    cluster.await_agreement().map(drop)
}

fn a_marker_deletes_a_topic_and_its_name_can_be_used_again(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.store.put_setting("jobs", "retention.ms", "1000")?;
    cluster.create_topic("jobs", &[&[2, 3], &[3, 1]])?;
    let old_id = cluster.tree()?.topic_id("jobs")?;
    // The brokers now know a higher leader epoch than the next topic of this name starts with.
    cluster.stop(2)?;
    cluster.start(&[2])?;
    cluster.await_health()?;

    cluster.store.put(MARKER, "")?;
    await_deletion(cluster)?;

    cluster.create_topic("jobs", &[&[3, 2]])?;
    let tree = cluster.tree()?;
    assert_eq!(tree.state(JOBS)?.leader_epoch, 0);
    assert_ne!(tree.topic_id("jobs")?, old_id);
    // Only a broker that has taken up the new leadership lets a follower back in.
    cluster.stop(2)?;
    cluster.await_state(JOBS, 3, &[3])?;
    cluster.start(&[2])?;
    cluster.await_state(JOBS, 3, &[2, 3]).map(drop)
}

fn a_deletion_waits_for_a_dead_replica_and_outlasts_its_controller(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    cluster.stop(3)?;

    cluster.store.put(MARKER, "")?;
    cluster.await_agreement()?;
    cluster.tree_when_settled(2)?.znode("/brokers/topics/jobs")?;
    for flags in ["--replica-assignment 2", "--if-not-exists"] {
        let refusal = cluster.clients().refusal(&format!("topic create --topic jobs {flags}"))?;
        assert!(refusal.contains("still being deleted"), "{refusal}");
    }

    cluster.kill(1)?;
    cluster.await_controller(2)?;
    let tree = cluster.tree_when_settled(2)?;
    tree.znode("/brokers/topics/jobs")?;
    tree.znode(MARKER)?;

    cluster.start(&[3])?;
    await_deletion(cluster)
}

fn a_marker_for_an_unknown_topic_is_removed(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    cluster.store.put(MARKER, "")?;
    cluster.await_removal(MARKER)?;

    cluster.create_topic("jobs", &[&[1]])?;
    assert_eq!(cluster.tree_when_settled(1)?.state(JOBS)?.leader, 1);
    Ok(())
}

fn with_deletion_off_the_topic_stays(cluster: &mut Cluster) -> Result<()> {
    cluster.set("delete.topic.enable", "false");
    cluster.form(&[1])?;
    cluster.create_topic("jobs", &[&[1]])?;

    cluster.store.put(MARKER, "")?;
    cluster.await_removal(MARKER)?;
    let refusal = cluster.clients().refusal("topic delete --topic jobs")?;
    assert!(refusal.contains("delete.topic.enable"), "{refusal}");
    assert_eq!(cluster.tree_when_settled(1)?.state(JOBS)?.leader, 1);
    Ok(())
}
