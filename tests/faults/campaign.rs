//! One run: rounds of faults, each healed until the cluster is whole, and then the audit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, Id, Kind, Producer, Record, Store};
use test_servers::{ENSEMBLE_SIZE, eventually};

use crate::damage::Damage;
use crate::footprint::Footprint;
use crate::history::History;
use crate::ledger::{Election, Ledger};
use crate::plan::{
    Fault, NODES, PAIR_PARTITION, PARTITIONS, REPLICA_LAG_MS, Round, SESSION_TIMEOUT_MS, Schedule,
    Step, TOPIC,
};
use crate::{Run, quota};

/// Keeps records in flight at each fault, and leaves the cores to eight other processes.
const RECORDS_PER_SECOND: u32 = 40;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Summary {
    rounds: usize,
    faults: usize,
    acknowledged: usize,
    lost: usize,
    longest_pause: Duration,
    history: History,
}

struct Campaign<'a> {
    run: Run,
    cluster: &'a mut Cluster,
    damage: Damage,
    producer: Producer,
    history: History,
    ledger: Ledger,
    checked_elections: BTreeSet<Election>,
    footprint: Footprint,
    started: Instant,
    rounds: usize,
    faults: usize,
}

/// A run that fails leaves the logs of nodes and store behind, and says where.
pub(crate) fn run(run: Run) -> Result<Summary> {
    let store = match run.store {
        Kind::Etcd => Store::etcd_ensemble(&[quota::FLAG]),
        Kind::ZooKeeper => Store::zookeeper_ensemble(),
        Kind::Postgres => Store::postgres_with_standbys(ENSEMBLE_SIZE - 1),
    };
    let mut cluster = Cluster::new(store.context("the store did not start")?);
    let outcome = Campaign::start(run, &mut cluster).and_then(Campaign::play);
    if outcome.is_err() {
        let folder = cluster.save_logs()?;
        for index in 0..ENSEMBLE_SIZE {
            let log = cluster.store.member(index)?.log()?;
            fs::write(folder.join(format!("store-{index}.log")), log)?;
        }
        eprintln!("the logs are kept in {}", folder.display());
    }
    outcome
}

impl<'a> Campaign<'a> {
    fn start(run: Run, cluster: &'a mut Cluster) -> Result<Self> {
        cluster.use_disks()?;
        cluster.set("session.timeout.ms", SESSION_TIMEOUT_MS);
        cluster.set("replica.lag.time.max.ms", REPLICA_LAG_MS);
        if run.unclean {
            cluster.set("unclean.leader.election.enable", "true");
        }
        cluster.set("controller.standby.count", "1");
        // Otherwise the node that is never killed would end up leading all that it can.
        cluster.set("auto.leader.rebalance.enable", "true");
        cluster.set("leader.imbalance.check.interval.seconds", "7");
        let damage = Damage::prepare(cluster)?;
        // The first node becomes controller, and a short run should be able to kill that.
        let mut survivor_last = NODES;
        survivor_last.reverse();
        cluster.form(&survivor_last)?;
        cluster.create_topic(TOPIC, &PARTITIONS)?;
        Ok(Self {
            producer: Producer::start_at(&cluster.clients(), TOPIC, RECORDS_PER_SECOND)?,
            run,
            cluster,
            damage,
            history: History::new(run.store),
            ledger: Ledger::default(),
            checked_elections: BTreeSet::new(),
            footprint: Footprint::default(),
            started: Instant::now(),
            rounds: 0,
            faults: 0,
        })
    }

    fn play(mut self) -> Result<Summary> {
        if let Some(scenario) = self.run.only {
            let store = self.run.store;
            ensure!(scenario.suits(store), "{store} has no rounds of the kind {scenario:?}");
        }
        let mut plan = Schedule::new(self.run.store, self.run.seed);
        self.converge()?;
        // However slow the start was, it takes nothing from the time for faults.
        self.started = Instant::now();
        while self.started.elapsed() < self.run.duration {
            let round = plan.next_round();
            if self.admits(&round) {
                self.rounds += 1;
                self.play_round(round)?;
            }
        }
        self.audit()
    }

    /// The survivor lives through the second half of the run, so that a leak has time to show.
    fn admits(&self, round: &Round) -> bool {
        match self.run.only {
            Some(scenario) => round.scenario == scenario,
            None => !round.ends_survivor() || self.started.elapsed() < self.run.duration / 2,
        }
    }

    fn play_round(&mut self, Round { scenario, min_isr, steps }: Round) -> Result<()> {
        self.report(format_args!("round {}: {scenario:?}", self.rounds));
        if self.run.unclean {
            let setting = format!("min.insync.replicas={min_isr}");
            self.cluster
                .clients()
                .regent(&format!("topic alter --topic {TOPIC} --config {setting}"))?;
            self.report(format_args!("  with {setting}"));
        }
        let harms_a_log = steps.iter().any(|step| matches!(step.fault, Fault::Crash(..)));
        for Step { fault, hold } in steps {
            if let Some(effect) = self.damage.inflict(fault, self.cluster, &mut self.history)? {
                self.faults += usize::from(fault.does_harm());
                self.report(format_args!("  {fault:?} for {hold:.1?}: {effect}"));
                self.observe_for(hold)?;
            }
        }
        self.damage.heal(self.cluster, &mut self.history)?;
        let healed = Instant::now();
        self.converge()?;
        let (time, records) = (healed.elapsed(), self.ledger.len());
        self.report(format_args!("  whole {time:.1?} after healing; {records} records so far"));
        self.check_elections(harms_a_log)
    }

