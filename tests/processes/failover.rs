//! Noticing a crash ahead of its session, and taking over from a standby's copy.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, NOBODY};

on_real_stores!(
    a_killed_broker_is_replaced_and_may_return_while_its_session_lasts,
    a_killed_controller_is_replaced_while_its_session_lasts,
    a_suspicion_allows_no_unclean_election,
    with_detection_off_a_crash_waits_for_its_session,
    a_standby_takes_over_with_its_copy_and_the_restarted_controller_stands_by,
);

const CONTROLLER_ONLY: &[&str] = &["--roles", "controller"];
const BROKER_ONLY: &[&str] = &["--roles", "broker"];

fn a_killed_broker_is_replaced_and_may_return_while_its_session_lasts(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;

    cluster.kill(2)?;
    cluster.await_state(JOBS, 3, &[3])?;
    cluster.start(&[2])?;
    cluster.await_state(JOBS, 3, &[2, 3])?;
    assert_eq!(cluster.tree()?.sessions(2), 2);
    Ok(())
}

fn a_killed_controller_is_replaced_while_its_session_lasts(cluster: &mut Cluster) -> Result<()> {
    cluster.use_long_sessions();
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3]])?;

    cluster.kill(1)?;
    assert_eq!(cluster.await_state(JOBS, 2, &[2, 3])?.controller_epoch, 2);
    assert_eq!(cluster.tree()?.sessions(1), 1);
    Ok(())
}

fn a_suspicion_allows_no_unclean_election(cluster: &mut Cluster) -> Result<()> {
    cluster.use_long_sessions();
    cluster.set("unclean.leader.election.hold.ms", "0");
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2])?;

    cluster.kill(2)?;
    cluster.await_state(JOBS, NOBODY, &[2])?;
    cluster.start(&[3])?;
    assert_eq!(cluster.tree_when_settled(3)?.state(JOBS)?.leader, NOBODY);
    Ok(())
}

fn with_detection_off_a_crash_waits_for_its_session(cluster: &mut Cluster) -> Result<()> {
    cluster.set("crash.detection.enable", "false");
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3]])?;

    cluster.kill(2)?;
    cluster.await_state(JOBS, 3, &[3])?;
    assert_eq!(cluster.tree()?.sessions(2), 0);
    Ok(())
}

fn a_standby_takes_over_with_its_copy_and_the_restarted_controller_stands_by(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    cluster.set("controller.standby.count", "1");
    for (id, flags) in
        [(8, CONTROLLER_ONLY), (9, CONTROLLER_ONLY), (1, BROKER_ONLY), (2, BROKER_ONLY)]
    {
        cluster.set_flags(id, flags)?;
    }
    cluster.form(&[8, 9, 1, 2])?;
    cluster.await_log(9, &["standing by"])?;
    cluster.create_topic("jobs", &[&[1, 2], &[2, 1]])?;

    cluster.kill(8)?;
    cluster.await_log(9, &["caught up on 3 nodes and 2 partitions"])?;
    cluster.kill(1)?;
    assert_eq!(cluster.await_state(JOBS, 2, &[2])?.controller_epoch, 2);

    cluster.start(&[8, 1])?;
    cluster.await_log(8, &["standing by with 2 partitions"])?;
    cluster.kill(9)?;
    cluster.await_log(8, &["caught up on 3 nodes and 2 partitions"])?;
    cluster.await_health().map(drop)
}
