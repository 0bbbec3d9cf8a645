use std::io;
use std::ops::Range;
use std::sync::Arc;

use cluster::{Leadership, Offset, PermitRefused};
use replication_core::{History, SequenceError};
use tokio::sync::OwnedSemaphorePermit;

use crate::batch::{Batch, Header};
use crate::driver::{Driver, Key, Lead};
use crate::storage::{Found, Log};

/// One leadership of a log. Clones share it.
#[derive(Clone, Debug)]
pub struct Leader {
    driver: Arc<Driver>,
    shard: Key,
    lead: Lead,
}

/// Why a batch was not appended. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    /// The leadership is over, or its ISR is too small.
    #[error(transparent)]
    Permit(#[from] PermitRefused),
    /// It is not its idempotent producer's next.
    #[error(transparent)]
    Sequence(#[from] SequenceError),
}

/// Why a log was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// The leadership is over.
    #[error("{}", PermitRefused::NotLeader)]
    NotLeader,
    /// The disk has failed, and the replica has been taken offline.
    #[error("the leader's disk has failed; look up the partition's next leader")]
    Disk,
}

impl Leader {
    pub(crate) fn of(driver: &Arc<Driver>, shard: Key) -> Option<Self> {
        let lead = shard.lead().filter(|lead| lead.leadership.is_current())?;
        Some(Self { driver: Arc::clone(driver), shard, lead })
    }

    /// Its epoch and high watermark.
    pub fn leadership(&self) -> &Leadership {
        &self.lead.leadership
    }

    /// `high_watermark`, if it is sure to be no lower than any that an earlier leader showed.
    pub fn settled(&self, high_watermark: Offset) -> Option<Offset> {
        (high_watermark >= self.lead.start).then_some(high_watermark)
    }

    /// Adds a batch to the log, and gives its offsets. An idempotent producer's retry gets those that
    /// it had. `room` is held until the batch is synced.
    ///
    /// Followers copy it at once. Acknowledge it only after [`synced`](Self::synced).
    pub fn append(
        &self,
        batch: Batch,
        room: OwnedSemaphorePermit,
    ) -> Result<Range<Offset>, AppendError> {
        let batch = batch.unshared();
        self.driver.with(|state| {
            // Its replica may lead again by now, in an epoch that the caller knows nothing of.
            self.leadership().permit().map(drop)?;
            let before = state.unsynced.len();
            let offsets = state.append(&self.shard, batch)?;
            if state.unsynced.len() > before {
                state.unsynced.room.push(room);
            }
            Ok(offsets)
        })
    }

    /// Waits until everything before `end` is on this node's disk. Says whether it got there, which
    /// means nothing once the leadership is over.
    pub async fn synced(&self, end: Offset) -> bool {
        self.shard.wait_for_sync(end).await
    }

    /// The log's first offset.
    pub fn start(&self) -> Offset {
        self.shard.log.start()
    }

    /// The offsets of the records that the log has.
    pub fn offsets(&self) -> Result<Range<Offset>, ReadError> {
        Ok(self.start()..self.with_history(|history| history.tip().end)?)
    }

    /// Asks about the log's epochs.
    pub fn with_history<T>(&self, ask: impl FnOnce(&History) -> T) -> Result<T, ReadError> {
        let found =
            self.driver.look(|state| state.engine.log(&self.shard).map(|it| ask(&it.history)));
        self.if_still_leader(found.ok_or(ReadError::NotLeader)?)
    }

    /// Batches from the one that holds the first of `offsets`, within `max_bytes`. With
    /// `at_least_one`, the first may be larger. There are none if that offset has been trimmed.
    pub async fn read(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Found, ReadError> {
        match self.shard.log.read_recent(offsets.clone(), max_bytes, at_least_one) {
            Some(batches) => self.if_still_leader(Found::from(&batches[..])),
            None => self.with_files(move |log| log.read(offsets, max_bytes, at_least_one)).await,
        }
    }

    /// The first batch with a record from `timestamp` or later.
    pub async fn first_reaching(&self, timestamp: i64) -> Result<Option<Header>, ReadError> {
        self.with_files(move |log| log.first_reaching(timestamp)).await
    }

    /// Reads the log's files. A failure takes the replica offline.
    pub(crate) async fn with_files<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> Result<T, ReadError> {
        let (shard, leadership) = (self.shard.clone(), self.leadership().clone());
        let job = self.driver.disk.run(move |folder| {
            read(&shard.log).inspect_err(|cause| {
                // Once the leadership is over, a truncation or a removal explains the failure.
                if leadership.is_current() {
                    folder.note_if_loss(shard.id(), cause);
                }
            })
        });
        self.if_still_leader(job.await)?.map_err(|cause| {
            self.driver.fail(&self.shard, &cause);
            ReadError::Disk
        })
    }

    /// A log is cut only after its leadership has ended, so what was read while that stands is sound.
    fn if_still_leader<T>(&self, found: T) -> Result<T, ReadError> {
        self.leadership().is_current().then_some(found).ok_or(ReadError::NotLeader)
    }
}
