//! A node returns with fewer records than it had, in a log folder that looks sound.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use integration_tests::{BYSTANDER, Cluster, FolderCopy, Id, JOBS, NOBODY, Record};
use test_servers::eventually;

on_real_stores!(
    a_superseded_folder_that_starts_first_does_not_lead,
    an_old_copy_of_a_folder_that_starts_last_does_not_lead,
    a_log_shortened_after_a_stop_that_starts_first_does_not_lead,
    a_log_shortened_after_a_stop_that_starts_last_does_not_lead,
    a_log_shortened_after_a_crash_that_starts_first_loses_nothing,
    a_log_shortened_after_a_crash_that_starts_last_loses_nothing,
    a_longer_log_that_comes_late_takes_over_from_a_leader_that_has_written_nothing,
    logs_that_have_diverged_stop_the_partition_until_an_operator_chooses,
    a_longer_log_that_is_moved_away_while_it_is_absent_is_kept_aside,
    records_that_were_overwritten_and_not_known_to_be_committed_are_kept_aside,
);

const REPORT_TIMEOUT: &str = "unclean.leader.election.report.timeout.ms";

/// Every acknowledged record is then on two nodes, and no election is meant to lose one.
fn form(cluster: &mut Cluster, replicas: &[Id]) -> Result<BTreeSet<Record>> {
    cluster.set("unclean.leader.election.enable", "false");
    cluster.set("min.insync.replicas", "2");
    cluster.form_with_disks(replicas)?;
    cluster.create_topic("jobs", &[replicas])?;
    cluster.write("jobs")
}

/// Stops node 2 and then node 1, which is left as the whole ISR.
fn stop_both(cluster: &mut Cluster) -> Result<()> {
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    cluster.stop(1)?;
    cluster.await_state(JOBS, NOBODY, &[1]).map(drop)
}

/// Kills both while there is no controller, so that both are in sync as far as anyone knows.
fn crash_both(cluster: &mut Cluster) -> Result<()> {
    cluster.stop(BYSTANDER)?;
    cluster.kill(1)?;
    cluster.kill(2)?;
    cluster.await_departure(1)?;
    cluster.await_departure(2)?;
    cluster.start(&[BYSTANDER])?;
    cluster.check_leaderless()
}

/// The controller has dealt with each node's return before the next one starts.
fn start_in_turn(cluster: &mut Cluster, ids: [Id; 2]) -> Result<()> {
    for id in ids {
        cluster.start(&[id])?;
        cluster.tree_when_settled(BYSTANDER)?;
    }
    Ok(())
}

fn a_superseded_folder_that_starts_first_does_not_lead(cluster: &mut Cluster) -> Result<()> {
    let mut records = form(cluster, &[1, 2])?;
    cluster.stop(1)?;
    let first = cluster.copy_log_folder(1)?;
    fs::remove_dir_all(cluster.log_folder(1)?)?;
    cluster.start(&[1])?;
    cluster.await_state(JOBS, 2, &[1, 2])?;
    records.extend(cluster.write("jobs")?);
    stop_both(cluster)?;

    cluster.put_back_log_folder(1, &first)?;
    cluster.start(&[1])?;
    cluster.check_leaderless()?;
    cluster.await_log(1, &["superseded"])?;
    cluster.start(&[2])?;
    cluster.await_whole(&[1, 2], &records)
}

fn an_old_copy_of_a_folder_that_starts_last_does_not_lead(cluster: &mut Cluster) -> Result<()> {
    let mut records = form_without_spare_controllers(cluster)?;
    cluster.stop(1)?;
    let old = cluster.copy_log_folder(1)?;
    cluster.start(&[1])?;
    cluster.await_state(JOBS, 2, &[1, 2])?;
    records.extend(cluster.write("jobs")?);
    stop_both(cluster)?;

    cluster.put_back_log_folder(1, &old)?;
    start_unseen(cluster, [2, 1])?;
    cluster.await_whole(&[1, 2], &records)?;
    cluster.await_log(1, &["superseded"])
}

fn form_without_spare_controllers(cluster: &mut Cluster) -> Result<BTreeSet<Record>> {
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.set_flags(2, &["--roles", "broker"])?;
    form(cluster, &[1, 2])
}

/// Starts both while there is no controller, which then has the choice between them.
fn start_unseen(cluster: &mut Cluster, ids: [Id; 2]) -> Result<()> {
    cluster.stop(BYSTANDER)?;
    cluster.start(&ids)?;
    cluster.start(&[BYSTANDER])
}

/// Takes both nodes down, and then the later half of the records from node 1. The cut falls between
/// two batches, so no checksum shows it.
fn shorten_after(
    cluster: &mut Cluster,
    take_down: fn(&mut Cluster) -> Result<()>,
    is_crash: bool,
) -> Result<BTreeSet<Record>> {
    let mut records = form_without_spare_controllers(cluster)?;
    let length = cluster.newest_segment(1, JOBS)?.metadata()?.len();
    records.extend(cluster.write("jobs")?);
    // A node that stops in order stores its high watermark first.
    if is_crash {
        cluster.await_stored_commit(1, JOBS, end_of(&records))?;
    }
    take_down(cluster)?;
    cluster.shorten_segment(1, JOBS, length).map(|()| records)
}

fn a_log_shortened_after_a_stop_that_starts_first_does_not_lead(
    cluster: &mut Cluster,
) -> Result<()> {
    let records = shorten_after(cluster, stop_both, false)?;
    cluster.start(&[1])?;
    cluster.check_leaderless()?;
    cluster.start(&[2])?;
    cluster.await_whole(&[1, 2], &records)
}

