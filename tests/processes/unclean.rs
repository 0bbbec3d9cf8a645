//! What happens when no in-sync replica is alive.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, NOBODY, same};

on_real_stores!(
    without_records_a_stale_replica_is_elected_and_that_is_not_quiet,
    a_node_warns_when_unclean_election_is_turned_on,
    with_unclean_election_off_the_partition_waits_for_its_in_sync_replica,
    an_unclean_election_can_be_asked_for,
    a_topics_own_setting_overrules_the_default_and_takes_effect_at_once,
    a_topics_setting_can_be_changed_by_command,
    a_cold_start_with_the_stalest_replica_first_elects_nobody_uncleanly,
    a_cold_start_holds_unclean_elections_back_only_for_a_while,
);

const UNCLEAN: &str = "unclean.leader.election.enable";

/// Leaves broker 2 as the whole ISR and dead, and broker 3 stale and alive.
fn strand(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2])?;
    cluster.kill(2)?;
    cluster.await_state(JOBS, NOBODY, &[2])?;
    // Until then its crash is a suspicion, which allows no unclean election whatever is set.
    cluster.await_tree("its session to end", |tree| same(&tree.sessions(2), &0))?;
    cluster.start(&[3])
}

fn assert_still_leaderless(cluster: &Cluster) -> Result<()> {
    let state = cluster.tree_when_settled(3)?.state(JOBS)?;
    assert_eq!((state.leader, state.isr), (NOBODY, vec![2]));
    Ok(())
}

fn await_unclean_election(cluster: &Cluster) -> Result<()> {
    let state = cluster.await_state(JOBS, 3, &[3])?;
    assert_eq!(state.unclean.epoch, Some(state.leader_epoch));
    cluster.await_log(cluster.tree()?.controller()?, &["WARN", "jobs-0", "unclean election"])
}

fn without_records_a_stale_replica_is_elected_and_that_is_not_quiet(
    cluster: &mut Cluster,
) -> Result<()> {
    strand(cluster)?;
    await_unclean_election(cluster)?;

    cluster.start(&[2])?;
    assert_eq!(cluster.await_health()?.state(JOBS)?.leader, 3);
    Ok(())
}

fn a_node_warns_when_unclean_election_is_turned_on(cluster: &mut Cluster) -> Result<()> {
    cluster.set(UNCLEAN, "true");
    cluster.form(&[1])?;
    cluster.await_log(1, &["WARN", "unclean leader election is on"])
}

fn with_unclean_election_off_the_partition_waits_for_its_in_sync_replica(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    strand(cluster)?;
    assert_still_leaderless(cluster)?;

    cluster.start(&[2])?;
    assert_eq!(cluster.await_state(JOBS, 2, &[2, 3])?.unclean.epoch, None);
    Ok(())
}

fn an_unclean_election_can_be_asked_for(cluster: &mut Cluster) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    strand(cluster)?;
    assert_still_leaderless(cluster)?;

    cluster.clients().regent("elect --election-type unclean --topic jobs --partition 0")?;
    assert_eq!(cluster.tree()?.state(JOBS)?.leader, 3, "the reply came before the write");
    await_unclean_election(cluster)
}

fn a_topics_own_setting_overrules_the_default_and_takes_effect_at_once(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.store.put_setting("jobs", UNCLEAN, "false")?;
    strand(cluster)?;
    assert_still_leaderless(cluster)?;

    cluster.store.put_setting("jobs", UNCLEAN, "true")?;
    await_unclean_election(cluster)
}

fn a_topics_setting_can_be_changed_by_command(cluster: &mut Cluster) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    strand(cluster)?;
    assert_still_leaderless(cluster)?;

    cluster.clients().regent(&format!("topic alter --topic jobs --config {UNCLEAN}=true"))?;
    assert_eq!(cluster.tree()?.json("/config/topics/jobs")?["config"][UNCLEAN], "true");
    await_unclean_election(cluster)
}

/// Leaves no node running, with broker 2 as the whole ISR and broker 3 stale.
fn go_dark(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[2, 3])?;
    cluster.create_topic("jobs", &[&[3, 2]])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2])?;
    cluster.kill(2)?;
    cluster.await_departure(2)
}

fn a_cold_start_with_the_stalest_replica_first_elects_nobody_uncleanly(
    cluster: &mut Cluster,
) -> Result<()> {
    go_dark(cluster)?;
    // The hold lasts for one session timeout.
    cluster.use_long_sessions();
    cluster.start(&[3])?;
    assert_still_leaderless(cluster)?;

    cluster.start(&[2])?;
    assert_eq!(cluster.await_state(JOBS, 2, &[2, 3])?.unclean.epoch, None);
    Ok(())
}

fn a_cold_start_holds_unclean_elections_back_only_for_a_while(cluster: &mut Cluster) -> Result<()> {
    go_dark(cluster)?;
    cluster.use_long_sessions();
    cluster.set("unclean.leader.election.hold.ms", "500");
    cluster.start(&[3])?;
    await_unclean_election(cluster)
}
