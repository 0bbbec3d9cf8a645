//! The other end of a [host](super::host).

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use test_servers::Process;

use super::host::{Brief, Office, Question, Status};
use crate::stopwatch::{PATIENCE, poll};

/// The unit of the times in `/proc`, on every Linux.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Child {
    pub(super) brief: Brief,
    pub(super) process: Process,
    line: BufReader<TcpStream>,
}

impl Child {
    /// Returns once all its nodes have registered.
    pub(super) fn start(brief: Brief) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.envs(brief.variables.iter().cloned());
        let mut process = Process::spawn(command.arg("host").arg(serde_json::to_string(&brief)?))?;
        let line = poll("nodes to join", || {
            ensure!(process.exit_status()?.is_none(), "a host ended: {}", process.log_tail());
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, brief.port_for_questions)).ok())
        })?;
        line.set_nodelay(true)?;
        line.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { brief, process, line: BufReader::new(line) })
    }

    /// Does not wait for an answer.
    pub(super) fn tell(&mut self, question: Question) -> Result<()> {
        Ok(self.line.get_mut().write_all((serde_json::to_string(&question)? + "\n").as_bytes())?)
    }

    pub(super) fn ask(&mut self, question: Question) -> Result<Status> {
        let mut exchange = || {
            self.tell(question)?;
            let mut answer = String::new();
            self.line.read_line(&mut answer)?;
            anyhow::Ok(serde_json::from_str(&answer)?)
        };
        exchange().with_context(|| format!("a host does not answer: {}", self.process.log_tail()))
    }

    pub(super) fn office(&mut self) -> Result<Office> {
        Ok(self.ask(Question::Status)?.office)
    }

    /// In user mode and in the kernel, of all its threads.
    pub(super) fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("/proc gives no name")?;
        let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<u32>);
        Ok(CLOCK_TICK * ticks.sum::<Result<u32, _>>()?)
    }

    pub(super) fn resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = line.and_then(|line| line.split_whitespace().next());
        Ok(1024.0 * kibibytes.context("/proc gives no VmRSS")?.parse::<f64>()?)
    }
}
