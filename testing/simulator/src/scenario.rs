//! A seed's cluster, settings, faults and workload, as a list of commands.

use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::{Coverage, World};

const TOPICS: [&str; 3] = ["a", "b", "exclusive"];
const EXCLUSIVE: &str = "exclusive.leadership.enable=true";
const SEEDS_PER_RESTORE: u64 = 8;
const RESTORE: &str = "restore 10000000";
const TRACE_LINES: usize = 150;

/// What one seed has the world go through. It ends by healing all faults and demanding convergence.
/// The cluster's health is checked before that, and after it a forecast, the repair of a lost broker,
/// or the stop of every node that is granted one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scenario {
    seed: u64,
    setup: Vec<String>,
    actions: Vec<String>,
}

/// A scenario that breaks an invariant, cut down to the commands that it takes.
#[derive(Clone, Debug)]
pub struct FailedSeed {
    scenario: Scenario,
    cause: String,
    trace: Vec<String>,
}

impl Scenario {
    /// The scenario of `seed`.
    pub fn new(seed: u64) -> Self {
        let mut author = Author::new(seed);
        let mut setup = author.setup();
        let deltas = ["unset", "unset", "1", "2", "3"][(seed % 5) as usize];
        setup.insert(0, format!("set trim={} deltas={deltas}", !seed.is_multiple_of(3)));
        // Each seed leaves out some kinds of action, so that the others meet more often.
        let mut kinds: Vec<_> = KINDS.iter().filter(|_| author.random.u8(..5) < 3).collect();
        kinds.push(&KINDS[0]);
        let mut actions = Vec::new();
        for _ in 0..author.random.usize(10..70) {
            actions.push(kinds[author.random.usize(..kinds.len())](&mut author));
            actions.extend(
                (0..author.random.u8(..3)).map(|_| format!("write {}", author.partition())),
            );
            actions.push(format!(
                "wait {}",
                author.one_of(&[0, 1, 2, 3, 5, 10, 30, 100, 200, 400, 1000, 3500])
            ));
        }
        if seed % SEEDS_PER_RESTORE >= SEEDS_PER_RESTORE - 2 {
            let (save, lose) = if seed % 2 == 1 || !author.holds_records {
                ("backup", author.restore())
            } else {
                ("snapshot", author.roll_back())
            };
            // So that there is a copy however the actions are cut down.
            setup.push(save.to_owned());
            let at = author.random.usize(..=actions.len());
            actions.insert(at, lose);
            actions.insert(author.random.usize(..=at), save.to_owned());
        }
        Self { seed, setup, actions }
    }

    /// Runs it to the end, or to the first broken invariant, and says what it reached.
    pub fn run(&self) -> Result<Coverage, String> {
        let mut world = World::new(self.seed);
        self.run_in(&mut world).map(|()| world.coverage().clone())
    }

    /// Runs it with every controller recorded, and [checks the replays](World::check_replays).
    pub fn replay(&self) -> Result<usize, String> {
        let mut world = World::new(self.seed);
        world.record();
        self.run_in(&mut world)?;
        world.check_replays().map_err(|error| format!("{error:#}"))
    }

    /// Runs it, and gives all that happened, with the time of each line.
    pub fn trace(&self) -> Vec<String> {
        let mut world = World::new(self.seed);
        world.take_transcript();
        let ending = world
            .run("set time=true")
            .map_err(|it| it.to_string())
            .and_then(|()| self.run_in(&mut world));
        world.take_transcript().into_iter().chain(ending.err()).collect()
    }

    /// Drops as many actions as it can while the run still fails with `cause` or otherwise.
    pub fn shrink(mut self, mut cause: String) -> FailedSeed {
        let mut span = self.actions.len().max(1);
        loop {
            let (before, mut start) = (self.actions.len(), 0);
            while start < self.actions.len() {
                let mut shorter = self.clone();
                shorter.actions.drain(start..(start + span).min(self.actions.len()));
                match shorter.run() {
                    Err(still) => (self, cause) = (shorter, still),
                    Ok(_) => start += span,
                }
            }
            if span == 1 && self.actions.len() == before {
                return FailedSeed { trace: self.trace(), scenario: self, cause };
            }
            span = span.div_ceil(2);
        }
    }

