//! Each file in `tests/scripts` is a scenario: blocks of commands, each followed by `----` and by
//! all that the nodes then report. The world runs for 200 ms after each block.
//!
//! `REWRITE=1 cargo test -p simulator` rewrites the reports, to be reviewed as a diff.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use simulator::World;

/// A line of this form starts a new scenario, in a new world.
const HEADING: &str = "## ";

fn play(script: &str) -> Result<String> {
    let (mut world, mut title) = (World::new(0), "");
    let mut played = String::new();
    for block in script.trim_end().split("\n\n") {
        let commands = block.split_once("----").map_or(block, |(commands, _)| commands).trim_end();
        if commands.starts_with(HEADING) {
            (world, title) = (World::new(0), commands.lines().next().unwrap_or_default());
            world.take_transcript();
        }
        let (quiet, lines): (Vec<_>, Vec<_>) = commands
            .lines()
            .filter(|line| !line.starts_with('#'))
            .partition(|line| line.starts_with("given "));
        // What is given is no part of the story.
        for command in quiet.iter().flat_map(|line| line["given ".len()..].split("; ")) {
            world.run_all([command, "wait 100"]).with_context(|| format!("{title}: {command}"))?;
            let replies = world.take_transcript().into_iter();
            let refusal =
                replies.filter(|line| line.starts_with(command)).find(|it| !it.ends_with(": ok"));
            ensure!(refusal.is_none(), "{title}: {refusal:?}");
        }
        let lines = lines.into_iter().flat_map(|line| line.split("; "));
        world.run_all(lines.chain(["wait 200"])).with_context(|| format!("{title}: {commands}"))?;
        let reports: String = world.take_transcript().into_iter().map(|line| line + "\n").collect();
        write!(played, "{}{commands}\n----\n{reports}", if played.is_empty() { "" } else { "\n" })?;
    }
    Ok(played)
}

fn check(name: &str) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/scripts/{name}.txt"));
    let script = std::fs::read_to_string(&path)?;
    let played = play(&script)?;
    if std::env::var_os("REWRITE").is_some() {
        return Ok(std::fs::write(&path, played)?);
    }
    let pairs = script.split("\n\n").zip(played.split("\n\n"));
    let (expected, found) = pairs.into_iter().find(|(a, b)| a != b).unwrap_or_default();
    ensure!(script == played, "{name}.txt says:\n{expected}\n\nbut what happens is:\n{found}");
    Ok(())
}

macro_rules! scripts {
    ($($name:ident),+ $(,)?) => {
        $(#[test]
        fn $name() -> Result<()> {
            check(stringify!($name))
        })+

        #[test]
        fn every_script_is_run() -> Result<()> {
            let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts"))?;
            assert_eq!(files.count(), [$(stringify!($name)),+].len());
            Ok(())
        }
    };
}

scripts! {
    explain, what_if,
    controller_election, fencing, sessions, brokers, unclean, lost_records, exclusive, isr,
    topics, deletion, reassignment, reassignment_znode, requested_elections, shutdown, settings,
    bad_znodes, limits, log_settings, late_news, crashes, standby, restore, brake, returns, counts,
    plans, evidence, hangs, health, outages, deltas, repair, balancing, maintenance, jobs,
}
