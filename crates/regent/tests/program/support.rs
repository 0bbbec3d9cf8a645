//! Running the program, and reading what it says.

use std::collections::BTreeMap;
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

/// Starts `regent up`, and waits for its banner. Unless `arguments` say otherwise, hangs are
/// noticed so late that a busy machine demotes no node.
pub(crate) fn up(arguments: &str) -> (Up, Operator) {
    let temporary = TempDir::new().unwrap();
    let slow = "--set hang.detection.timeout.ms=60000 --set hang.detection.stall.timeout.ms=60000";
    let mut command = regent(&format!("up {slow} {arguments}"));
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

/// `text` as editors and shells save it, in the encodings that Regent reads.
pub(crate) fn saved_every_way(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.trim_end().into(),
        format!("\n \n{}\n", text.replace("\n\n", "\n \t\n\n")).into(),
        text.replace('\n', "\r").into(),
        text.replace("  ", "\u{a0} ").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        marked.into(),
    ]
}

/// `text` in Latin-1, and in both kinds of UTF-16 without a byte-order mark.
pub(crate) fn saved_unreadably(text: &str) -> [Vec<u8>; 3] {
    [latin1(text), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)]
}

pub(crate) fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|it| u8::try_from(it).unwrap()).collect()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }
}

/// Sends `request`, a method and a path. `Host` is the address, unless `headers` name another.
pub(crate) fn http(address: &str, request: &str, headers: &[(&str, &str)]) -> Result<Reply> {
    let mut all = BTreeMap::from([("Host", address), ("Connection", "close")]);
    all.extend(headers.iter().copied());
    let lines: Vec<_> = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{request} HTTP/1.1\r\n{}\r\n", lines.concat()).as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("the response is cut short")?;
    let status = head.split(' ').nth(1).context("the response has no status")?.parse()?;
    Ok(Reply { status, head: head.to_owned(), body: body.to_owned() })
}

pub(crate) fn http_status(address: &str, path: &str) -> Result<u16> {
    Ok(http(address, &format!("GET {path}"), &[])?.status)
}
