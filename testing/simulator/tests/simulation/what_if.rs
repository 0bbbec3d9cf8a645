//! What the controller foretells of a failure is what the failure then does, and what it says of
//! each partition afterwards is whole.
//!
//! What happens is read from the store and from the controllers' reports, as text.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use controller_core::inspect::{Cause, DecisionKind, Failure, Fate, Forecast, Health, Verdict};
use fastrand::Rng;
use replica_fsm::{BrokerId, TopicPartition};
use simulator::World;

/// `WHAT_IF_SEEDS` asks for more.
const SEEDS: u64 = 60;
const TOPICS: [(&str, &str); 3] = [
    ("bold", "unclean.leader.election.enable=true"),
    ("careful", "unclean.leader.election.enable=false"),
    ("exclusive", "exclusive.leadership.enable=true"),
];
const PARTITIONS: u8 = 4;

/// A cluster that has been through some trouble and has come to rest, and nodes to fail.
#[derive(Clone)]
struct Trial {
    world: World,
    min_isr: usize,
    victims: Vec<i32>,
    survivors: Vec<i32>,
    /// `crash` leaves the sessions to linger, which holds every unclean election back.
    how: &'static str,
    was_health_compared: bool,
}

#[derive(Clone, Debug, Default)]
struct Partition {
    replicas: Vec<i32>,
    factor: usize,
    leader: Option<i32>,
    isr: BTreeSet<i32>,
    is_unclean: bool,
    was_held_back: bool,
    has_caught_up: bool,
}

fn list(ids: &[i32], separator: &str) -> String {
    ids.iter().map(i32::to_string).collect::<Vec<_>>().join(separator)
}

fn ids(text: &str) -> Vec<i32> {
    text.split(',').filter_map(|id| id.parse().ok()).filter(|&id| id >= 0).collect()
}

impl Trial {
    fn new(seed: u64) -> Result<Self> {
        let (mut random, mut world) = (Rng::with_seed(seed).fork(), World::new(seed));
        world.take_transcript();
        let mut live: Vec<_> = (1..=random.i32(4..=6)).collect();
        let (min_isr, standbys, detects) = (random.usize(1..=2), random.u8(..2), random.bool());
        world
            .run(&format!("set min-isr={min_isr} standbys={standbys} detect={detects} lag=4000"))?;
        world.run_all([&format!("start {}", list(&live, " ")), "wait 300"])?;
        for (topic, config) in TOPICS {
            world.run(&format!("create {topic} {PARTITIONS}x{} {config}", random.u8(2..=3)))?;
        }
        world.run("wait 300")?;
        for _ in 0..random.u8(..6) {
            let trouble = trouble(&mut random, &mut live);
            world.run_all(trouble.split("; ").chain(["wait 200"]))?;
        }
        // A stalled follower falls out of the ISR only once there is something to miss.
        for name in stored(&world).keys() {
            world.run(&format!("write {name}"))?;
        }
        world.run("wait 10000")?;
        random.shuffle(&mut live);
        let survivors = live.split_off(random.usize(1..live.len()));
        let how = if random.u8(..3) == 0 { "crash" } else { "kill" };
        Ok(Self { world, min_isr, victims: live, survivors, how, was_health_compared: false })
    }

    fn with_consequences() -> Result<Self> {
        for seed in 0..SEEDS {
            let trial = Self::new(seed)?;
            if !trial.forecast(&trial.victims)?.partitions.is_empty() {
                return Ok(trial);
            }
        }
        bail!("no failure does anything")
    }

    fn forecast(&self, victims: &[i32]) -> Result<Forecast> {
        self.world.what_if(&victims.iter().copied().fold(Failure::default(), Failure::broker))
    }

