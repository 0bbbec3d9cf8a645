//! A PostgreSQL standby becomes the primary under a running cluster.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use integration_tests::{Cluster, JOBS, NOBODY, Record, Store};

const STANDBY: usize = 1;
const RESTORED: &str = "/regent/restored";

/// Node 1 leads, and node 2 is in sync.
fn form() -> Result<(Cluster, BTreeSet<Record>)> {
    let mut cluster = Cluster::patient(Store::postgres_with_standbys(1)?);
    cluster.set("unclean.leader.election.enable", "false");
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.set_flags(2, &["--roles", "broker"])?;
    cluster.form_with_disks(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let records = cluster.write("jobs")?;
    Ok((cluster, records))
}

#[test]
fn a_postgres_switchover_is_no_rollback() -> Result<()> {
    let (mut cluster, mut records) = form()?;
    for heir in [STANDBY, 0] {
        cluster.store.switch_over(heir)?;
        cluster.store.rebuild_standbys()?;
        cluster.tree_when_settled(1)?.lacks(RESTORED)?;
        records.extend(cluster.write("jobs")?);
    }
    cluster.await_whole(&[1, 2], &records)?;
    cluster.check_nodes()
}

#[test]
fn a_postgres_standby_that_missed_an_election_is_promoted_and_no_record_is_lost() -> Result<()> {
    let (mut cluster, mut records) = form()?;
    cluster.store.hold_back(STANDBY)?;
    cluster.pause(1)?;
    let missed = cluster.await_state(JOBS, 2, &[2])?;
    records.extend(cluster.write("jobs")?);

    // The new primary has node 1 leading and in sync, and so does node 1 as it wakes.
    cluster.store.fail_over(STANDBY)?;
    cluster.resume(1)?;
    cluster.await_tree("the finding, and a leader", |tree| {
        let state = tree.znode(RESTORED).and_then(|_| tree.state(JOBS))?;
        let is_led = state.leader != NOBODY && state.leader_epoch > missed.leader_epoch;
        ensure!(is_led, "it has {state:?}");
        Ok(())
    })?;
    cluster.await_whole(&[1, 2], &records)?;

    cluster.store.rebuild_standbys()?;
    records.extend(cluster.write("jobs")?);
    for replicas in [&[1, 2], &[2, 1]] {
        cluster.hand_to_first(&[(JOBS, replicas)])?;
        cluster.await_whole(&[1, 2], &records)?;
    }
    cluster.check_nodes()
}