    /// By default an election is unclean only if the last replica in sync has lost records, which
    /// a harmed log can bring about in the pair. Even that one excuses no loss, as a copy is left.
    fn check_elections(&mut self, harms_a_log: bool) -> Result<()> {
        for election in self.history.elections() - &self.checked_elections {
            self.report(format_args!("  unclean: {election:?}"));
            let is_expected = harms_a_log && election.partition == PAIR_PARTITION;
            ensure!(self.run.unclean || is_expected, "an election was unclean: {election:?}");
            if self.run.unclean && harms_a_log {
                self.ledger.reopen_for(election);
            }
            self.checked_elections.insert(election);
        }
        Ok(())
    }

    fn observe_for(&mut self, hold: Duration) -> Result<()> {
        let end = Instant::now() + hold;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            // A store that is electing a leader may well refuse a read.
            if self.damage.store_serves(&self.cluster.store)
                && let Ok(snapshot) = self.cluster.store.read_unchecked()
            {
                self.history.observe(snapshot)?;
            }
            thread::sleep(left.min(POLL_INTERVAL));
        }
        Ok(())
    }

    /// Waits until the cluster is whole and takes writes, and then closes the round's books.
    fn converge(&mut self) -> Result<()> {
        eventually("the cluster to be whole", || {
            let tree = self.cluster.store.read_unchecked()?;
            // These two are beyond mending, so they end the wait.
            let sound = self.history.observe(tree.clone()).and(self.cluster.check_running());
            if sound.is_ok() {
                ensure!(tree.nodes() == NODES, "only {:?} are registered", tree.nodes());
                tree.check_in_sync()?;
                self.cluster.check_agreement(&tree)?;
            }
            Ok(sound)
        })??;
        self.producer.await_progress(PARTITIONS.len())?;
        let acknowledged = self.producer.take_acknowledged()?;
        self.close_round(acknowledged)?;
        await_candidates(self.cluster)?;
        self.footprint.sample(self.cluster)
    }

    fn close_round(&mut self, acknowledged: Vec<Record>) -> Result<()> {
        self.history.observe(eventually("the store", || self.cluster.store.read_unchecked())?)?;
        if self.run.store == Kind::Etcd {
            self.history.replay(&self.cluster.store)?;
        }
        let excuses = if self.run.unclean { self.history.elections() } else { &BTreeSet::new() };
        self.ledger.close_round(acknowledged, excuses);
        Ok(())
    }

    fn audit(mut self) -> Result<Summary> {
        for line in self.footprint.to_string().lines() {
            self.report(format_args!("{line}"));
        }
        // The client still writes, as it did at each sample.
        self.footprint.await_level(self.cluster)?;
        self.producer.stop()?;
        let acknowledged = self.producer.take_acknowledged()?;
        self.close_round(acknowledged)?;
        ensure!(self.faults > 0, "no fault was injected");
        ensure!(self.ledger.len() > 0, "no record was acknowledged");

        let read = self.read_every_replica()?;
        self.check_elections(false)?;
        self.cluster.check_nodes()?;
        Ok(Summary {
            rounds: self.rounds,
            faults: self.faults,
            acknowledged: self.ledger.len(),
            lost: self.ledger.at_risk.difference(&read).count(),
            longest_pause: self.producer.longest_pause()?,
            history: self.history,
        })
    }

    /// Only a leader serves its log, so each replica leads in turn. All must hold the same records.
    fn read_every_replica(&self) -> Result<BTreeSet<Record>> {
        let first = self.cluster.clients().await_records(TOPIC, &self.ledger.safe)?;
        let mut lists = PARTITIONS.map(<[Id]>::to_vec);
        for _ in 0..PARTITIONS.iter().map(|list| list.len()).max().unwrap_or(0) {
            for list in &mut lists {
                list.rotate_left(1);
            }
            let moves: Vec<_> =
                lists.iter().enumerate().map(|(index, list)| ((TOPIC, index), &list[..])).collect();
            self.cluster.hand_to_first(&moves)?;
            let read = self.cluster.clients().await_records(TOPIC, &first)?;
            ensure!(read == first, "the replicas' logs differ");
        }
        Ok(first)
    }

    fn report(&self, line: fmt::Arguments<'_>) {
        eprintln!(
            "{:>9} {:7.1} s  {line}",
            self.run.store.to_string(),
            self.started.elapsed().as_secs_f64()
        );
    }
}

/// Waits until every node stands for controller and one stands by, which takes longer than the
/// partitions do. An early sample that lacked their watches would make them seem a leak.
fn await_candidates(cluster: &Cluster) -> Result<()> {
    let has_logged = |id: Id, words: &str| {
        let log = cluster.log(id);
        let is_in_session = log.rfind(words) > log.rfind("the store session has ended");
        ensure!(is_in_session, "node {id} has yet to log {words:?}");
        Ok(())
    };
    eventually("the candidates", || {
        NODES.into_iter().try_for_each(|id| has_logged(id, " is the controller"))?;
        let tree = cluster.store.read_unchecked()?;
        let standby: Id =
            serde_json::from_value(tree.json("/regent/standbys/0")?["brokerid"].take())?;
        ensure!(standby != tree.controller()?, "the controller has yet to free its slot");
        has_logged(standby, "standing by")
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, faults, acknowledged, lost, longest_pause, history } = self;
        let elections = history.elections().len();
        write!(
            f,
            "{faults} faults in {rounds} rounds, {acknowledged} records acknowledged, {lost} lost \
             to {elections} unclean elections, writes paused for {longest_pause:.1?} at most, \
             {history}"
        )
    }
}
