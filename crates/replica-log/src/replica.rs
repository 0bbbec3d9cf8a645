//! One task for each replica, which alone may change its log.
//!
//! Owning the [`Log`] is the lock. The task looks at its next change only between writes, so no
//! write of an earlier role can land once it has begun to follow, report or remove.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cluster::wire::messages::{DivergingEpoch, FetchPartitionData};
use cluster::{
    Change, Cut, ErrorCode, Follow, LeaderEpoch, NodeHandle, Offer, Offset, Removal, ReplicaId,
};
use tokio::sync::Notify;
use tokio::time::{self, Instant};
use tracing::{debug, info, warn};

use crate::batch::{Batch, Defect};
use crate::fetcher::Fetchers;
use crate::leader::Leader;
use crate::leaders::Leaders;
use crate::storage::{Disk, EpochEnd, Log, Meta};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
/// The least time between two writes of a replica's high watermark.
const STORE_COMMITTED_EVERY: Duration = Duration::from_millis(100);

/// What a node's replicas share.
pub(crate) struct Context {
    pub(crate) node: NodeHandle,
    pub(crate) disk: Disk,
    pub(crate) leaders: Arc<Leaders>,
    pub(crate) fetchers: Fetchers,
    pub(crate) segment_bytes: u64,
}

/// What the start has found of a replica.
pub(crate) struct Recovered {
    pub(crate) log: Option<Log>,
    pub(crate) is_damaged: bool,
}

/// A replica's next change. A later one replaces it, so a slow disk skips to the present.
#[derive(Debug, Default)]
pub(crate) struct Mailbox {
    change: Mutex<Option<Change>>,
    filled: Notify,
}

impl Mailbox {
    pub(crate) fn put(&self, change: Change) {
        let _overtaken = self.change.lock().unwrap_or_else(PoisonError::into_inner).replace(change);
        self.filled.notify_one();
    }

    async fn take(&self) -> Change {
        loop {
            let change = self.change.lock().unwrap_or_else(PoisonError::into_inner).take();
            match change {
                Some(change) => return change,
                None => self.filled.notified().await,
            }
        }
    }
}

pub(crate) fn take_offline(node: &NodeHandle, id: &ReplicaId, cause: &io::Error) {
    node.fail(id, format_args!("{cause}; free or repair the disk, then restart the node"));
}

/// Acts on a replica's changes, until it is removed.
pub(crate) async fn run(
    id: ReplicaId,
    Recovered { log, is_damaged }: Recovered,
    mailbox: Arc<Mailbox>,
    context: Arc<Context>,
) {
    let mut change = mailbox.take().await;
    let (committed, store_at) = (Offset(0), Instant::now());
    let mut replica =
        Replica { id, log, is_damaged, agreed_in: None, committed, store_at, mailbox, context };
    let mut has_failed = false;
    let removal = loop {
        let next = match change {
            Change::Remove(removal) => break removal,
            Change::Lead(offer) if !has_failed => replica.lead(offer).await,
            Change::Follow(follow) if !has_failed => replica.follow(follow).await,
            Change::ReportLog(question) if !has_failed => match replica.open().await {
                Ok(log) => {
                    let tip = log.tip();
                    question.answer_with_committed(tip.last_epoch, tip.end, replica.committed);
                    Ok(replica.mailbox.take().await)
                }
                Err(cause) => Err(cause),
            },
            idle @ (Change::Pause(_)
            | Change::Lead(_)
            | Change::Follow(_)
            | Change::ReportLog(_)) => {
                drop(idle);
                Ok(replica.mailbox.take().await)
            }
        };
        change = match next {
            Ok(change) => change,
            Err(cause) => {
                has_failed = true;
                replica.fail(&cause);
                replica.mailbox.take().await
            }
        };
    };
    match replica.remove(&removal).await {
        Ok(()) => removal.done(),
        Err(cause) => replica.fail(&io::Error::other(format!("cannot delete it: {cause}"))),
    }
}

struct Replica {
    id: ReplicaId,
    /// `None` until it is needed, while a write has it, and after an error.
    log: Option<Log>,
    /// Whether `meta` still says so. Once it is given work, the cluster remembers that instead.
    is_damaged: bool,
    /// The latest leader epoch in which it has led, or its log has agreed with its leader's.
    agreed_in: Option<LeaderEpoch>,
    /// The highest high watermark that it has heard of, within its own log.
    committed: Offset,
    /// When that may next be stored.
    store_at: Instant,
    mailbox: Arc<Mailbox>,
    context: Arc<Context>,
}

