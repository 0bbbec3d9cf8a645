//! The admin commands that need no fault, seen through each node's metadata.

use anyhow::Result;
use integration_tests::{Clients, Id, JOBS, Plan, Up, same, sorted};

on_every_store!(
    a_topic_is_created_grown_deleted_and_created_again,
    a_partition_is_moved_and_then_led_by_its_preferred_replica,
    a_refused_request_says_why_and_changes_nothing,
);

fn await_partition_count(clients: &Clients, count: usize) -> Result<()> {
    clients.await_metadata(
        &format!("{count} partitions with their preferred leaders"),
        |metadata| {
            let partitions = metadata.topic("jobs");
            partitions.iter().try_for_each(|roles| same(&roles.leader, &roles.replicas[0]))?;
            same(&partitions.len(), &count)
        },
    )
}

fn await_roles(clients: &Clients, leader: Id, replicas: &[Id]) -> Result<()> {
    clients.await_metadata(&format!("leader {leader} of {replicas:?}"), |metadata| {
        let roles = metadata.roles(JOBS)?;
        same(&(roles.leader, &roles.replicas[..]), &(leader, replicas))?;
        same(&sorted(&roles.isr), &sorted(replicas))
    })
}

fn a_topic_is_created_grown_deleted_and_created_again(Up { clients, .. }: &Up) -> Result<()> {
    clients.regent("topic create --topic jobs --partitions 2 --replication-factor 3")?;
    await_partition_count(clients, 2)?;
    assert!(clients.regent("topic list")?.contains("jobs"));

    clients.regent("topic alter --topic jobs --partitions 5")?;
    await_partition_count(clients, 5)?;

    clients.regent("topic delete --topic jobs")?;
    clients.regent("topic create --topic jobs --replica-assignment 3:1")?;
    await_partition_count(clients, 1)?;
    await_roles(clients, 3, &[3, 1])
}

fn a_partition_is_moved_and_then_led_by_its_preferred_replica(
    Up { clients, .. }: &Up,
) -> Result<()> {
    clients.regent("topic create --topic jobs --replica-assignment 1:2")?;
    let plan = Plan::moving(JOBS, &[3, 1])?;
    clients.regent(&format!("reassign execute {plan}"))?;
    await_roles(clients, 1, &[3, 1])?;
    clients.regent(&format!("reassign verify {plan}"))?;

    clients.regent("elect --election-type preferred --all-topic-partitions")?;
    await_roles(clients, 3, &[3, 1])
}

fn a_refused_request_says_why_and_changes_nothing(Up { clients, .. }: &Up) -> Result<()> {
    clients.regent("topic create --topic jobs --replica-assignment 1:2,2:3")?;
    let plan = Plan::moving(JOBS, &[7])?;
    let refusals = [
        ("topic create --topic jobs --replica-assignment 3", "exists already"),
        ("topic create --topic wide --partitions 1 --replication-factor 4", "replication factor"),
        ("topic alter --topic jobs --partitions 1", "at least 3"),
        ("topic alter --topic jobs --config min.insync.replicas=0", "min.insync.replicas"),
        ("topic delete --topic unknown", "does not exist"),
        (&format!("reassign execute {plan}"), "broker 7"),
    ];
    for (line, reason) in refusals {
        let refusal = clients.refusal(line)?;
        assert!(refusal.contains(reason), "`{line}` said: {refusal}");
    }

    await_partition_count(clients, 2)?;
    await_roles(clients, 1, &[1, 2])?;
    assert!(!clients.regent("topic list")?.contains("wide"));
    Ok(())
}
