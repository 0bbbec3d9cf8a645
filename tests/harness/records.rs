//! Writing records and reading them back, with kafka-python and kcat.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use tempfile::NamedTempFile;
use test_servers::{PATIENCE, Process, eventually, stdout_of};

use crate::Clients;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub partition: usize,
    pub offset: u64,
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
pub struct Producer {
    process: Process,
    /// How much of its output has been handed out.
    taken: usize,
}

impl Producer {
    pub fn start(clients: &Clients, topic: &str) -> Result<Self> {
        Self::spawn(clients, topic)
    }

    pub fn start_at(clients: &Clients, topic: &str, records_per_second: u32) -> Result<Self> {
        Self::spawn(clients, &format!("{topic} --rate {records_per_second}"))
    }

    /// With librdkafka's idempotent producer, which fails unless every record is acknowledged.
    pub fn start_idempotent(clients: &Clients, topic: &str) -> Result<Self> {
        Ok(Self {
            process: Process::spawn(&mut clients.python("idempotent.py", topic)?)?,
            taken: 0,
        })
    }

    /// Waits until each of the first `count` partitions has acknowledged another record.
    pub fn await_progress(&self, count: usize) -> Result<()> {
        let (_, before) = self.acknowledged_from(self.taken)?;
        eventually("every partition to take a record", || {
            let (since, _) = self.acknowledged_from(before)?;
            let grown: BTreeSet<_> = since.iter().map(|record| record.partition).collect();
            ensure!(grown.len() == count, "only {grown:?} did");
            Ok(())
        })
    }

    /// The records that were acknowledged since the last call.
    pub fn take_acknowledged(&mut self) -> Result<Vec<Record>> {
        let (records, end) = self.acknowledged_from(self.taken)?;
        self.taken = end;
        Ok(records)
    }

    /// The longest time so far between two acknowledgements of one partition.
    pub fn longest_pause(&self) -> Result<Duration> {
        longest_pause(&self.process.log())
    }

    /// Has it finish what it has begun to send, and exit.
    pub fn stop(&mut self) -> Result<()> {
        self.process.terminate()?;
        self.await_exit()
    }

    /// Stops it, and returns every record that was acknowledged.
    pub fn finish(mut self) -> Result<BTreeSet<Record>> {
        self.stop()?;
        self.all_acknowledged()
    }

    fn spawn(clients: &Clients, line: &str) -> Result<Self> {
        Ok(Self { process: Process::spawn(&mut clients.python("produce.py", line)?)?, taken: 0 })
    }

    fn await_exit(&mut self) -> Result<()> {
        let status = self.process.wait(PATIENCE)?;
        ensure!(status.success(), "the producer failed: {}", self.process.log_tail());
        Ok(())
    }

    fn all_acknowledged(&self) -> Result<BTreeSet<Record>> {
        Ok(self.acknowledged_from(0)?.0.into_iter().collect())
    }

    /// The records in the whole lines of its output from byte `start`, and where those lines end.
    fn acknowledged_from(&self, start: usize) -> Result<(Vec<Record>, usize)> {
        let log = self.process.log();
        let end = log.rfind('\n').map_or(0, |newline| newline + 1);
        Ok((acknowledgements(&log[start..]).map(str::parse).collect::<Result<_>>()?, end))
    }
}

/// Each is `PARTITION,OFFSET,VALUE,MILLISECONDS`. A line that is still being written is left out.
fn acknowledgements(output: &str) -> impl Iterator<Item = &str> {
    let lines = output.split_inclusive('\n');
    lines.filter_map(|line| line.strip_prefix("acknowledged ")?.strip_suffix('\n'))
}

fn longest_pause(output: &str) -> Result<Duration> {
    let (mut latest, mut longest) = (BTreeMap::new(), Duration::ZERO);
    for line in acknowledgements(output) {
        let (record, millis) = line.rsplit_once(',').context("an acknowledgement has no time")?;
        let at = Duration::from_millis(millis.parse()?);
        let before = latest.insert(record.parse::<Record>()?.partition, at).unwrap_or(at);
        longest = longest.max(at.saturating_sub(before));
    }
    Ok(longest)
}

impl Clients {
    /// Writes `count` records, each of which must be acknowledged.
    pub fn produce(&self, topic: &str, count: usize) -> Result<BTreeSet<Record>> {
        let mut producer = Producer::spawn(self, &format!("{topic} --count {count}"))?;
        producer.await_exit()?;
        let records = producer.all_acknowledged()?;
        ensure!(records.len() == count, "only {} of {count} were acknowledged", records.len());
        Ok(records)
    }

    /// Writes each line as a record with `kcat -P` and `flags`.
    pub fn kcat_produce(&self, flags: &str, lines: &str) -> Result<()> {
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
    pub fn await_records(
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_pauses_even_while_others_take_records() {
        let output = "acknowledged 0,0,a,100\nacknowledged 1,0,b,400\nnoise\n\
                      acknowledged 1,1,c,600\nacknowledged 0,1,d,800\nacknowledged 0,2,e,9999";
        assert_eq!(longest_pause(output).unwrap(), Duration::from_millis(700));
    }
}
