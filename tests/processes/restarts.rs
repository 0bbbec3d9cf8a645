//! Crashes, restarts and full disks, in an order that tempts the controller to elect a stale log.

use anyhow::{Result, ensure};
use integration_tests::{BYSTANDER, Cluster, JOBS, NOBODY, Producer};

on_real_stores!(
    by_default_a_partition_waits_for_the_crashed_node_that_has_its_records,
    by_default_an_orderly_restart_of_every_node_loses_nothing,
    with_unclean_election_on_an_orderly_restart_of_every_node_loses_nothing,
    with_unclean_election_on_a_leader_whose_disk_is_full_is_waited_for,
);

const UNCLEAN: &str = "unclean.leader.election.enable";

fn by_default_a_partition_waits_for_the_crashed_node_that_has_its_records(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form_with_disks(&[1, 2])?;
    cluster.store.put_setting("careless", UNCLEAN, "true")?;
    cluster.create_topic("careless", &[&[1, 2]])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    cluster.kill(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    let records = cluster.write("jobs")?;
    cluster.kill_for_certain(1)?;

    // The other topic shows when nothing but the setting stands in the way of an election.
    cluster.start(&[2])?;
    cluster.await_state(("careless", 0), 2, &[2])?;
    cluster.check_leaderless()?;

    cluster.start(&[1])?;
    cluster.await_whole(&[1, 2], &records)
}

fn by_default_an_orderly_restart_of_every_node_loses_nothing(cluster: &mut Cluster) -> Result<()> {
    cluster.form_with_disks(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3]])?;
    let producer = Producer::start(&cluster.clients(), "jobs")?;
    producer.await_progress(1)?;
    cluster.stop(1)?;
    let mut records = cluster.write("jobs")?;
    cluster.stop(2)?;
    cluster.stop(3)?;

    cluster.start(&[1])?;
    cluster.check_leaderless()?;
    cluster.start(&[2, 3])?;
    producer.await_progress(1)?;
    records.extend(producer.finish()?);
    cluster.await_whole(&[1, 2, 3], &records)?;
    assert_eq!(cluster.tree()?.state(JOBS)?.unclean.epoch, None);
    Ok(())
}

fn with_unclean_election_on_an_orderly_restart_of_every_node_loses_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "true");
    // The last node then takes records alone.
    cluster.set("min.insync.replicas", "1");
    by_default_an_orderly_restart_of_every_node_loses_nothing(cluster)
}

fn with_unclean_election_on_a_leader_whose_disk_is_full_is_waited_for(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "true");
    cluster.form_with_disks(&[2])?;
    let mut leader = cluster.start_fillable(1)?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    cluster.await_state(JOBS, 1, &[1, 2])?;
    cluster.clients().kcat_produce("-t jobs -X acks=all", &"x".repeat(500_000))?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    let records = cluster.write("jobs")?;

    leader.fill_disk_at(&cluster.newest_segment(1, JOBS)?)?;
    let outcome = cluster.clients().kcat_produce("-t jobs -X acks=all -X retries=0", "refused\n");
    ensure!(outcome.is_err(), "the full disk took a record");
    cluster.await_state(JOBS, NOBODY, &[1])?;
    cluster.start(&[2])?;
    cluster.check_leaderless()?;

    // The operator makes room, and restarts it.
    leader.process().terminate()?;
    leader.process().wait(test_servers::PATIENCE)?;
    cluster.await_departure(1)?;
    assert_eq!(cluster.tree_when_settled(BYSTANDER)?.state(JOBS)?.leader, NOBODY);
    cluster.start(&[1])?;
    cluster.await_whole(&[1, 2], &records)
}