/// Why a leader's answer was of no use.
#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("the leader did not answer")]
    NoAnswer,
    #[error("the leader answered {0}")]
    Refused(ErrorCode),
    #[error("the leader lacks committed records")]
    CutRefused,
    #[error(transparent)]
    Unsound(#[from] Defect),
}

impl Replica {
    async fn lead(&mut self, offer: Offer) -> io::Result<Change> {
        let context = Arc::clone(&self.context);
        // Before the offer is dropped, which would fail the replica with a vaguer cause.
        let fail = |cause: &io::Error| take_offline(&context.node, offer.replica(), cause);
        let reader = self.open().await.inspect_err(fail)?.reader().clone();
        let end = reader.index().tip().end;
        self.agreed_in = Some(offer.epoch());
        let leadership = offer.ready_with_committed(end, self.committed);
        let (leader, mut queue) = Leader::new(leadership, reader, &context);
        let _listed = context.leaders.list(&leader);

        let next = loop {
            let unstored = async {
                leader.leadership().committed_beyond(self.committed).await;
                time::sleep_until(self.store_at).await;
            };
            let written = tokio::select! {
                biased;
                change = self.mailbox.take() => break Ok(change),
                () = unstored, if leader.leadership().is_current() => {
                    self.committed = self.committed.max(leader.leadership().high_watermark());
                    self.store_committed().await
                }
                Some(group) = queue.next_group() => {
                    let (leader, segment_bytes) = (Arc::clone(&leader), context.segment_bytes);
                    self.write(move |log| leader.commit(log, group, segment_bytes)).await
                }
            };
            if let Err(cause) = written {
                self.fail(&cause);
                break Err(cause);
            }
        };
        self.committed = self.committed.max(leader.leadership().high_watermark());
        queue.refuse_the_rest().await;
        next
    }

