//! The model check: every run of a small cluster that has at most a given number of faults.
//!
//! A world is deterministic, and takes its steps in the order of their times. So its runs form a
//! tree that forks wherever a fault can strike. The search walks all of that tree, and forks the
//! world where the tree does.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::World;

/// Longer than an opening takes to play out, unless it waits for a timeout.
const BRIEFLY: Duration = Duration::from_millis(160);
/// A further fault strikes within this time of the last, which covers a session's end and a return.
const NEXT_WITHIN: Duration = Duration::from_secs(4);

/// `N` is the node whose step is next.
const NODE_FAULTS: [&str; 6] = [
    "crash N; later 3600 start N",
    "kill N; start N",
    "wipe N; expire N; start N",
    "pause N; later 3600 resume N",
    "expire N",
    "false-alarm N",
];
const FATES: [&str; 3] = ["lost", "late", "overtaken"];

/// Node 1 is the controller and node 2 its standby. A record is written now and then.
const CLUSTER: &str =
    "set detect=true standbys=1; start 1; wait 1100; start 2; wait 50; start 3; wait 50";
const WRITES: &str = "wait 50; write t-0; wait 200; write-every 1100";

/// What three nodes with one partition are doing when the first fault strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// Its name on the command line.
    pub name: &'static str,
    settings: &'static str,
    topic: &'static str,
    action: &'static str,
    /// For how long after that a first fault may strike.
    within: Duration,
}

/// How much of the tree was walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Explored {
    /// The runs that were played to their end, and converged.
    pub runs: u64,
    /// The states at which the invariants were checked. Those that runs share count once.
    pub states: u64,
}

/// A point of the tree, just after a fault or the opening.
#[derive(Clone, Debug)]
pub struct Branch {
    world: World,
    /// The commands that lead here.
    path: Vec<String>,
    faults: u8,
    /// For how long the next fault may strike.
    within: Duration,
}

impl Opening {
    /// All of them.
    pub const ALL: [Self; 10] = [
        Self {
            name: "write",
            settings: "unclean=false min-isr=2",
            topic: "t 1:2:3",
            action: "write t-0",
            within: BRIEFLY,
        },
        Self {
            name: "unclean",
            settings: "unclean=true hold=0",
            topic: "t 2:3",
            action: "write t-0",
            within: BRIEFLY,
        },
        Self {
            name: "move",
            settings: "unclean=false",
            topic: "t 2:1",
            action: "move t-0 3:1",
            within: BRIEFLY,
        },
        Self {
            name: "shutdown",
            settings: "unclean=false min-isr=2",
            topic: "t 2:3:1",
            action: "leave 2",
            within: BRIEFLY,
        },
        Self {
            name: "delete",
            settings: "unclean=false",
            topic: "t 1:2:3",
            action: "delete t",
            within: BRIEFLY,
        },
        Self {
            name: "exclusive",
            settings: "unclean=false",
            topic: "t 2:3 exclusive.leadership.enable=true",
            action: "move t-0 3:1",
            within: BRIEFLY,
        },
        Self {
            name: "hang",
            settings: "unclean=false min-isr=2 hangs=true silence=2500",
            topic: "t 1:2:3",
            action: "pause 1; later 2600 resume 1; wait 2100",
            within: Duration::from_secs(1),
        },
        Self {
            name: "outage",
            settings: "unclean=false min-isr=2 hangs=true silence=2500",
            topic: "t 1:2:3",
            action: "stop-store; wait 3800; mend",
            within: Duration::from_millis(2200),
        },
        Self {
            name: "left-behind",
            settings: "unclean=true hold=0 hangs=true silence=2500",
            topic: "t 2:3",
            action: "cut 2 store; later 3500 mend; wait 2600; write t-0",
            within: Duration::from_secs(1),
        },
        // The whole ISR loses the store and the one other replica, which is then elected.
        Self {
            name: "split",
            settings: "unclean=true hold=0 brake=0 lag=1000 hangs=true silence=60000",
            topic: "t 2:3:1",
            action: "stall 1; wait 2400; cut 2 store; cut 3 store; cut 1 2; cut 1 3; unstall 1; \
                     wait 6000",
            within: BRIEFLY,
        },
    ];

    /// The root of its tree.
    pub fn root(self) -> Result<Branch> {
        let Self { settings, topic, action, within, .. } = self;
        let mut root = Branch { world: World::new(0), path: Vec::new(), faults: 0, within };
        root.play(&format!("set {settings}; {CLUSTER}; create {topic}; {WRITES}; {action}"))?;
        Ok(root)
    }
}

impl Branch {
    /// Walks every run from here on that has at most `most_faults` in all.
    pub fn explore(&self, most_faults: u8) -> Result<Explored> {
        let mut below = Explored::default();
        let own = self.walk(most_faults, |fork| {
            below += fork.explore(most_faults)?;
            Ok(())
        })?;
        below += own;
        Ok(below)
    }

    /// Plays the one run that has no further fault, and hands every fork on its way to `visit`.
    pub fn walk(
        &self,
        most_faults: u8,
        mut visit: impl FnMut(Self) -> Result<()>,
    ) -> Result<Explored> {
        let mut trunk = self.clone();
        let until = self.world.now() + self.within;
        while let Some((at, node)) = trunk.world.next_step()
            && at <= until
            && self.faults < most_faults
        {
            let before = trunk.clone();
            trunk.step()?;
            let sent = trunk.world.messages_sent() - before.world.messages_sent();
            let at_node = node
                .into_iter()
                .flat_map(|id| NODE_FAULTS.map(|it| it.replace('N', &id.to_string())));
            let on_the_way = (0..sent)
                .flat_map(|skipped| FATES.map(|it| format!("fate {skipped} {it}; step 1")));
            for fault in at_node.chain(on_the_way) {
                let mut fork = before.clone();
                (fork.faults, fork.within) = (fork.faults + 1, NEXT_WITHIN);
                fork.play(&fault)?;
                visit(fork)?;
            }
        }
        // A node that a fault took away stays away for as long as the fault says.
        trunk.play(&format!("wait {}; converge", until.since(trunk.world.now()).as_millis()))?;
        Ok(Explored { runs: 1, states: trunk.world.coverage().steps - self.world.coverage().steps })
    }

    fn step(&mut self) -> Result<()> {
        let so_far =
            self.path.last().and_then(|last| last.strip_prefix("step ")?.parse::<u64>().ok());
        self.path.truncate(self.path.len() - usize::from(so_far.is_some()));
        self.path.push(format!("step {}", so_far.unwrap_or(0) + 1));
        self.run("step 1")
    }

    fn play(&mut self, commands: &str) -> Result<()> {
        self.path.push(commands.to_owned());
        self.run(commands)
    }

    fn run(&mut self, commands: &str) -> Result<()> {
        catch_unwind(AssertUnwindSafe(|| self.world.run_all(commands.split("; "))))
            .unwrap_or_else(|_| Err(anyhow!("a core has panicked")))
            .with_context(|| format!("as a script: {}", self.path.join("; ")))
    }
}

impl std::ops::AddAssign for Explored {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.states += other.states;
    }
}

impl fmt::Display for Explored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} runs with {} states", self.runs, self.states)
    }
}
