//! A cluster that repairs and balances itself, and the commands that retire and stop its nodes.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use integration_tests::{
    Assignment, BYSTANDER, Cluster, Id, JOBS, Kind, Scrape, Tree, same, sorted,
};
use serde_json::{Value, json};
use test_servers::{PATIENCE, Process, eventually};

on_real_stores!(a_killed_node_is_repaired_after_a_delay_that_outlasts_the_controller);

/// Brokers with log folders, under a controller that is nothing else.
fn form(cluster: &mut Cluster, brokers: &[Id]) -> Result<()> {
    cluster.set_flags(BYSTANDER, &["--roles", "controller"])?;
    brokers.iter().try_for_each(|&id| cluster.set_flags(id, &["--roles", "broker"]))?;
    cluster.form_with_disks(brokers)
}

fn ask(cluster: &Cluster, line: &str) -> Result<Value> {
    Ok(cluster.clients().regent(&format!("{line} --format json"))?.parse()?)
}

fn replicas_on(tree: &Tree, id: Id) -> Result<usize> {
    let all: Vec<_> = tree.partitions().map(|it| tree.assignment(it)).collect::<Result<_>>()?;
    Ok(all.iter().filter(|it| it.replicas.contains(&id)).count())
}

fn check_factor(tree: &Tree, factor: usize) -> Result<()> {
    tree.check_in_sync()?;
    tree.partitions().try_for_each(|it| same(&tree.assignment(it)?.replicas.len(), &factor))
}

fn a_killed_node_is_repaired_after_a_delay_that_outlasts_the_controller(
    cluster: &mut Cluster,
) -> Result<()> {
    form(cluster, &[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2], &[3, 1], &[2, 3]])?;
    let records = cluster.clients().produce("jobs", 30)?;
    let absent_since = |cluster: &Cluster| {
        ask(cluster, "autopilot status")?["absent"][0]["since_ms"].as_u64().context("nobody")
    };
    cluster.kill(1)?;
    let since = eventually("the absence to be stored", || absent_since(cluster))?;
    let status = cluster.clients().unhealthy_status("")?;
    ensure!(status.contains("broker 1; its replicas are made again elsewhere in"), "{status}");

    cluster.stop(BYSTANDER)?;
    cluster.start(&[BYSTANDER])?;
    same(&absent_since(cluster)?, &since)?;
    same(&replicas_on(&cluster.tree()?, 1)?, &2)?;

    // Only the last controller has a short delay, so that no repair can come before a failover.
    cluster.set("auto.replica.repair.delay.ms", "3000");
    cluster.stop(BYSTANDER)?;
    cluster.start(&[BYSTANDER])?;
    cluster.await_tree("the repair", |tree| same(&replicas_on(tree, 1)?, &0))?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
    ensure!(now >= u128::from(since + 3000), "it has not waited");
    check_factor(&cluster.await_health()?, 2)?;
    cluster.clients().await_records("jobs", &records)?;
    same(&ask(cluster, "decommission --broker 1")?["result"], &"forgotten")
}

#[test]
fn a_repair_with_nowhere_to_go_says_so_until_a_node_comes() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.set("auto.replica.repair.delay.ms", "0");
        cluster.set_flags(1, Scrape::FLAGS)?;
        cluster.set_flags(3, &["--capacity", "250"])?;
        cluster.prepare_disks()?;
        cluster.form(&[1, 2])?;
        cluster.create_topic("jobs", &[&[1, 2]])?;
        cluster.stop(2)?;
        Scrape::await_values(|| cluster.log(1), 1, &[("unrepairable_partitions", 1)])?;
        let status = cluster.clients().unhealthy_status("")?;
        ensure!(status.contains("no broker is free to take a replica of 1 partition"), "{status}");

        cluster.start(&[3])?;
        cluster.await_state(JOBS, 1, &[1, 3])?;
        let registration = cluster.tree()?.json("/brokers/ids/3")?;
        same(&registration["regent"]["capacity"], &250)?;
        let at_rest = [("unrepairable_partitions", 0), ("automatic_moves", 0)];
        Scrape::await_values(|| cluster.log(1), 1, &at_rest)
    });
}

