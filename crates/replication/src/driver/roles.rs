//! One task for each replica, which takes its changes in order and does whatever is slow.
//!
//! A role begins only once the last has ended and its writes are synced. So none of those can land
//! after the replica has begun to follow, lead or report.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use cluster::{
    Change, Cut, Follow, LeaderEpoch, LogQuestion, NodeHandle, Offer, Offset, Removal, ReplicaId,
};
use replication_core::{LogState, Refusal, Step};
use tokio::time;
use tracing::{debug, info, warn};

use super::fetcher::Retries;
use super::shard::Chore;
use super::snapshots::{Miss, Transfer, await_follower_throttle};
use super::{Driver, Key, Lead, LogChange, Mailbox, size};
use crate::lock;
use crate::storage::{Edit, Log};

/// A follower that has had no trouble for this long starts its pauses afresh.
const QUIET: Duration = Duration::from_secs(2);

struct Roles {
    id: ReplicaId,
    /// `None` until it is needed, if the start has not found it.
    shard: Option<Key>,
    /// Whether `meta` says so. Once it is given work, the cluster remembers that instead.
    is_damaged: bool,
    changes: Arc<Mailbox<Change>>,
    driver: Arc<Driver>,
    has_failed: bool,
}

pub(crate) fn take_offline(node: &NodeHandle, id: &ReplicaId, cause: &io::Error) {
    node.fail(id, format_args!("{cause}; free or repair the disk, then restart the node"));
}

/// Acts on a replica's changes, until it is removed.
pub(crate) async fn run_replica(
    id: ReplicaId,
    is_damaged: bool,
    changes: Arc<Mailbox<Change>>,
    driver: Arc<Driver>,
) {
    let shard = driver.look(|state| state.by_id.get(&(&id).into()).cloned());
    let mut replica = Roles { id, shard, is_damaged, changes, driver, has_failed: false };
    let mut next = None;
    let removal = loop {
        let change = match next.take() {
            Some(change) => change,
            None => replica.changes.take().await,
        };
        let ended = match change {
            Change::Remove(removal) => break removal,
            _ if replica.has_failed => continue,
            Change::Pause(_) => continue,
            Change::Lead(offer) => Box::pin(replica.lead(offer)).await.map(Some),
            Change::Follow(follow) => Box::pin(replica.follow(follow)).await.map(Some),
            Change::ReportLog(question) => Box::pin(replica.report(question)).await.map(|()| None),
        };
        next = ended.unwrap_or_else(|cause| {
            replica.fail(&cause);
            None
        });
        if let Some(shard) = &replica.shard {
            replica.has_failed |= !shard.wait_for_sync(replica.driver.pause(shard)).await;
        }
    };
    match Box::pin(replica.remove(&removal)).await {
        Ok(()) => removal.done(),
        Err(cause) => replica.fail(&io::Error::other(format!("cannot delete it: {cause}"))),
    }
}

impl Roles {
    async fn lead(&mut self, offer: Offer) -> io::Result<Change> {
        // Before the offer is dropped, which would fail the replica with a vaguer cause.
        let shard = self.open().await.inspect_err(|cause| self.fail(cause))?;
        let LogState { synced: start, committed, .. } = self.log(&shard);
        let leadership = offer.ready_with_committed(start, committed);
        let mut isr_changes = leadership.isr_changes();
        shard.set_leaders_committed(0);
        self.driver.with(|state| {
            state.claim_name(&shard);
            state.engine.lead(&shard, leadership.epoch());
            state.engine.commit(&shard, leadership.high_watermark());
            *lock(&shard.lead) = Some(Lead { leadership: leadership.clone(), start });
        });
        size::report(&shard);
        self.driver.role_began(&shard);
        loop {
            tokio::select! {
                biased;
                change = self.changes.take() => return Ok(change),
                () = isr_changes.next() => self.driver.with(|state| {
                    state.engine.handle_isr_change(&shard, leadership.high_watermark());
                }),
            }
        }
    }

