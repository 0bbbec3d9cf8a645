//! A standalone ZooKeeper.

use std::fs;

use anyhow::{Context, Result};

use crate::server::{Probe, Server};
use crate::{PATIENCE, Process, free_port, tools};

const SERVING: Probe = Probe { request: "srvr", ready: "Mode: standalone" };

/// Sessions expire up to a tick late. Unsynced writes survive a kill, if not a power cut.
const SETTINGS: &str = "\
tickTime=100
minSessionTimeout=1000
maxSessionTimeout=60000
dataDir=./data
forceSync=no
preAllocSize=1024
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=*
clientPortAddress=127.0.0.1
";

const QUICK_START: [&str; 5] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms64m", "-Xmx2g"];

/// A real ZooKeeper with an empty tree. It grants session timeouts from 1 to 60 seconds.
#[derive(Debug)]
pub struct ZooKeeper(Server);

impl ZooKeeper {
    /// Starts one, and returns once it serves.
    pub fn start() -> Result<Self> {
        let port = free_port()?;
        let data = tempfile::tempdir()?;
        fs::write(data.path().join("zoo.cfg"), format!("{SETTINGS}clientPort={port}\n"))?;
        let mut command = tools::java()?;
        command
            .args(QUICK_START)
            .arg("-Dzookeeper.jmx.log4j.disable=true")
            .arg("-cp")
            .arg(tools::zookeeper_class_path()?)
            .args(["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]);
        Server::start(command, format!("127.0.0.1:{port}"), SERVING, data).map(Self)
    }

    /// Where clients connect: `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// The reply to a four-letter command, such as `dump` or `mntr`.
    pub fn four_letter(&self, word: &str) -> Result<String> {
        self.0.ask(word, PATIENCE).with_context(|| format!("ZooKeeper did not answer `{word}`"))
    }

    /// Kills it if it runs, and starts it on the same address and data.
    pub fn restart(&mut self) -> Result<()> {
        self.0.restart()
    }

    /// The server's process, to kill or pause it or to read its log.
    pub fn process(&mut self) -> &mut Process {
        &mut self.0.process
    }
}