fn a_log_shortened_after_a_stop_that_starts_last_does_not_lead(
    cluster: &mut Cluster,
) -> Result<()> {
    let records = shorten_after(cluster, stop_both, false)?;
    start_unseen(cluster, [2, 1])?;
    cluster.await_whole(&[1, 2], &records)
}

fn a_log_shortened_after_a_crash_that_starts_first_loses_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    let records = shorten_after(cluster, crash_both, true)?;
    start_in_turn(cluster, [1, 2])?;
    cluster.await_whole(&[1, 2], &records)
}

fn a_log_shortened_after_a_crash_that_starts_last_loses_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    let records = shorten_after(cluster, crash_both, true)?;
    start_unseen(cluster, [2, 1])?;
    cluster.await_whole(&[1, 2], &records)
}

/// Has node 1 lead alone without the records that it and the absent node 2 committed last.
///
/// Its disk forgets every write but that of the stamp, so the node itself cannot tell.
fn lead_with_a_short_log(cluster: &mut Cluster) -> Result<BTreeSet<Record>> {
    let before = copy_while_running(cluster, 1)?;
    let mut forgotten = cluster.write("jobs")?;
    let committed = end_of(&forgotten);
    // A follower learns that a record is committed when it fetches the next.
    forgotten.extend(cluster.write("jobs")?);
    cluster.await_stored_commit(2, JOBS, committed)?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    cluster.kill(1)?;
    cluster.await_state(JOBS, NOBODY, &[1])?;

    let path = cluster.log_folder(1)?.join("stamp");
    let stamp = fs::read(&path);
    cluster.put_back_log_folder(1, &before)?;
    if let Ok(stamp) = stamp {
        fs::write(path, stamp)?;
    }
    cluster.start(&[1])?;
    cluster.await_state(JOBS, 1, &[1]).map(|_| forgotten)
}

fn end_of(records: &BTreeSet<Record>) -> u64 {
    records.last().map_or(0, |last| last.offset + 1)
}

fn copy_while_running(cluster: &Cluster, id: Id) -> Result<FolderCopy> {
    // A file may be renamed between being listed and being read.
    eventually("a copy of the folder", || cluster.copy_log_folder(id))
}

fn a_longer_log_that_comes_late_takes_over_from_a_leader_that_has_written_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(REPORT_TIMEOUT, "500");
    let mut records = form(cluster, &[1, 2])?;
    records.extend(lead_with_a_short_log(cluster)?);

    cluster.start(&[2])?;
    cluster.await_whole(&[1, 2], &records)
}

fn logs_that_have_diverged_stop_the_partition_until_an_operator_chooses(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(REPORT_TIMEOUT, "500");
    let common = form(cluster, &[1, 2, 3])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 1, &[1, 2])?;
    let on_one_side = lead_with_a_short_log(cluster)?;
    cluster.start(&[3])?;
    cluster.await_state(JOBS, 1, &[1, 3])?;
    let on_the_other = cluster.write("jobs")?;

    cluster.start(&[2])?;
    let state = cluster.await_tree("node 2's log to be judged", |tree| {
        let state = tree.state(JOBS)?;
        ensure!(state.leader != 1 || state.isr.contains(&2), "it has {state:?}");
        Ok(state)
    })?;
    assert_eq!(state.leader, NOBODY, "one side's committed records are dropped: {state:?}");
    cluster.check_leaderless()?;
    let explanation = cluster.clients().regent("explain --topic jobs --partition 0")?;
    assert!(explanation.contains("diverged"), "{explanation}");

    cluster.clients().regent("elect --election-type unclean --topic jobs --partition 0")?;
    cluster.await_whole(&[1, 2, 3], &common)?;
    let state = cluster.tree()?.state(JOBS)?;
    assert!(state.unclean.epoch.is_some(), "{state:?}");
    let (chosen, loser) = if state.leader == 2 { (on_one_side, 1) } else { (on_the_other, 2) };
    cluster.clients().await_records("jobs", &chosen)?;
    cluster.await_kept_aside(loser, &cluster.replica_folder(loser, JOBS)?, ".cut").map(drop)
}

fn a_longer_log_that_is_moved_away_while_it_is_absent_is_kept_aside(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(REPORT_TIMEOUT, "500");
    form(cluster, &[1, 2])?;
    lead_with_a_short_log(cluster)?;
    cluster.start(&[3])?;
    cluster.clients().regent("drain --broker 2 --execute")?;
    cluster.await_state(JOBS, 1, &[1, 3])?;

    cluster.start(&[2])?;
    cluster.await_kept_aside(2, &cluster.log_folder(2)?, ".removed").map(drop)
}

fn records_that_were_overwritten_and_not_known_to_be_committed_are_kept_aside(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.set(REPORT_TIMEOUT, "500");
    form(cluster, &[1, 2, 3])?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 1, &[1, 2])?;
    lead_with_a_short_log(cluster)?;
    cluster.start(&[3])?;
    cluster.await_state(JOBS, 1, &[1, 3])?;
    cluster.write("jobs")?;

    // As a power cut may, since that file is never synced.
    let folder = cluster.replica_folder(2, JOBS)?;
    fs::remove_file(folder.join("committed"))?;
    cluster.start(&[2])?;
    cluster.await_kept_aside(2, &folder, ".cut").map(drop)
}
