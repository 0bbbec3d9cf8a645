//! Who leads a partition as brokers come and go.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, NOBODY};

on_real_stores!(
    a_topic_written_by_hand_gets_leaders,
    a_killed_leader_gives_way_to_its_first_live_in_sync_replica_and_rejoins,
    a_partition_with_no_live_replica_gets_a_leader_when_one_starts,
    the_last_in_sync_replica_leads_again_when_it_returns,
);

fn a_topic_written_by_hand_gets_leaders(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.store.put_topic("jobs", &[&[2, 3, 1], &[3, 1], &[7, 1, 2]])?;

    let tree = cluster.await_agreement()?;
    for (number, isr) in [&[2, 3, 1][..], &[3, 1], &[1, 2]].into_iter().enumerate() {
        let state = tree.state(("jobs", number))?;
        assert_eq!((state.leader, &state.isr[..]), (isr[0], isr));
        assert_eq!((state.leader_epoch, state.controller_epoch), (0, 1));
    }
    Ok(())
}

fn a_killed_leader_gives_way_to_its_first_live_in_sync_replica_and_rejoins(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[2, 3, 4, 1]])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2, 4, 1])?;

    // Broker 3 comes next and is alive, but the dead leader cannot take it into the ISR.
    cluster.kill(2)?;
    cluster.start(&[3])?;
    cluster.await_state(JOBS, 4, &[3, 4, 1])?;
    cluster.await_agreement()?;

    cluster.start(&[2])?;
    let state = cluster.await_health()?.state(JOBS)?;
    assert_eq!((state.leader, state.unclean.epoch), (4, None));
    Ok(())
}

fn a_partition_with_no_live_replica_gets_a_leader_when_one_starts(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1])?;
    cluster.store.put_topic("jobs", &[&[2, 3], &[1]])?;
    cluster.await_state(("jobs", 1), 1, &[1])?;
    cluster.tree()?.lacks("/brokers/topics/jobs/partitions/0/state")?;

    cluster.start(&[3])?;
    assert_eq!(cluster.await_state(JOBS, 3, &[3])?.unclean.epoch, None);
    Ok(())
}

fn the_last_in_sync_replica_leads_again_when_it_returns(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[2]])?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, NOBODY, &[2])?;
    cluster.await_agreement()?;

    cluster.start(&[2])?;
    assert_eq!(cluster.await_state(JOBS, 2, &[2])?.unclean.epoch, None);
    Ok(())
}
