//! Regent among Apache Kafka's released brokers and tools, run by `cargo xtask kafka`.
//!
//! **Invariant:** Kafka is unmodified, and where it disagrees with what we expected, it is right.

mod brokers;
mod clients;
mod differential;
mod reports;
mod takeover;
mod tools;

use std::panic;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Parser;
use test_servers::Kafka;

/// Tests Regent with Apache Kafka's own brokers and tools.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask kafka")]
struct Args {
    /// Runs only the part that CI runs
    #[arg(long)]
    quick: bool,
    /// Compares the two controllers on this sequence alone: a recording's name, or a new seed
    #[arg(long, value_name = "NAME")]
    sequence: Vec<String>,
    /// Records what Kafka does with a sequence's steps, in place of what it did before
    #[arg(long)]
    rewrite: bool,
    /// Runs only the cases with this in their name
    #[arg(default_value = "")]
    filter: String,
}

/// One test. It starts all that it needs, and may return a few words for the summary.
struct Case {
    name: &'static str,
    is_quick: bool,
    run: fn(&Kafka, &Args) -> Result<Option<String>>,
}

const CASES: &[&[Case]] =
    &[brokers::CASES, tools::CASES, clients::CASES, takeover::CASES, differential::CASES];

/// Progress goes to standard error, and the one line of the verdict to standard output.
fn main() -> ExitCode {
    let (verdict, code) = match run(&Args::parse()) {
        Ok(summary) => (summary, ExitCode::SUCCESS),
        Err(error) => (format!("{error:#}"), ExitCode::FAILURE),
    };
    println!("{verdict}");
    code
}

/// Cases run one at a time, as each keeps several JVMs busy.
fn run(args: &Args) -> Result<String> {
    let is_chosen =
        |case: &&Case| case.name.contains(&args.filter) && (case.is_quick || !args.quick);
    let cases: Vec<_> = CASES.iter().copied().flatten().filter(is_chosen).collect();
    anyhow::ensure!(!cases.is_empty(), "no case has `{}` in its name", args.filter);
    let kafka = Kafka::release(Kafka::ZOOKEEPER_RELEASE)?;

    let (mut remarks, mut failed) = (Vec::new(), Vec::new());
    for case in &cases {
        eprintln!("{} ...", case.name);
        let started = Instant::now();
        let outcome = panic::catch_unwind(|| (case.run)(&kafka, args))
            .unwrap_or_else(|_| Err(anyhow!("it panicked, as shown above")));
        let seconds = started.elapsed().as_secs();
        match outcome {
            Ok(remark) => {
                eprintln!("{}: ok in {seconds} s", case.name);
                remarks.extend(remark);
            }
            Err(error) => {
                eprintln!("{}: FAILED in {seconds} s: {error:?}", case.name);
                failed.push(case.name);
            }
        }
    }
    let passed = cases.len() - failed.len();
    anyhow::ensure!(failed.is_empty(), "{passed} passed; see above for {}", failed.join(", "));
    remarks.insert(0, format!("{passed} passed with Kafka {}", Kafka::ZOOKEEPER_RELEASE));
    Ok(remarks.join("; "))
}
