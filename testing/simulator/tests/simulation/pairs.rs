//! Every pair of duties on one topic, in both orders and at every small distance. `docs/duties.md`
//! says how each pair ends.

use anyhow::{Context, Result};
use simulator::World;

const CLUSTER: &str = "node 8 role=controller; node 9 role=controller; start 8 9; wait 100; \
    start 1 2 3 4; wait 200; create t 1:2:3,2:3:1; wait 200; write t-0; wait 300; \
    kill 1; wait 100; start 1; wait 500";

/// Wide enough to span each duty from its first write to its last.
const GAPS: [u32; 14] = [0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 25, 50, 400];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Duty {
    Move,
    MoveByZnode,
    Delete,
    DeleteByZnode,
    Grow,
    Prefer,
    Configure,
    Shutdown,
    BrokerDeath,
    Failover,
}

use Duty::{
    BrokerDeath, Configure, Delete, DeleteByZnode, Failover, Grow, Move, MoveByZnode, Prefer,
    Shutdown,
};

const DUTIES: [Duty; 10] = [
    Move,
    MoveByZnode,
    Delete,
    DeleteByZnode,
    Grow,
    Prefer,
    Configure,
    Shutdown,
    BrokerDeath,
    Failover,
];

impl Duty {
    fn command(self) -> &'static str {
        match self {
            Move => "move t-0 1:4:3",
            MoveByZnode => {
                r#"put /admin/reassign_partitions {"partitions":[{"topic":"t","partition":1,"replicas":[4,3]}]}"#
            }
            Delete => "delete t",
            DeleteByZnode => "put /admin/delete_topics/t",
            Grow => "grow t 3 4:1:3",
            Prefer => "elect preferred t-0",
            Configure => "config t min.insync.replicas=2",
            Shutdown => "leave 2",
            BrokerDeath => "kill 2",
            Failover => "kill controller",
        }
    }

    /// What it leaves behind, unless the topic is deleted.
    fn mark(self) -> &'static str {
        match self {
            Move => "t-0 replicas=1,4,3 ",
            MoveByZnode => "t-1 replicas=4,3 ",
            Grow => "t-2 replicas=4,1,3 ",
            Prefer => " leader=1 isr=1,",
            Configure => r#"{"min.insync.replicas":"2"}"#,
            Delete | DeleteByZnode | Shutdown | BrokerDeath | Failover => "acknowledged=1",
        }
    }
}

fn check(before: &World, pair: [Duty; 2], gap: u32) -> Result<()> {
    let mut world = before.clone();
    world.take_transcript();
    world.run_all([
        pair[0].command(),
        &format!("wait {gap}"),
        pair[1].command(),
        "wait 1000",
        "converge",
    ])?;
    let (end, transcript) = (world.summary(), world.take_transcript().join("\n"));

    if pair.iter().any(|duty| matches!(duty, Delete | DeleteByZnode)) {
        // Only a broker that was dead when it was moved out may keep a stray, which it reports.
        let strays_only = end.lines().all(|line| line.starts_with("disk 2 "));
        anyhow::ensure!(strays_only, "a deletion must overrule all else, but left:\n{end}");
        return Ok(());
    }
    let meets_a_move = pair.iter().any(|duty| matches!(duty, Move | MoveByZnode));
    for duty in pair {
        let was_refused =
            duty == Grow && meets_a_move && transcript.contains("has a reassignment under way");
        anyhow::ensure!(
            end.contains(duty.mark()) != was_refused,
            "{duty:?} ended so:\n{end}\n{transcript}"
        );
    }
    Ok(())
}

#[test]
fn every_pair_ends_as_documented() -> Result<()> {
    let mut before = World::new(0);
    before.run_all(CLUSTER.split("; "))?;
    for first in DUTIES {
        for second in DUTIES.into_iter().filter(|&second| second != first) {
            for gap in GAPS {
                check(&before, [first, second], gap)
                    .with_context(|| format!("{first:?}, and {gap} ms later {second:?}"))?;
            }
        }
    }
    Ok(())
}
