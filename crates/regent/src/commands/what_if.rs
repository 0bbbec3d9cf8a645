//! `regent what-if`

use std::fmt;

use anyhow::{Context, Result};
use clap::ArgGroup;
use cluster::inspect::{Failure, Fate, Forecast};
use serde::Serialize;

use crate::arguments::Trimmed;
use crate::client::Client;
use crate::output::{Safe, Table};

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
    #[command(flatten)]
    client: Client,
}

impl WhatIf {
    pub(crate) async fn run(self) -> Result<()> {
        let failure = self.fail_broker.into_iter().fold(Failure::default(), Failure::broker);
        let failure = self.fail_rack.into_iter().fold(failure, Failure::rack);
        let forecast = self.client.connect().await?.what_if(failure).await;
        let forecast = forecast.context("cannot work out the failure")?;
        let most = if self.all { usize::MAX } else { BRIEFLY };
        self.client.format.print(&Report { forecast, most })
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
        let Forecast { text, notes, toll, partitions, unlisted, .. } = &self.forecast;
        writeln!(f, "{}\n", Safe(text))?;
        writeln!(f, "Partitions touched:  {} of {}", toll.touched, toll.partitions)?;
        writeln!(f, "Elected uncleanly:   {}", toll.unclean)?;
        writeln!(f, "Offline:             {}", toll.offline)?;
        writeln!(f, "Under min ISR:       {}", toll.under_min_isr)?;
        writeln!(f, "Leader moves:        {}", toll.moved)?;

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

fn word(fate: Fate) -> &'static str {
    match fate {
        Fate::Unclean => "unclean",
        Fate::Offline => "offline",
        Fate::UnderMinIsr => "under min ISR",
        _ => "leader moves",
    }
}
