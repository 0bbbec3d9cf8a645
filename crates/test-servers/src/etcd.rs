//! A one-member etcd.

use std::process::Command;

use anyhow::Result;

use crate::server::{Probe, Server};
use crate::{Process, free_port, stdout_of, tools};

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
        let address = format!("127.0.0.1:{}", free_port()?);
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);
        let mut command = without_inherited_settings(tools::etcd("etcd")?);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
            .arg("--data-dir=data")
            .arg(format!("--listen-client-urls=http://{address}"))
            .arg(format!("--advertise-client-urls=http://{address}"))
            .arg(format!("--listen-peer-urls={peer_url}"))
            .arg(format!("--initial-advertise-peer-urls={peer_url}"))
            .arg(format!("--initial-cluster=default={peer_url}"))
            // The election timeout decides both the time to start and the shortest lease.
            .args(["--heartbeat-interval=20", "--election-timeout=200"])
            .args(flags);
        Server::start(command, address, HEALTH, tempfile::tempdir()?).map(Self)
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
