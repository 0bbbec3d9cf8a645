//! Times Regent's failovers beside the store's floor and beside its peers: `cargo xtask bench`.
//!
//! **Invariant:** a time counts only once every live broker has been checked to hold the end state,
//! and it runs until the last of them applied anything. A missed target is reported, and fails
//! nothing.

mod figures;
mod floor;
mod goal;
mod helix;
mod kafka;
mod layout;
mod plan;
mod regent;
mod report;
mod runtime;
mod session;
mod stopwatch;
mod store;
mod tail;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::figures::{RUNS, Results};
use crate::plan::Filter;
use crate::report::{chart, targets};
use crate::session::{Session, save};

/// Measures, prints the tables, and writes the figures as JSON with an SVG chart beside them.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    measure: Measure,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Args, Debug)]
struct Measure {
    #[command(flatten)]
    filter: Filter,
    /// How often each scenario is played.
    #[arg(long, default_value_t = RUNS, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    runs: usize,
    /// How long the store's outage, the packet loss and the saturation last.
    #[arg(long, value_name = "SECONDS")]
    endure: Option<u64>,
    /// Where the figures go. Those in the file that are not measured again stay.
    #[arg(long, value_name = "FILE", default_value = "target/bench/results.json")]
    out: PathBuf,
}

#[derive(Debug, Subcommand)]
enum Other {
    /// Merges files of figures, of which the later win, and prints their tables.
    Report {
        /// JSON files that earlier runs wrote.
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Rewrites the marked tables of this Markdown page, and its JSON and SVG namesakes.
        #[arg(long, value_name = "FILE")]
        page: Option<PathBuf>,
    },
    /// Runs some of a cluster's nodes.
    #[command(hide = true)]
    Host { brief: String },
    /// Controls Kafka's brokers.
    #[command(hide = true)]
    Takeover { store: String, id: i32, port: u16 },
}

fn main() -> ExitCode {
    let Arguments { measure, other } = Arguments::parse();
    let outcome = match other {
        None => measure.run(),
        Some(Other::Report { files, page }) => merge(&files, page.as_deref()),
        Some(Other::Host { brief }) => host(&brief),
        Some(Other::Takeover { store, id, port }) => {
            kafka::take_over(&store, id.into(), port).map(|()| String::new())
        }
    };
    match &outcome {
        Ok(summary) => println!("{summary}"),
        Err(error) => println!("{error:#}"),
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

impl Measure {
    fn run(&self) -> Result<String> {
        let plan = self.filter.plan();
        ensure!(!plan.is_empty(), "the plan has no such case; drop a filter, or use --resize");
        // A thousand nodes in one process have several sockets each.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

        let earlier = self.out.exists().then(|| Results::load(&self.out)).transpose()?;
        let endure = self.endure.map(Duration::from_secs);
        let session = Session::new(&self.out, self.runs, endure, earlier.unwrap_or_default());
        for heat in &plan {
            session.run(heat);
        }
        let (results, failed) = (session.results(), session.failed());
        save(&self.out.with_extension("svg"), &chart::svg(&results))?;
        println!("{}", report::text(&results));
        ensure!(failed.is_empty(), "see above for {}", failed.join("; "));
        Ok(format!("{}; the figures are in {}", targets::summary(&results), self.out.display()))
    }
}

fn merge(files: &[PathBuf], page: Option<&Path>) -> Result<String> {
    let mut results = Results::default();
    for file in files {
        results.merge(Results::load(file)?);
    }
    if let Some(page) = page {
        let refresh = || report::refreshed(&fs::read_to_string(page)?, &results);
        save(page, &refresh().with_context(|| format!("cannot refresh {}", page.display()))?)?;
        save(&page.with_extension("json"), &results.to_json()?)?;
        save(&page.with_extension("svg"), &chart::svg(&results))?;
    }
    println!("{}", report::text(&results));
    Ok(targets::summary(&results))
}

fn host(brief: &str) -> Result<String> {
    regent::host::run(&serde_json::from_str(brief)?)?;
    Ok("the host is done".to_owned())
}
