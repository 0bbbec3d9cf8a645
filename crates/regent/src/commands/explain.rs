//! `regent explain`

use std::fmt::{self, Display};

use anyhow::{Context, Result};
use cluster::inspect::{Explanation, PastDecision, Pending};
use cluster::{TopicName, TopicPartition};
use serde::Serialize;

use crate::client::Client;
use crate::output::{Joined, Safe, Table, span};

#[derive(Debug, clap::Args)]
pub(crate) struct Explain {
    /// The partition's topic
    #[arg(long)]
    topic: TopicName,
    /// The partition's number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: i32,
    #[command(flatten)]
    client: Client,
}

impl Explain {
    pub(crate) async fn run(self) -> Result<()> {
        let partition = TopicPartition::new(self.topic, self.partition);
        let explanation = self.client.connect().await?.explain(partition.clone()).await;
        let explanation = explanation.with_context(|| format!("cannot explain {partition}"))?;
        self.client.format.print(&Report(explanation))
    }
}

#[derive(Debug, Serialize)]
struct Report(Explanation);

impl Report {
    /// `08:43:41.120 UTC (12 s ago)`. The span tells the day.
    fn when(&self, at_ms: u64) -> String {
        let (seconds, millis) = (at_ms / 1000, at_ms % 1000);
        let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        let away = span(at_ms.abs_diff(self.0.now_ms));
        let away = if at_ms > self.0.now_ms { format!("in {away}") } else { format!("{away} ago") };
        format!("{hour:02}:{minute:02}:{second:02}.{millis:03} UTC ({away})")
    }

    fn pending(&self, f: &mut fmt::Formatter<'_>, pending: &Pending) -> fmt::Result {
        writeln!(f, "  {}", Safe(&pending.text))?;
        let or_earlier = if pending.or_earlier { ", or earlier" } else { "" };
        writeln!(f, "    Since:        {}{or_earlier}", self.when(pending.since_ms))?;
        if let Some(until_ms) = pending.until_ms {
            writeln!(f, "    Until:        {}", self.when(until_ms))?;
        }
        writeln!(f, "    To free it:   {}", Safe(&pending.remedy))
    }

    fn decision(&self, f: &mut fmt::Formatter<'_>, decision: &PastDecision) -> fmt::Result {
        let when =
            decision.at_ms.map_or("Before the history starts".to_owned(), |at| self.when(at));
        writeln!(f, "  {when}: {}", Safe(&decision.text))?;
        if let Some(cause) = &decision.cause_text {
            writeln!(f, "    Because:      {}", Safe(cause))?;
        }
        writeln!(f, "    Rule:         {}", Safe(&decision.rule))?;
        let mut label = if decision.kind.is_election() { "Passed over:" } else { "Not in ISR:" };
        for candidate in &decision.passed_over {
            let label = std::mem::take(&mut label);
            writeln!(f, "    {label:<14}broker {}: {}", candidate.broker, Safe(&candidate.text))?;
        }
        Ok(())
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = &self.0;
        writeln!(f, "{}\n", Safe(&it.text))?;
        writeln!(f, "Leader:      {}, epoch {}", Joined(&it.leader), Joined(&it.leader_epoch))?;
        writeln!(f, "ISR:         {} ({} needed to commit)", Joined(&it.isr), it.min_isr)?;
        writeln!(f, "Controller:  node {}, epoch {}\n", it.controller, it.controller_epoch)?;
        let mut table = Table::new(["REPLICA", "STANDING"]);
        for replica in &it.replicas {
            table.row([&replica.broker, &replica.text]);
        }
        write!(f, "{table}")?;
        if !it.placement_text.is_empty() {
            writeln!(f, "\n{}", Safe(&it.placement_text))?;
        }
        if !it.pending.is_empty() {
            writeln!(f, "\nWaiting")?;
            it.pending.iter().try_for_each(|pending| self.pending(f, pending))?;
        }
        if !it.decisions.is_empty() {
            writeln!(f, "\nDecisions, the latest first")?;
            it.decisions.iter().try_for_each(|decision| self.decision(f, decision))?;
        }
        let since = self.when(it.history_since_ms);
        writeln!(f, "\nHistory since {since}. {}", Safe(&it.history_text))
    }
}
