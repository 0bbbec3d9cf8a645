//! A partition that this node leads, as the requests on its port see it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use cluster::{ErrorCode, Leadership, NodeHandle, Offset, PermitRefused};
use tokio::sync::{mpsc, oneshot, watch};

use crate::batch::{Defect, Produced};
use crate::replica::{self, Context};
use crate::storage::{Disk, Log, Reader};

/// The most batches that wait for one partition, and the most that share a sync.
const GROUP_BATCHES: usize = 64;

/// Why a batch was not acknowledged.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Code(ErrorCode),
    Defect(Defect),
}

impl Refusal {
    const NOT_LEADER: Self = Self::Code(ErrorCode::NOT_LEADER_OR_FOLLOWER);
}

/// The offsets that a batch has been synced at.
pub(crate) type Appended = Result<std::ops::Range<Offset>, Refusal>;

/// A batch on its way to the log. If it is dropped unanswered, it may have been written.
#[derive(Debug)]
pub(crate) struct Append {
    records: Bytes,
    reply: oneshot::Sender<Appended>,
}

/// The batches that wait for the replica's task.
pub(crate) struct Queue(mpsc::Receiver<Append>);

impl Queue {
    /// All that arrived during the last sync. Cancelling this loses none.
    pub(crate) async fn next_group(&mut self) -> Option<Vec<Append>> {
        let mut group = Vec::new();
        (self.0.recv_many(&mut group, GROUP_BATCHES).await > 0).then_some(group)
    }

    pub(crate) async fn refuse_the_rest(mut self) {
        self.0.close();
        while let Some(append) = self.0.recv().await {
            let _ = append.reply.send(Err(Refusal::NOT_LEADER));
        }
    }
}

#[derive(Debug)]
pub(crate) struct Leader {
    leadership: Leadership,
    /// The log's end at the election. An earlier leader may have committed up to here.
    start: Offset,
    end: watch::Sender<Offset>,
    appends: mpsc::Sender<Append>,
    reader: Reader,
    node: NodeHandle,
    disk: Disk,
}

impl Leader {
    pub(crate) fn new(
        leadership: Leadership,
        reader: Reader,
        context: &Context,
    ) -> (Arc<Self>, Queue) {
        let start = reader.index().tip().end;
        let (appends, queue) = mpsc::channel(GROUP_BATCHES);
        let (end, node, disk) =
            (watch::Sender::new(start), context.node.clone(), context.disk.clone());
        (Arc::new(Self { leadership, start, end, appends, reader, node, disk }), Queue(queue))
    }

    pub(crate) fn leadership(&self) -> &Leadership {
        &self.leadership
    }

    /// `high_watermark`, if it is sure to be no lower than any that an earlier leader showed.
    pub(crate) fn settled(&self, high_watermark: Offset) -> Option<Offset> {
        (high_watermark >= self.start).then_some(high_watermark)
    }

    /// The end of what is synced.
    pub(crate) fn end(&self) -> Result<Offset, ErrorCode> {
        self.with_reader(|log| log.index().tip().end)
    }

    /// Waits until the log reaches beyond `offset`, or the leadership is over.
    pub(crate) async fn appended_beyond(&self, offset: Offset) {
        let mut end = self.end.subscribe();
        tokio::select! {
            _ = end.wait_for(|&end| end > offset) => {}
            () = self.leadership.ended() => {}
        }
    }

    /// Waits for room in the queue, which fixes the batch's place among the others.
    pub(crate) async fn enqueue(
        &self,
        records: Bytes,
    ) -> Result<oneshot::Receiver<Appended>, Refusal> {
        let (reply, appended) = oneshot::channel();
        self.appends.send(Append { records, reply }).await.or(Err(Refusal::NOT_LEADER))?;
        Ok(appended)
    }

    /// Checks, stamps and writes a group of batches under one permit and one sync. This blocks.
    pub(crate) fn commit(
        &self,
        log: &mut Log,
        group: Vec<Append>,
        segment_bytes: u64,
    ) -> io::Result<()> {
        let checked: Vec<_> = group.iter().map(|append| Produced::check(&append.records)).collect();
        let permit = self.leadership.permit().map_err(|refused| match refused {
            PermitRefused::UnderMinIsr => Refusal::Code(ErrorCode::NOT_ENOUGH_REPLICAS),
            _ => Refusal::NOT_LEADER,
        });
        let (mut batches, mut end) = (Vec::new(), log.tip().end);
        let mut outcomes = Vec::new();
        for produced in &checked {
            outcomes.push(permit.as_ref().map_err(|&refusal| refusal).and_then(|permit| {
                let mut batch =
                    produced.as_ref().map_err(|&defect| Refusal::Defect(defect))?.batch();
                batch.stamp(end, permit.epoch());
                batches.push(batch);
                Ok(std::mem::replace(&mut end, batch.summary().end)..end)
            }));
        }
        log.append(&batches, segment_bytes)?;
        self.leadership.appended(end);
        self.end.send_replace(end);
        for (append, outcome) in group.into_iter().zip(outcomes) {
            let _ = append.reply.send(outcome);
        }
        Ok(())
    }

    /// Asks something of the log that needs no I/O.
    pub(crate) fn with_reader<T>(
        &self,
        with_reader: impl FnOnce(&Reader) -> T,
    ) -> Result<T, ErrorCode> {
        self.if_still_leader(with_reader(&self.reader))
    }

    /// Reads the log's files. A failure takes the replica offline.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> io::Result<T> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let (reader, leadership) = (self.reader.clone(), self.leadership.clone());
        let job = self.disk.run(move |folder| {
            read(&reader).inspect_err(|cause| {
                // Once the leadership is over, a truncation or a removal explains the failure.
                if leadership.is_current() {
                    folder.note_if_loss(leadership.replica(), cause);
                }
            })
        });
        self.if_still_leader(job.await)?.map_err(|cause| {
            replica::take_offline(&self.node, self.leadership.replica(), &cause);
            ErrorCode::KAFKA_STORAGE_ERROR
        })
    }

    /// Readers take no lock. A log is cut only after its leadership has ended, so what was read
    /// while that still stands is sound.
    fn if_still_leader<T>(&self, found: T) -> Result<T, ErrorCode> {
        self.leadership.is_current().then_some(found).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }
}