#[test]
fn a_new_node_gets_its_share_and_what_was_placed_by_hand_stays() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.set("auto.replica.balance.delay.ms", "200");
        form(cluster, &[1, 2])?;
        ask(cluster, "autopilot off --only balance")?;
        ask(cluster, "topic create --topic jobs --partitions 9 --replication-factor 1")?;
        ask(cluster, "topic create --topic pinned --replica-assignment 1,1,1")?;
        let records = cluster.clients().produce("jobs", 90)?;
        cluster.start(&[3])?;
        eventually("a preview", || {
            let preview = ask(cluster, "autopilot preview")?;
            ensure!(preview["copies"].as_u64() >= Some(3), "{preview}");
            Ok(())
        })?;
        same(&replicas_on(&cluster.tree()?, 3)?, &0)?;

        ask(cluster, "autopilot reset")?;
        cluster.await_tree("node 3 to have its share", |tree| {
            check_factor(tree, 1)?;
            ensure!(replicas_on(tree, 3)? >= 3, "it has too few");
            Ok(())
        })?;
        eventually("the end", || same(&ask(cluster, "autopilot preview")?["total"], &0))?;
        let tree = cluster.await_health()?;
        for index in 0..3 {
            same(&tree.assignment(("pinned", index))?, &Assignment::at_rest(&[1]))?;
        }
        let explained = cluster.clients().regent("explain --topic pinned --partition 0")?;
        ensure!(explained.contains("balancing leaves it alone"), "{explained}");
        cluster.clients().await_records("jobs", &records).map(drop)
    });
}

#[test]
fn only_one_of_three_nodes_gets_maintenance_and_its_grant_outlasts_the_controller() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.set_flags(8, &["--roles", "controller"])?;
        form(cluster, &[1, 2, 3])?;
        cluster.start(&[8])?;
        cluster.create_topic("jobs", &[&[1, 2, 3], &[2, 3, 1]])?;
        let enable = |id| format!("maintenance enable --broker {id} --timeout 5");
        let mut rivals = Vec::new();
        for id in [1, 2] {
            rivals.push((id, Process::spawn(&mut cluster.clients().admin(&enable(id)))?));
        }
        let mut granted = Vec::new();
        for (id, rival) in &mut rivals {
            granted.extend(rival.wait(PATIENCE)?.success().then_some(*id));
        }
        let [winner] = granted[..] else { anyhow::bail!("{granted:?} got maintenance") };
        let loser = 3 - winner;

        cluster.stop(BYSTANDER)?;
        cluster.await_controller(2)?;
        let listed = ask(cluster, "maintenance status")?["maintenance"].take();
        same(&listed.as_array().map(Vec::len), &Some(1))?;
        same(&[&listed[0]["broker"], &listed[0]["leaders"]], &[&json!(winner), &json!(0)])?;
        let refusal = cluster.clients().refusal(&enable(loser))?;
        ensure!(refusal.contains(&format!("maintenance of broker {winner}")), "{refusal}");

        ask(cluster, &format!("maintenance disable --broker {winner}"))?;
        ask(cluster, &format!("maintenance enable --broker {loser}")).map(drop)
    });
}

#[test]
fn a_live_node_and_a_dead_one_are_decommissioned_with_no_loss() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, &[1, 2, 3, 4])?;
        cluster.create_topic("jobs", &[&[1, 2], &[2, 3], &[4, 1]])?;
        let records = cluster.clients().produce("jobs", 30)?;
        for _ in 0..2 {
            let said = cluster.clients().regent("decommission --broker 1")?;
            ensure!(said.contains("can be stopped now"), "{said}");
            same(&replicas_on(&cluster.tree()?, 1)?, &0)?;
        }
        cluster.stop(1)?;
        cluster.await_health()?;

        cluster.kill_for_certain(2)?;
        for _ in 0..2 {
            let outcome = ask(cluster, "decommission --broker 2")?;
            same(&outcome, &json!({"broker": 2, "result": "forgotten", "lost": []}))?;
        }
        check_factor(&cluster.await_health()?, 2)?;
        same(&ask(cluster, "status")?["drained"], &json!([1]))?;
        let refusal = cluster.clients().refusal("decommission --broker 77")?;
        ensure!(refusal.contains("check its id"), "{refusal}");
        cluster.clients().await_records("jobs", &records).map(drop)
    });
}

