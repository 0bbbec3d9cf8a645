//! etcd, alone or as a member of an ensemble.

use std::process::Command;

use anyhow::Result;

use crate::server::{Probe, Server};
use crate::{
    ENSEMBLE_SIZE, Member, PATIENCE, Process, Scratch, ensemble, free_port, stdout_of, tools,
};

const HEALTH: Probe =
    Probe { request: "GET /health HTTP/1.0\r\n\r\n", ready: r#""health":"true""# };

/// A real etcd with an empty data directory. It grants leases from one second up.
#[derive(Debug)]
pub struct Etcd(Server);

impl Etcd {
    /// Starts one, and returns once it serves.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts one with extra flags, such as `--quota-backend-bytes=1000000`.
    pub fn start_with(flags: &[&str]) -> Result<Self> {
        let peer_url = free_url()?;
        // The election timeout decides both the time to start and the shortest lease.
        let flags = [&["--heartbeat-interval=20", "--election-timeout=200"], flags].concat();
        let mut etcd = Self::spawn(0, &[peer_url], &flags)?;
        etcd.await_service()?;
        Ok(etcd)
    }

    /// Starts the members of one cluster, with etcd's default timing, and returns once all serve.
    pub fn start_ensemble(flags: &[&str]) -> Result<Vec<Self>> {
        let peer_urls = (0..ENSEMBLE_SIZE).map(|_| free_url()).collect::<Result<Vec<_>>>()?;
        ensemble::start(|index| Self::spawn(index, &peer_urls, flags))
    }

    fn spawn(index: usize, peer_urls: &[String], flags: &[&str]) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let peers: Vec<_> =
            peer_urls.iter().enumerate().map(|(index, url)| format!("m{index}={url}")).collect();
        let mut command = without_inherited_settings(tools::etcd("etcd")?);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
            .arg(format!("--name=m{index}"))
            .arg("--data-dir=data")
            .arg(format!("--listen-client-urls=http://{address}"))
            .arg(format!("--advertise-client-urls=http://{address}"))
            .arg(format!("--listen-peer-urls={}", peer_urls[index]))
            .arg(format!("--initial-advertise-peer-urls={}", peer_urls[index]))
            .arg(format!("--initial-cluster={}", peers.join(",")))
            .args(flags);
        Server::spawn(command, address, HEALTH, Scratch::new()?).map(Self)
    }

    /// Where clients connect: `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Runs `etcdctl` against this server, and returns its standard output.
    pub fn etcdctl(&self, args: &[&str]) -> Result<String> {
        stdout_of(
            without_inherited_settings(tools::etcd("etcdctl")?)
                .env("ETCDCTL_API", "3")
                .args(["--endpoints", self.address()])
                .args(["--dial-timeout=30s", "--command-timeout=30s"])
                .args(args),
        )
    }

    /// Kills it if it runs, and starts it on the same address and data.
    pub fn restart(&mut self) -> Result<()> {
        self.0.restart()
    }

    /// The server's process, to kill or pause it or to read its log.
    pub fn process(&mut self) -> &mut Process {
        &mut self.0.process
    }

    fn gauge(&self, name: &str) -> Result<u64> {
        ensemble::figure(&self.0.ask("GET /metrics HTTP/1.0\r\n\r\n", PATIENCE)?, name)
    }
}

impl Member for Etcd {
    fn process(&mut self) -> &mut Process {
        &mut self.0.process
    }

    fn respawn(&mut self) -> Result<()> {
        self.0.respawn()
    }

    fn await_service(&mut self) -> Result<()> {
        self.0.wait_until_ready()
    }

    fn is_leader(&self) -> Result<bool> {
        Ok(self.gauge("etcd_server_is_leader")? == 1)
    }

    fn watch_count(&self) -> Result<u64> {
        self.gauge("etcd_debugging_mvcc_watcher_total")
    }
}

fn free_url() -> Result<String> {
    Ok(format!("http://127.0.0.1:{}", free_port()?))
}

/// A developer's `ETCD_*` and `ETCDCTL_*` variables are meant for some other cluster.
fn without_inherited_settings(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"ETCD") {
            command.env_remove(name);
        }
    }
    command
}
