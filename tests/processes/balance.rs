//! Plans that the controller carries out.

use anyhow::{Result, ensure};
use integration_tests::{Assignment, Cluster, JOBS, same};
use test_servers::{PATIENCE, Process};

on_real_stores!(a_drain_outlasts_its_controller_and_loses_no_record);

fn a_drain_outlasts_its_controller_and_loses_no_record(cluster: &mut Cluster) -> Result<()> {
    cluster.use_disks()?;
    cluster.use_long_sessions();
    cluster.set_flags(1, &["--roles", "controller"])?;
    cluster.set_flags(4, &["--roles", "broker"])?;
    cluster.form(&[1, 2, 3, 4])?;
    cluster.create_topic("jobs", &[&[2, 3], &[2, 3], &[3, 2], &[2, 3]])?;
    let records = cluster.clients().produce("jobs", 40)?;

    // Broker 4 stays registered, and never catches up.
    cluster.pause(4)?;
    let drain = "drain --broker 2 --execute --max-moves-per-broker 1";
    let mut command = Process::spawn(&mut cluster.clients().admin(drain))?;
    cluster.await_tree("the first move", |tree| same(&tree.assignment(JOBS)?.adding, &[4]))?;
    cluster.kill(1)?;
    cluster.await_controller(2)?;
    let listed = cluster.clients().regent("reassign list")?;
    ensure!(listed.contains("running: 0 of 4 moves done, 1 in flight"), "{listed}");
    same(&cluster.tree()?.assignment(("jobs", 1))?, &Assignment::at_rest(&[2, 3]))?;

    cluster.resume(4)?;
    ensure!(command.wait(PATIENCE)?.success(), "{}", command.log());
    ensure!(command.log().contains("finished: 4 of 4 moves done"), "{}", command.log());
    let tree = cluster.await_health()?;
    for partition in tree.partitions() {
        let replicas = tree.assignment(partition)?.replicas;
        ensure!(!replicas.contains(&2), "{partition:?} is still on {replicas:?}");
        same(&tree.state(partition)?.leader, &replicas[0])?;
    }
    cluster.clients().await_records("jobs", &records)?;
    cluster.await_removal("/regent/plan_parts/0")?;
    let refusal = cluster.clients().refusal("topic create --topic new --replica-assignment 2")?;
    ensure!(refusal.contains("which is drained"), "{refusal}");
    Ok(())
}
