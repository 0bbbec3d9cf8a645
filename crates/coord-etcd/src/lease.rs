//! A session's lease, and the local deadline that decides when it is lost.

use std::time::Duration;

use coord_api::{SessionId, SessionState, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::connection::CALL_TIMEOUT;
use crate::link::{Link, RETRY_PAUSE};
use crate::proto::{Grant, KeepAlive, Revoke};

const MAX_SECONDS: u64 = 24 * 60 * 60;

#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) id: SessionId,
    pub(crate) timeout: Duration,
    state: watch::Sender<SessionState>,
}

impl Lease {
    pub(crate) async fn grant(link: &Link, wanted: Duration) -> Result<Self, StoreError> {
        let seconds = wanted.as_secs().saturating_add((wanted.subsec_nanos() > 0).into());
        let grant = Grant { seconds: seconds.clamp(1, MAX_SECONDS) };
        // Dial first, or the time that it takes would count against the lease.
        link.connection().await?;
        let sent = Instant::now();
        let reply = link.ask(grant, CALL_TIMEOUT).await?;
        let timeout = Duration::from_secs(reply.seconds.try_into().unwrap_or(0).min(MAX_SECONDS));
        let state = watch::Sender::new(SessionState::Live { until: (sent + timeout).into_std() });
        Ok(Self { id: SessionId(reply.lease), timeout, state })
    }

    pub(crate) fn state(&self) -> watch::Receiver<SessionState> {
        self.state.subscribe()
    }

    /// Reads the clock itself, because after a pause the renewing task may not have run yet.
    pub(crate) fn deadline(&self) -> Result<Instant, StoreError> {
        let state = *self.state.borrow();
        match state {
            SessionState::Live { until } if Instant::now() < until.into() => Ok(until.into()),
            SessionState::Live { .. } | SessionState::Ended => {
                self.end();
                Err(StoreError::SessionEnded)
            }
        }
    }

    pub(crate) fn end(&self) {
        self.advance(SessionState::Ended);
    }

    /// Runs `work`, unless the session is over or ends first.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        self.deadline()?;
        let mut state = self.state();
        tokio::select! {
            biased;
            done = work => Ok(done),
            _ = state.wait_for(|state| *state == SessionState::Ended) => {
                Err(StoreError::SessionEnded)
            }
        }
    }

    /// Renews the lease until the session ends, and ends the session if it cannot.
    pub(crate) async fn keep_alive(&self, link: &Link) {
        let renewals = async {
            while let Ok(deadline) = self.deadline() {
                sleep_until(deadline - self.timeout * 2 / 3).await;
                match timeout_at(deadline, self.renew(link)).await {
                    Ok(Some(until)) if Instant::now() < deadline => {
                        self.advance(SessionState::Live { until: until.into_std() });
                    }
                    Ok(None) => return "etcd no longer has its lease",
                    Ok(Some(_)) | Err(_) => break,
                }
            }
            "its lease was not renewed in time"
        };
        if let Ok(cause) = self.during(renewals).await
            && self.advance(SessionState::Ended)
        {
            tracing::warn!(lease = format_args!("{:x}", self.id.0), "etcd session lost: {cause}");
        }
    }

    /// Tries until etcd answers, and returns the new deadline; `None` if the lease is gone.
    async fn renew(&self, link: &Link) -> Option<Instant> {
        // Short enough to leave time for another member.
        let patience = (self.timeout / 4).min(CALL_TIMEOUT);
        loop {
            if let Ok(connection) = link.connection().await {
                let sent = Instant::now();
                if let Ok(reply) = connection.call(KeepAlive { lease: self.id.0 }, patience).await {
                    return (reply.seconds > 0).then(|| sent + self.timeout);
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Ends the session, and tries to delete its ephemerals for no longer than they would last.
    pub(crate) async fn revoke(&self, link: &Link) {
        self.end();
        let patience = self.timeout.min(CALL_TIMEOUT);
        let revoke = link.ask(Revoke { lease: self.id.0 }, patience);
        if !matches!(timeout_at(Instant::now() + patience, revoke).await, Ok(Ok(()))) {
            tracing::debug!(lease = format_args!("{:x}", self.id.0), "lease left to expire");
        }
    }

    /// Whether the state moved, which it never does once it is `Ended`.
    fn advance(&self, next: SessionState) -> bool {
        self.state.send_if_modified(|state| {
            let live = *state != SessionState::Ended;
            if live {
                *state = next;
            }
            live
        })
    }
}