    fn run_in(&self, world: &mut World) -> Result<(), String> {
        let commands = self.setup.iter().chain(&self.actions).flat_map(|action| action.split("; "));
        let last = match self.seed / 2 % 2 {
            0 if self.setup.iter().any(|it| it.contains(" repair=")) => "check-repair",
            1 if self.seed.is_multiple_of(3) => "check-grants",
            _ => "check-forecast",
        };
        let commands = commands.chain(["check-health", "converge", last]);
        match catch_unwind(AssertUnwindSafe(|| world.run_all(commands))) {
            Ok(result) => result.map_err(|error| format!("{error:#}")),
            Err(_) => Err("a core has panicked".to_owned()),
        }
    }
}

impl fmt::Display for FailedSeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scenario { seed, setup, actions } = &self.scenario;
        writeln!(f, "seed {seed} fails, and cut down it still does: {}", self.cause)?;
        writeln!(f, "commands:")?;
        setup.iter().chain(actions).try_for_each(|command| writeln!(f, "  {command}"))?;
        writeln!(f, "the end of its trace:")?;
        let tail = &self.trace[self.trace.len().saturating_sub(TRACE_LINES)..];
        tail.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        write!(f, "replay it with: cargo xtask simulate --from {seed} --seeds 1 --trace")
    }
}

type Kind = fn(&mut Author) -> String;

const KINDS: [Kind; 57] = [
    |it| format!("start {}; resume {}; unstall {}", it.all(), it.all(), it.node()),
    |it| format!("crash {}", it.victim()),
    |it| format!("kill {}", it.victim()),
    |it| it.restart("kill"),
    |it| it.restart("crash"),
    |it| it.restart("wipe"),
    |it| it.restart("lose-tail"),
    |it| format!("copy-disk {}", it.all()),
    Author::damage_unnoticed,
    Author::restart_all_in_order,
    |it| format!("foreign-order {}", it.node()),
    |_| "drop-epoch".to_owned(),
    |it| format!("kill {}; wait {}; start {}", it.all(), it.random.u8(..), it.node()),
    |it| format!("leave {}", it.victim()),
    |it| format!("pause {}", it.victim()),
    |it| format!("false-alarm {}", it.victim()),
    |it| format!("stall {}", it.node()),
    |it| format!("{} {}", it.one_of(&["hang-disk", "stick", "wall-in", "wall-out"]), it.victim()),
    |it| format!("resign {}", it.partition()),
    Author::blink,
    Author::isolate,
    Author::lose_store_for_some,
    |it| {
        let (how, span) = (it.one_of(&["freeze", "stop"]), it.one_of(&[2400, 3100, 6000]));
        format!("{how}-store; later {span} mend; wait {}", it.one_of(&[1000, 3000]))
    },
    |it| format!("expire {}", if it.random.u8(..4) == 0 { it.all() } else { it.victim() }),
    |it| format!("cut {} {}", it.party(), it.party()),
    |_| "mend; set full=false".to_owned(),
    |it| format!("break-watches {}", it.victim()),
    |it| format!("deafen {} {}", it.victim(), it.watched()),
    |it| format!("kill-after-write {}", it.random.u8(1..4)),
    |it| format!("hold-writes {}", it.victim()),
    |it| format!("release-writes {}", it.all()),
    |it| format!("delay-write {}", it.victim()),
    |it| format!("lose-reply {}", it.victim()),
    |it| format!("set full={}", it.random.u8(..3) == 0),
    |it| format!("fail-disk {} {}", it.node(), it.partition()),
    |it| {
        let topic = it.one_of(&TOPICS);
        it.create(topic)
    },
    |it| format!("delete {}", it.one_of(&TOPICS)),
    |it| format!("grow {} {}", it.one_of(&TOPICS), it.random.u8(2..5)),
    |it| format!("move {},{} {}", it.partition(), it.partition(), it.replicas(":")),
    |it| format!("move {} {}", it.partition(), it.replicas(":")),
    |it| format!("cancel {}", it.partition()),
    |it| format!("elect preferred {}", it.partition()),
    |it| {
        format!(
            "elect {} {}",
            if it.accepts_loss { "unclean" } else { "preferred" },
            it.partition()
        )
    },
    |it| format!("config {} min.insync.replicas={}", it.one_of(&TOPICS), it.random.u8(1..4)),
    |it| format!("rebalance {}", it.random.u8(1..3)),
    |it| format!("drain {} {}", it.random.u8(1..3), it.node()),
    |it| format!("undrain {}; undrain {}", it.node(), it.node()),
    |it| {
        it.one_of(&["cancel-plan", "cancel-plan", "stop-plan", "plan", "rm /regent/plan"])
            .to_owned()
    },
    |it| {
        let (verb, node) = (it.one_of(&["maintain", "maintain-once"]), it.node());
        format!("{verb} {node} {}; wait 100; leave {node}", it.one_of(&[500, 6000]))
    },
    |it| format!("maintain {} 3000; maintain {} 6000", it.victim(), it.node()),
    |it| format!("end-maintenance {}", it.node()),
    |it| {
        let position = if it.has_autopilot { it.one_of(&["off", "on", "reset"]) } else { "off" };
        format!("autopilot {position}")
    },
    |it| format!("load {} {}", it.partition(), it.one_of(&[0, 10, 1000])),
    |it| {
        let node = it.node();
        format!("drain 2 {node}; wait {}; decommission {node}", it.one_of(&[100, 2000]))
    },
    Author::edit_seat,
    Author::edit_requests,
    Author::edit_topics,
];