    async fn follow(&mut self, follow: Follow) -> io::Result<Change> {
        let mut fetcher = self.context.fetchers.handle_for(&follow, self.context.node.transport());
        let mut pause = Duration::ZERO;
        loop {
            let tip = self.open().await?.tip();
            let fetch = async {
                if !pause.is_zero() {
                    time::sleep(pause).await;
                }
                fetcher.fetch(tip).await
            };
            // An answer dies with this future, so none is taken in under a later change.
            let answer = tokio::select! {
                biased;
                change = self.mailbox.take() => return Ok(change),
                answer = fetch => answer,
            };
            let outcome = match answer {
                Some(answer) => self.apply_fetch(answer, &follow).await?,
                None => Err(FetchError::NoAnswer),
            };
            let Err(miss) = outcome else {
                pause = Duration::ZERO;
                continue;
            };
            fetcher.skip_round();
            let longer = (pause * 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
            // Brief refusals are part of every election. Say so once, when they last.
            if longer == SLOWEST_RETRY && pause < SLOWEST_RETRY {
                let (id, leader) = (&self.id.partition, follow.leader());
                warn!("{id} cannot copy from node {leader}, and keeps trying: {miss}");
            } else {
                debug!(replica = %self.id, %miss, "will fetch again");
            }
            pause = longer;
        }
    }

    async fn apply_fetch(
        &mut self,
        answer: FetchPartitionData,
        follow: &Follow,
    ) -> io::Result<Result<(), FetchError>> {
        if answer.error_code.is_error() {
            return Ok(Err(FetchError::Refused(answer.error_code)));
        }
        if answer.diverging_epoch.end_offset >= 0 {
            return self.cut_back(&answer.diverging_epoch, follow).await;
        }
        self.agreed_in = Some(follow.token().leader_epoch);
        if let Some(records) = answer.records.filter(|records| !records.is_empty()) {
            let (leader_epoch, segment_bytes) =
                (follow.token().leader_epoch, self.context.segment_bytes);
            let copy = move |log: &mut Log| match continuing(log, &records, leader_epoch) {
                Ok(batches) => log.append(&batches, segment_bytes).map(Ok),
                Err(defect) => Ok(Err(defect)),
            };
            if let Err(defect) = self.write(copy).await? {
                return Ok(Err(defect.into()));
            }
        }
        let end = self.open().await?.tip().end;
        self.committed = self.committed.max(end.min(Offset(answer.high_watermark)));
        // An idle leader still answers now and then, so what is put off here is not left for long.
        if self.store_at <= Instant::now() {
            self.store_committed().await?;
        }
        Ok(Ok(()))
    }

    async fn cut_back(
        &mut self,
        leaders: &DivergingEpoch,
        follow: &Follow,
    ) -> io::Result<Result<(), FetchError>> {
        let epoch = (leaders.epoch >= 0).then_some(LeaderEpoch(leaders.epoch));
        let leaders = EpochEnd { epoch, end: Offset(leaders.end_offset) };
        let log = self.open().await?;
        let (before, shared) = (log.tip(), log.reader().index().last_shared(leaders));
        if shared >= before.end {
            return Ok(Err(Defect::OutOfSequence.into()));
        }
        let (name, end) = (self.id.partition.clone(), before.end);
        match follow.check_cut(shared, before.last_epoch, self.committed) {
            Cut::Refused => return Ok(Err(FetchError::CutRefused)),
            Cut::Allowed => {
                self.write(move |log| log.truncate(shared)).await?;
                info!("{name} drops offsets {shared} to {end}, which its leader does not have");
            }
            Cut::KeepAside => {
                let copy = self.write(move |log| log.truncate_keeping(shared)).await?;
                warn!(
                    "{name} drops offsets {shared} to {end}, which an election went without; they may \
                     have been committed, and are kept in {}",
                    copy.display()
                );
            }
        }
        let end = self.open().await?.tip().end;
        self.committed = self.committed.min(end);
        Ok(Ok(()))
    }

    async fn store_committed(&mut self) -> io::Result<()> {
        let committed = self.committed;
        if self.open().await?.committed() < committed {
            self.store_at = Instant::now() + STORE_COMMITTED_EVERY;
            self.write(move |log| {
                log.store_committed(committed);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn remove(&mut self, removal: &Removal) -> io::Result<()> {
        // A log that has agreed with a leader's is as good as one with a record of that epoch.
        let (id, is_move, agreed_in) = (self.id.clone(), removal.is_move(), self.agreed_in);
        let is_last_copy = |last_epoch: Option<LeaderEpoch>, end: Offset| {
            removal.may_be_last_copy(last_epoch.max(agreed_in), end)
        };
        let judge = |log: &Log| is_last_copy(log.tip().last_epoch, log.tip().end);
        let may_be_last_copy = match &self.log {
            Some(log) => judge(log),
            // Opening a log may need room, so that is done only if an election may have missed it.
            None if is_last_copy(Some(LeaderEpoch(0)), Offset(i64::MAX)) => {
                self.open().await.map_or(true, judge)
            }
            None => false,
        };
        let aside = self.context.disk.run(move |folder| {
            if may_be_last_copy || (is_move && folder.holds_cuts(&id)) {
                folder.set_replica_aside(&id)
            } else {
                folder.remove_replica(&id).map(|()| None)
            }
        });
        if let Some(aside) = aside.await? {
            warn!(
                "{} has been moved away, but its leader may lack some of its records; this \
                 may be the last copy of some that were committed, so it is kept in {}",
                self.id.partition,
                aside.display()
            );
        }
        Ok(())
    }

    async fn open(&mut self) -> io::Result<&Log> {
        let log = self.take_log().await?;
        self.committed = self.committed.max(log.committed());
        Ok(self.log.insert(log))
    }

    async fn write<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Log) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let mut log = self.take_log().await?;
        let (log, outcome) =
            self.context.disk.run(move |_| job(&mut log).map(|outcome| (log, outcome))).await?;
        self.log = Some(log);
        Ok(outcome)
    }

    async fn take_log(&mut self) -> io::Result<Log> {
        if std::mem::take(&mut self.is_damaged) {
            let id = self.id.clone();
            let clear_damage = move |meta: &mut Meta| _ = meta.damaged.remove(&id);
            self.context.disk.run(move |folder| folder.edit_meta(clear_damage)).await?;
        }
        if let Some(log) = self.log.take() {
            return Ok(log);
        }
        let id = self.id.clone();
        self.context.disk.run(move |folder| Log::open(folder, id)).await
    }

    fn fail(&self, cause: &io::Error) {
        take_offline(&self.context.node, &self.id, cause);
    }
}

/// The batches in `records`, if they continue `log`. Offsets and epochs travel outside the CRC.
fn continuing<'a>(
    log: &Log,
    records: &'a [u8],
    leader_epoch: LeaderEpoch,
) -> Result<Vec<Batch<'a>>, Defect> {
    let batches = Batch::all(records)?;
    let tip = batches.iter().try_fold(log.tip(), |tip, batch| tip.after(&batch.summary()))?;
    if batches.is_empty() {
        Err(Defect::Incomplete)
    } else if tip.last_epoch > Some(leader_epoch) {
        Err(Defect::OutOfSequence)
    } else {
        Ok(batches)
    }
}
