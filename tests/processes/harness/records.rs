//! Writing records and reading them back, with kafka-python and kcat.

use std::collections::BTreeSet;
use std::io::Write;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use tempfile::NamedTempFile;
use test_servers::{PATIENCE, Process, eventually, stdout_of};

use super::Clients;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    pub(crate) partition: usize,
    pub(crate) offset: u64,
    value: String,
}

impl FromStr for Record {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let mut fields = line.split(',');
        let mut next = || fields.next().with_context(|| format!("{line:?} is no record"));
        Ok(Self { partition: next()?.parse()?, offset: next()?.parse()?, value: next()?.into() })
    }
}

/// Writes distinct values to all partitions of a topic, at `acks=all`.
pub(crate) struct Producer(Process);

impl Producer {
    pub(crate) fn start(clients: &Clients, topic: &str) -> Result<Self> {
        Process::spawn(&mut clients.python("produce.py", topic)?).map(Self)
    }

    /// Waits until each of the first `count` partitions has acknowledged another record.
    pub(crate) fn await_progress(&self, count: usize) -> Result<()> {
        let before = self.acknowledged()?;
        eventually("every partition to take a record", || {
            let now = self.acknowledged()?;
            let grown: BTreeSet<_> = now.difference(&before).map(|it| it.partition).collect();
            ensure!(grown.len() == count, "only {grown:?} did");
            Ok(())
        })
    }

    /// Stops it, and returns every record that was acknowledged.
    pub(crate) fn finish(mut self) -> Result<BTreeSet<Record>> {
        self.0.terminate()?;
        self.acknowledged_in_the_end()
    }

    fn acknowledged_in_the_end(&mut self) -> Result<BTreeSet<Record>> {
        ensure!(self.0.wait(PATIENCE)?.success(), "the producer failed: {}", self.0.log_tail());
        self.acknowledged()
    }

    fn acknowledged(&self) -> Result<BTreeSet<Record>> {
        let log = self.0.log();
        let whole_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole_lines.filter_map(|line| line.strip_prefix("acknowledged ")).map(str::parse).collect()
    }
}

impl Clients {
    /// Writes `count` records, each of which must be acknowledged.
    pub(crate) fn produce(&self, topic: &str, count: usize) -> Result<BTreeSet<Record>> {
        let mut command = self.python("produce.py", &format!("{topic} --count {count}"))?;
        let records = Producer(Process::spawn(&mut command)?).acknowledged_in_the_end()?;
        ensure!(records.len() == count, "only {} of {count} were acknowledged", records.len());
        Ok(records)
    }

    /// Writes each line as a record with `kcat -P` and `flags`.
    pub(crate) fn kcat_produce(&self, flags: &str, lines: &str) -> Result<()> {
        let mut input = NamedTempFile::new()?;
        input.write_all(lines.as_bytes())?;
        let mut kcat = self.kcat(&format!("-P {flags}"))?;
        stdout_of(kcat.stdin(input.reopen()?)).map(drop)
    }

    /// Every committed record of a topic.
    fn consume(&self, topic: &str) -> Result<BTreeSet<Record>> {
        let line = format!(r"-C -t {topic} -o beginning -e -q -X check.crcs=true -f %p,%o,%s\n");
        stdout_of(&mut self.kcat(&line)?)?.lines().map(str::parse).collect()
    }

    /// Waits until all of `records` are read at their offsets, and returns all that is read.
    ///
    /// A new leader's high watermark may trail for a moment, but a lost record never comes back.
    pub(crate) fn await_records(
        &self,
        topic: &str,
        records: &BTreeSet<Record>,
    ) -> Result<BTreeSet<Record>> {
        eventually("every acknowledged record", || {
            let read = self.consume(topic)?;
            let lost: Vec<_> = records.difference(&read).collect();
            ensure!(lost.is_empty(), "{} are missing, from {:?} on", lost.len(), lost[0]);
            Ok(read)
        })
    }
}
