//! One replica, as leader and as follower.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use cluster::{Follow, FollowerToken, Leadership, PermitRefused};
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
    grown: Notify,
}

/// One lock covers both, so that no append can slip in after a change of role.
#[derive(Debug, Default)]
struct State {
    log: Log,
    leadership: Option<Leadership>,
}

impl Shard {
    pub(super) fn lead(&self, leadership: Leadership) {
        self.lock().leadership = Some(leadership);
    }

    pub(super) fn step_down(&self) -> Tip {
        let mut state = self.lock();
        state.leadership = None;
        state.log.tip()
    }

    /// Answers with the key's value, once the record is committed.
    pub(super) async fn append(&self, key: String, value: Option<String>) -> Result<Reply> {
        ensure!(key.len() + value.as_ref().map_or(0, String::len) <= MAX_RECORD_BYTES, "too long");
        let (value, committed) = {
            let State { log, leadership } = &mut *self.lock();
            let permit = leadership.as_ref().ok_or(PermitRefused::NotLeader)?.permit()?;
            log.append([Record { epoch: permit.epoch(), key: key.clone(), value }]);
            (log.value(&key), permit.committed(log.tip().offset()))
        };
        self.grown.notify_waiters();
        committed.await?;
        Ok(Reply::Value(value))
    }

    pub(super) async fn serve_fetch(&self, token: FollowerToken, tip: Tip) -> Result<Reply> {
        let grown = self.grown.notified();
        let records: Vec<_> = {
            let State { log, leadership } = &*self.lock();
            let leadership = leadership.as_ref().ok_or(PermitRefused::NotLeader)?;
            // A leader that is out of date must not make anyone truncate.
            leadership.check_follower(token)?;
            let records = match log.after(tip) {
                Ok(records) => records,
                Err(keep) => return Ok(Reply::Diverged { keep }),
            };
            leadership.follower_at(token, tip.offset())?;
            records.iter().take(MAX_FETCH_RECORDS).cloned().collect()
        };
        if records.is_empty() {
            // The follower asks again at once, so hold it until there is something to ask for.
            let _ = timeout(TIMEOUT / 5, grown).await;
        }
        Ok(Reply::Records(records))
    }

    /// Copies the leader's log until the task is aborted. Each fetch acknowledges the last.
    pub(super) async fn follow(self: Arc<Self>, id: ShardId, leader: Follow) {
        loop {
            let fetch = Request::Fetch { token: leader.token(), tip: self.lock().log.tip() };
            match call(leader.address(ADDRESS), id, &fetch).await {
                Ok(Reply::Records(records)) => self.lock().log.append(records),
                Ok(Reply::Diverged { keep }) => self.lock().log.truncate(keep),
                Ok(Reply::Value(_) | Reply::Failed(_)) | Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
