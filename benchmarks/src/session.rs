//! Runs a plan, and saves each figure as it comes.

use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::figures::{Label, Peer, Results, Scenario, Setup};
use crate::helix::Helix;
use crate::kafka::Kafka;
use crate::plan::{Bout, Contender, DUTIES};
use crate::regent::{self, Regent, UnderWrites};
use crate::report::words;
use crate::stopwatch::Sample;

#[derive(Debug)]
pub(crate) struct Session {
    file: PathBuf,
    runs: usize,
    /// Replaces each [`Scenario::length`].
    endure: Option<Duration>,
    earlier: Results,
    fresh: Mutex<Results>,
    failed: Mutex<Vec<String>>,
    started: Instant,
}

/// A bout under way.
struct Entrant {
    setup: Setup,
    cluster: Box<dyn Contender>,
    /// The runs to come, the next one last.
    runs: Vec<Scenario>,
}

impl Session {
    pub(crate) fn new(
        file: &Path,
        runs: usize,
        endure: Option<Duration>,
        earlier: Results,
    ) -> Self {
        let (file, started) = (file.to_owned(), Instant::now());
        Self {
            file,
            runs,
            endure,
            earlier,
            fresh: Mutex::default(),
            failed: Mutex::default(),
            started,
        }
    }

    /// Runs the bouts in step, so that none is timed while another restarts a JVM.
    pub(crate) fn run(&self, heat: &[Bout]) {
        // One by one, as a dozen JVMs that all create their logs at once run into Kafka's timeouts.
        let start =
            |bout| self.together(vec![bout], |bout: &&Bout| bout.setup, |bout| self.start(bout));
        let mut entrants: Vec<_> = heat.iter().flat_map(start).collect();
        let setup = |entrant: &Entrant| entrant.setup;
        while !entrants.is_empty() {
            entrants = self.together(entrants, setup, |mut it| it.cluster.prepare().map(|()| it));
            entrants = self.together(entrants, setup, |it| self.run_next(it));
            entrants.retain(|entrant| !entrant.runs.is_empty());
        }
    }

    pub(crate) fn results(&self) -> Results {
        let mut results = self.earlier.clone();
        results.merge(lock(&self.fresh).clone());
        results
    }

    /// The bouts that ended early.
    pub(crate) fn failed(&self) -> Vec<String> {
        lock(&self.failed).clone()
    }

    /// Takes a step with each of `all` at once. One that fails is reported, and drops out.
    fn together<T: Send>(
        &self,
        all: Vec<T>,
        setup_of: impl Fn(&T) -> Setup,
        step: impl Fn(T) -> Result<Entrant> + Sync,
    ) -> Vec<Entrant> {
        thread::scope(|scope| {
            let start = |one| (setup_of(&one), scope.spawn(|| step(one)));
            let threads: Vec<_> = all.into_iter().map(start).collect();
            let finish = |(setup, thread): (_, thread::ScopedJoinHandle<'_, Result<_>>)| {
                let outcome =
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                let report = |error: anyhow::Error| {
                    self.say(setup, &format!("FAILED: {error:#}"));
                    lock(&self.failed).push(name(setup));
                };
                outcome.map_err(report).ok()
            };
            threads.into_iter().filter_map(finish).collect()
        })
    }

    fn start(&self, &Bout { setup, ref scenarios }: &Bout) -> Result<Entrant> {
        self.say(setup, "starting");
        if scenarios.contains(&Scenario::Memory) && setup.peer == Peer::Regent {
            self.keep(setup, &[regent::core_heap(setup.size)?])?;
        }
        let mut sources: Vec<_> = scenarios.iter().rev().map(|it| it.source()).collect();
        sources.dedup();
        let is_once = |it: Scenario| it.length().is_some() || DUTIES.contains(&it);
        let count = |it| if is_once(it) { 1 } else { self.runs };
        let runs = sources.into_iter().flat_map(|it| repeat_n(it, count(it))).collect();
        let cluster: Box<dyn Contender> = match setup.peer {
            Peer::Regent if scenarios.iter().any(|it| it.needs_writes()) => {
                Box::new(UnderWrites::start(setup, scenarios, self.endure)?)
            }
            Peer::Regent | Peer::Released | Peer::Floor => {
                Box::new(Regent::start(setup, scenarios)?)
            }
            Peer::Takeover | Peer::Kafka | Peer::Kraft => Box::new(Kafka::start(setup)?),
            Peer::Helix => Box::new(Helix::start(setup.size)?),
        };
        Ok(Entrant { setup, cluster, runs })
    }

    fn run_next(&self, mut entrant: Entrant) -> Result<Entrant> {
        if let Some(scenario) = entrant.runs.pop() {
            let samples = entrant.cluster.run(scenario).with_context(|| scenario.to_string())?;
            self.keep(entrant.setup, &samples)?;
        }
        Ok(entrant)
    }

    fn keep(&self, setup: Setup, samples: &[Sample]) -> Result<()> {
        let mut fresh = lock(&self.fresh);
        for samples in samples.chunk_by(|a, b| a.scenario == b.scenario) {
            let mut line = Vec::new();
            for &Sample { scenario, measure, value, is_floor } in samples {
                let label = Label { scenario, setup, measure };
                fresh.add_run(if is_floor { label.of(Peer::Floor) } else { label }, value);
                let what = if is_floor { "Floor".to_owned() } else { format!("{measure:?}") };
                line.push(format!("{what} {}", words::amount(value, measure)));
            }
            self.say(setup, &format!("{}: {}", samples[0].scenario, line.join(", ")));
        }
        let mut all = self.earlier.clone();
        all.merge(fresh.clone());
        save(&self.file, &all.to_json()?)
    }

    fn say(&self, setup: Setup, news: &str) {
        eprintln!("{:>5} s  {}: {news}", self.started.elapsed().as_secs(), name(setup));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn name(setup: Setup) -> String {
    format!("{}, {}", words::contender(setup), words::size(setup.size))
}

/// An interruption leaves the old content or the new.
pub(crate) fn save(file: &Path, content: &str) -> Result<()> {
    let draft = file.with_added_extension("draft");
    let write = || {
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&draft, content)?;
        fs::rename(&draft, file)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