    async fn follow(&mut self, follow: Follow) -> io::Result<Change> {
        let shard = Box::pin(self.open()).await?;
        let fetcher = self.driver.fetchers.to_leader_of(&follow, &self.driver);
        self.driver.with(|state| {
            state.claim_name(&shard);
            state.engine.follow(&shard, fetcher.id, follow.token());
        });
        self.driver.role_began(&shard);
        let (mut retries, mut last) = (Retries::default(), None);
        loop {
            let chore = tokio::select! {
                biased;
                change = self.changes.take() => return Ok(change),
                chore = shard.chores.take() => chore,
            };
            let end = self.log(&shard).end();
            if last.is_none_or(|(at, was): (time::Instant, _)| at.elapsed() > QUIET || was != end) {
                retries = Retries::default();
            }
            let done = Box::pin(self.do_chore(chore, &shard, &follow, &mut retries));
            if let Some(change) = done.await? {
                return Ok(change);
            }
            last = Some((time::Instant::now(), end));
            self.driver.with(|state| state.engine.resume(&shard));
        }
    }

    /// Gives the next change, if that has cut the chore short.
    async fn do_chore(
        &self,
        chore: Chore,
        shard: &Key,
        follow: &Follow,
        retries: &mut Retries,
    ) -> io::Result<Option<Change>> {
        let pause = match chore {
            Chore::Step(Step::Append) => return Ok(None),
            Chore::Step(Step::CopySnapshot) => return self.copy_snapshot(shard, follow).await,
            Chore::Step(Step::Cut(to)) if self.cut(shard, follow, to).await? => return Ok(None),
            Chore::Step(Step::Cut(_)) => {
                self.pause_after(&"the leader lacks committed records", follow, retries)
            }
            Chore::Step(Step::Wait(Refusal::Throttled)) => retries.next().0,
            Chore::Step(Step::Wait(refusal)) => self.pause_after(&refusal, follow, retries),
            Chore::Step(Step::Reject(defect)) => self.pause_after(&defect, follow, retries),
            Chore::AwaitThrottle => {
                let is_free = async {
                    shard.wait_for_sync(self.log(shard).end()).await;
                    await_follower_throttle(&self.driver, shard).await
                };
                return Ok(self.unless_changed(is_free).await.err());
            }
        };
        Ok(self.unless_changed(time::sleep(pause)).await.err())
    }

    async fn unless_changed<T>(&self, step: impl Future<Output = T>) -> Result<T, Change> {
        tokio::select! {
            biased;
            change = self.changes.take() => Err(change),
            outcome = step => Ok(outcome),
        }
    }

    fn pause_after(&self, miss: &dyn Display, follow: &Follow, retries: &mut Retries) -> Duration {
        let (pause, has_lasted) = retries.next();
        if has_lasted {
            let (name, leader) = (&self.id.partition, follow.leader());
            warn!("{name} cannot copy from node {leader}, and keeps trying: {miss}");
        } else {
            debug!(replica = %self.id, %miss, "will fetch again");
        }
        pause
    }

    /// Says whether it was allowed.
    async fn cut(&self, shard: &Key, follow: &Follow, to: Offset) -> io::Result<bool> {
        let log = self.log(shard);
        let keeps = match follow.check_cut(to, log.history.tip().last_epoch, log.committed) {
            Cut::Refused => return Ok(false),
            Cut::Allowed => false,
            Cut::KeepAside => true,
        };
        let (driver, shard) = (Arc::clone(&self.driver), shard.clone());
        let cut = move |_: &_| {
            driver.change_log(&shard, LogChange::CutTo(to), || cut(&driver, &shard, to, keeps))
        };
        self.driver.disk.run_long(cut).await.map(|()| true)
    }

    async fn copy_snapshot(&self, shard: &Key, follow: &Follow) -> io::Result<Option<Change>> {
        let mut transfer = Transfer::resume(&self.driver, shard, follow).await?;
        let mut retries = Retries::default();
        loop {
            let stored = match self.unless_changed(transfer.fetch()).await {
                Err(change) => return Ok(Some(change)),
                Ok(Ok(blocks)) => transfer.store(blocks).await?,
                Ok(Err(miss)) => Err(miss),
            };
            let pause = match &stored {
                Ok(true) => return Ok(None),
                Ok(false) | Err(Miss::Refused(Refusal::Throttled)) => {
                    retries = Retries::default();
                    continue;
                }
                Err(miss) => self.pause_after(miss, follow, &mut retries),
            };
            if let Err(change) = self.unless_changed(time::sleep(pause)).await {
                return Ok(Some(change));
            }
        }
    }