    /// Lets the victims fail, and holds `forecast` against each partition that they had a replica of.
    fn check(&mut self, forecast: &Forecast) -> Result<()> {
        let before = stored(&self.world);
        self.world.take_transcript();
        let fail = format!("{} {}", self.how, list(&self.victims, " "));
        let unstall = format!("unstall {}", list(&self.survivors, " "));
        self.world.run_all([&fail, "wait 3500", &unstall, "wait 9000"])?;
        let transcript = self.world.take_transcript();
        let after = follow(before.clone(), &transcript);

        let was_replaced = transcript.iter().any(|line| line.contains("elected controller"));
        ensure!(forecast.controller_fails == was_replaced, "it is wrong about the controller");
        let mut listed: BTreeMap<_, _> =
            forecast.partitions.iter().map(|it| (it.partition.to_string(), it)).collect();
        let mut counts = [0; 5];
        for ((name, old), new) in before.iter().zip(after.values()) {
            if !old.replicas.iter().any(|id| self.victims.contains(id)) {
                continue;
            }
            let is_short =
                |it: &Partition| it.leader.is_none() || it.isr.len() < self.min_isr.min(it.factor);
            let is_newly_short = is_short(new) && !is_short(old);
            let is_moved = new.leader.is_some() && new.leader != old.leader && !new.is_unclean;
            let is_offline = new.leader.is_none() && old.leader.is_some();
            let is_unclean = new.leader.is_some() && new.is_unclean;
            let fates = [is_unclean, is_offline, is_newly_short, is_moved, true];
            counts.iter_mut().zip(fates).for_each(|(count, is)| *count += usize::from(is));
            let kinds = [Fate::Unclean, Fate::Offline, Fate::UnderMinIsr, Fate::Moved];
            let fate = kinds.into_iter().zip(fates).find_map(|(fate, is)| is.then_some(fate));

            let foretold = listed.remove(name);
            let agrees = foretold.map(|it| it.fate) == fate
                && foretold.is_none_or(|it| {
                    let isr: BTreeSet<_> = it.isr.iter().map(|id| id.0).collect();
                    let is_led_so = match new.leader.map(BrokerId) {
                        Some(leader) if it.contenders.contains(&leader) => true,
                        leader => it.leader == leader && (leader.is_none() || isr == new.isr),
                    };
                    let is_timely =
                        self.how == "crash" || it.after_hold == (is_unclean && new.was_held_back);
                    is_led_so && is_timely && it.under_min_isr == is_newly_short
                });
            let story = || transcript.iter().filter(|it| it.contains(name)).collect::<Vec<_>>();
            ensure!(
                agrees,
                "after `{fail}`, {name} went from {old:?} by {:#?}, not {foretold:?}",
                story()
            );
        }
        // A forecast is of the moment before any follower catches up.
        if after.values().all(|it| !it.has_caught_up) {
            let foretold = forecast.outlook.as_ref().map(|it| it.after.into());
            let reported = self.world.health().map(|it| it.counts);
            ensure!(reported == foretold, "after `{fail}`, it has {reported:?}, not {foretold:?}");
            self.was_health_compared = true;
        }
        ensure!(listed.is_empty(), "it lists what the failure does not touch: {listed:?}");
        let toll = forecast.toll;
        ensure!(
            [toll.unclean, toll.offline, toll.under_min_isr, toll.moved, toll.touched] == counts
        );
        Ok(())
    }

    /// A partition in trouble waits for something, and each decision has its whole story.
    fn check_explanations(&self) -> Result<()> {
        for name in stored(&self.world).keys() {
            let (topic, index) = name.rsplit_once('-').context("no partition's name")?;
            let partition = TopicPartition::new(topic.parse()?, index.parse::<i32>()?);
            let it = self.world.explain(&partition)?;
            ensure!(it.health == Health::Healthy || !it.pending.is_empty(), "{it:#?}");
            for decision in it.decisions.iter().filter(|it| it.at_ms.is_some()) {
                let leaves_a_fit_one = decision.passed_over.iter().any(|candidate| {
                    matches!(candidate.verdict, Verdict::InSync | Verdict::Eligible)
                });
                ensure!(decision.kind != DecisionKind::UncleanElection || !leaves_a_fit_one);
                let is_early = decision.at_ms < Some(it.history_since_ms + 100);
                ensure!(decision.cause != Some(Cause::Takeover) || is_early, "{it:#?}");
            }
        }
        Ok(())
    }
}

/// Leaves at least two nodes alive.
fn trouble(random: &mut Rng, live: &mut Vec<i32>) -> String {
    random.shuffle(live);
    let node = live[0];
    let partition = format!("{}-{}", TOPICS[random.usize(..3)].0, random.u8(..PARTITIONS));
    match random.u8(..8) {
        0 if live.len() > 2 => format!("kill {}", live.remove(0)),
        1 if live.len() > 2 => format!("leave {}", live.remove(0)),
        2 => format!("wipe {node}; expire {node}; start {node}; stall {node}"),
        3 => format!("kill {node}; wait 200; start {node}"),
        4 => format!("stall {node}; move {partition} {}", list(&live[..2], ":")),
        5 => format!("fail-disk {node} {partition}"),
        _ => format!("stall {node}"),
    }
}

/// From lines like `t-0 replicas=1,2 leader=2 isr=2`.
fn stored(world: &World) -> BTreeMap<String, Partition> {
    let read = |line: &str| {
        let (name, rest) = line.split_once(' ').filter(|(_, it)| it.starts_with("replicas="))?;
        let fields: BTreeMap<_, _> = rest.split(' ').filter_map(|it| it.split_once('=')).collect();
        let field = |name| fields.get(name).map(|text| ids(text)).unwrap_or_default();
        let partition = Partition {
            replicas: field("replicas"),
            factor: field("replicas").len() - field("adding").len().max(field("removing").len()),
            leader: field("leader").pop(),
            isr: field("isr").into_iter().collect(),
            ..Partition::default()
        };
        Some((name.to_owned(), partition))
    };
    world.summary().lines().filter_map(read).collect()
}

