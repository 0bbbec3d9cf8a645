//! A client for each partition, which writes at `acks=all` and notes how long it has to wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cluster::{Offset, PartitionIndex, Routes};
use replica_log::Client;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time;

use crate::runtime::{block_on, spawn};
use crate::stopwatch::poll;

/// Between one write's outcome and the next write. It is part of every pause.
const THINKING_TIME: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Writers {
    all: Vec<Writer>,
    is_over: Arc<AtomicBool>,
}

#[derive(Debug)]
struct Writer {
    /// When the latest write that has been acknowledged was sent.
    sent: watch::Receiver<Option<Instant>>,
    task: JoinHandle<Result<Tally>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) longest_pause: Duration,
    /// Writes that were refused, or whose outcome is unknown.
    pub(super) failed: usize,
    /// The most changes of leader that one partition has had.
    pub(super) handovers: usize,
}

impl Writers {
    /// Returns once each has had a write acknowledged.
    pub(super) fn start(
        partitions: impl Iterator<Item = (Routes, PartitionIndex)>,
    ) -> Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let start = |(routes, partition)| {
            let (progress, sent) = watch::channel(None);
            let task = spawn(write(routes, partition, progress, Arc::clone(&is_over)));
            Writer { sent, task }
        };
        let writers = Self { all: partitions.map(start).collect(), is_over };
        writers.await_progress().map(|()| writers)
    }

    /// Waits until every partition has committed a write that is sent from now on.
    pub(super) fn await_progress(&self) -> Result<()> {
        let now = Some(Instant::now());
        poll("every partition to take a write", || {
            Ok(self.all.iter().all(|writer| *writer.sent.borrow() > now).then_some(()))
        })
    }

    /// Ends the writing once every partition takes writes. It fails if a record has been lost.
    pub(super) fn finish(mut self) -> Result<Tally> {
        self.await_progress()?;
        self.is_over.store(true, Relaxed);
        self.all.drain(..).try_fold(Tally::default(), |sum, writer| {
            let Tally { longest_pause, failed, handovers } = block_on(writer.task)??;
            Ok(Tally {
                longest_pause: sum.longest_pause.max(longest_pause),
                failed: sum.failed + failed,
                handovers: sum.handovers.max(handovers),
            })
        })
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.all.iter().for_each(|writer| writer.task.abort());
    }
}

async fn write(
    routes: Routes,
    partition: PartitionIndex,
    progress: watch::Sender<Option<Instant>>,
    is_over: Arc<AtomicBool>,
) -> Result<Tally> {
    let (mut tally, mut acknowledged, mut last) = (Tally::default(), Vec::new(), None);
    let (mut client, mut leaders) = (Client::new(routes.clone()), Vec::new());
    for serial in (0_u64..).take_while(|_| !is_over.load(Relaxed)) {
        let (sent, value) = (Instant::now(), serial.to_be_bytes());
        match client.produce(partition, &[value]).await {
            Ok(offset) => {
                let pause = last.replace(Instant::now()).map(|last| last.elapsed());
                tally.longest_pause = tally.longest_pause.max(pause.unwrap_or_default());
                acknowledged.push((offset, value));
                leaders.extend(routes.route(partition).map(|route| route.leader()));
                leaders.dedup();
                progress.send_replace(Some(sent));
            }
            Err(cause) => {
                if tally.failed == 0 {
                    eprintln!("         the first failed write to partition {partition}: {cause}");
                }
                tally.failed += 1;
            }
        }
        time::sleep(THINKING_TIME).await;
    }
    tally.handovers = leaders.len().saturating_sub(1);
    read_back(&mut client, partition, &acknowledged).await.map(|()| tally)
}

async fn read_back(
    client: &mut Client,
    partition: PartitionIndex,
    acknowledged: &[(Offset, [u8; 8])],
) -> Result<()> {
    let Some(&(first, _)) = acknowledged.first() else { return Ok(()) };
    let mut records = client.read(partition, first).await?.into_iter();
    for (offset, value) in acknowledged {
        let found = records.find(|record| record.offset == *offset).and_then(|it| it.value);
        ensure!(found.as_deref() == Some(value), "partition {partition} has lost offset {offset}");
    }
    Ok(())
}
