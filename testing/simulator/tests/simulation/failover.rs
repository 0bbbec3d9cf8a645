//! Each duty that takes several steps ends the same, after whichever write its controller dies.

use anyhow::{Context, Result};
use simulator::World;

/// Controllers hold no replicas here, so that killing one changes nothing else. Transactions are
/// tiny, so that each plan spans many. The brake is off, or it would push the set-up into the duty.
const CLUSTER: &str = "set batch=9 brake=0; node 1 role=broker; node 2 role=broker; node 3 role=broker; \
    node 4 role=broker; node 8 role=controller; node 9 role=controller; start 1 2 3 4 8 9; wait 200; \
    create t 1:2:3,2:3:1,3:1:2,1:3:2,2:1:3,3:2:1,1:2:3,2:3:1,3:1:2; wait 200; write t-0; write t-8; wait 500";
/// Long enough for the znodes to catch up with the deltas, also under a successor.
const UNTIL_CHECKPOINTED: &str = "wait 14000";
const ALL: &str = "t-0,t-1,t-2,t-3,t-4,t-5,t-6,t-7,t-8";

fn play(before: &World, duty: &str, kill_after: Option<u64>) -> Result<(String, u64)> {
    let mut world = before.clone();
    world.run_all(kill_after.map(|write| format!("kill-after-write {write}")))?;
    world.run_all(duty.split("; ").chain([UNTIL_CHECKPOINTED]))?;
    let (summary, writes) = (world.summary(), world.term_writes() - before.term_writes());
    world.run("converge")?;
    Ok((summary, writes))
}

/// Gives the end state, which is the same with deltas for all changes, for some, and for none.
fn survives_every_failover(given: &str, duty: &str) -> Result<String> {
    let plain = survives_with("set deltas=unset", given, duty)?;
    for settings in ["set deltas=1", "set deltas=3 standbys=1"] {
        let end = survives_with(settings, given, duty).context(settings)?;
        assert_eq!(end, plain, "after `{settings}`");
    }
    Ok(plain)
}

fn survives_with(settings: &str, given: &str, duty: &str) -> Result<String> {
    let mut before = World::new(0);
    before.run(settings)?;
    before.run_all(
        CLUSTER
            .split("; ")
            .chain(given.split("; ").filter(|it| !it.is_empty()))
            .chain(["wait 500"]),
    )?;
    let (undisturbed, writes) = play(&before, duty, None)?;
    assert!(writes > 1, "`{duty}` takes {writes} writes, so it proves nothing");
    for write in 1..=writes {
        let (end, _) = play(&before, duty, Some(write))
            .with_context(|| format!("killed after write {write}"))?;
        assert_eq!(end, undisturbed, "the controller was killed after write {write} of {writes}");
    }
    Ok(undisturbed)
}

