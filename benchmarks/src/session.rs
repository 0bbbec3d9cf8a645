//! Runs a plan, and saves each figure as it comes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use crate::figures::{Label, Peer, Results, Scenario, Setup};
use crate::plan::{Bout, Contender, Heat};
use crate::regent::Regent;
use crate::report::words;
use crate::stopwatch::Sample;

#[derive(Debug)]
pub(crate) struct Session {
    file: PathBuf,
    runs: usize,
    earlier: Results,
    fresh: Mutex<Results>,
    started: Instant,
}

impl Session {
    pub(crate) fn new(file: &Path, runs: usize, earlier: Results) -> Self {
        let (file, started) = (file.to_owned(), Instant::now());
        Self { file, runs, earlier, fresh: Mutex::default(), started }
    }

    /// Goes on after a bout that fails, and names those that did.
    pub(crate) fn run(&self, plan: &[Heat]) -> Vec<String> {
        let attempt = |bout: &Bout| {
            let error = self.run_bout(bout).err()?;
            self.say(bout.setup, &format!("FAILED: {error:#}"));
            Some(name(bout.setup))
        };
        let run_heat = |heat: &Heat| {
            thread::scope(|scope| {
                let threads: Vec<_> = heat.iter().map(|it| scope.spawn(|| attempt(it))).collect();
                let outcomes = threads.into_iter().map(thread::ScopedJoinHandle::join);
                let failed =
                    outcomes.filter_map(|it| it.unwrap_or_else(|_| Some("a panic".into())));
                failed.collect::<Vec<_>>()
            })
        };
        plan.iter().flat_map(run_heat).collect()
    }

    pub(crate) fn results(&self) -> Results {
        let mut results = self.earlier.clone();
        results.merge(self.fresh.lock().unwrap_or_else(PoisonError::into_inner).clone());
        results
    }

    fn run_bout(&self, Bout { setup, scenarios }: &Bout) -> Result<()> {
        self.say(*setup, "starting");
        let mut cluster = start(*setup)?;
        for &scenario in scenarios {
            // A cold failover gives the memory of the process too.
            let is_covered =
                scenario == Scenario::Memory && scenarios.contains(&Scenario::ColdFailover);
            if scenario == Scenario::Memory {
                self.keep(*setup, &[crate::regent::core_heap(setup.size)?])?;
            }
            for _ in 0..if is_covered { 0 } else { self.runs } {
                let samples = cluster.run(scenario).with_context(|| scenario.to_string())?;
                self.keep(*setup, &samples)?;
            }
        }
        Ok(())
    }

    fn keep(&self, setup: Setup, samples: &[Sample]) -> Result<()> {
        let mut fresh = self.fresh.lock().unwrap_or_else(PoisonError::into_inner);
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

fn start(setup: Setup) -> Result<Box<dyn Contender>> {
    Ok(match setup.peer {
        Peer::Regent => Box::new(Regent::start(setup)?),
        other => bail!("{other:?} has no cluster of its own"),
    })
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
