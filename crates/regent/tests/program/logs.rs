//! The log, when its reader is slow or absent.

use std::fs::File;
use std::io::read_to_string;
use std::process::Command;

use tempfile::TempDir;
use test_servers::{Process, free_port, stdout_of};

use crate::support::{Operator, exit_code};

/// Their decisions fill a pipe several times over.
const PARTITIONS: usize = 2_000;

/// Runs a node with its log in a pipe that nobody has read yet, and has it log a lot.
fn log_into_a_full_pipe() -> (Process, File, TempDir) {
    let (home, server) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port().unwrap()));
    let pipe = home.path().join("log");
    stdout_of(Command::new("mkfifo").arg(&pipe)).unwrap();
    let script = format!(r#"exec "$0" node --id 1 --store memory:// --listen {server} 2>"$1""#);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_regent")]).arg(&pipe);
    command.env_clear().env("REGENT_LOG", "info,state_change=debug");
    let process = Process::spawn(&mut command).unwrap();
    let log = File::open(&pipe).unwrap();

    let create = format!("topic create --topic orders --partitions {PARTITIONS}");
    Operator { server }.run(&create).text();
    (process, log, home)
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_the_controller_nor_the_exit() {
    let (mut process, _log, _home) = log_into_a_full_pipe();
    process.terminate().unwrap();
    assert_eq!(exit_code(&mut process), Some(0));
}

#[test]
fn a_late_reader_gets_every_line_before_the_exit() {
    let (mut process, log, _home) = log_into_a_full_pipe();
    process.terminate().unwrap();
    let log = read_to_string(log).unwrap();
    assert!((0..PARTITIONS).all(|index| log.contains(&format!("orders-{index}"))), "{log}");
    assert_eq!(exit_code(&mut process), Some(0));
}
