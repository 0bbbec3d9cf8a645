//! A large event costs in proportion to what it changes. Work is counted here, never timed.

use anyhow::Result;
use simulator::World;

const MOVES: &str = "/admin/reassign_partitions";

/// The world's own checks take time with the square of a topic's size.
const PER_TOPIC: usize = 4;

/// Three brokers, and topics `t0`, `t1`, … whose partitions all have the same replicas.
fn world(settings: &str, partitions: usize, replicas: &str) -> Result<World> {
    let mut world = World::new(0);
    world.run_all([settings, "node 9 role=controller", "start 9", "wait 100", "start 1 2 3"])?;
    world.run("wait 100")?;
    let layout = [replicas; PER_TOPIC].join(",");
    world.run_all((0..partitions / PER_TOPIC).map(|nth| format!("create t{nth} {layout}")))?;
    world.run("wait 1000")?;
    world.take_transcript();
    Ok(world)
}

#[test]
fn a_large_move_is_not_rewritten_for_each_partition_that_ends() -> Result<()> {
    const PARTITIONS: usize = 40;
    let mut world = world("set records=true", PARTITIONS, "1")?;
    // Each goes to a broker of its own, so that the moves can end one by one.
    let target = |nth| 10 + nth;
    world.run_all((0..PARTITIONS).map(|nth| format!("start {}", target(nth))))?;
    world.run("wait 100")?;
    world.run_all((0..PARTITIONS).map(|nth| format!("stall {}", target(nth))))?;
    let entry = |nth| {
        let (topic, number, to) = (nth / PER_TOPIC, nth % PER_TOPIC, target(nth));
        format!(r#"{{"topic":"t{topic}","partition":{number},"replicas":[{to}]}}"#)
    };
    let request: Vec<_> = (0..PARTITIONS).map(entry).collect();
    let request = format!(r#"{{"partitions":[{}]}}"#, request.join(","));
    world.run_all([&format!("put {MOVES} {request}"), "wait 100"])?;

    // No write takes less than a millisecond, so this sees each.
    let mut contents = Vec::new();
    for millisecond in 0..1200 {
        if millisecond % 20 == 0 && millisecond / 20 < PARTITIONS {
            world.run(&format!("unstall {}", target(millisecond / 20)))?;
        }
        world.run_all(["wait 1", &format!("get {MOVES}")])?;
        contents.extend(world.take_transcript().pop());
        contents.dedup();
    }
    assert_eq!(contents.last(), Some(&format!("{MOVES} holds nothing")));
    assert!(!world.summary().contains("leader=1 "));
    assert!(contents.len() > 3, "the moves ended all at once, which proves nothing");
    let written: usize = contents.iter().map(String::len).sum();
    // A rewrite for each would make it 20 times the request.
    assert!(written < 6 * request.len(), "{written} bytes for a request of {}", request.len());
    Ok(())
}

#[test]
fn a_node_that_rejoins_thousands_of_isrs_is_no_flood_and_delays_no_election() -> Result<()> {
    // More than a node looks at in one step.
    const PARTITIONS: u16 = 4400;
    let mut world = world("set records=false", PARTITIONS.into(), "1:2")?;
    world.run_all(["create u 3:1", "kill 2", "wait 1000"])?;
    let (writes, steps) = (world.term_writes(), world.coverage().steps);
    let in_sync = |world: &World| world.summary().matches("replicas=1,2 leader=1 isr=1,2").count();

    world.run("start 2")?;
    while world.term_writes() == writes && world.coverage().steps < steps + u64::from(PARTITIONS) {
        world.run("wait 1")?;
    }
    world.run_all(["kill 3", "wait 20"])?;
    assert!(world.summary().contains("u-0 replicas=3,1 leader=1 isr=1"));

    world.run("wait 200")?;
    assert_eq!(in_sync(&world), usize::from(PARTITIONS));
    // Each message that is delivered is a step.
    let (writes, steps) = (world.term_writes() - writes, world.coverage().steps - steps);
    assert!(writes < u64::from(PARTITIONS / 20), "{writes} transactions");
    assert!(steps < u64::from(PARTITIONS / 2), "{steps} steps");
    Ok(())
}
