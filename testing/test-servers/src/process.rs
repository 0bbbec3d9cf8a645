//! Child processes that cannot outlive their test.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use crate::poll::{eventually, within};

/// A running program whose output goes to a log file.
///
/// It is killed, along with its descendants, when this is dropped or the test process dies. If
/// the test is panicking, the end of the log is printed.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    _reaper: AtExit,
}

impl Process {
    /// Starts `command`, with its standard output and error in one log.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let log = tempfile::Builder::new().prefix("regent-test-").suffix(".log").tempfile()?;
        let reaper = AtExit::reaper(log.path())?;
        let child = command
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?)
            .process_group(reaper.0.id().cast_signed())
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child, log, _reaper: reaper })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        match fs::read(self.log.path()) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("cannot read {}: {error}", self.log.path().display()),
        }
    }

    /// What it has written after its first `offset` bytes.
    pub fn log_from(&self, offset: u64) -> Result<Vec<u8>> {
        let (mut log, mut bytes) = (self.log.reopen()?, Vec::new());
        log.seek(SeekFrom::Start(offset))?;
        log.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The last lines of the log, for a failure message.
    pub fn log_tail(&self) -> String {
        const LINES: usize = 40;
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LINES)..].join("\n")
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    /// Sends SIGKILL, and returns at once.
    pub fn begin_to_kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGINT.
    pub fn interrupt(&mut self) -> Result<()> {
        self.signal(Signal::INT)
    }

    /// Sends SIGSTOP, and returns once every thread has stopped.
    pub fn pause(&mut self) -> Result<()> {
        self.signal(Signal::STOP)?;
        // One thread takes the signal, and until it is scheduled the others go on.
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?;
        Ok(())
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for it to end, and fails if that takes longer than `limit`.
    pub fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name);
        within(limit, &what, || self.exit_status()?.context("it still runs"))
            .with_context(|| self.log_tail())
    }

    /// Waits until `is_ready` passes, and fails at once if the process ends first.
    pub(crate) fn await_ready(&mut self, is_ready: impl Fn(&Self) -> Result<()>) -> Result<()> {
        eventually("it to be ready", || match self.exit_status()? {
            Some(status) => Ok(Err(anyhow!("it ended with {status}"))),
            None => is_ready(self).map(Ok),
        })
        .flatten()
        .with_context(|| self.log_tail())
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child has been waited for, its id may belong to a stranger.
        if let Some(status) = self.exit_status()? {
            bail!("cannot signal {}: it ended with {status}\n{}", self.name, self.log_tail());
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Should this fail, the reaper tries next.
        let _ = self.kill();
        if std::thread::panicking() {
            eprintln!("--- {} (pid {}) logged:\n{}", self.name, self.id(), self.log_tail());
        }
    }
}

/// A shell that leads a new process group, and runs a script when its standard input closes.
///
/// The kernel closes the pipe however the test process ends, which covers what `Drop` cannot: a
/// killed test, and a server kept in a `static`.
#[derive(Debug)]
pub(crate) struct AtExit(Child);

impl AtExit {
    pub(crate) fn spawn(script: &str, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self> {
        // An orphaned group with a stopped member is sent SIGHUP, which the shell must survive.
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP; read -r _; {script}"), "at-exit"])
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        Ok(Self(shell))
    }

    /// Removes a temporary file or directory, and kills the shell's group.
    pub(crate) fn reaper(temporary: &Path) -> Result<Self> {
        Self::spawn(r#"rm -rf -- "$1"; kill -s KILL 0"#, [temporary])
    }
}

impl Drop for AtExit {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// Runs `command` to its end and returns its standard output, or fails with its standard error.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}: {complaint}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
