//! ZooKeeper, alone or as a member of an ensemble.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::server::{Probe, Server};
use crate::{ENSEMBLE_SIZE, Member, PATIENCE, Process, Scratch, ensemble, free_port, tools};

const SERVING: Probe = Probe { request: "srvr", ready: "Mode: " };

/// Sessions expire up to a tick late.
const SETTINGS: &str = "\
tickTime=100
minSessionTimeout=1000
maxSessionTimeout=60000
dataDir=./data
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=*
clientPortAddress=127.0.0.1
";

/// Where the transaction logs are, under the server's home.
const LOGS: &str = "data/version-2";

/// Unsynced writes survive a kill, if not a power cut.
const QUICK_WRITES: &str = "forceSync=no\npreAllocSize=1024\n";

/// In ticks: a member has 20 seconds to join a leader, and gives a silent one up after 3.
const ENSEMBLE_SETTINGS: &str = "initLimit=200\nsyncLimit=30\n";

const QUICK_START: [&str; 5] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms64m", "-Xmx2g"];

/// A real ZooKeeper with an empty tree. It grants session timeouts from 1 to 60 seconds.
#[derive(Debug)]
pub struct ZooKeeper(Server);

impl ZooKeeper {
    /// Starts one, and returns once it serves.
    pub fn start() -> Result<Self> {
        Self::start_alone(&QUICK_START, QUICK_WRITES)
    }

    /// Starts one to be timed: it syncs every write, and has the JVM's defaults and a large heap.
    pub fn start_stock() -> Result<Self> {
        Self::start_alone(&["-Xms1g", "-Xmx4g"], "")
    }

    /// Starts one that knows these SASL users by their passwords. It also serves TLS, at the address
    /// that comes with it, to those with a certificate from `clients`.
    #[cfg(feature = "certificates")]
    pub fn start_secured(
        users: &[(&str, &str)],
        own: &crate::Certificate,
        clients: &crate::Authority,
    ) -> Result<(Self, String)> {
        let (home, port) = (Scratch::new()?, free_port()?);
        let mut logins =
            "Server { org.apache.zookeeper.server.auth.DigestLoginModule required".to_owned();
        for (user, password) in users {
            write!(logins, " user_{user}=\"{password}\"")?;
        }
        fs::write(home.path().join("jaas.conf"), logins + "; };")?;
        let settings = format!(
            "{QUICK_WRITES}\
             authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n\
             fips-mode=false\n\
             serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
             secureClientPortAddress=127.0.0.1\n\
             secureClientPort={port}\n\
             ssl.keyStore.location={}\n\
             ssl.trustStore.location={}\n",
            own.keystore.display(),
            clients.certificate().display(),
        );
        let options = [&QUICK_START[..], &["-Djava.security.auth.login.config=jaas.conf"]].concat();
        let mut zookeeper = Self::spawn(&options, "ZooKeeperServerMain", &settings, home)?;
        zookeeper.await_service()?;
        let address = format!("127.0.0.1:{port}");
        crate::eventually("its TLS port", || Ok(std::net::TcpStream::connect(&address)?))?;
        Ok((zookeeper, address))
    }

    fn start_alone(options: &[&str], settings: &str) -> Result<Self> {
        let mut zookeeper = Self::spawn(options, "ZooKeeperServerMain", settings, Scratch::new()?)?;
        zookeeper.await_service()?;
        Ok(zookeeper)
    }

    /// Starts the members of one ensemble, and returns once all serve.
    pub fn start_ensemble() -> Result<Vec<Self>> {
        let mut settings = [QUICK_WRITES, ENSEMBLE_SETTINGS].concat();
        for id in 1..=ENSEMBLE_SIZE {
            writeln!(settings, "server.{id}=127.0.0.1:{}:{}", free_port()?, free_port()?)?;
        }
        ensemble::start(|index| {
            let home = Scratch::new()?;
            fs::create_dir(home.path().join("data"))?;
            fs::write(home.path().join("data/myid"), (index + 1).to_string())?;
            Self::spawn(&QUICK_START, "quorum.QuorumPeerMain", &settings, home)
        })
    }

    fn spawn(options: &[&str], main_class: &str, settings: &str, home: Scratch) -> Result<Self> {
        let port = free_port()?;
        fs::write(home.path().join("zoo.cfg"), format!("{SETTINGS}{settings}clientPort={port}\n"))?;
        let mut command = tools::java()?;
        command
            .args(options)
            .arg("-Dzookeeper.jmx.log4j.disable=true")
            .arg("-cp")
            .arg(tools::zookeeper_class_path()?)
            .args([&format!("org.apache.zookeeper.server.{main_class}"), "./zoo.cfg"]);
        Server::spawn(command, format!("127.0.0.1:{port}"), SERVING, home).map(Self)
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
        self.respawn()?;
        self.await_service()
    }

    /// A kill between making a log and writing its header leaves an empty file. It holds no
    /// transaction, but ZooKeeper does not start until its operator has removed it.
    fn remove_empty_logs(&self) -> Result<()> {
        let logs = self.0.data.path().join(LOGS);
        if !logs.exists() {
            return Ok(());
        }
        for file in fs::read_dir(logs)? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with("log.") && file.metadata()?.len() == 0
            {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    /// The server's process, to kill or pause it or to read its log.
    pub fn process(&mut self) -> &mut Process {
        &mut self.0.process
    }
}

impl Member for ZooKeeper {
    fn process(&mut self) -> &mut Process {
        &mut self.0.process
    }

    fn respawn(&mut self) -> Result<()> {
        self.0.process.kill()?;
        self.remove_empty_logs()?;
        self.0.respawn()
    }

    fn await_service(&mut self) -> Result<()> {
        self.0.wait_until_ready()
    }

    fn is_leader(&self) -> Result<bool> {
        Ok(self.four_letter("srvr")?.contains("Mode: leader"))
    }

    fn watch_count(&self) -> Result<u64> {
        ensemble::figure(&self.four_letter("mntr")?, "zk_watch_count")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_starts_again_after_a_kill_has_left_a_log_with_no_header() -> Result<()> {
        let mut zookeeper = ZooKeeper::start()?;
        zookeeper.process().kill()?;
        fs::write(zookeeper.0.data.path().join(LOGS).join("log.1"), "")?;
        zookeeper.restart()?;
        anyhow::ensure!(zookeeper.four_letter("srvr")?.contains("Mode: standalone"));
        Ok(())
    }
}
