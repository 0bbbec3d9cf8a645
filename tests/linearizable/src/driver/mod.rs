//! Plays the faults, and judges the histories.

mod clients;
mod faults;
mod network;
mod porcupine;
mod stage;
mod staleness;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use test_servers::Scratch;

use self::clients::Clients;
pub(crate) use self::faults::Fault;
use self::faults::{Choices, Round};
use self::porcupine::Porcupine;
use self::stage::Stage;
use crate::history::{Call, MAX_STALENESS, Operation, Outcome, Time};
use crate::service::Plant;

/// What the keys begin with on which nothing is planted.
const HONEST: &str = "key";

struct Run {
    stage: Stage,
    porcupine: Porcupine,
    random: fastrand::Rng,
    /// Holds the histories.
    folder: Scratch,
}

/// Returns the summary. After a failure, the logs and the histories are kept.
pub(crate) fn run(seed: u64, duration: Duration, only: &[Fault]) -> Result<String> {
    let (porcupine, random) = (Porcupine::build()?, fastrand::Rng::with_seed(seed));
    let mut run = Run { stage: Stage::new()?, porcupine, random, folder: Scratch::new()? };
    let kinds = if only.is_empty() { Fault::value_variants() } else { only };
    run.all(kinds, duration).or_else(|error| {
        let kept = run.keep_evidence()?;
        let first_line = format!("{error:#}").lines().next().unwrap_or_default().to_owned();
        let first_line = first_line.trim_end_matches(':');
        Err(error.context(anyhow!("{first_line}; logs and histories are in {}", kept.display())))
    })
}

impl Run {
    fn all(&mut self, kinds: &[Fault], duration: Duration) -> Result<String> {
        self.stage.start()?;
        let mut clients = self.start_clients(HONEST)?;
        self.stage.await_trimmed_logs()?;
        let faults = self.play(&mut clients, kinds, duration)?;
        let calls = self.accept(&clients.finish()?)?;
        self.reject(Plant::StaleRead)?;
        self.reject(Plant::DoubleApply)?;
        self.stage.cluster.check_nodes()?;
        Ok(format!("{faults}; {calls}; a planted stale read and double apply were rejected"))
    }

    fn start_clients(&mut self, prefix: &str) -> Result<Clients> {
        self.stage.start_clients(self.folder.path(), prefix, &mut self.random)
    }

    /// Deals the kinds from a shuffled deck, so that each comes once before any comes twice.
    fn play(&mut self, clients: &mut Clients, kinds: &[Fault], time: Duration) -> Result<String> {
        let (began, mut deck, mut played) = (Instant::now(), Vec::new(), 0);
        let mut installed = BTreeMap::<Fault, usize>::new();
        while played < kinds.len() || began.elapsed() < time {
            if deck.is_empty() {
                deck = kinds.to_vec();
                self.random.shuffle(&mut deck);
            }
            let fault = deck.pop().context("there are no faults to play")?;
            let choices = Choices::draw(&mut self.random);
            // The clock's reading finds the fault in the history.
            eprintln!("{:5.1?} {:?}: {fault:?}, {choices:?}", began.elapsed(), Time::now());
            let outcome = Round::new(&mut self.stage, clients, choices)?.play(fault);
            played += 1;
            *installed.entry(fault).or_default() +=
                outcome.with_context(|| format!("in fault {played}, {fault:?}"))?;
        }
        for fault in [Fault::Wipe, Fault::Move] {
            ensure!(installed.get(&fault) != Some(&0), "no snapshot was installed after {fault:?}");
        }
        let snapshots: usize = installed.values().sum();
        Ok(format!("{played} faults of {} kinds, {snapshots} snapshots installed", installed.len()))
    }

    fn accept(&self, history: &[Operation]) -> Result<String> {
        if let Some(key) = self.porcupine.reject(history, &self.checked_file(HONEST))? {
            bail!("the history of {key} is not linearizable");
        }
        let (age, read) = staleness::stalest(history)?;
        ensure!(age <= MAX_STALENESS, "{read:?} was {age:?} stale, over its {MAX_STALENESS:?}");

        staleness::check_own_order(history)?;

        let count = |is_wanted: &dyn Fn(&Operation) -> bool| {
            history.iter().filter(|it| is_wanted(it)).count()
        };
        let answered = |call| count(&|it| it.call == call && it.saw().is_some());
        Ok(format!(
            "Porcupine accepts {} appends, {} more of unknown outcome, and {} reads; {} follower \
             reads were at most {} ms stale, of {} allowed",
            count(&Operation::is_acknowledged_append),
            count(&|it| it.is_append() && matches!(it.outcome, Outcome::Unknown(_))),
            answered(Call::Read),
            answered(Call::FollowerRead),
            age.as_millis(),
            MAX_STALENESS.as_millis(),
        ))
    }

    /// Runs the same clients on the same nodes, with keys for which the state machine misbehaves.
    fn reject(&mut self, plant: Plant) -> Result<()> {
        let history = self.start_clients(plant.prefix())?.finish()?;
        let rejected = self.porcupine.reject(&history, &self.checked_file(plant.prefix()))?;
        ensure!(rejected.is_some(), "Porcupine accepted the planted {plant:?}");
        if plant == Plant::StaleRead {
            let (age, _) = staleness::stalest(&history)?;
            ensure!(age > MAX_STALENESS, "the planted stale read from a follower went unnoticed");
        }
        Ok(())
    }

    fn checked_file(&self, prefix: &str) -> PathBuf {
        self.folder.path().join(format!("{prefix}.checked"))
    }

    fn keep_evidence(&self) -> Result<PathBuf> {
        let kept = self.stage.cluster.save_logs()?;
        for file in fs::read_dir(self.folder.path())? {
            let file = file?;
            fs::copy(file.path(), kept.join(file.file_name()))?;
        }
        Ok(kept)
    }
}
