//! A server's processes. Each child of the postmaster leads a session of its own, so a signal to
//! the process group misses it. A child that runs ends by itself when the postmaster does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::process::AtExit;
use crate::{PATIENCE, Process, eventually};

/// Lines of `postmaster.pid`.
const PID_LINE: usize = 0;
const SEGMENT_LINE: usize = 6;
const STATUS_LINE: usize = 7;

#[derive(Debug)]
pub(super) struct Postmaster {
    pub(super) process: Process,
    pid_file: PathBuf,
    /// Resumes the children when it is dropped, or the test process dies.
    paused: Option<AtExit>,
}

impl Postmaster {
    /// Returns once it takes connections.
    pub(super) fn start(command: &mut Command, data: &Path) -> Result<Self> {
        let process = Process::spawn(command)?;
        let mut server = Self { process, pid_file: data.join("postmaster.pid"), paused: None };
        let is_ready = |process: &Process| {
            let status = pid_file_line(&server.pid_file, process, STATUS_LINE)?;
            ensure!(status == "ready", "it says {status:?}");
            Ok(())
        };
        server
            .process
            .await_ready(is_ready)
            .with_context(|| format!("cannot start {command:?}"))?;
        server.release_segment()?;
        Ok(server)
    }

    pub(super) fn pause(&mut self) -> Result<()> {
        if self.paused.is_some() {
            return Ok(());
        }
        let children = self.hold_children()?;
        let ids = children.iter().map(|pid| pid.as_raw_nonzero().to_string());
        self.paused = Some(AtExit::spawn(r#"kill -s CONT "$@""#, ids)?);
        signal_all(&children, Signal::STOP, "TtZ")
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        self.paused = None;
        self.process.resume()
    }

    /// A fast shutdown, in which the standbys that follow get all of the log.
    pub(super) fn shut_down(&mut self) -> Result<()> {
        self.process.interrupt()?;
        let status = self.process.wait(PATIENCE)?;
        ensure!(status.success(), "it ended with {status}:\n{}", self.process.log_tail());
        Ok(())
    }

    /// Kills every process, with no chance to write or to say goodbye.
    pub(super) fn kill(&mut self) -> Result<()> {
        if self.process.exit_status()?.is_some() {
            return Ok(());
        }
        let children = self.hold_children()?;
        // It makes a new segment after a child has crashed.
        let released = self.release_segment();
        signal_all(&children, Signal::KILL, "Z")?;
        self.paused = None;
        self.process.kill().and(released)
    }

    /// Stops the postmaster, which then neither starts a child nor frees the id of one that ended.
    fn hold_children(&mut self) -> Result<Vec<Pid>> {
        self.process.pause()?;
        let own = self.process.id();
        let ids =
            fs::read_dir("/proc")?.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
        let is_child = |&pid: &Pid| state_and_parent(pid).is_some_and(|(_, parent)| parent == own);
        Ok(ids.filter_map(Pid::from_raw).filter(is_child).collect())
    }

    /// Has the kernel free the server's System V memory with its last process. A killed server
    /// would leave it behind until the machine restarts.
    fn release_segment(&self) -> Result<()> {
        let Ok(line) = pid_file_line(&self.pid_file, &self.process, SEGMENT_LINE) else {
            return Ok(());
        };
        let Some(id) = line.split_whitespace().nth(1) else { return Ok(()) };
        // It fails only if the server has removed the segment itself.
        Command::new("ipcrm").args(["-m", id]).output().context("cannot run ipcrm").map(drop)
    }
}

/// The file may still be that of an earlier process.
fn pid_file_line(pid_file: &Path, process: &Process, number: usize) -> Result<String> {
    let text = fs::read_to_string(pid_file)?;
    let line = |number| text.lines().nth(number).map(str::trim).context("it is still starting");
    ensure!(line(PID_LINE)? == process.id().to_string(), "it is still starting");
    Ok(line(number)?.to_owned())
}

impl Drop for Postmaster {
    fn drop(&mut self) {
        // Should this fail, the children end when the postmaster does.
        let _ = self.kill();
    }
}

/// Returns once each process is in one of `states`, as `/proc` spells them.
fn signal_all(processes: &[Pid], signal: Signal, states: &str) -> Result<()> {
    processes.iter().try_for_each(|&pid| kill_process(pid, signal))?;
    eventually("the server's processes to take a signal", || {
        let mut found = processes.iter().filter_map(|&pid| state_and_parent(pid));
        ensure!(found.all(|(state, _)| states.contains(state)), "one still runs");
        Ok(())
    })
}

fn state_and_parent(pid: Pid) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
