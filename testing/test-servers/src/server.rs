//! What running etcd and running ZooKeeper have in common.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Process, Scratch};

/// A request, and text that its reply holds once the server is ready.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub(crate) request: &'static str,
    pub(crate) ready: &'static str,
}

/// A server that can be started again on the same address and data.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) address: String,
    pub(crate) process: Process,
    command: Command,
    probe: Probe,
    // Declared last, so that the process is gone before its files are.
    pub(crate) data: Scratch,
}

impl Server {
    /// Does not wait, as a member of an ensemble is ready only once others run too.
    pub(crate) fn spawn(
        mut command: Command,
        address: String,
        probe: Probe,
        data: Scratch,
    ) -> Result<Self> {
        command.current_dir(data.path());
        let process = Process::spawn(&mut command)?;
        Ok(Self { address, process, command, probe, data })
    }

    pub(crate) fn respawn(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process = Process::spawn(&mut self.command)?;
        Ok(())
    }

    pub(crate) fn restart(&mut self) -> Result<()> {
        self.respawn()?;
        self.wait_until_ready()
    }

    /// Sends `request` on a new connection, and reads until the server closes it.
    pub(crate) fn ask(&self, request: &str, limit: Duration) -> Result<String> {
        ask(&self.address, request, limit)
    }

    pub(crate) fn wait_until_ready(&mut self) -> Result<()> {
        // A server that is still starting may accept a connection and never answer on it.
        const PROBE_LIMIT: Duration = Duration::from_secs(1);
        let answers = |_: &Process| {
            let reply = ask(&self.address, self.probe.request, PROBE_LIMIT)?;
            ensure!(reply.contains(self.probe.ready), "it says {reply:?}");
            Ok(())
        };
        self.process
            .await_ready(answers)
            .with_context(|| format!("cannot start {:?}", self.command))
    }
}

fn ask(address: &str, request: &str, limit: Duration) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(limit))?;
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}