    async fn report(&mut self, question: LogQuestion) -> io::Result<()> {
        let shard = self.open().await?;
        let log = self.log(&shard);
        question.answer_with_committed(log.history.tip().last_epoch, log.synced, log.committed);
        Ok(())
    }

    async fn remove(&mut self, removal: &Removal) -> io::Result<()> {
        // Opening a log may need room, so that is done only if an election may have missed it.
        let may_be_missed = removal.may_be_last_copy(Some(LeaderEpoch(0)), i64::MAX);
        if self.shard.is_none() && may_be_missed {
            drop(self.open().await);
        }
        let may_be_last_copy = self.shard.as_ref().map_or(may_be_missed, |shard| {
            // A log that has agreed with a leader's is as good as one with a record of that epoch.
            let log = self.log(shard);
            removal.may_be_last_copy(log.history.tip().last_epoch.max(log.agreed_in), log.end())
        });
        let (id, is_move) = (self.id.clone(), removal.is_move());
        let (driver, shard) = (Arc::clone(&self.driver), self.shard.clone());
        let aside = self.driver.disk.run_removal(move |folder| {
            let keeps = may_be_last_copy || (is_move && folder.holds_cuts(&id));
            if let Some(shard) = &shard {
                driver.change_log(shard, LogChange::Remove, || {
                    let mut files = shard.log.files();
                    if keeps {
                        files.flush(Offset(i64::MAX))?;
                    }
                    files.give_up();
                    driver.with(|state| state.remove(shard));
                    Ok(())
                })?;
            }
            if keeps {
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

    async fn open(&mut self) -> io::Result<Key> {
        if std::mem::take(&mut self.is_damaged) {
            let clear_damage = Edit::ClearDamaged(self.id.clone());
            self.driver.disk.run(move |folder| folder.edit_meta(clear_damage)).await?;
        }
        if let Some(shard) = &self.shard {
            let failed = || io::Error::other("an earlier read or write has failed");
            return if shard.has_failed() { Err(failed()) } else { Ok(shard.clone()) };
        }
        let (id, segment_bytes) = (self.id.clone(), self.driver.segment_bytes);
        let open =
            self.driver.disk.run_creation(move |folder| Log::open(folder, id, segment_bytes));
        let (log, state) = open.await?;
        Ok(self.shard.insert(self.driver.add(log, state)).clone())
    }

    fn log(&self, shard: &Key) -> LogState {
        self.driver.look(|state| state.engine.log(shard).cloned()).unwrap_or_default()
    }

    fn fail(&mut self, cause: &io::Error) {
        self.has_failed = true;
        match &self.shard {
            Some(shard) => self.driver.fail(shard, cause),
            None => take_offline(&self.driver.node, &self.id, cause),
        }
    }
}

/// Cuts a follower's log back to `to`. This blocks.
fn cut(driver: &Arc<Driver>, shard: &Key, to: Offset, keeps: bool) -> io::Result<()> {
    let _progress = driver.node.track(cluster::Work::Disk);
    let mut files = shard.log.files();
    let offsets =
        driver.look(|state| state.engine.log(shard).map(|it| (it.snapshot_end, it.end())));
    let (snapshot_end, end) = offsets.unwrap_or_default();
    let (kept_end, copy) = if to < snapshot_end {
        (to, files.start_afresh()?)
    } else if keeps {
        files.truncate_keeping(to).map(|(end, copy)| (end, Some(copy)))?
    } else {
        (files.truncate(to)?, None)
    };
    driver.with(|state| {
        state.engine.cut(shard, kept_end);
        state.publish(shard);
    });
    let name = &shard.id().partition;
    match copy {
        None => info!("{name} drops offsets {to} to {end}, which its leader does not have"),
        Some(copy) => warn!(
            "{name} drops offsets {to} to {end}, which an election went without; they may have been \
             committed, and are kept in {}",
            copy.display()
        ),
    }
    Ok(())
}
