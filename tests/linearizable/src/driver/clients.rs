//! The client processes, and the history that they write.

use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use integration_tests::Store;
use test_servers::{PATIENCE, Process, eventually};

use super::network::{CLIENTS, Network, Party};
use crate::history::{Operation, Time};

/// The first gives up during most faults, which leaves outcomes unknown. The last retries through.
const TIMEOUTS_MS: [u64; CLIENTS] = [500, 2000, 10_000];

/// How many calls of one kind, on one shard, count as progress.
const PROGRESS: usize = 3;

pub(super) struct Clients {
    processes: Vec<Process>,
    auditor: Command,
    file: PathBuf,
    reader: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: String,
    history: Vec<Operation>,
}

impl Clients {
    /// Starts them on the keys that begin with `prefix`. Their history goes to `folder`.
    pub(super) fn start(
        store: &Store,
        network: &Network,
        folder: &Path,
        prefix: &str,
        random: &mut fastrand::Rng,
    ) -> Result<Self> {
        let file = folder.join(format!("{prefix}.history"));
        File::create_new(&file)?;
        let mut command = |part: &str, number: usize| {
            let (mut command, party) = (Command::new(env::current_exe()?), Party::Client(number));
            command.envs(network.variables(party)?).args([part, "--prefix", prefix]);
            command.args(["--store", &store.url_through(network.store_address(party))]);
            command.arg(format!("--number={number}")).arg(format!("--seed={}", random.u64(..)));
            command
                .arg(format!("--timeout-ms={}", TIMEOUTS_MS[number]))
                .arg("--history")
                .arg(&file);
            anyhow::Ok(command)
        };
        let processes = (0..CLIENTS).map(|number| Process::spawn(&mut command("client", number)?));
        Ok(Self {
            processes: processes.collect::<Result<_>>()?,
            auditor: command("audit", CLIENTS - 1)?,
            reader: BufReader::new(File::open(&file)?),
            file,
            line: String::new(),
            history: Vec::new(),
        })
    }

    /// All calls that have ended so far.
    pub(super) fn history(&mut self) -> Result<&[Operation]> {
        while self.reader.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            self.history.push(serde_json::from_str(&self.line)?);
            self.line.clear();
        }
        Ok(&self.history)
    }

    /// Waits until a few calls that began after `since`, and that `count`, have succeeded.
    pub(super) fn await_calls(
        &mut self,
        what: &str,
        since: Time,
        count: impl Fn(&Operation) -> bool,
    ) -> Result<()> {
        eventually(what, || {
            if let Err(error) = self.check_running() {
                return Ok(Err(error));
            }
            let recent = self.history()?.iter().rev().take_while(|it| it.ended > since);
            let (done, failed): (Vec<_>, Vec<_>) = recent
                .filter(|it| it.began > since && count(it))
                .partition(|it| it.saw().is_some());
            ensure!(done.len() >= PROGRESS, "the last failure is {:?}", failed.first());
            Ok(Ok(()))
        })?
    }

    fn check_running(&mut self) -> Result<()> {
        for process in &mut self.processes {
            if let Some(status) = process.exit_status()? {
                bail!("a client ended with {status}:\n{}", process.log_tail());
            }
        }
        Ok(())
    }

    /// Lets each call end, has every key audited, and returns the whole history.
    pub(super) fn finish(mut self) -> Result<Vec<Operation>> {
        self.processes.iter_mut().try_for_each(Process::terminate)?;
        self.processes.iter_mut().try_for_each(await_success)?;
        let keys: BTreeSet<_> = self.history()?.iter().map(|it| it.key.clone()).collect();
        await_success(&mut Process::spawn(self.auditor.args(keys))?)?;
        self.history()?;
        ensure!(self.line.is_empty(), "{} ends in half a line", self.file.display());
        Ok(self.history)
    }
}

fn await_success(client: &mut Process) -> Result<()> {
    let status = client.wait(PATIENCE)?;
    let has_panicked = client.log().contains("panicked");
    ensure!(status.success() && !has_panicked, "a client failed:\n{}", client.log_tail());
    Ok(())
}
