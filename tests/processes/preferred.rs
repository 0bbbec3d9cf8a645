//! Moving leadership back to the preferred replica.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, Partition, partition_list};

on_real_stores!(
    both_spellings_of_the_request_znode_are_served,
    a_request_that_cannot_be_served_is_removed,
    a_command_is_refused_until_the_preferred_replica_is_in_sync,
    leadership_moves_back_by_itself_when_that_is_switched_on,
);

const REQUESTS: [&str; 2] =
    ["/admin/preferred_replica_election", "/admin/preferred-replica-election"];
const SECOND: Partition = ("jobs", 1);

/// Has broker 3 lead two partitions that prefer broker 2, which is down.
fn depose(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3], &[2, 3]])?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 3, &[3])?;
    cluster.await_state(SECOND, 3, &[3]).map(drop)
}

fn both_spellings_of_the_request_znode_are_served(cluster: &mut Cluster) -> Result<()> {
    depose(cluster)?;
    cluster.start(&[2])?;
    cluster.await_health()?;

    for (request, partition) in REQUESTS.into_iter().zip([JOBS, SECOND]) {
        assert_eq!(cluster.tree()?.state(partition)?.leader, 3);
        cluster.store.put(request, partition_list(&[("unknown", 0), partition]))?;
        cluster.await_removal(request)?;
        assert_eq!(cluster.await_agreement()?.state(partition)?.leader, 2);
    }
    Ok(())
}

fn a_request_that_cannot_be_served_is_removed(cluster: &mut Cluster) -> Result<()> {
    depose(cluster)?;
    let contents = [partition_list(&[JOBS]).to_string(), "no json".to_owned()];
    for (request, content) in REQUESTS.into_iter().zip(contents) {
        // No other event must be needed to wake the controller.
        cluster.tree_when_settled(1)?;
        cluster.store.put(request, content)?;
        cluster.await_removal(request)?;
        cluster.await_log(1, &["WARN", request])?;
    }

    cluster.start(&[2])?;
    cluster.await_health()?;
    assert_eq!(cluster.tree_when_settled(1)?.state(JOBS)?.leader, 3);
    Ok(())
}

fn a_command_is_refused_until_the_preferred_replica_is_in_sync(
    cluster: &mut Cluster,
) -> Result<()> {
    const ELECT: &str = "elect --election-type preferred --topic jobs --partition 0";
    depose(cluster)?;
    let refusal = cluster.clients().refusal(ELECT)?;
    assert!(refusal.contains("jobs-0 is not alive and in sync"), "{refusal}");

    cluster.start(&[2])?;
    cluster.await_health()?;
    cluster.clients().regent(ELECT)?;
    let tree = cluster.tree()?;
    assert_eq!((tree.state(JOBS)?.leader, tree.state(SECOND)?.leader), (2, 3));
    Ok(())
}

fn leadership_moves_back_by_itself_when_that_is_switched_on(cluster: &mut Cluster) -> Result<()> {
    cluster.set("auto.leader.rebalance.enable", "true");
    cluster.set("leader.imbalance.check.interval.seconds", "1");
    depose(cluster)?;
    cluster.start(&[2])?;
    cluster.await_state(JOBS, 2, &[2, 3])?;
    cluster.await_state(SECOND, 2, &[2, 3])?;
    cluster.await_agreement().map(drop)
}
