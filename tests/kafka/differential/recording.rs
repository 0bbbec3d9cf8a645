//! A sequence of steps with what came of each, and its text.
//!
//! A step stands on a line of its own in the simulator's language, with `-> CODE` after it if it was
//! refused. The partitions that it changed follow, indented.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Context, Result};

use super::view::{Row, View};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Recording {
    pub(super) turns: Vec<Turn>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) step: String,
    /// The name of the error code, if the step was a request and was refused.
    pub(super) refusal: Option<String>,
    /// The cluster once it had settled.
    pub(super) view: View,
}

impl Recording {
    /// The recordings of Kafka that are kept. A random one is named after its seed.
    pub(super) fn names() -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder())? {
            names.extend(entry?.path().file_stem().map(|name| name.display().to_string()));
        }
        names.sort();
        Ok(names)
    }

    pub(super) fn load(name: &str) -> Result<Self> {
        let path = path(name);
        let read = || fs::read_to_string(&path)?.parse::<Self>();
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn save(&self, name: &str, release: &str) -> Result<()> {
        let heading = format!("# What Kafka {release} did, as recorded by `cargo xtask kafka`.");
        Ok(fs::write(path(name), format!("{heading}\n{self}"))?)
    }

    pub(super) fn last_view(&self) -> &View {
        static EMPTY: View = View::new();
        self.turns.last().map_or(&EMPTY, |turn| &turn.view)
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("differential/recorded")
}

fn path(name: &str) -> PathBuf {
    folder().join(format!("{name}.txt"))
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut before = &View::new();
        for Turn { step, refusal, view } in &self.turns {
            match refusal {
                Some(code) => writeln!(f, "{step} -> {code}")?,
                None => writeln!(f, "{step}")?,
            }
            for name in before.keys().filter(|name| !view.contains_key(*name)) {
                writeln!(f, "  {name} gone")?;
            }
            for (name, row) in view.iter().filter(|(name, row)| before.get(*name) != Some(row)) {
                writeln!(f, "  {name} {row}")?;
            }
            before = view;
        }
        Ok(())
    }
}

impl FromStr for Recording {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut recording = Self::default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let Some(change) = line.strip_prefix("  ") {
                let view = &mut recording.turns.last_mut().context("no step comes first")?.view;
                match change.strip_suffix(" gone") {
                    Some(name) => _ = view.remove(name),
                    None => view.extend([Row::parse(change)?]),
                }
            } else {
                let (step, refusal) = match line.split_once(" -> ") {
                    Some((step, code)) => (step, Some(code.to_owned())),
                    None => (line, None),
                };
                let view = recording.last_view().clone();
                recording.turns.push(Turn { step: step.to_owned(), refusal, view });
            }
        }
        Ok(recording)
    }
}
