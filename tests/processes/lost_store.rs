//! The store knows less than the nodes do: it is rolled back, wiped, or restored from a backup.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use integration_tests::{
    Assignment, BYSTANDER, Cluster, Id, JOBS, NOBODY, Record, Snapshot, Store, Tree, regent, same,
    sorted,
};
use test_servers::{Scratch, eventually, stdout_of};

on_real_stores!(
    a_store_rolled_back_under_a_running_controller_is_noted_as_restored,
    a_store_rolled_back_under_a_running_leader_loses_no_record,
    a_rolled_back_store_is_noticed_though_no_node_restarts,
    a_rolled_back_store_is_distrusted_even_after_every_node_has_restarted,
    a_lost_partition_and_the_one_added_in_its_place_do_not_pass_for_alike,
    running_nodes_refuse_a_new_empty_server,
    running_nodes_refuse_a_store_whose_every_key_is_deleted,
    a_restore_gives_a_partition_back_to_the_nodes_that_it_had_moved_to,
    a_restore_brings_back_topics_and_partitions_that_are_younger_than_the_backup,
);

/// What `regent store backup` wrote.
struct Backup(Scratch);

impl Backup {
    fn of(store: &Store) -> Result<Self> {
        let backup = Self(Scratch::new()?);
        backup.run("backup", store).map(|()| backup)
    }

    fn restore(&self, store: &Store) -> Result<()> {
        self.run("restore", store)
    }

    fn run(&self, verb: &str, store: &Store) -> Result<()> {
        let file = self.0.path().join("backup");
        stdout_of(regent().args(["store", verb, "--store", &store.url()]).arg(file)).map(drop)
    }
}

