//! Writes batch after batch at `acks=all`, with a client's certificate.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use integration_tests::{Clients, Cluster, same};
use test_servers::{Authority, eventually, stdout_of};

use super::pod::Pod;
use super::watchfully;

pub(super) struct Writer {
    clients: Clients,
    flags: String,
    acknowledged: Mutex<BTreeSet<String>>,
}

impl Writer {
    pub(super) fn new(pods: &[Pod<'_>], authority: &Authority) -> Result<Self> {
        let own = authority.issue("guest")?;
        let flags = format!(
            "-t jobs -X security.protocol=ssl -X ssl.ca.location={} \
             -X ssl.certificate.location={} -X ssl.key.location={}",
            authority.certificate().display(),
            own.certificate.display(),
            own.key.display()
        );
        let clients = Clients::of(pods.iter().map(Pod::port));
        Ok(Self { clients, flags, acknowledged: Mutex::default() })
    }

    /// Until the channel closes.
    pub(super) fn write_while(&self, is_wanted: &Receiver<()>) -> Result<()> {
        let flags = format!("{} -X acks=all -X sticky.partitioning.linger.ms=0", self.flags);
        while is_wanted.try_recv() == Err(TryRecvError::Empty) {
            let first = self.acknowledged().len();
            let batch: Vec<_> = (first..first + 30).map(|number| number.to_string()).collect();
            self.clients.kcat_produce(&flags, &(batch.join("\n") + "\n"))?;
            self.acknowledged().extend(batch);
        }
        Ok(())
    }

    pub(super) fn await_progress(&self, cluster: &Cluster) -> Result<()> {
        let before = self.acknowledged().len();
        watchfully(cluster, "another batch", || {
            ensure!(self.acknowledged().len() > before, "none is acknowledged");
            Ok(())
        })
    }

    pub(super) fn await_all_readable(&self) -> Result<()> {
        eventually("every acknowledged record", || {
            let line = format!("-C -o beginning -e -q {}", self.flags);
            let read = stdout_of(&mut self.clients.kcat(&line)?)?;
            let read: BTreeSet<_> = read.lines().map(str::to_owned).collect();
            same(&self.acknowledged().difference(&read).next(), &None)
        })
    }

    fn acknowledged(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.acknowledged.lock().expect("no test goes on after a panic")
    }
}
