//! The same steps under Kafka's controller and under Regent's must end the same.
//!
//! Kafka's side is kept in `recorded/`, a file for each sequence.

mod author;
mod compare;
mod recording;
#[cfg(test)]
mod replay;
mod requests;
mod rest;
mod rules;
mod stage;
mod view;

use anyhow::{Context, Result};
use integration_tests::Id;
use test_servers::Kafka;

use self::author::Author;
use self::compare::Tally;
use self::recording::Recording;
use self::rules::RULES;
use self::stage::{Controller, Stage};
use crate::{Args, Case};

pub(crate) const CASES: &[Case] = &[
    Case { name: "differential::under_kafka", is_quick: false, run: under_kafka },
    Case { name: "differential::under_regent", is_quick: true, run: under_regent },
];

const BROKERS: [Id; 4] = [1, 2, 3, 4];
const STEPS: usize = 150;
/// The one sequence that no seed made. It is short, and meets every deliberate difference.
const CORNERS: &str = "corners";
const UNCLEAN: &str = "unclean.leader.election.enable";

/// Records each new seed, and sees that Kafka does again what is recorded for the others.
fn under_kafka(kafka: &Kafka, args: &Args) -> Result<Option<String>> {
    let save = |recording: Recording, name| recording.save(name, Kafka::ZOOKEEPER_RELEASE);
    for name in &sequences(args)? {
        Stage::run(kafka, Controller::Kafka, |stage| {
            if !Recording::names()?.contains(name) {
                return save(record(stage, name.parse().context("it is no seed")?)?, name);
            }
            let recorded = Recording::load(name)?;
            let repeated = repeat(stage, &recorded)?;
            if args.rewrite {
                return save(repeated, name);
            }
            Tally::default().compare(&recorded, &repeated, &[])
        })
        .with_context(|| format!("in sequence {name}"))?;
    }
    Ok(None)
}

fn under_regent(kafka: &Kafka, args: &Args) -> Result<Option<String>> {
    let mut tally = Tally::default();
    for name in &sequences(args)? {
        let recorded = Recording::load(name)?;
        Stage::run(kafka, Controller::Regent, |stage| {
            tally.compare(&recorded, &repeat(stage, &recorded)?, RULES)
        })
        .with_context(|| format!("in sequence {name}"))?;
    }
    Ok(Some(format!("compared {tally}")))
}

fn sequences(args: &Args) -> Result<Vec<String>> {
    match &args.sequence[..] {
        [] if args.quick => Ok(vec![CORNERS.to_owned()]),
        [] => Recording::names(),
        chosen => Ok(chosen.to_vec()),
    }
}

fn record(stage: &mut Stage, seed: u64) -> Result<Recording> {
    let mut author = Author::new(seed);
    play(stage, |so_far| (so_far.turns.len() < STEPS).then(|| author.next_step(so_far.last_view())))
}

fn repeat(stage: &mut Stage, recorded: &Recording) -> Result<Recording> {
    play(stage, |so_far| Some(recorded.turns.get(so_far.turns.len())?.step.clone()))
}

fn play(
    stage: &mut Stage,
    mut next_step: impl FnMut(&Recording) -> Option<String>,
) -> Result<Recording> {
    let mut recording = Recording::default();
    while let Some(step) = next_step(&recording) {
        let turn = stage.take(&step).with_context(|| format!("it had come this far:\n{recording}"));
        recording.turns.push(turn?);
        if recording.turns.len().is_multiple_of(25) {
            eprintln!("  {} steps", recording.turns.len());
        }
    }
    Ok(recording)
}
