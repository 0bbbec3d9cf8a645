//! Running the program, and reading what it says.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use test_servers::{PATIENCE, Process, eventually};

/// The program with these arguments, split at spaces, and none of the developer's variables.
pub(crate) fn regent(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_regent"));
    command.env_clear().args(arguments.split_whitespace());
    command
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:#?}");
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, status: i32) -> Value {
        assert_eq!(self.status, Some(status), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Checks for this status, and for one line on standard error that holds `words`.
    #[track_caller]
    pub(crate) fn fails(&self, status: i32, words: &str) {
        assert_eq!((self.status, self.stderr.lines().count()), (Some(status), 1), "{self:#?}");
        assert!(self.stderr.starts_with("error: ") && self.stderr.contains(words), "{self:#?}");
    }
}

/// Runs administration commands against one cluster.
pub(crate) struct Operator {
    pub(crate) server: String,
}

impl Operator {
    pub(crate) fn command(&self, arguments: &str) -> Command {
        regent(&format!("{arguments} --bootstrap-server {}", self.server))
    }

    pub(crate) fn run(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --format json")).json(0)
    }

    /// One field of each of a topic's partitions.
    #[track_caller]
    pub(crate) fn described(&self, topic: &str, field: &str) -> Value {
        let description = self.json(&format!("topic describe --topic {topic}"));
        each(&description["topics"][0]["partitions"], field)
    }
}

/// A running `regent up`.
pub(crate) struct Up {
    pub(crate) process: Process,
    /// Its `TMPDIR`, which a killed process cannot clear.
    pub(crate) temporary: TempDir,
}

/// Starts `regent up`, and waits for its welcome.
pub(crate) fn up(arguments: &str) -> (Up, Operator) {
    let temporary = TempDir::new().unwrap();
    let mut command = regent(&format!("up {arguments}"));
    let process = Process::spawn(command.env("TMPDIR", temporary.path())).unwrap();
    await_log(&process, "Ctrl-C");
    let server = word_after(&process, "--bootstrap-server ");
    (Up { process, temporary }, Operator { server })
}

pub(crate) fn await_log(process: &Process, words: &str) {
    eventually(words, || {
        ensure!(process.log().contains(words), "{}", process.log_tail());
        Ok(())
    })
    .unwrap();
}

/// Waits for `marker` in the log, and returns what follows it up to a space or a slash.
pub(crate) fn word_after(process: &Process, marker: &str) -> String {
    eventually(marker, || {
        let log = process.log();
        let (_, rest) = log.split_once(marker).with_context(|| process.log_tail())?;
        Ok(rest.split_once([' ', '/', '\n']).context("the line is not finished")?.0.to_owned())
    })
    .unwrap()
}

pub(crate) fn exit_code(process: &mut Process) -> Option<i32> {
    process.wait(PATIENCE).unwrap().code()
}

/// One field of each object in a list.
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub(crate) fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

pub(crate) fn http_status(address: &str, path: &str) -> Result<u16> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    Ok(response.split(' ').nth(1).context("the response has no status")?.parse()?)
}
