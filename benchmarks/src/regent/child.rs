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

/// `cargo xtask bench` puts it beside this program.
const RELEASED_PROGRAM: &str = "released-benchmarks";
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
        let mut program = env::current_exe()?;
        if brief.is_released {
            program.set_file_name(RELEASED_PROGRAM);
        }
        let mut command = Command::new(program);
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

    pub(super) fn resident_bytes(&self) -> Result<u64> {
        Ok(1024 * self.figure("status", "VmRSS:")?)
    }

    /// The most since the last call.
    pub(super) fn take_peak_resident_bytes(&self) -> Result<u64> {
        let peak = 1024 * self.figure("status", "VmHWM:")?;
        fs::write(format!("/proc/{}/clear_refs", self.process.id()), "5")?;
        Ok(peak)
    }

    pub(super) fn bytes_written_to_disk(&self) -> Result<u64> {
        self.figure("io", "write_bytes:")
    }

    fn figure(&self, file: &str, name: &str) -> Result<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.process.id()))?;
        let line = text.lines().find_map(|line| line.strip_prefix(name));
        let number = line.and_then(|line| line.split_whitespace().next());
        Ok(number.with_context(|| format!("/proc gives no {name}"))?.parse()?)
    }
}