/// The snapshot has node 1 leading and in sync. It then goes, and node 2 takes records alone.
fn outrun_a_snapshot(
    cluster: &mut Cluster,
    take_out: fn(&mut Cluster, Id) -> Result<()>,
) -> Result<(Snapshot, BTreeSet<Record>)> {
    cluster.store.use_own_server()?;
    cluster.set("unclean.leader.election.enable", "false");
    cluster.set_flags(1, &["--roles", "broker"])?;
    cluster.set_flags(2, &["--roles", "broker"])?;
    cluster.form_with_disks(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let mut records = cluster.write("jobs")?;
    let snapshot = cluster.store.snapshot()?;
    take_out(cluster, 1)?;
    cluster.await_state(JOBS, 2, &[2])?;
    records.extend(cluster.write("jobs")?);
    Ok((snapshot, records))
}

fn a_store_rolled_back_under_a_running_controller_is_noted_as_restored(
    cluster: &mut Cluster,
) -> Result<()> {
    roll_back_and_start(cluster, &[1])
}

fn a_store_rolled_back_under_a_running_leader_loses_no_record(cluster: &mut Cluster) -> Result<()> {
    roll_back_and_start(cluster, &[1, BYSTANDER])
}

/// Node 2 keeps running throughout, and so does the controller unless it is among `ids`.
fn roll_back_and_start(cluster: &mut Cluster, ids: &[Id]) -> Result<()> {
    let (snapshot, records) = outrun_a_snapshot(cluster, Cluster::stop)?;
    if ids.contains(&BYSTANDER) {
        cluster.stop(BYSTANDER)?;
    }

    // Node 2 is slow to come back, so the stale node is the first that the controller can elect.
    cluster.pause(2)?;
    cluster.store.roll_back(&snapshot)?;
    cluster.start(ids)?;
    cluster.await_departure(2)?;
    cluster.await_agreement()?;
    cluster.resume(2)?;
    await_recovery(cluster, records)
}

fn a_rolled_back_store_is_noticed_though_no_node_restarts(cluster: &mut Cluster) -> Result<()> {
    let (snapshot, records) = outrun_a_snapshot(cluster, Cluster::pause)?;
    // A stamp follows new roles after a moment. One that is later than the state has done so.
    cluster.await_tree("node 2 to renew its stamp", |tree| {
        let state = tree.znode(&Tree::state_path(JOBS))?.modified;
        let stamp = tree.znode("/regent/stamps/2");
        ensure!(!stamp.is_ok_and(|stamp| stamp.modified < state), "it has not");
        Ok(())
    })?;

    cluster.store.roll_back(&snapshot)?;
    cluster.resume(1)?;
    await_recovery(cluster, records)
}

fn await_recovery(cluster: &Cluster, mut records: BTreeSet<Record>) -> Result<()> {
    // The snapshot itself shows both in sync, in the first epoch.
    cluster.await_tree("a later leader epoch with both in sync", |tree| {
        let state = tree.state(JOBS)?;
        ensure!(state.leader_epoch > 0 && state.leader != NOBODY, "it has {state:?}");
        same(&sorted(&state.isr), &[1, 2])
    })?;
    cluster.clients().await_records("jobs", &records)?;
    cluster.await_tree("the finding", |tree| tree.znode("/regent/restored").map(drop))?;
    cluster.await_whole(&[1, 2], &records)?;
    records.extend(cluster.write("jobs")?);
    cluster.await_whole(&[1, 2], &records)
}

fn a_rolled_back_store_is_distrusted_even_after_every_node_has_restarted(
    cluster: &mut Cluster,
) -> Result<()> {
    let (snapshot, records) = outrun_a_snapshot(cluster, Cluster::stop)?;
    cluster.stop(2)?;
    cluster.stop(BYSTANDER)?;
    cluster.store.roll_back(&snapshot)?;
    cluster.await_expiry("the snapshot's sessions to end", |tree| same(&tree.nodes(), &[0; 0]))?;

    cluster.start(&[1, BYSTANDER])?;
    cluster.check_leaderless()?;
    cluster.await_log(1, &["gone back in time"])?;
    cluster.tree()?.znode("/regent/restored")?;

    // By now the store has the stamps of these two, and only the stored finding is left.
    cluster.stop(1)?;
    cluster.stop(BYSTANDER)?;
    cluster.start(&[1, BYSTANDER])?;
    cluster.check_leaderless()?;

    cluster.start(&[2])?;
    cluster.await_whole(&[1, 2], &records)
}

fn a_lost_partition_and_the_one_added_in_its_place_do_not_pass_for_alike(
    cluster: &mut Cluster,
) -> Result<()> {
    let added = ("jobs", 1);
    let add_and_write = |cluster: &Cluster, id: Id, lines: &str| {
        let growth = format!("topic alter --topic jobs --partitions 2 --replica-assignment 2,{id}");
        cluster.clients().regent(&growth)?;
        cluster.await_state(added, id, &[id])?;
        cluster.await_agreement()?;
        cluster.clients().kcat_produce("-t jobs -p 1", lines)
    };
    cluster.store.use_own_server()?;
    cluster.form_with_disks(&[2])?;
    cluster.create_topic("jobs", &[&[2]])?;
    let snapshot = cluster.store.snapshot()?;
    add_and_write(cluster, 2, "a\nb\nc\n")?;
    cluster.kill(BYSTANDER)?;
    cluster.stop(2)?;

    // Node 1 is new, so it cannot tell that the store has gone back.
    cluster.store.roll_back(&snapshot)?;
    cluster.await_expiry("the snapshot's sessions to end", |tree| same(&tree.nodes(), &[0; 0]))?;
    cluster.start(&[1])?;
    add_and_write(cluster, 1, "d\n")?;
    cluster.stop(1)?;

    cluster.start(&[1, 2])?;
    eventually("the partition to stop", || {
        let explanation = cluster.clients().regent("explain --topic jobs --partition 1")?;
        ensure!(explanation.contains("diverged"), "{explanation}");
        Ok(())
    })
}

fn running_nodes_refuse_a_new_empty_server(cluster: &mut Cluster) -> Result<()> {
    cluster.store.use_own_server()?;
    outlive(cluster, Store::wipe)
}

fn running_nodes_refuse_a_store_whose_every_key_is_deleted(cluster: &mut Cluster) -> Result<()> {
    outlive(cluster, Store::delete_all)
}

fn outlive(cluster: &mut Cluster, wipe: fn(&mut Store) -> Result<()>) -> Result<()> {
    cluster.prepare_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let backup = Backup::of(&cluster.store)?;
    let records = cluster.write("jobs")?;

    wipe(&mut cluster.store)?;
    for id in [1, 2] {
        let has_refused =
            eventually(&format!("node {id} to refuse the store, or join it"), || {
                let has_refused = cluster.log(id).contains("this node's data belongs to cluster");
                let has_joined = cluster.store.read_unchecked()?.registration(id).is_ok();
                ensure!(has_refused || has_joined, "it has done neither");
                Ok(has_refused)
            })?;
        ensure!(has_refused, "node {id} has registered in the empty store");
        cluster.await_failure(id)?;
    }

    backup.restore(&cluster.store)?;
    cluster.start(&[1, 2])?;
    cluster.await_whole(&[1, 2], &records)
}

/// Stops all nodes, loses the store, restores it, and starts them in the order given.
fn restore(cluster: &mut Cluster, backup: &Backup, ids: &[Id]) -> Result<()> {
    ids.iter().try_for_each(|&id| cluster.stop(id))?;
    cluster.stop(BYSTANDER)?;
    cluster.store.delete_all()?;
    backup.restore(&cluster.store)?;
    cluster.start(&[BYSTANDER])?;
    cluster.start(ids)
}

fn a_restore_gives_a_partition_back_to_the_nodes_that_it_had_moved_to(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form_with_disks(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let mut records = cluster.write("jobs")?;
    let backup = Backup::of(&cluster.store)?;
    cluster.hand_to_first(&[(JOBS, &[3, 4])])?;
    records.extend(cluster.write("jobs")?);

    // The nodes that the backup names come first, and have nothing.
    restore(cluster, &backup, &[1, 2, 3, 4])?;
    cluster.clients().await_records("jobs", &records)?;
    cluster.await_tree("the partition to rest on its holders", |tree| {
        let found = tree.assignment(JOBS)?;
        same(
            &Assignment { replicas: sorted(&found.replicas), ..found },
            &Assignment::at_rest(&[3, 4]),
        )
    })?;
    cluster.await_whole(&[3, 4], &records)
}

fn a_restore_brings_back_topics_and_partitions_that_are_younger_than_the_backup(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form_with_disks(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let backup = Backup::of(&cluster.store)?;
    cluster.clients().regent("topic alter --topic jobs --partitions 2")?;
    cluster.create_topic("later", &[&[2, 1]])?;
    let (jobs, later) = (cluster.write("jobs")?, cluster.write("later")?);
    let old = cluster.tree()?;

    restore(cluster, &backup, &[1, 2])?;
    for partition in [("later", 0), ("jobs", 1)] {
        let holders = sorted(&old.assignment(partition)?.replicas);
        cluster.await_tree(&format!("{partition:?} to be back"), |tree| {
            same(&sorted(&tree.assignment(partition)?.replicas), &holders)
        })?;
    }
    assert_eq!(cluster.await_health()?.topic_id("later")?, old.topic_id("later")?);
    cluster.clients().await_records("jobs", &jobs)?;
    cluster.clients().await_records("later", &later).map(drop)
}
