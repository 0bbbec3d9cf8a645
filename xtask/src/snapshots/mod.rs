//! `cargo xtask snapshots`: what a release promises, beside what is committed as its promise.

mod api;
mod help;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Result, ensure};

use crate::cargo;

const FOLDER: &str = "tests/snapshots";
const HELP: &str = "regent-help.txt";

/// Each snapshot's text, by the name of its file.
type Snapshots = BTreeMap<String, String>;

/// How a snapshot differs from the committed one. Both lists are empty if only the wording does.
#[derive(Debug, Default, PartialEq, Eq)]
struct Changes {
    breaks: Vec<String>,
    additions: Vec<String>,
}

pub(crate) fn run(rewrite: bool) -> Result<String> {
    let folder = cargo::workspace().join(FOLDER);
    let mut present = api::take()?;
    present.insert(HELP.to_owned(), help::take()?);
    let committed = read(&folder)?;

    let (mut files, mut breaks, mut additions) = (0, 0, 0);
    for name in committed.keys().chain(present.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&committed, &present].map(|all| all.get(name).map_or("", String::as_str));
        if old == new {
            continue;
        }
        let changes = if name == HELP { help::compare(old, new) } else { api::compare(old, new) };
        print!("{FOLDER}/{name}\n{changes}");
        files += 1;
        breaks += changes.breaks.len();
        additions += changes.additions.len();
        match (rewrite, new) {
            (true, "") => fs::remove_file(folder.join(name))?,
            (true, _) => fs::write(folder.join(name), new)?,
            (false, _) => {}
        }
    }
    if files == 0 {
        return Ok(format!("all {} snapshots are as committed", present.len()));
    }
    let tally = format!("breaks: {breaks}, additions: {additions}, snapshots changed: {files}");
    let advice = match breaks {
        0 => "that harms no user, so run `cargo xtask snapshots --rewrite`",
        _ => "undo each break, or see docs/compatibility.md",
    };
    ensure!(rewrite, "{tally}; {advice}");
    Ok(format!("rewritten, with {tally}"))
}

fn read(folder: &Path) -> Result<Snapshots> {
    fs::create_dir_all(folder)?;
    let mut snapshots = Snapshots::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        snapshots
            .insert(entry.file_name().display().to_string(), fs::read_to_string(entry.path())?);
    }
    Ok(snapshots)
}

impl Changes {
    /// Users may rely on each of the `old` promises.
    fn between<T: Ord + fmt::Display>(old: &BTreeSet<T>, new: &BTreeSet<T>) -> Self {
        Self {
            breaks: old.difference(new).map(|it| format!("gone or changed: {it}")).collect(),
            additions: new.difference(old).map(T::to_string).collect(),
        }
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return writeln!(f, "  only the wording or the order differs");
        }
        self.breaks.iter().try_for_each(|it| writeln!(f, "  BREAK     {it}"))?;
        self.additions.iter().try_for_each(|it| writeln!(f, "  addition  {it}"))
    }
}
