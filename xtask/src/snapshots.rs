//! `cargo xtask snapshots`: compares every command's `--help` with the committed copy, and says which
//! differences would break a script.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_servers::stdout_of;

use crate::cargo;

const SNAPSHOT: &str = "tests/snapshots/regent-help.txt";
const PROMPT: &str = "$ ";
const FLAG: &str = " --help";

/// How the help differs from its snapshot. Both lists are empty if only the wording does.
#[derive(Debug, Default, PartialEq, Eq)]
struct Changes {
    breaks: Vec<String>,
    additions: Vec<String>,
}

pub(crate) fn run(rewrite: bool) -> Result<String> {
    let path = cargo::workspace().join(SNAPSHOT);
    let old = fs::read_to_string(&path).with_context(|| format!("cannot read {SNAPSHOT}"))?;
    cargo::finish(cargo::command().args(["build", "--package=regent"]))?;
    let new = with_subcommands(&cargo::target_folder()?.join("debug/regent"), "regent")?;
    if old == new {
        return Ok("the commands and flags are as committed".to_owned());
    }

    let Changes { breaks, additions } = compare(&old, &new);
    for change in &breaks {
        println!("BREAK     {change}");
    }
    for change in &additions {
        println!("addition  {change}");
    }
    let tally = format!("breaks: {}, additions: {}", breaks.len(), additions.len());
    let advice = if breaks.is_empty() {
        "that harms no user, so run `cargo xtask snapshots --rewrite`"
    } else {
        "undo each break, or see docs/compatibility.md"
    };
    ensure!(rewrite, "the help differs from {SNAPSHOT} ({tally}); {advice}");
    fs::write(path, new)?;
    Ok(format!("rewritten, with {tally}"))
}

fn with_subcommands(program: &Path, command: &str) -> Result<String> {
    // The help shows the value of each variable that is set.
    let help = stdout_of(
        Command::new(program).env_clear().args(command.split(' ').skip(1)).arg("--help"),
    )?;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let mut text = format!("{PROMPT}{command}{FLAG}\n{}\n", lines.join("\n"));
    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        text += "\n";
        text += &with_subcommands(program, &format!("{command} {name}"))?;
    }
    Ok(text)
}

fn compare(old: &str, new: &str) -> Changes {
    let (old, new) = (Interface::of(old), Interface::of(new));
    let gone = old.offers.difference(&new.offers);
    let mut breaks: Vec<_> = gone.map(|it| format!("gone or changed: {it}")).collect();
    let demands = new.demands.difference(&old.demands).filter(|it| old.offers.contains(it.0));
    breaks.extend(demands.map(|(command, what)| format!("{command} now needs {what}")));
    Changes { breaks, additions: new.offers.difference(&old.offers).cloned().collect() }
}

#[derive(Debug, Default)]
struct Interface<'a> {
    /// Each command and flag, and each flag's variable, default and values.
    offers: BTreeSet<String>,
    /// What a command's usage line has outside of brackets.
    demands: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Interface<'a> {
    fn of(snapshot: &'a str) -> Self {
        let mut interface = Self::default();
        let (mut command, mut subject) = ("", String::new());
        for line in snapshot.lines() {
            let text = line.trim_start();
            if let Some(next) = line.strip_prefix(PROMPT).and_then(|it| it.strip_suffix(FLAG)) {
                command = next;
                interface.offers.insert(command.to_owned());
            } else if let Some(usage) = line.strip_prefix("Usage: ") {
                interface.demands.extend(demands(usage).map(|what| (command, what)));
            } else if let Some((value, _)) = text.strip_prefix("- ").map(split_name) {
                interface.offers.insert(format!("{subject} {value}"));
            } else {
                // A description on a line of its own is indented further.
                let is_entry = (2..=6).contains(&(line.len() - text.len()));
                for name in names(text).filter(|_| is_entry) {
                    subject = format!("{command} {name}");
                    interface.offers.insert(subject.clone());
                }
                interface.offers.extend(notes(text).map(|note| format!("{subject} {note}")));
            }
        }
        interface
    }
}

fn split_name(entry: &str) -> (&str, &str) {
    entry.split_once(':').unwrap_or((entry, ""))
}

/// The spellings of the flag, or the argument, that `entry` begins with.
fn names(entry: &str) -> impl Iterator<Item = &str> {
    let head = entry.split("  ").next().unwrap_or_default();
    let words = head.split(", ").filter_map(|spelling| spelling.split(' ').next());
    words
        .filter(|it| it.starts_with(['-', '<', '[']))
        .map(|it| it.trim_matches(['<', '>', '[', ']', '.']))
}

fn notes(text: &str) -> impl Iterator<Item = &str> {
    let bracketed = text.split('[').skip(1).filter_map(|rest| Some(rest.rsplit_once(']')?.0));
    bracketed.flat_map(|note| match split_name(note) {
        ("possible values" | "alias" | "aliases", all) => all.split(',').map(str::trim).collect(),
        ("env", _) => vec![note.trim_end_matches('=')],
        ("default", _) => vec![note],
        _ => Vec::new(),
    })
}

fn demands(usage: &str) -> impl Iterator<Item = &str> {
    let words: Vec<_> = usage.split(' ').collect();
    let is_flag = |word: &str| word.starts_with('-');
    let needed =
        words.windows(2).filter(|it| is_flag(it[1]) || (it[1].starts_with('<') && !is_flag(it[0])));
    needed.map(|pair| pair[1]).collect::<Vec<_>>().into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELP: &str = "\
$ regent node --help
Run one node

Usage: regent node [OPTIONS] --id <N>

Options:
      --id <N>         Its id [env: REGENT_ID=]
      --rack <RACK>    Its rack
  -r, --roles <ROLES>  What it does [default: broker] [possible values: broker, controller]
      --format <FORMAT>
          How to print, as with
          --other flags

          Possible values:
          - text: For people
";

    fn after(from: &str, to: &str) -> Changes {
        assert!(HELP.contains(from));
        compare(HELP, &HELP.replace(from, to))
    }

    #[test]
    fn wording_and_a_lifted_demand_are_no_change() {
        for (from, to) in [
            ("Its", "The"),
            ("<N>", "<ID>"),
            ("ID=", "ID"),
            ("--other", "all"),
            ("] --id <N>", "]"),
        ] {
            assert_eq!(after(from, to), Changes::default(), "{from}");
        }
    }

    #[test]
    fn a_new_flag_value_or_command_is_an_addition() {
        for (from, to, added) in [
            ("Its rack", "Its rack\n      --zone <Z>  Its zone", "regent node --zone"),
            ("controller]", "controller, spare]", "regent node --roles spare"),
            ("people", "people\n$ regent rm --help\nUsage: regent rm <PATH>", "regent rm"),
        ] {
            assert_eq!(
                after(from, to),
                Changes { breaks: Vec::new(), additions: vec![added.into()] }
            );
        }
    }

    #[test]
    fn what_would_fail_a_script_is_a_break() {
        for (from, to, broken) in [
            ("--rack", "--zone", "regent node --rack"),
            ("-r,", "   ", "regent node -r"),
            ("REGENT_ID", "ID", "regent node --id env: REGENT_ID"),
            ("default: broker", "default: controller", "regent node --roles default: broker"),
            (", controller]", "]", "regent node --roles controller"),
            ("- text", "- plain", "regent node --format text"),
            ("[OPTIONS]", "[OPTIONS] --rack <RACK>", "regent node now needs --rack"),
        ] {
            let breaks = after(from, to).breaks;
            assert!(matches!(&breaks[..], [only] if only.ends_with(broken)), "{from}: {breaks:?}");
        }
    }
}
