//! The programs that users point at a cluster.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use test_servers::{eventually, kafka_python, kcat, stdout_of};

use crate::metadata::Metadata;
use crate::program::regent;
use crate::{Id, Partition, move_list};

/// Each method takes a command line whose arguments hold no spaces.
pub struct Clients {
    pub(crate) addresses: Vec<String>,
}

impl Clients {
    /// For the nodes at these ports on loopback.
    pub fn of(ports: impl Iterator<Item = u16>) -> Self {
        Self { addresses: ports.map(|port| format!("127.0.0.1:{port}")).collect() }
    }

    pub fn admin(&self, line: &str) -> Command {
        let mut regent = regent();
        regent.args(line.split(' ')).args(["--bootstrap-server", &self.bootstrap()]);
        regent
    }

    /// Runs an admin command that must succeed, and returns its output.
    pub fn regent(&self, line: &str) -> Result<String> {
        stdout_of(&mut self.admin(line))
    }

    /// Runs an admin command that must be refused, and returns all that it printed.
    pub fn refusal(&self, line: &str) -> Result<String> {
        let output = self.admin(line).output()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.code() == Some(1), "`{line}` ended with {}: {text}", output.status);
        Ok(text)
    }

    /// What `regent status` prints with these flags, which must be that the cluster is unhealthy.
    pub fn unhealthy_status(&self, flags: &str) -> Result<String> {
        let output = self.admin(format!("status {flags}").trim_end()).output()?;
        ensure!(output.status.code() == Some(3), "`status` gave {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn kcat(&self, line: &str) -> Result<Command> {
        let mut kcat = kcat()?;
        kcat.args(["-b", &self.bootstrap()]).args(line.split(' '));
        Ok(kcat)
    }

    /// A command for one of the scripts in `python/`.
    pub fn python(&self, script: &str, line: &str) -> Result<Command> {
        let mut python = kafka_python()?;
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("python").join(script));
        python.arg(self.bootstrap()).args(line.split(' '));
        Ok(python)
    }

    /// Waits until every node's metadata satisfies `condition`.
    pub fn await_metadata(
        &self,
        what: &str,
        condition: impl Fn(&Metadata) -> Result<()>,
    ) -> Result<()> {
        eventually(what, || self.check_metadata(&condition))
    }

    pub(crate) fn check_metadata(&self, condition: impl Fn(&Metadata) -> Result<()>) -> Result<()> {
        self.addresses.iter().try_for_each(|address| {
            condition(&Metadata::of_node(address)?).with_context(|| format!("at {address}"))
        })
    }

    /// The value for `--bootstrap-server`.
    pub fn bootstrap(&self) -> String {
        self.addresses.join(",")
    }
}

/// A plan file. It prints as the arguments that name it.
pub struct Plan(NamedTempFile);

impl Plan {
    pub fn moving(partition: Partition, target: &[Id]) -> Result<Self> {
        let mut file = NamedTempFile::new()?;
        write!(file, "{}", move_list(&[(partition, target)]))?;
        Ok(Self(file))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--reassignment-json-file {}", self.0.path().display())
    }
}