/// Applies lines like `c1: t-0: leader 1 -> 2, epoch 3, isr 2 (why)`, up to each partition's first
/// that its leader asked for.
fn follow(mut all: BTreeMap<String, Partition>, reports: &[String]) -> BTreeMap<String, Partition> {
    let mut apply = |line: &str| {
        let (name, rest) = line.split_once(": ")?.1.split_once(": leader ")?;
        let (leaders, rest) = rest.split_once(", epoch ")?;
        let (isr, why) = rest.split_once(", isr ")?.1.split_once(" (")?;
        let it = all.get_mut(name)?;
        it.has_caught_up |= why.starts_with("the leader asked");
        if !it.has_caught_up {
            it.leader = ids(leaders.rsplit(' ').next()?).pop();
            it.isr = ids(isr).into_iter().collect();
            it.is_unclean |= why.starts_with("unclean election");
            it.was_held_back |= why.contains("held back");
        }
        Some(())
    };
    for line in reports {
        apply(line);
    }
    all
}

#[test]
fn what_is_foretold_is_what_happens() -> Result<()> {
    let seeds = std::env::var("WHAT_IF_SEEDS").map_or(Ok(SEEDS), |it| it.parse())?;
    let mut met = BTreeSet::new();
    for seed in 0..seeds {
        let mut play = || {
            let mut trial = Trial::new(seed)?;
            trial.check_explanations()?;
            let forecast = trial.forecast(&trial.victims)?;
            met.extend(forecast.partitions.iter().flat_map(|it| {
                let ways = [(it.after_hold, "hold"), (!it.contenders.is_empty(), "logs")];
                let ways = ways.into_iter().filter_map(|(is, way)| is.then_some(way.to_owned()));
                ways.chain([format!("{:?}", it.fate)])
            }));
            met.extend(forecast.controller_fails.then(|| "controller".to_owned()));
            met.extend((forecast.toll.already_offline > 0).then(|| "degraded".to_owned()));
            trial.check(&forecast)?;
            met.extend(trial.was_health_compared.then(|| "health".to_owned()));
            trial.check_explanations()
        };
        play().with_context(|| format!("seed {seed}"))?;
    }
    let all = [
        "Moved",
        "Offline",
        "Unclean",
        "UnderMinIsr",
        "controller",
        "degraded",
        "health",
        "hold",
        "logs",
    ];
    assert_eq!(met, all.map(str::to_owned).into());
    Ok(())
}

#[test]
fn a_forecast_with_one_thing_wrong_is_caught() -> Result<()> {
    let trial = Trial::with_consequences()?;
    let right = trial.forecast(&trial.victims)?;
    let flaws: [fn(&mut Forecast); 5] = [
        |it| drop(it.partitions.pop()),
        |it| it.partitions[0].leader = Some(BrokerId(99)),
        |it| it.partitions[0].under_min_isr ^= true,
        |it| it.toll.offline += 1,
        |it| it.controller_fails ^= true,
    ];
    for (number, flaw) in flaws.into_iter().enumerate() {
        let mut wrong = right.clone();
        flaw(&mut wrong);
        assert!(trial.clone().check(&wrong).is_err(), "flaw {number} passes");
    }
    assert!(trial.clone().check(&trial.forecast(&trial.survivors)?).is_err());
    trial.clone().check(&right)
}

#[test]
fn asking_changes_nothing() -> Result<()> {
    let mut trial = Trial::with_consequences()?;
    let before = format!("{:?}", trial.world);
    let forecast = trial.forecast(&trial.victims)?;
    trial.check_explanations()?;
    assert!(before == format!("{:?}", trial.world));
    trial.check(&forecast)
}

#[test]
fn a_long_list_is_cut_and_its_counts_are_not() -> Result<()> {
    let mut world = World::new(0);
    world.run_all(["set records=false", "start 1", "wait 100", "create t 1200x1", "wait 1000"])?;
    let forecast = world.what_if(&Failure::default().broker(1))?;
    assert_eq!(
        (forecast.toll.offline, forecast.partitions.len(), forecast.unlisted),
        (1200, 1000, 200)
    );
    Ok(())
}

/// The failure takes the observer away, and its suspicions with it.
#[test]
fn no_failure_is_safe_that_leaves_only_nodes_in_doubt() -> Result<()> {
    let cases = [
        // The successors lead the partition, or only stand for controller.
        "start 1; start 2 3; create t 1:2:3",
        "node 1 role=controller; start 1; start 2 3",
    ];
    for cluster in cases {
        let mut world = World::new(1);
        world.run("set hangs=true min-isr=2")?;
        world.run_all(cluster.split("; ").chain(["wait 1000"]))?;
        let forecast = |world: &World| world.what_if(&Failure::default().broker(1));
        ensure!(forecast(&world)?.outlook.is_some_and(|it| it.safe), "{cluster}");

        world.run_all(["pause 2 3", "wait 700"])?;
        let Forecast { outlook: Some(outlook), notes, .. } = forecast(&world)? else {
            bail!("none")
        };
        ensure!(
            !outlook.safe && outlook.after.maybe_stalled == outlook.after.partitions,
            "{outlook:?}"
        );
        ensure!(notes.iter().any(|it| it.contains("brokers 2 and 3, which may hang")), "{notes:?}");
    }
    Ok(())
}
