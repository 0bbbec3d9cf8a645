//! Giving records up takes an operator's word, and even then they stay on the disk.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use integration_tests::{Assignment, Cluster, JOBS, NOBODY, Plan, Record};

on_real_stores!(
    a_move_away_from_the_only_copy_waits_for_it_even_with_unclean_election_on,
    the_only_copy_is_kept_aside_when_an_operator_gives_it_up,
    what_an_unclean_election_cuts_is_kept_aside,
);

const UNCLEAN: &str = "unclean.leader.election.enable";
const ELECT: &str = "elect --election-type unclean --topic jobs --partition 0";
const PRECIOUS: &str = "the only copy of this record";

fn write_precious(cluster: &Cluster) -> Result<()> {
    cluster.await_agreement()?;
    cluster.clients().kcat_produce("-t jobs -X acks=all", PRECIOUS)
}

fn holds_precious(path: &Path) -> Result<bool> {
    if path.is_file() {
        return Ok(String::from_utf8_lossy(&fs::read(path)?).contains(PRECIOUS));
    }
    fs::read_dir(path)?.try_fold(false, |found, entry| Ok(found || holds_precious(&entry?.path())?))
}

/// Kills node 4, which has the only replica, and starts a move to node 1.
fn move_away_from_the_dead(cluster: &mut Cluster) -> Result<BTreeSet<Record>> {
    cluster.form_with_disks(&[1, 4])?;
    cluster.create_topic("jobs", &[&[4]])?;
    write_precious(cluster)?;
    let records = cluster.write("jobs")?;
    cluster.await_stored_commit(4, JOBS, 6)?;
    cluster.kill_for_certain(4)?;

    let plan = Plan::moving(JOBS, &[1])?;
    cluster.clients().regent(&format!("reassign execute {plan}"))?;
    cluster.check_leaderless()?;
    assert_eq!(cluster.tree()?.assignment(JOBS)?, Assignment::moving(&[1, 4], &[1], &[4]));
    Ok(records)
}

fn a_move_away_from_the_only_copy_waits_for_it_even_with_unclean_election_on(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(UNCLEAN, "true");
    let records = move_away_from_the_dead(cluster)?;

    cluster.start(&[4])?;
    cluster.await_assignment(JOBS, &Assignment::at_rest(&[1]))?;
    cluster.await_whole(&[1], &records)
}

fn the_only_copy_is_kept_aside_when_an_operator_gives_it_up(cluster: &mut Cluster) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    move_away_from_the_dead(cluster)?;
    cluster.clients().regent(ELECT)?;
    cluster.await_assignment(JOBS, &Assignment::at_rest(&[1]))?;

    cluster.start(&[4])?;
    let kept = cluster.await_kept_aside(4, &cluster.log_folder(4)?, ".removed")?;
    ensure!(holds_precious(&kept)?, "{} lacks the record", kept.display());

    // Nor does the next start tidy it away.
    cluster.stop(4)?;
    cluster.start(&[4])?;
    cluster.await_agreement()?;
    ensure!(holds_precious(&kept)?, "a restart has emptied {}", kept.display());
    Ok(())
}

fn what_an_unclean_election_cuts_is_kept_aside(cluster: &mut Cluster) -> Result<()> {
    cluster.set(UNCLEAN, "false");
    cluster.form_with_disks(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let mut records = cluster.write("jobs")?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    write_precious(cluster)?;
    cluster.await_stored_commit(1, JOBS, 6)?;
    cluster.kill(1)?;
    cluster.await_state(JOBS, NOBODY, &[1])?;

    cluster.start(&[2])?;
    cluster.check_leaderless()?;
    cluster.clients().regent(ELECT)?;
    cluster.await_state(JOBS, 2, &[2])?;
    records.extend(cluster.write("jobs")?);

    cluster.start(&[1])?;
    cluster.await_whole(&[1, 2], &records)?;
    let folder = cluster.replica_folder(1, JOBS)?;
    ensure!(holds_precious(&folder)?, "the record is gone from {}", folder.display());
    let kept = cluster.await_kept_aside(1, &folder, ".cut")?;
    ensure!(holds_precious(&kept)?, "{} lacks the record", kept.display());
    Ok(())
}
