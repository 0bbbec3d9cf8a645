//! One replica, as leader and as follower.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use cluster::{Cut, Follow, FollowerToken, Leadership, PermitRefused, ReadRound};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::log::{Log, Record, Tip};
use super::protocol::{
    ADDRESS, MAX_FETCH_RECORDS, MAX_RECORD_BYTES, RETRY_PAUSE, Reply, Request, ShardId, TIMEOUT,
    call,
};

#[derive(Debug, Default)]
pub(super) struct Shard {
    state: Mutex<State>,
    /// A record or a read round that the followers have yet to see.
    news: Notify,
}

/// One lock covers both, so that no append can slip in after a change of role.
#[derive(Debug, Default)]
struct State {
    log: Log,
    leadership: Option<Leadership>,
    /// How far the log is known to be committed.
    committed: i64,
}

impl Shard {
    pub(super) fn lead(&self, leadership: Leadership) {
        self.lock().leadership = Some(leadership);
    }

    /// Gives the log's tip, and how far it is committed.
    pub(super) fn step_down(&self) -> (Tip, i64) {
        let State { log, leadership, committed } = &mut *self.lock();
        if let Some(leadership) = leadership.take() {
            *committed = leadership.high_watermark().0.max(*committed);
        }
        (log.tip(), *committed)
    }

    /// Answers once the record is committed.
    pub(super) async fn put(&self, key: String, value: String) -> Result<Reply> {
        ensure!(key.len() + value.len() <= MAX_RECORD_BYTES, "too long");
        let committed = {
            let State { log, leadership, .. } = &mut *self.lock();
            let permit = leadership.as_ref().ok_or(PermitRefused::NotLeader)?.permit()?;
            log.append([Record { epoch: permit.epoch(), key, value }]);
            permit.committed(log.tip().offset())
        };
        self.news.notify_waiters();
        committed.await?;
        Ok(Reply::Value(None))
    }

    /// Answers once the followers have confirmed that this node still leads.
    pub(super) async fn get(&self, key: &str) -> Result<Reply> {
        let barrier =
            self.lock().leadership.as_ref().ok_or(PermitRefused::NotLeader)?.read_barrier()?;
        self.news.notify_waiters();
        let end = barrier.await?;
        Ok(Reply::Value(self.lock().log.value(key, end)))
    }

    pub(super) async fn serve_fetch(
        &self,
        token: FollowerToken,
        tip: Tip,
        echo: Option<ReadRound>,
    ) -> Result<Reply> {
        let news = self.news.notified();
        let (records, committed, round): (Vec<_>, _, _) = {
            let State { log, leadership, .. } = &*self.lock();
            let leadership = leadership.as_ref().ok_or(PermitRefused::NotLeader)?;
            // A leader that is out of date must not make anyone truncate.
            leadership.check_follower(token)?;
            let records = match log.after(tip) {
                Ok(records) => records,
                Err(keep) => return Ok(Reply::Diverged { keep }),
            };
            leadership.follower_at(token, tip.offset())?;
            if let Some(round) = echo {
                leadership.confirm(token, round)?;
            }
            (
                records.iter().take(MAX_FETCH_RECORDS).cloned().collect(),
                leadership.high_watermark().0,
                leadership.read_round(),
            )
        };
        if records.is_empty() && echo == Some(round) {
            // The follower asks again at once, so hold it until there is something to ask for.
            let _ = timeout(TIMEOUT / 5, news).await;
        }
        Ok(Reply::Records { records, committed, round })
    }

    /// Copies the leader's log until the task is aborted. Each fetch acknowledges the last.
    pub(super) async fn follow(self: Arc<Self>, id: ShardId, leader: Follow) {
        let mut echo = None;
        loop {
            let tip = self.lock().log.tip();
            let fetch = Request::Fetch { token: leader.token(), tip, round: echo };
            match call(leader.address(ADDRESS), id, &fetch).await {
                Ok(Reply::Records { records, committed, round }) => {
                    echo = Some(round);
                    let mut state = self.lock();
                    state.log.append(records);
                    state.committed = committed.min(state.log.tip().offset()).max(state.committed);
                }
                Ok(Reply::Diverged { keep }) => {
                    let State { log, committed, .. } = &mut *self.lock();
                    let cut_to = log.at_most(keep).offset();
                    match leader.check_cut(cut_to, log.tip().epoch, *committed) {
                        Cut::Refused => return,
                        Cut::Allowed => drop(log.truncate(keep)),
                        // With a disk, these would go to a file.
                        Cut::KeepAside => eprintln!("{id:?} gives up {:?}", log.truncate(keep)),
                    }
                    *committed = cut_to.min(*committed);
                }
                Ok(Reply::Value(_) | Reply::Failed(_)) | Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
