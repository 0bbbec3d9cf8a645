//! `regent replay`

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use cluster::{BrokerId, Event, TopicPartition};
use controller_core::Output;
use serde::Serialize;

use crate::input;
use crate::output::{Format, Safe, counted};

/// The end of the year 9999, past which a time has no spelling.
const LAST_MILLIS: u64 = 253_402_300_799_999;

#[derive(Debug, clap::Args)]
pub(crate) struct Replay {
    /// A file from a node's controller.recording.dir
    file: PathBuf,
    /// How to print. JSON has one object on each line
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

/// Something that the controller reported.
#[derive(Debug, Serialize)]
struct Line {
    step: usize,
    unix_millis: Option<u64>,
    #[serde(flatten)]
    partition: Option<TopicPartition>,
    text: String,
}

#[derive(Debug, Serialize)]
struct ReplaySummary {
    node: BrokerId,
    steps: usize,
    decisions: usize,
    was_full: bool,
}

impl Replay {
    pub(crate) fn run(self) -> Result<()> {
        let summary = self.play(input::open(&self.file)?);
        let summary = summary.with_context(|| format!("cannot replay {}", self.file.display()));
        self.format.print(&summary?)
    }

    fn play(&self, file: File) -> Result<ReplaySummary> {
        let mut replay = controller_core::Replay::new(BufReader::new(file))?;
        let release = replay.release().to_owned();
        let (mut steps, mut decisions) = (0, 0);
        for step in &mut replay {
            let step = step?;
            steps += 1;
            ensure!(
                !step.differs,
                "step {steps} ends otherwise than it did; use the build of Regent {release} that \
                 recorded it, and that node's Selection if it had its own"
            );
            for output in step.outputs {
                let Output::Event(event) = output else { continue };
                let text = event.to_string();
                let partition = match event {
                    Event::Decided(decided) => Some(decided.partition),
                    _ => None,
                };
                decisions += usize::from(partition.is_some());
                self.format.print(&Line {
                    step: steps,
                    unix_millis: step.unix_millis,
                    partition,
                    text,
                })?;
            }
        }
        Ok(ReplaySummary { node: replay.node(), steps, decisions, was_full: replay.was_full() })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(millis) = self.unix_millis {
            let time = UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLIS));
            write!(f, "{}  ", humantime::format_rfc3339_millis(time))?;
        }
        writeln!(f, "{}", Safe(&self.text))
    }
}

impl fmt::Display for ReplaySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (steps, decisions) = (counted(self.steps, "step"), counted(self.decisions, "decision"));
        writeln!(f, "Node {}: {steps} and {decisions}, all as recorded.", self.node)?;
        if self.was_full {
            writeln!(f, "The recording had used up its space here, and the node went on.")?;
        }
        Ok(())
    }
}