#[test]
fn a_dead_nodes_only_copies_are_given_up_only_on_request() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, &[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[1]])?;
        cluster.create_topic("stale", &[&[1, 2]])?;
        let kept = cluster.write("stale")?;
        cluster.stop(2)?;
        cluster.write("stale")?;
        cluster.kill_for_certain(1)?;
        cluster.start(&[2])?;

        let refusal = cluster.clients().refusal("decommission --broker 1")?;
        ensure!(refusal.contains("jobs-0,stale-0; start it again, or add --accept"), "{refusal}");
        same(&cluster.tree()?.assignment(JOBS)?, &Assignment::at_rest(&[1]))?;
        same(&ask(cluster, "autopilot status")?["decommissioned"], &json!([]))?;
        ensure!(!cluster.clients().unhealthy_status("")?.contains("Drained"), "it is drained");

        let outcome = ask(cluster, "decommission --broker 1 --accept-data-loss")?;
        same(&outcome["lost"].as_array().map(Vec::len), &Some(2))?;
        let tree = cluster.await_health()?;
        same(&tree.assignment(JOBS)?.replicas.len(), &1)?;
        same(&sorted(&tree.assignment(("stale", 0))?.replicas), &[2, 3])?;
        cluster.clients().await_records("stale", &kept)?;
        cluster.write("jobs").map(drop)
    });
}

#[test]
fn dead_nodes_that_share_a_partition_are_decommissioned_together() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, &[1, 2, 3, 4])?;
        cluster.create_topic("jobs", &[&[3, 4]])?;
        cluster.kill_for_certain(4)?;
        cluster.kill_for_certain(3)?;

        let refusal = cluster.clients().refusal("decommission --broker 3 --broker 4")?;
        ensure!(refusal.contains("jobs-0; start it again, or add --accept"), "{refusal}");
        cluster.clients().regent("decommission --broker 3 --broker 4 --accept-data-loss")?;
        same(&sorted(&cluster.await_health()?.assignment(JOBS)?.replicas), &[1, 2])?;
        cluster.write("jobs").map(drop)
    });
}

#[test]
fn a_dead_node_without_records_is_decommissioned_with_no_flag() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.form(&[2, 1])?;
        cluster.create_topic("jobs", &[&[1]])?;
        cluster.stop(1)?;
        let outcome = ask(cluster, "decommission --broker 1")?;
        same(&outcome, &json!({"broker": 1, "result": "forgotten", "lost": []}))?;
        cluster.await_state(JOBS, 2, &[2]).map(drop)
    });
}

/// The command begins while the broker is still registered, and so with a drain that cannot end.
#[test]
fn decommissioning_a_node_that_has_just_crashed_does_not_wait_for_ever() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, &[1, 2])?;
        cluster.create_topic("jobs", &[&[1]])?;
        cluster.kill(1)?;
        let mut command = Process::spawn(&mut cluster.clients().admin("decommission --broker 1"))?;
        same(&command.wait(PATIENCE)?.code(), &Some(1))?;
        ensure!(command.log().contains("no leader without it for jobs-0"), "{}", command.log());
        same(&ask(cluster, "decommission --broker 1 --accept-data-loss")?["result"], &"forgotten")?;
        cluster.await_state(JOBS, 2, &[2]).map(drop)
    });
}

#[test]
fn the_replication_factor_goes_up_and_down_with_all_records() {
    Cluster::run(Kind::Etcd, |cluster| {
        form(cluster, &[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[1], &[2], &[3]])?;
        let records = cluster.clients().produce("jobs", 30)?;
        let alter = "topic alter --topic jobs --replication-factor";
        let refusal = cluster.clients().refusal(&format!("{alter} 4"))?;
        ensure!(refusal.contains("cannot have 4 replicas"), "{refusal}");

        let raised = ask(cluster, &format!("{alter} 3 --throttle 1000000 --wait"))?;
        same(&raised["progress"]["throttle"], &1_000_000)?;
        check_factor(&cluster.await_health()?, 3)?;
        ask(cluster, &format!("{alter} 2"))?;
        cluster.await_tree("two replicas each", |tree| check_factor(tree, 2))?;
        cluster.clients().await_records("jobs", &records).map(drop)
    });
}
