//! A plan of several parts, whatever happens at each of its writes. The world checks at every step
//! that the cap holds, and that no move starts unless the whole plan is stored.

use anyhow::{Context, Result, ensure};
use simulator::World;

/// Small transactions, so that the plan needs several parts.
fn world(standbys: u16) -> Result<World> {
    let mut world = World::new(0);
    world.run(&format!("set bytes=2000 standbys={standbys}"))?;
    world.run_all(["node 8 role=controller", "node 9 role=controller", "start 9", "wait 100"])?;
    world.run_all((1..=4).map(|id| format!("node {id} role=broker")))?;
    world.run_all(["start 1 2 3 4 8", "wait 300"])?;
    world.run_all(["a", "b", "c", "d"].map(|topic| format!("create {topic} 1:2,1:2,2:1")))?;
    world.run_all(["wait 300", "write a-0", "write d-2", "wait 300"])?;
    Ok(world)
}

/// Runs `fault` before each write that `command` leads to, and requires the same end every time.
fn sweep(standbys: u16, command: &str, fault: impl Fn(&mut World) -> Result<()>) -> Result<String> {
    let mut calm = world(standbys)?;
    let mut forks = Vec::new();
    calm.run(command)?;
    for _ in 0..1000 {
        if forks.last().map(World::term_writes) != Some(calm.term_writes()) {
            forks.push(calm.clone());
        }
        calm.run("wait 1")?;
    }
    calm.run("converge")?;
    ensure!(forks.len() > 10, "only {} writes", forks.len());
    for (nth, mut fork) in forks.into_iter().enumerate() {
        fault(&mut fork)
            .and_then(|()| fork.run("converge"))
            .with_context(|| format!("at {nth}"))?;
        ensure!(fork.summary() == calm.summary(), "at {nth}:\n{}", fork.summary());
    }
    Ok(calm.summary())
}

#[test]
fn a_drain_ends_the_same_whichever_write_its_controller_dies_after() -> Result<()> {
    for standbys in [0, 1] {
        let end = sweep(standbys, "drain 2 1", |world| {
            world.run_all(["kill-after-write 1", "wait 1500"])
        })?;
        assert!(!end.contains("disk 1 ") && end.contains("disk 4 "), "{end}");
    }
    Ok(())
}

#[test]
fn a_rebalance_ends_the_same_whichever_write_has_an_unknown_outcome() -> Result<()> {
    for fault in ["lose-reply 9", "delay-write 9"] {
        let end = sweep(0, "rebalance 1", |world| world.run_all([fault, "wait 2500"]))?;
        for id in 1..=4 {
            assert_eq!(end.matches(&format!("leader={id} ")).count(), 3, "{end}");
        }
    }
    Ok(())
}

#[test]
fn half_a_plan_is_swept_away_if_nobody_asks_again() -> Result<()> {
    let mut world = world(0)?;
    let before = world.summary();
    world.take_transcript();
    // With no controller for this long, the client gives up.
    world.run_all(["kill 8", "kill-after-write 2", "drain 1 1", "wait 2000"])?;
    ensure!(world.summary().contains("a plan at stage Storing"), "{}", world.summary());
    world.run_all(["converge", "plan", "wait 10"])?;
    assert_eq!(world.summary(), before);
    assert_eq!(world.take_transcript().pop().as_deref(), Some("plan: none; drained []"));
    Ok(())
}

#[test]
fn moves_that_would_overfill_their_topics_znode_are_skipped_and_a_lower_cap_makes_them()
-> Result<()> {
    let mut world = World::new(0);
    world.run_all(["set bytes=1300 records=false", "start 1 2", "wait 300"])?;
    // The first that fits has little room for moves.
    world
        .run_all((1..100).rev().map(|count| format!("create t {}", vec!["1"; count].join(","))))?;
    world.run("wait 300")?;
    world.take_transcript();
    world.run_all(["drain 20 1", "converge"])?;
    let transcript = world.take_transcript().join("\n");
    assert!(transcript.contains("move of t-0: topic `t` would not fit"), "{transcript}");

    world.run_all(["drain 1 1", "converge"])?;
    assert!(!world.summary().contains("replicas=1"), "{}", world.summary());
    Ok(())
}

#[test]
fn more_requests_than_fill_a_round_can_overrule_a_plan() -> Result<()> {
    const TOPICS: usize = 105;
    const EACH: usize = 20;
    let mut world = World::new(0);
    world.run_all(["node 9 role=controller", "start 9", "wait 100", "start 1 2", "wait 100"])?;
    world.run_all((0..TOPICS).map(|nth| format!("create t{nth} {}", ["1"; EACH].join(","))))?;
    world.run_all(["wait 300", "stall 2", "drain 1 1", "wait 100"])?;
    let all: Vec<_> = (0..TOPICS * EACH).map(|n| format!("t{}-{}", n / EACH, n % EACH)).collect();
    world.run(&format!("move {} 1", all.join(",")))?;
    world.run("wait 200")?;
    assert!(!world.summary().contains("a plan at stage"), "the plan has not ended");
    Ok(())
}
