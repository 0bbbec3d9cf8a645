//! Questions to the controller about itself. They take no time, and no fault touches them.

use anyhow::{Context, Result};
use controller_core::inspect::{Explanation, Failure, Forecast};
use replica_fsm::TopicPartition;

use super::World;
use super::host::Process;

impl World {
    /// What the controller says of a partition. Its past decisions are kept only along with a
    /// [transcript](Self::take_transcript).
    pub fn explain(&self, partition: &TopicPartition) -> Result<Explanation> {
        let process = self.controller()?;
        Ok(process.controller.explain(process.clock(self.now), &process.journal, partition)?)
    }

    /// What the controller expects of a failure.
    pub fn what_if(&self, failure: &Failure) -> Result<Forecast> {
        let process = self.controller()?;
        Ok(process.controller.what_if(process.clock(self.now), failure)?.run())
    }

    pub(super) fn show_explanation(&mut self, partition: &TopicPartition) {
        self.show_lines(self.explain(partition).map(|it| explanation_lines(&it)));
    }

    /// Each name is a node's id, or else a rack.
    pub(super) fn show_forecast(&mut self, names: &[&str]) {
        let add = |failure: Failure, name: &&str| match name.parse::<i32>() {
            Ok(id) => failure.broker(id),
            Err(_) => failure.rack(*name),
        };
        let lines = |Forecast { text, partitions, mut notes, .. }| {
            // The last note is always the same.
            notes.pop();
            let each = partitions.iter().map(|it| format!("  {}: {}", it.partition, it.text));
            [text].into_iter().chain(each).chain(notes).collect()
        };
        self.show_lines(self.what_if(&names.iter().fold(Failure::default(), add)).map(lines));
    }

    pub(super) fn show_timeline(&mut self) {
        let lines = self.controller().and_then(|process| {
            let timeline = process.journal.timeline(process.clock(self.now), None);
            let entries = timeline.context("it has no timeline")?.entries;
            Ok(entries.iter().map(|it| format!("{:?}: {}", it.severity, it.text)).collect())
        });
        self.show_lines(lines);
    }

    fn show_lines(&mut self, lines: Result<Vec<String>>) {
        self.say_all(lines.unwrap_or_else(|error| vec![error.to_string()]));
    }

    pub(super) fn controller(&self) -> Result<&Process> {
        let host = self.seated().and_then(|id| self.hosts.get(&id));
        host.and_then(|host| host.process.as_deref()).context("there is no controller")
    }
}

/// Spans are in whole seconds, so that a script does not change with every message's delay.
fn explanation_lines(it: &Explanation) -> Vec<String> {
    let span = |at: u64| (at.abs_diff(it.now_ms) + 500) / 1000;
    let mut lines = vec![it.text.clone()];
    // It is worth a line only once the partition has moved by itself.
    lines.extend(Some(format!("  {}", it.placement_text)).filter(|it| it.contains("automatic")));
    for pending in &it.pending {
        let or_more = if pending.or_earlier { " or more" } else { "" };
        let left = pending.until_ms.map(|at| format!(", {} s left", span(at))).unwrap_or_default();
        lines.push(format!("  for {} s{or_more}{left}: {}", span(pending.since_ms), pending.text));
        lines.push(format!("    {}", pending.remedy));
    }
    for decision in &it.decisions {
        let cause = decision.cause_text.as_ref().unwrap_or(&decision.rule);
        lines.push(format!("  {} ({cause})", decision.text));
        let passed_over = decision.passed_over.iter();
        lines.extend(passed_over.map(|it| format!("    not {}: {}", it.broker, it.text)));
    }
    lines
}
