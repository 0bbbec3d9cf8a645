//! Recording a node, and replaying it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use serde_json::Value;
use tempfile::TempDir;
use test_servers::{Process, eventually};

use crate::support::{Operator, Ran, await_log, file, regent, run, word_after};

const NODE: &str = "node --id 1 --store memory:// --listen 127.0.0.1:0";

fn recording_in(folder: &Path, arguments: &str) -> Command {
    let mut node = regent(&format!("{NODE} {arguments}"));
    node.env("REGENT_CONTROLLER_RECORDING_DIR", folder)
        .env("REGENT_LOG", "info,state_change=debug");
    node
}

fn start(folder: &Path, arguments: &str) -> (Process, Operator) {
    let node = Process::spawn(&mut recording_in(folder, arguments)).unwrap();
    let server = word_after(&node, "registered at ");
    (node, Operator { server })
}

fn replay(file: &Path, arguments: &str) -> Ran {
    run(regent(&format!("replay {arguments}")).arg(file))
}

/// A thread of its own writes the file, a moment behind the controller.
fn await_ending(file: &Path, ending: &str) {
    eventually(ending, || {
        let ran = replay(file, "");
        ensure!(ran.text().ends_with(ending), "{ran:#?}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_replay_makes_the_decisions_that_the_node_logged() {
    let folder = TempDir::new().unwrap();
    let (mut node, operator) = start(folder.path(), "");
    operator.run("topic create --topic a --partitions 3 --replication-factor 1").text();
    operator.run("topic create --topic b --partitions 2 --replication-factor 1").text();
    operator.run("topic delete --topic a").text();
    let recording = folder.path().join("node-1-000001.rec");
    await_ending(&recording, "and 5 decisions, all as recorded.\n");
    node.kill().unwrap();

    let replayed = replay(&recording, "--format json");
    let lines: Vec<Value> = replayed.text().lines().map(|it| it.parse().unwrap()).collect();
    let decided = lines.iter().filter(|line| line["topic"].is_string());
    let decided: Vec<_> = decided.map(|line| line["text"].as_str().unwrap()).collect();
    let log = node.log();
    let logged: Vec<_> = log.lines().filter(|line| line.contains("state_change")).collect();
    assert_eq!((decided.len(), logged.len()), (5, 5), "{log}");
    assert!(logged.iter().zip(decided).all(|(line, text)| line.contains(text)), "{log}");

    let mut bytes = fs::read(recording).unwrap();
    let middle = bytes.len() / 2;
    assert!(replay(file(&bytes[..middle]).path(), "").text().contains("elected controller"));
    bytes[middle] ^= 1;
    replay(file(bytes).path(), "").fails(1, "it is damaged before byte");
    replay(file("{}").path(), "").fails(1, "it is no recording");
}

#[test]
fn recordings_stay_within_their_space_and_a_restart_keeps_the_last() {
    const MOST: u64 = 20_000;
    let folder = TempDir::new().unwrap();
    for life in 1..=3 {
        let (node, operator) =
            start(folder.path(), &format!("--set controller.recording.max.bytes={MOST}"));
        for topic in 0..30 {
            let create = format!("topic create --topic t{topic} --replica-assignment 1");
            operator.run(&create).text();
            if node.log().contains("the recording ends here") {
                break;
            }
        }
        await_log(&node, "the recording ends here: its space is used up");
        operator.run("topic create --topic later --replica-assignment 1").text();
        await_ending(&folder.path().join(format!("node-1-00000{life}.rec")), "node went on.\n");
    }
    let files: Vec<_> = folder.path().read_dir().unwrap().map(Result::unwrap).collect();
    assert_eq!(files.len(), 2);
    assert!(files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= MOST);
    assert!(folder.path().join("node-1-000002.rec").exists());
}

#[test]
fn a_node_that_cannot_record_does_not_start() {
    let no_folder = file("");
    let ran = run(recording_in(no_folder.path(), "").env("REGENT_LOG", "off"));
    ran.fails(1, "set controller.recording.dir to a writable folder");
}
