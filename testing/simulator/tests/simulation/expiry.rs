//! Sessions that end one after another, at each step of the recovery from the one before.

use anyhow::{Context, Result};
use simulator::World;

/// Ends node 1's session, and runs until the node knows it. False if it had none.
fn expire(world: &mut World) -> Result<bool> {
    world.take_transcript();
    world.run("expire 1")?;
    for _ in 0..2000 {
        world.run("wait 1")?;
        if world.take_transcript().iter().any(|line| line == "node 1 has lost its session") {
            return Ok(true);
        }
    }
    Ok(false)
}

#[test]
fn work_for_an_ended_session_is_dropped_however_soon_the_next_one_ends() -> Result<()> {
    let mut before = World::new(0);
    before.run_all(["start 1", "wait 100", "start 2", "wait 100", "create t 1:2", "wait 100"])?;
    before.run_all(["write t-0", "wait 200"])?;
    let mut thrice = 0;
    // It connects again at its next renewal, a quarter of the timeout after the last.
    for gap in 748..764 {
        let (mut world, mut ended) = (before.clone(), 0);
        // Too early, there is no new session to end yet.
        while ended < 3 && expire(&mut world)? {
            ended += 1;
            world.run(&format!("wait {gap}"))?;
        }
        thrice += u8::from(ended == 3);
        world.run("converge").with_context(|| format!("with {gap} ms between them"))?;
    }
    assert!(thrice >= 8, "only {thrice} runs lost three sessions, which proves too little");
    Ok(())
}
