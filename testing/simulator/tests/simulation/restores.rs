//! Races with a restore, and with the elections that follow it.

use anyhow::Result;
use simulator::World;

fn run(world: &mut World, commands: &str) -> Result<()> {
    world.run_all(commands.split("; "))
}

#[test]
fn a_node_that_starts_with_a_restore_either_keeps_it_out_or_is_kept_out() -> Result<()> {
    let mut before = World::new(0);
    run(&mut before, "node 1 role=broker; start 1; wait 100; backup; kill 1; lose-store; mend")?;
    // Only a new node can race: one that knows its cluster refuses an empty store.
    run(&mut before, "node 2 role=broker; start 2")?;
    let mut outcomes = Vec::new();
    for steps in 0..40 {
        let mut world = before.clone();
        world.take_transcript();
        run(&mut world, &format!("step {steps}; begin-restore; wait 1000"))?;
        let said = world.take_transcript().join("\n");
        outcomes
            .push((said.contains("node 2 exits"), said.contains("restore: the tree is in use")));
    }
    outcomes.dedup();
    assert_eq!(outcomes, [(true, false), (false, true)]);
    Ok(())
}

#[test]
fn the_elections_end_the_same_after_whichever_write_the_controller_dies() -> Result<()> {
    let mut before = World::new(0);
    run(
        &mut before,
        "set batch=9; node 1 role=broker; node 2 role=broker; node 8 role=controller; \
         node 9 role=controller; start 1 2 8 9; wait 200; create t 1:2,1:2,1:2,1:2,1:2,1:2,1:2,1:2; \
         wait 200; backup; kill 1; wait 200; write t-0; write t-7; wait 200; kill 2 8 9; lose-store; \
         restore 0; mend; start 8 9; wait 200",
    )?;
    let play = |first: &str| {
        let mut world = before.clone();
        // Each of the two controllers waits for a session timeout, for brokers that may yet start.
        run(&mut world, &format!("{first}; start 1 2; wait 8000"))?;
        let end = (world.summary(), world.term_writes() - before.term_writes());
        world.run("converge").map(|()| end)
    };
    let (undisturbed, writes) = play("wait 0")?;
    assert!(undisturbed.contains("t-7 replicas=1,2 leader=2 isr=1,2 acknowledged=1") && writes > 2);
    for write in 1..=writes {
        assert_eq!(play(&format!("kill-after-write {write}"))?.0, undisturbed, "after {write}");
    }
    Ok(())
}
