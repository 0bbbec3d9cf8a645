//! The outside checker, and the form in which it takes a history.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use test_servers::stdout_of;

use crate::history::{Call, Item, Operation, Outcome, Time, View};

pub(super) struct Porcupine {
    program: PathBuf,
}

#[derive(Debug, PartialEq, Serialize)]
struct Entry<'a> {
    key: &'a str,
    /// Its row in the checker's drawing.
    task: usize,
    item: Option<Item>,
    began: Time,
    ended: Time,
    saw: View,
}

impl Porcupine {
    pub(super) fn build() -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name("linearizable-checker");
        let mut go = test_servers::go()?;
        go.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("checker"));
        stdout_of(go.args(["build", "-o"]).arg(&program)).context("cannot build the checker")?;
        Ok(Self { program })
    }

    /// A key whose history is not linearizable, if there is one. It is an error if the checker runs
    /// out of time. What it is given stays in `file`.
    pub(super) fn reject(&self, history: &[Operation], file: &Path) -> Result<Option<String>> {
        let lines = entries(history)?.into_iter().map(|entry| serde_json::to_string(&entry));
        fs::write(file, lines.collect::<Result<Vec<_>, _>>()?.join("\n"))?;
        let verdict = stdout_of(Command::new(&self.program).arg(file))?;
        match verdict.split_whitespace().collect::<Vec<_>>()[..] {
            ["accepted"] => Ok(None),
            ["rejected", key] => Ok(Some(key.to_owned())),
            _ => bail!("the checker says {verdict:?}"),
        }
    }
}

/// Each key's list at the end, and when it had been read.
pub(super) fn audits(history: &[Operation]) -> BTreeMap<&str, (&[Item], Time)> {
    let audits = history.iter().filter_map(|it| match &it.outcome {
        Outcome::Listed(items) => Some((it.key.as_str(), (items.as_slice(), it.ended))),
        _ => None,
    });
    audits.collect()
}

/// Each append of unknown outcome would double the checker's search, so the audit settles it.
///
/// One that the audit lacks is left out, like one that failed. One that it has is given the only
/// reply that fits the audit. Neither makes a faulty history pass: the audit is a read in it too.
fn entries(history: &[Operation]) -> Result<Vec<Entry<'_>>> {
    let (audits, mut entries) = (audits(history), Vec::new());
    for operation in history {
        let Operation { key, began, ended, .. } = operation;
        let &(items, audited) =
            audits.get(key.as_str()).with_context(|| format!("the audit of {key} failed"))?;
        let (item, ended, saw) = match (operation.call, &operation.outcome) {
            (Call::FollowerRead, _) => continue,
            (Call::Append(item), Outcome::Unknown(_)) => {
                let position = items.iter().position(|&it| it == item);
                (Some(item), audited, position.map(|position| View::of(&items[..position])))
            }
            (Call::Append(item), _) => (Some(item), *ended, operation.saw()),
            (Call::Read | Call::Audit, _) => (None, *ended, operation.saw()),
        };
        if let Some(saw) = saw {
            let task = 2 * operation.client + usize::from(item.is_some());
            entries.push(Entry { key, task, item, began: *began, ended, saw });
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: i64, call: Call, outcome: Outcome) -> Operation {
        let (key, began, ended) = ("key".to_owned(), Time(time), Time(time + 1));
        Operation { client: 0, shard: 0, key, call, began, ended, outcome }
    }

    #[test]
    fn the_audit_settles_unknown_appends_but_excuses_no_failed_one() {
        let history = [
            at(0, Call::Append(1), Outcome::Failed(String::new())),
            at(2, Call::Append(2), Outcome::Unknown(String::new())),
            at(4, Call::Append(3), Outcome::Unknown(String::new())),
            at(6, Call::Audit, Outcome::Listed(vec![1, 3])),
        ];
        let entries = entries(&history).unwrap();
        let entries: Vec<_> = entries.iter().map(|it| (it.item, it.ended, it.saw)).collect();
        assert_eq!(
            entries,
            [(Some(3), Time(7), View::of(&[1])), (None, Time(7), View::of(&[1, 3]))]
        );
    }

    #[test]
    fn a_key_without_an_audit_is_an_error() {
        assert!(entries(&[at(0, Call::Audit, Outcome::Failed(String::new()))]).is_err());
    }
}
