//! etcd, alone or as a member of an ensemble.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::server::{Probe, Server};
use crate::{
    ENSEMBLE_SIZE, Member, PATIENCE, Process, Scratch, ensemble, free_port, stdout_of, tools,
};

const HEALTH: Probe =
    Probe { request: "GET /health HTTP/1.0\r\n\r\n", ready: r#""health":"true""# };

const ROOT: &str = "root:root";

/// The file that a new etcd appends to, and the name under which its syncs are held up.
const WAL: &str = "data/member/wal/0000000000000000-0000000000000000.wal";
const STALLED_WAL: &str = "stalled.wal";

/// A real etcd with an empty data directory. It grants leases from one second up.
#[derive(Debug)]
pub struct Etcd {
    server: Server,
    asks_for_login: bool,
}

impl Etcd {
    /// Starts one, and returns once it serves.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts one with extra flags, such as `--quota-backend-bytes=1000000`.
    pub fn start_with(flags: &[&str]) -> Result<Self> {
        Self::start_alone(None, flags)
    }

    /// Starts one that also serves TLS, at the address that comes with it. With `clients`, it
    /// demands a certificate from that authority there, and takes its common name for the user.
    #[cfg(feature = "certificates")]
    pub fn start_with_tls(
        own: &crate::Certificate,
        clients: Option<&crate::Authority>,
    ) -> Result<(Self, String)> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut flags = vec![
            format!("--cert-file={}", own.certificate.display()),
            format!("--key-file={}", own.key.display()),
        ];
        if let Some(clients) = clients {
            flags.push(format!("--trusted-ca-file={}", clients.certificate().display()));
            flags.push("--client-cert-auth".to_owned());
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        Ok((Self::start_alone(Some(&address), &flags)?, address))
    }

    fn start_alone(tls_address: Option<&str>, flags: &[&str]) -> Result<Self> {
        let peer_url = free_url()?;
        // The election timeout decides both the time to start and the shortest lease.
        let flags = [&["--heartbeat-interval=20", "--election-timeout=200"], flags].concat();
        let mut etcd = Self::spawn(0, &[peer_url], tls_address, &flags, None)?;
        etcd.await_service()?;
        Ok(etcd)
    }

    /// Starts the members of one cluster, with etcd's default timing, and returns once all serve.
    pub fn start_ensemble(flags: &[&str]) -> Result<Vec<Self>> {
        Self::start_members(flags, None)
    }

    /// Starts a cluster in which each sync takes `stall` after [`stall_disk`](Self::stall_disk).
    /// A member's process is then `strace`, so it cannot be paused or restarted.
    pub fn start_stallable_ensemble(stall: Duration) -> Result<Vec<Self>> {
        Self::start_members(&[], Some(stall))
    }

    fn start_members(flags: &[&str], stall: Option<Duration>) -> Result<Vec<Self>> {
        let peer_urls = (0..ENSEMBLE_SIZE).map(|_| free_url()).collect::<Result<Vec<_>>>()?;
        ensemble::start(|index| Self::spawn(index, &peer_urls, None, flags, stall))
    }

    /// Holds up the syncs of a [stallable](Self::start_stallable_ensemble) member's log, from its
    /// next write on. The rest of it runs as before.
    pub fn stall_disk(&self) -> Result<()> {
        let home = self.server.data.path();
        Ok(fs::rename(home.join(WAL), home.join(STALLED_WAL))?)
    }

    fn spawn(
        index: usize,
        peer_urls: &[String],
        tls_address: Option<&str>,
        flags: &[&str],
        stall: Option<Duration>,
    ) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let tls_url = tls_address.map(|address| format!(",https://{address}")).unwrap_or_default();
        let peers: Vec<_> =
            peer_urls.iter().enumerate().map(|(index, url)| format!("m{index}={url}")).collect();
        let (mut command, home) = (tools::etcd("etcd")?, Scratch::new()?);
        if let Some(stall) = stall {
            command =
                with_slow_syncs(&command, &home.path().canonicalize()?.join(STALLED_WAL), stall)?;
        }
        let mut command = tools::without_variables("ETCD", command);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
            .arg(format!("--name=m{index}"))
            .args(["--data-dir=data", "--bcrypt-cost=4"])
            .arg(format!("--listen-client-urls=http://{address}{tls_url}"))
            .arg(format!("--advertise-client-urls=http://{address}"))
            .arg(format!("--listen-peer-urls={}", peer_urls[index]))
            .arg(format!("--initial-advertise-peer-urls={}", peer_urls[index]))
            .arg(format!("--initial-cluster={}", peers.join(",")))
            .args(flags);
        let server = Server::spawn(command, address, HEALTH, home)?;
        Ok(Self { server, asks_for_login: false })
    }

    /// Starts etcd's `grpc-proxy` before this server, and returns it with its address once it serves.
    pub fn start_grpc_proxy(&self) -> Result<(Process, String)> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = tools::without_variables("ETCD", tools::etcd("etcd")?);
        command.args(["grpc-proxy", "start", "--endpoints", self.address()]).args([
            "--listen-addr",
            &address,
            "--advertise-client-url",
            &address,
        ]);
        let mut proxy = Server::spawn(command, address, HEALTH, Scratch::new()?)?;
        proxy.wait_until_ready()?;
        Ok((proxy.process, proxy.address))
    }

    /// Where clients connect: `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.server.address
    }

    /// Runs `etcdctl` against this server, and returns its standard output.
    pub fn etcdctl(&self, args: &[&str]) -> Result<String> {
        stdout_of(self.etcdctl_command()?.args(args))
    }

    fn etcdctl_command(&self) -> Result<Command> {
        let mut command = tools::without_variables("ETCD", tools::etcd("etcdctl")?);
        command
            .env("ETCDCTL_API", "3")
            .args(["--endpoints", self.address()])
            .args(["--dial-timeout=30s", "--command-timeout=30s"])
            .args(self.asks_for_login.then_some(format!("--user={ROOT}")));
        Ok(command)
    }

    /// Adds a user, with a role of the same name that may read and write the keys below `prefix`.
    pub fn add_user(&self, user: &str, password: &str, prefix: &str) -> Result<()> {
        self.etcdctl(&["user", "add", &format!("{user}:{password}")])?;
        self.etcdctl(&["role", "add", user])?;
        self.etcdctl(&["user", "grant-role", user, user])?;
        self.grant(user, "readwrite", prefix)
    }

    /// Sets a user's password. Even the same one makes etcd drop the user's simple tokens.
    pub fn set_password(&self, user: &str, password: &str) -> Result<()> {
        let (input, mut typed) = io::pipe()?;
        writeln!(typed, "{password}")?;
        let args = ["user", "passwd", user, "--interactive=false"];
        stdout_of(self.etcdctl_command()?.args(args).stdin(input)).map(drop)
    }

    /// Sets what `role` may do below `prefix`: `read`, `write` or `readwrite`.
    pub fn grant(&self, role: &str, right: &str, prefix: &str) -> Result<()> {
        self.etcdctl(&["role", "grant-permission", role, "--prefix", right, &format!("{prefix}/")])
            .map(drop)
    }

    /// Turns authentication on. From then on [`etcdctl`](Self::etcdctl) acts as root.
    pub fn enable_auth(&mut self) -> Result<()> {
        self.etcdctl(&["user", "add", ROOT])?;
        self.etcdctl(&["auth", "enable"])?;
        self.asks_for_login = true;
        Ok(())
    }

    /// Kills it if it runs, and starts it on the same address and data.
    pub fn restart(&mut self) -> Result<()> {
        self.server.restart()
    }

    /// The server's process, to kill or pause it or to read its log.
    pub fn process(&mut self) -> &mut Process {
        &mut self.server.process
    }

    /// The value of a metric, named with its labels if it has any.
    pub fn metric(&self, name: &str) -> Result<u64> {
        ensemble::figure(&self.server.ask("GET /metrics HTTP/1.0\r\n\r\n", PATIENCE)?, name)
    }
}

impl Member for Etcd {
    fn process(&mut self) -> &mut Process {
        &mut self.server.process
    }

    fn respawn(&mut self) -> Result<()> {
        self.server.respawn()
    }

    fn await_service(&mut self) -> Result<()> {
        self.server.wait_until_ready()
    }

    fn is_leader(&self) -> Result<bool> {
        Ok(self.metric("etcd_server_is_leader")? == 1)
    }

    fn watch_count(&self) -> Result<u64> {
        self.metric("etcd_debugging_mvcc_watcher_total")
    }
}

/// Runs `etcd` so that each sync of the file at `path` takes `stall`.
///
/// strace looks an open file's path up at each call, so a rename starts the stall. It has to start
/// the program itself: many systems let only root attach to one that runs.
fn with_slow_syncs(etcd: &Command, path: &Path, stall: Duration) -> Result<Command> {
    let mut strace = tools::strace()?;
    strace
        .args(["-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=fdatasync", "-e"])
        .arg(format!("inject=fdatasync:delay_enter={}", stall.as_micros()))
        .arg("-P")
        .arg(path);
    tools::trace(&mut strace, etcd);
    Ok(strace)
}

fn free_url() -> Result<String> {
    Ok(format!("http://127.0.0.1:{}", free_port()?))
}
