//! Holds Regent's recording against Kafka's.
//!
//! Where a deliberate difference has parted the two, the partition is set aside until they agree
//! on it again. Every other difference is an error.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};
use integration_tests::Id;

use super::UNCLEAN;
use super::recording::{Recording, Turn};
use super::rules::{Difference, Rule};
use super::view::{Row, View, topic_of};

/// How much has been compared.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) steps: usize,
    pub(super) equal: usize,
    pub(super) set_aside: usize,
    /// How often each rule has explained a difference.
    pub(super) explained: BTreeMap<&'static str, usize>,
}

impl Tally {
    /// Fails with every difference that none of `rules` explains.
    pub(super) fn compare(
        &mut self,
        kafka: &Recording,
        other: &Recording,
        rules: &[Rule],
    ) -> Result<()> {
        let steps =
            |it: &'_ Recording| it.turns.iter().map(|it| it.step.clone()).collect::<Vec<_>>();
        ensure!(steps(kafka) == steps(other), "the two took different steps");

        let (mut before, mut parted) = (&View::new(), BTreeSet::new());
        let (mut conditions, mut unexplained) = (Conditions::default(), Vec::new());
        for (number, (kafka, other)) in (1..).zip(kafka.turns.iter().zip(&other.turns)) {
            let (step, subject) = (&kafka.step, subject(&kafka.step));
            conditions.follow(kafka)?;
            // A request about a whole topic depends on each of its partitions.
            let meets_parted = |name: &String| subject.is_some_and(|it| covers(it, name));
            let is_tainted = parted.iter().any(meets_parted);
            let mut differing = BTreeSet::new();
            for name in names(kafka, other) {
                let (topic, is_subject) = (topic_of(&name), meets_parted(&name));
                let difference = Difference {
                    step,
                    down: &conditions.down,
                    allows_unclean: conditions.unclean.contains(topic),
                    topic_was_moving: (before.iter())
                        .any(|(name, row)| covers(topic, name) && row.is_moving()),
                    before: before.get(&name),
                    kafka: kafka.view.get(&name),
                    regent: other.view.get(&name),
                    kafka_refusal: kafka.refusal.as_deref().filter(|_| is_subject),
                    regent_refusal: other.refusal.as_deref().filter(|_| is_subject),
                };
                let rows_differ = difference.kafka != difference.regent;
                if !rows_differ && difference.kafka_refusal == difference.regent_refusal {
                    self.equal += 1;
                } else if parted.contains(&name) || is_tainted && is_subject {
                    self.set_aside += 1;
                } else if let Some(rule) = rules.iter().find(|rule| (rule.explains)(&difference)) {
                    *self.explained.entry(rule.name).or_default() += 1;
                } else {
                    unexplained.push(format!("step {number}, `{step}`: {name}\n{difference}"));
                }
                differing.extend(rows_differ.then_some(name));
            }
            (before, parted) = (&kafka.view, differing);
            self.steps += 1;
        }
        ensure!(unexplained.is_empty(), "they differ at\n{}", unexplained.join("\n"));
        Ok(())
    }
}

/// What the steps so far have brought about, beyond the partitions.
#[derive(Default)]
struct Conditions<'a> {
    down: Vec<Id>,
    /// The topics that allow unclean elections.
    unclean: BTreeSet<&'a str>,
}

impl<'a> Conditions<'a> {
    fn follow(&mut self, turn: &'a Turn) -> Result<()> {
        match turn.step.split(' ').collect::<Vec<_>>()[..] {
            ["kill" | "leave", id] => self.down.push(id.parse()?),
            ["start", id] => self.down.retain(|down| down.to_string() != id),
            ["create" | "config", topic, .., last] if turn.refusal.is_none() => {
                self.unclean.remove(topic);
                self.unclean.extend((last == format!("{UNCLEAN}=true")).then_some(topic));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The topic or partition that a request is about.
fn subject(step: &str) -> Option<&str> {
    match step.split(' ').collect::<Vec<_>>()[..] {
        ["elect", _, name]
        | ["create" | "grow" | "delete" | "config" | "move" | "cancel", name, ..] => Some(name),
        _ => None,
    }
}

fn covers(subject: &str, partition: &str) -> bool {
    subject == partition || subject == topic_of(partition)
}

/// Every partition that either has, and one to bear the replies if the subject is none of them.
fn names(kafka: &Turn, other: &Turn) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = kafka.view.keys().chain(other.view.keys()).cloned().collect();
    let subject = subject(&kafka.step).filter(|it| !names.iter().any(|name| covers(it, name)));
    names.extend(subject.filter(|_| kafka.refusal != other.refusal).map(str::to_owned));
    names
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |row: Option<&Row>, refusal: Option<&str>| {
            let refusal = refusal.map(|code| format!(" -> {code}")).unwrap_or_default();
            row.map_or_else(|| "absent".to_owned(), Row::to_string) + &refusal
        };
        writeln!(f, "  before:   {}", text(self.before, None))?;
        writeln!(f, "  recorded: {}", text(self.kafka, self.kafka_refusal))?;
        write!(f, "  found:    {}", text(self.regent, self.regent_refusal))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, equal, set_aside, explained } = self;
        let explained: usize = explained.values().sum();
        write!(
            f,
            "{steps} steps, with {equal} partition states equal, {explained} deliberately \
             different and {set_aside} set aside"
        )
    }
}