struct Author {
    random: Rng,
    /// Nodes 1 to this hold replicas. One more may only stand for controller.
    brokers: u8,
    nodes: u8,
    /// Whether an unclean election may be asked for, or be turned on.
    accepts_loss: bool,
    holds_records: bool,
    has_autopilot: bool,
}

impl Author {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed).fork();
        let brokers = random.u8(2..=5);
        let (accepts_loss, holds_records) = (random.bool(), random.u8(..8) > 0);
        Self {
            accepts_loss,
            holds_records,
            has_autopilot: random.bool(),
            nodes: brokers + u8::from(random.u8(..4) == 0),
            brokers,
            random,
        }
    }

    fn setup(&mut self) -> Vec<String> {
        let holds_records = self.holds_records;
        let mut settings = format!(
            "set batch={} unclean={} min-isr={} records={holds_records} jitter={} drift={} lag={} hold={}",
            self.one_of(&[9, 11, 128]),
            if self.accepts_loss { self.one_of(&["true", "true", "false"]) } else { "unset" },
            self.one_of(&["1", "2", "unset", "unset"]),
            self.one_of(&[0, 1, 5, 30]),
            self.one_of(&[0, 20, 50, 300]),
            self.one_of(&[600, 2000, 5000]),
            self.one_of(&[0, 3000]),
        );
        if self.random.u8(..3) == 0 {
            let interval = self.one_of(&[300, 2000]);
            // Short enough that leadership is seen to return after them.
            let _ =
                write!(settings, " rebalance={interval} flap=2000 return-batch=1 return-every=200");
        }
        let _ = write!(
            settings,
            " hangs={} silence={} stamps={} detect={} standbys={}",
            self.random.bool(),
            self.one_of(&[500, 1000]),
            self.random.u8(..4) > 0,
            self.random.u8(..4) > 0,
            self.one_of(&[0, 1, 2])
        );
        if self.has_autopilot {
            let (repair, balance) = (self.one_of(&[0, 300, 2500]), self.one_of(&[300, 1500]));
            let cap = self.one_of(&[1, 5]);
            let _ = write!(settings, " repair={repair} balance={balance} auto-cap={cap}");
        }
        let mut setup = vec![settings];
        if self.has_autopilot && self.random.u8(..4) == 0 {
            setup.extend((1..=self.brokers).map(|id| format!("node {id} rack={}", id % 3)));
        }
        setup.extend(
            (self.nodes > self.brokers).then(|| format!("node {} role=controller", self.nodes)),
        );
        if self.random.u8(..4) == 0 {
            setup.push("node 2 role=broker".to_owned());
        }
        setup.push(format!("start {}; wait 500", self.all()));
        setup.extend(TOPICS.map(|topic| self.create(topic)));
        let (trouble, pace) = (self.one_of(&[0, 0, 3, 15, 50]), self.one_of(&[20, 50, 500]));
        setup.push(format!(
            "wait 500; set trouble={trouble}; write-every {pace}; copy-disk {}",
            self.all()
        ));
        setup
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn node(&mut self) -> String {
        self.random.u8(1..=self.nodes).to_string()
    }

    fn all(&self) -> String {
        (1..=self.nodes).map(|id| id.to_string()).collect::<Vec<_>>().join(" ")
    }

    fn victim(&mut self) -> String {
        if self.random.u8(..3) == 0 { "controller".to_owned() } else { self.node() }
    }

    fn party(&mut self) -> String {
        if self.random.u8(..3) == 0 { "store".to_owned() } else { self.victim() }
    }

    fn watched(&mut self) -> String {
        match self.one_of(&[
            "/",
            "/controller",
            "/brokers/ids",
            "/brokers/ids/",
            "/brokers/topics",
            "/regent/sessions",
        ]) {
            "/brokers/ids/" => format!("/brokers/ids/{}", self.node()),
            root => root.to_owned(),
        }
    }

    fn restart(&mut self, how: &str) -> String {
        let (node, pause) = (self.node(), self.one_of(&[0, 2, 50, 1000]));
        let hurry = if self.random.bool() { format!("; expire {node}") } else { String::new() };
        format!("{how} {node}{hurry}; wait {pause}; start {node}")
    }

    /// A pause that is just long enough for a false alarm.
    fn blink(&mut self) -> String {
        let node = self.node();
        format!("pause {node}; wait {}; resume {node}", self.one_of(&[450, 550, 1100]))
    }

    /// Cuts a node off from all others, though not from the store.
    fn isolate(&mut self) -> String {
        let victim = self.victim();
        let cuts = (1..=self.nodes).map(|other| format!("cut {victim} {other}"));
        cuts.collect::<Vec<_>>().join("; ")
    }

    /// An outage that only some nodes see, and that outlasts their sessions.
    fn lose_store_for_some(&mut self) -> String {
        let (one, other) = (self.victim(), self.node());
        format!("cut {one} store; cut {other} store; wait {}", self.one_of(&[2500, 3500]))
    }

    /// Some nodes are restarted and the others keep running, and it may take two runs.
    fn restore(&mut self) -> String {
        let (all, pause) = (self.all(), self.one_of(&[0, 5, 1500]));
        let down = if self.random.bool() { self.all() } else { self.node() };
        if self.random.u8(..3) == 0 {
            return format!("wipe-store; crash {down}; {RESTORE}; {}", self.start_in_turn());
        }
        format!(
            "lose-store; crash {down}; begin-restore; mend; start {}; wait {pause}; {RESTORE}; \
             start {all}",
            self.node()
        )
    }

    fn roll_back(&mut self) -> String {
        let down = if self.random.bool() { self.all() } else { self.node() };
        format!("crash {down}; roll-back; {}", self.start_in_turn())
    }

    /// A node loses records and does not know, and may be the first one back after all have stopped.
    fn damage_unnoticed(&mut self) -> String {
        let node = self.node();
        let damage = match self.random.u8(..3) {
            0 => format!("old-disk {node}"),
            1 => format!("shorten {node}"),
            _ => format!("drop-replica {node} {}", self.partition()),
        };
        let down = if self.random.bool() { self.all() } else { node.clone() };
        let pause = self.one_of(&[0, 300, 2500]);
        let mut commands = format!("kill {down}; {damage}; start {node}; wait {pause}");
        // An operator may give up on the others before they are back.
        if self.random.u8(..4) == 0 {
            commands = format!("{commands}; move {} {node}; wait 100", self.partition());
        }
        format!("{commands}; {}", self.start_in_turn())
    }

    fn restart_all_in_order(&mut self) -> String {
        let (stop, pause) = (self.in_turn("leave"), self.one_of(&[100, 3100]));
        format!("{stop}; wait {pause}; {}", self.start_in_turn())
    }

    fn start_in_turn(&mut self) -> String {
        self.in_turn("start")
    }

    /// Does the same to every node, in any order.
    fn in_turn(&mut self, verb: &str) -> String {
        let mut ids: Vec<_> = (1..=self.nodes).collect();
        self.random.shuffle(&mut ids);
        let pause = self.one_of(&[0, 20, 500, 1500]);
        let commands: Vec<_> = ids.iter().map(|id| format!("{verb} {id}; wait {pause}")).collect();
        commands.join("; ")
    }

    fn partition(&mut self) -> String {
        format!(
            "{}-{}",
            self.one_of(&["a", "a", "a", "b", "exclusive"]),
            self.one_of(&[0, 0, 0, 1, 1, 2])
        )
    }

    fn replicas(&mut self, separator: &str) -> String {
        let mut ids: Vec<_> = (1..=self.brokers).map(|id| id.to_string()).collect();
        self.random.shuffle(&mut ids);
        ids.truncate(self.one_of(&[1, 2, 3, 3]));
        ids.join(separator)
    }

    fn create(&mut self, topic: &str) -> String {
        let (partitions, factor) =
            (self.random.u8(1..=3), self.one_of(&[1, 2, 3, 3]).min(self.brokers));
        format!(
            "create {topic} {partitions}x{factor} {}",
            if topic == "exclusive" { EXCLUSIVE } else { "" }
        )
    }

    fn edit_seat(&mut self) -> String {
        match self.random.u8(..6) {
            0 => r#"put /controller {"version":1,"brokerid":-1}"#.to_owned(),
            1 => format!(r#"put /controller {{"brokerid":{}}}"#, self.node()),
            2 => format!("rm /brokers/ids/{}", self.node()),
            3 => format!("put /brokers/ids/{} junk", self.node()),
            _ => "rm /controller".to_owned(),
        }
    }

    fn edit_requests(&mut self) -> String {
        let mut entries = String::new();
        for separator in ["", ",", ","].into_iter().take(self.random.usize(1..=3)) {
            let (topic, partition) = (self.one_of(&TOPICS), self.random.u8(..3));
            let replicas = self.replicas(",");
            let _ = write!(
                entries,
                r#"{separator}{{"topic":"{topic}","partition":{partition},"replicas":[{replicas}]}}"#
            );
        }
        let path = self.one_of(&[
            "/admin/reassign_partitions",
            "/admin/reassign_partitions",
            "/admin/reassign_partitions",
            "/admin/preferred_replica_election",
            "/admin/preferred-replica-election",
            "/isr_change_notification/isr_change_1",
        ]);
        match self.random.u8(..8) {
            0 => format!("put {path} junk"),
            1 => format!("rm {path}"),
            _ => format!(r#"put {path} {{"version":1,"partitions":[{entries}]}}"#),
        }
    }

    fn edit_topics(&mut self) -> String {
        let topic = self.one_of(&["a", "b"]);
        match self.random.u8(..5) {
            0 => format!("put /admin/delete_topics/{topic}"),
            1 => format!("rm /admin/delete_topics/{topic}"),
            2 => format!(
                r#"put /config/topics/{topic} {{"config":{{"unclean.leader.election.enable":"{}"}}}}"#,
                self.accepts_loss && self.random.bool()
            ),
            3 => format!("rm /brokers/topics/{topic}"),
            _ => format!(
                r#"rm /brokers/topics/{topic}; put /brokers/topics/{topic} {{"partitions":{{"0":[{}],"1":[{}]}}}}"#,
                self.replicas(","),
                self.replicas(",")
            ),
        }
    }
}
