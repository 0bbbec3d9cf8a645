//! `regent what-if`

use std::fmt;

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use cluster::health::ReportedCounts;
use cluster::inspect::{Failure, Fate, Forecast, Outlook};
use serde::Serialize;

use crate::arguments::Trimmed;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Joined, Known, Safe, Table};

/// How many partitions of each outcome the text shows, so that harmless moves do not hide the rest.
const BRIEFLY: usize = 20;

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("failure").required(true).multiple(true))]
pub(crate) struct WhatIf {
    /// A node that fails. May be repeated
    #[arg(long, group = "failure", value_name = "ID", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(clap::value_parser!(i32).range(0..)))]
    fail_broker: Vec<i32>,
    /// A rack whose every node fails. May be repeated
    #[arg(long, group = "failure", value_name = "R")]
    fail_rack: Vec<String>,
    /// Show every partition that the controller lists, as JSON does, and not only 20 of each kind
    #[arg(long)]
    all: bool,
    /// Exit 3 if a partition would stop committing or risk records, or no controller could be elected
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    client: Client,
}

impl WhatIf {
    pub(crate) async fn run(self) -> Result<Exit> {
        let failure = self.fail_broker.into_iter().fold(Failure::default(), Failure::broker);
        let failure = self.fail_rack.into_iter().fold(failure, Failure::rack);
        let forecast = self.client.connect().await?.what_if(failure).await;
        let forecast = forecast.context("cannot work out the failure")?;
        let most = if self.all { usize::MAX } else { BRIEFLY };
        let is_safe = forecast.outlook.as_ref().map(|outlook| outlook.safe);
        self.client.format.print(&Report { forecast, most })?;
        match is_safe {
            Some(false) if self.check => Ok(Exit::Unhealthy),
            None if self.check => bail!("the controller's release gives no verdict; upgrade it"),
            _ => Ok(Exit::Done),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
struct Report {
    forecast: Forecast,
    #[serde(skip)]
    most: usize,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Forecast { text, notes, toll, outlook, partitions, unlisted, .. } = &self.forecast;
        writeln!(f, "{}\n", Safe(text))?;
        writeln!(f, "Partitions touched:  {} of {}", toll.touched, toll.partitions)?;
        writeln!(f, "Elected uncleanly:   {}", toll.unclean)?;
        writeln!(f, "Leader moves:        {}", toll.moved)?;
        if let Some(outlook) = outlook {
            write_outlook(f, outlook)?;
        }

        let mut table = Table::new(["PARTITION", "FATE", "WHAT WOULD HAPPEN"]);
        let mut hidden = 0;
        for alike in partitions.chunk_by(|a, b| a.fate == b.fate) {
            for it in alike.iter().take(self.most) {
                table.row([&it.partition, &word(it.fate), &it.text]);
            }
            hidden += alike.len().saturating_sub(self.most);
        }
        if !partitions.is_empty() {
            write!(f, "\n{table}")?;
        }
        if hidden + unlisted > 0 {
            let hint = if hidden > 0 { "; --all shows more" } else { "" };
            writeln!(f, "and {} more{hint}", hidden + unlisted)?;
        }
        writeln!(f)?;
        notes.iter().try_for_each(|note| writeln!(f, "{}", Safe(note)))
    }
}

/// The counts are those that `regent status` gives now, and would give then.
fn write_outlook(f: &mut fmt::Formatter<'_>, outlook: &Outlook) -> fmt::Result {
    match &outlook.candidates[..] {
        [] => writeln!(f, "Candidates left:     none")?,
        some => writeln!(f, "Candidates left:     {}", Joined(some))?,
    }
    let [now, then] = [outlook.before, outlook.after].map(|it| ReportedCounts::from(it).faults());
    let mut table = Table::new(["PARTITIONS", "NOW", "THEN"]);
    for ((now, state), (then, _)) in now.into_iter().zip(then) {
        table.row([&state, &Known(now), &Known(then)]);
    }
    write!(f, "\n{table}")
}

fn word(fate: Fate) -> &'static str {
    match fate {
        Fate::Unclean => "unclean",
        Fate::Offline => "offline",
        Fate::UnderMinIsr => "under min ISR",
        Fate::Stalled => "stalled",
        _ => "leader moves",
    }
}
