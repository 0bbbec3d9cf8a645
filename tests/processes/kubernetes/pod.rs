//! What the kubelet does for one pod, with loopback and a scratch folder for its network and volumes.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use integration_tests::{Id, regent, same};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use test_servers::{Authority, Process, Scratch, free_port};
use yaml_rust2::Yaml;

use super::manifest::{Manifest, list, number, text};

const STORE: &str = "etcd://etcd:2379/regent";

pub(super) struct Pod<'a> {
    pub(super) id: Id,
    manifest: &'a Manifest,
    authority: &'a Authority,
    variables: BTreeMap<String, String>,
    /// What stands in for each of the container's ports.
    ports: BTreeMap<&'static str, u16>,
    pub(super) container: Option<Process>,
    _volumes: Scratch,
}

impl<'a> Pod<'a> {
    pub(super) fn new(
        id: Id,
        manifest: &'a Manifest,
        authority: &'a Authority,
        store: &str,
    ) -> Result<Self> {
        let (volumes, mut ports) = (Scratch::new()?, BTreeMap::new());
        let mut substitutes = vec![
            (manifest.host_name(id)?, "127.0.0.1".to_owned()),
            ("0.0.0.0".to_owned(), "127.0.0.1".to_owned()),
        ];
        for name in ["kafka", "https"] {
            let port = free_port()?;
            ports.insert(name, port);
            substitutes.push((format!(":{}", manifest.port(name)?), format!(":{port}")));
        }
        for name in ["data", "tls", "http"] {
            let folder = volumes.path().join(name);
            fs::create_dir(&folder)?;
            substitutes.push((manifest.mount_path(name)?.to_owned(), folder.display().to_string()));
        }
        substitutes.push((STORE.to_owned(), store.to_owned()));
        write_secrets(volumes.path(), authority)?;

        let mut variables = manifest.variables(id)?;
        for value in variables.values_mut() {
            for (theirs, ours) in &substitutes {
                *value = value.replace(theirs, ours);
            }
        }
        // So that a change to the file cannot make this test reach beyond loopback.
        for name in ["LISTEN", "ADVERTISE", "BOOTSTRAP_SERVER", "HTTP", "STORE"] {
            let address = variables.get(&format!("REGENT_{name}")).context(name)?;
            ensure!(address.starts_with("127.0.0.1:") || address == store, "{name} is {address}");
        }
        Ok(Self { id, manifest, authority, variables, ports, container: None, _volumes: volumes })
    }

    pub(super) fn port(&self) -> u16 {
        self.ports["kafka"]
    }

    pub(super) fn start(&mut self) -> Result<()> {
        self.container = Some(self.spawn(&self.manifest.container()["command"])?);
        Ok(())
    }

    pub(super) fn begin_pre_stop(&self) -> Result<Process> {
        self.spawn(&self.manifest.container()["lifecycle"]["preStop"]["exec"]["command"])
    }

    /// As under `kubectl exec`.
    pub(super) fn exec(&self, words: &[&str]) -> Result<Command> {
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let tested = regent();
        let folder = Path::new(tested.get_program()).parent().context("it is in no folder")?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.variables);
        command.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
        Ok(command)
    }

    /// Makes one of the container's probes, such as `readinessProbe`, once.
    pub(super) fn probe(&self, kind: &str) -> Result<()> {
        let probe = &self.manifest.container()[kind];
        let request = &probe["httpGet"];
        same(&text(&request["scheme"])?, &"HTTPS")?;
        let timeout = Duration::from_secs(number(&probe["timeoutSeconds"])?);
        let status = self.get(text(&request["port"])?, text(&request["path"])?, timeout)?;
        ensure!((200..400).contains(&status), "the {kind} of pod {} got {status}", self.id);
        Ok(())
    }

    /// The status for a visitor who has neither a certificate nor the token.
    pub(super) fn get(&self, port: &str, path: &str, timeout: Duration) -> Result<u16> {
        let port = *self.ports.get(port).with_context(|| format!("no port is called {port}"))?;
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(timeout))?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.authority.certificate())?)?;
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let session = ClientConnection::new(config.into(), "127.0.0.1".try_into()?)?;
        let mut stream = StreamOwned::new(session, socket);
        write!(stream, "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n")?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        Ok(line.split(' ').nth(1).context("the response has no status")?.parse()?)
    }

    fn spawn(&self, command: &Yaml) -> Result<Process> {
        let words: Vec<_> = list(command)?.iter().map(text).collect::<Result<_>>()?;
        Process::spawn(&mut self.exec(&words)?)
    }
}

/// The keys that the manual has its reader put into the two secrets.
fn write_secrets(volumes: &Path, authority: &Authority) -> Result<()> {
    let own = authority.issue("node")?;
    fs::copy(authority.certificate(), volumes.join("tls/ca.crt"))?;
    fs::copy(own.certificate, volumes.join("tls/tls.crt"))?;
    fs::copy(own.key, volumes.join("tls/tls.key"))?;
    Ok(fs::write(volumes.join("http/token"), "0123456789abcdef0123456789abcdef\n")?)
}