fn request(partitions: std::ops::Range<u8>, extra: &str) -> String {
    let entries: Vec<_> =
        partitions.map(|it| format!(r#"{{"topic":"t","partition":{it}{extra}}}"#)).collect();
    format!(r#"{{"version":1,"partitions":[{}]}}"#, entries.join(","))
}

#[test]
fn creating_a_topic() -> Result<()> {
    let end = survives_every_failover(
        "",
        "create u 1:2,2:3,3:4,4:1,1:3,2:4,3:1,4:2 min.insync.replicas=2",
    )?;
    assert!(end.contains("u-7 replicas=4,2 leader=4 isr=2,4"), "{end}");
    Ok(())
}

#[test]
fn taking_in_a_hand_made_topic() -> Result<()> {
    let end = survives_every_failover(
        "",
        r#"put /brokers/topics/u {"partitions":{"0":[4,1],"1":[2,4]}}"#,
    )?;
    assert!(end.contains("u-1 replicas=2,4 leader=2 isr=2,4"), "{end}");
    Ok(())
}

#[test]
fn adding_partitions() -> Result<()> {
    let end = survives_every_failover("", "grow t 11 4:1:2,2:4:3")?;
    assert!(end.contains("t-10 replicas=2,4,3 leader=2 isr=2,3,4"), "{end}");
    Ok(())
}

#[test]
fn a_brokers_death() -> Result<()> {
    let end = survives_every_failover("", "kill 1")?;
    assert!(end.contains("t-3 replicas=1,3,2 leader=3 isr=2,3"), "{end}");
    Ok(())
}

#[test]
fn a_controlled_shutdown() -> Result<()> {
    let end = survives_every_failover("", "leave 1")?;
    assert!(end.contains("t-3 replicas=1,3,2 leader=3 isr=2,3"), "{end}");
    // The mark stays until the broker is back.
    let pending: Vec<_> = end.lines().filter(|line| line.starts_with("pending")).collect();
    assert_eq!(pending, ["pending /regent/leaving/1"]);
    Ok(())
}

#[test]
fn deleting_a_topic() -> Result<()> {
    assert_eq!(survives_every_failover("", "delete t")?, "");
    Ok(())
}

#[test]
fn deleting_a_topic_with_a_dead_replica() -> Result<()> {
    assert_eq!(
        survives_every_failover("kill 2", "put /admin/delete_topics/t; wait 1000; start 2")?,
        ""
    );
    Ok(())
}

#[test]
fn moving_replicas_by_request() -> Result<()> {
    let end = survives_every_failover("", &format!("move {ALL} 4:3"))?;
    assert!(
        end.contains("t-0 replicas=4,3 leader=4 isr=3,4 acknowledged=1") && !end.contains("disk 1"),
        "{end}"
    );
    Ok(())
}

#[test]
fn moving_replicas_by_znode() -> Result<()> {
    let duty = format!("put /admin/reassign_partitions {}", request(0..9, r#","replicas":[4,3]"#));
    let end = survives_every_failover("", &duty)?;
    assert!(end.contains("t-1 replicas=4,3 leader=4 isr=3,4") && !end.contains("pending"), "{end}");
    Ok(())
}

#[test]
fn replacing_a_move() -> Result<()> {
    let end = survives_every_failover(
        &format!("stall 4; move {ALL} 4:1"),
        &format!("move {ALL} 3:2; wait 1000; unstall 4"),
    )?;
    assert!(
        end.contains("t-0 replicas=3,2 leader=3")
            && !end.contains("disk 1")
            && !end.contains("disk 4"),
        "{end}"
    );
    Ok(())
}

#[test]
fn cancelling_a_move_that_a_znode_asked_for() -> Result<()> {
    let given = format!(
        "stall 4; put /admin/reassign_partitions {}",
        request(0..9, r#","replicas":[4,3]"#)
    );
    let end = survives_every_failover(&given, &format!("cancel {ALL}; wait 1000; unstall 4"))?;
    assert!(
        end.contains("t-0 replicas=3,1,2 leader=1")
            && !end.contains("pending")
            && !end.contains("disk 4"),
        "{end}"
    );
    Ok(())
}

#[test]
fn preferred_elections() -> Result<()> {
    let duty = format!("put /admin/preferred_replica_election {}", request(0..9, ""));
    let end = survives_every_failover(
        "kill 1; wait 100; start 1; wait 500; kill 2; wait 100; start 2",
        &duty,
    )?;
    assert!(end.contains("t-4 replicas=2,1,3 leader=2") && !end.contains("pending"), "{end}");
    Ok(())
}

#[test]
fn changing_the_minimum_isr() -> Result<()> {
    let end = survives_every_failover("", "config t min.insync.replicas=3; wait 500; kill 3")?;
    assert!(end.contains("t-0 replicas=1,2,3 leader=1 isr=1,2 eligible=3"), "{end}");
    Ok(())
}

#[test]
fn electing_the_longest_log() -> Result<()> {
    let given = "create u 1:2:3; wait 100; stall 2; write u-0; wait 3500; stall 3; write u-0; wait 3500; \
        kill 2 3; wait 100; kill 1; wait 100; config u unclean.leader.election.enable=false; wait 100; \
        start 2 3; wait 100; stall 2 3";
    let end = survives_every_failover(given, "elect unclean u-0; wait 100; unstall 2 3")?;
    assert!(end.contains("u-0 replicas=1,2,3 leader=3"), "{end}");
    Ok(())
}

#[test]
fn handing_over_an_exclusive_partition() -> Result<()> {
    let end =
        survives_every_failover("create x 1:2 exclusive.leadership.enable=true", "move x-0 3:2")?;
    assert!(end.contains("x-0 replicas=3,2 leader=3 isr=2,3"), "{end}");
    Ok(())
}
