//! Kafka's own clients, at work throughout a test, and the proof that they lost nothing.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use test_servers::{Kafka, Process, eventually};

const PLAIN: &str = "ledger";
const TRANSACTIONAL: &str = "transfers";
pub(super) const TOPICS: [&str; 2] = [PLAIN, TRANSACTIONAL];

/// Each producer sends the numbers from 0 up.
pub(super) struct Load<'a> {
    kafka: &'a Kafka,
    bootstrap: String,
    producer: Verifiable,
    group: Verifiable,
    /// It commits one transaction after another, and exits if one fails.
    transactor: Process,
}

/// A client that prints a line of JSON for all that it does.
struct Verifiable {
    process: Process,
    bytes_read: usize,
    /// Those acknowledged to a producer, or read by a consumer.
    values: BTreeSet<u64>,
    commits: usize,
}

impl Verifiable {
    fn new(process: Process) -> Self {
        Self { process, bytes_read: 0, values: BTreeSet::new(), commits: 0 }
    }

    fn catch_up(&mut self) -> &Self {
        let log = self.process.log();
        for line in log[self.bytes_read..].split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            self.bytes_read += line.len();
            let event: Value = serde_json::from_str(line).unwrap_or_default();
            match event["name"].as_str() {
                Some("producer_send_success" | "record_data") => {
                    self.values
                        .extend(event["value"].as_str().and_then(|it| it.parse::<u64>().ok()));
                }
                Some("offsets_committed") if event["success"] == true => self.commits += 1,
                _ => {}
            }
        }
        self
    }
}

impl<'a> Load<'a> {
    pub(super) fn start(kafka: &'a Kafka, bootstrap: String) -> Result<Self> {
        let at = format!("--bootstrap-server {bootstrap}");
        let producer = spawn(
            kafka,
            &format!("VerifiableProducer {at} --topic {PLAIN} --acks -1 --throughput 20"),
        )?;
        let group = spawn(
            kafka,
            &format!("VerifiableConsumer {at} --topic {PLAIN} --group-id readers --verbose"),
        )?;
        let transactor = spawn(
            kafka,
            &format!(
                "ProducerPerformance --topic {TRANSACTIONAL} --num-records 1000000 --throughput 20 \
                 --payload-monotonic --transactional-id mover --transaction-duration-ms 300 \
                 --producer-props bootstrap.servers={bootstrap} batch.size=1"
            ),
        )?;
        let [producer, group] = [producer, group].map(Verifiable::new);
        Ok(Self { kafka, bootstrap, producer, group, transactor })
    }

    /// Waits until more records have been acknowledged, and the group has read them and committed.
    pub(super) fn await_progress(&mut self) -> Result<()> {
        let goal = self.producer.catch_up().values.len() + 20;
        let newest = eventually("more acknowledgements", || {
            let Verifiable { values, process, .. } = self.producer.catch_up();
            values
                .last()
                .copied()
                .filter(|_| values.len() >= goal)
                .with_context(|| process.log_tail())
        })?;
        let earlier_commits = self.group.catch_up().commits;
        eventually("the group to read them and commit", || {
            let Verifiable { values, commits, process, .. } = self.group.catch_up();
            ensure!(values.contains(&newest) && *commits > earlier_commits, process.log_tail());
            Ok(())
        })?;
        ensure!(self.transactor.exit_status()?.is_none(), self.transactor.log_tail());
        Ok(())
    }

    /// Reads both topics afresh, and says how many records each producer had acknowledged.
    pub(super) fn verify(mut self) -> Result<[usize; 2]> {
        let now = u64::try_from(SystemTime::UNIX_EPOCH.elapsed()?.as_millis())?;
        self.producer.process.kill()?;
        let acknowledged = self.producer.catch_up().values.clone();
        let reader = self.read(PLAIN)?;
        eventually("every acknowledged record to be read", || {
            let stored = records(&reader).into_iter().map(|(_, value)| value).collect();
            for (who, read) in
                [("a new reader", &stored), ("the group", &self.group.catch_up().values)]
            {
                let lost: Vec<_> = acknowledged.difference(read).collect();
                ensure!(lost.is_empty(), "{who} lacks {lost:?}");
            }
            Ok(())
        })?;

        // A record from after the last fault shows that every earlier commit was acknowledged.
        let reader = self.read(TRANSACTIONAL)?;
        let committed = eventually("every committed record to be read once", || {
            let read = records(&reader);
            let late = read.iter().filter(|&&(time, _)| time > now).map(|&(_, value)| value).min();
            let late =
                late.with_context(|| format!("nothing new:\n{}", self.transactor.log_tail()))?;
            let mut earlier: Vec<_> = read.iter().map(|it| it.1).filter(|&it| it < late).collect();
            earlier.sort_unstable();
            ensure!(
                earlier.iter().copied().eq(0..late),
                "{} records precede number {late}",
                earlier.len()
            );
            Ok(earlier.len())
        })?;
        Ok([acknowledged.len(), committed])
    }

    fn read(&self, topic: &str) -> Result<Process> {
        let command = format!(
            "consumer.ConsoleConsumer --bootstrap-server {} --topic {topic} --from-beginning \
             --isolation-level read_committed --property print.timestamp=true",
            self.bootstrap
        );
        spawn(self.kafka, &command)
    }
}

/// Starts a class of `org.apache.kafka.tools`, with its arguments.
fn spawn(kafka: &Kafka, command: &str) -> Result<Process> {
    let mut words = command.split(' ');
    let class = format!("org.apache.kafka.tools.{}", words.next().unwrap_or_default());
    Process::spawn(kafka.tool(&class)?.args(words))
}

/// The time and the value of each record that a console consumer has printed in full.
fn records(reader: &Process) -> Vec<(u64, u64)> {
    let read = |line: &str| {
        let (time, value) =
            line.strip_prefix("CreateTime:")?.strip_suffix('\n')?.split_once('\t')?;
        Some((time.parse().ok()?, value.parse().ok()?))
    };
    reader.log().split_inclusive('\n').filter_map(read).collect()
}
