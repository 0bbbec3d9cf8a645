//! A session's lease, and its renewal.

use std::time::Duration;

use coord_api::{BootInstant, Lifeline, SessionId, StoreError};
use tokio::time::{sleep, timeout};

use crate::connection::CALL_TIMEOUT;
use crate::link::{Link, RETRY_PAUSE};
use crate::proto::{Grant, KeepAlive, Revoke};

const MAX_SECONDS: u64 = 24 * 60 * 60;
const DENIAL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) id: SessionId,
    pub(crate) timeout: Duration,
    pub(crate) life: Lifeline,
}

impl Lease {
    pub(crate) async fn grant(link: &Link, wanted: Duration) -> Result<Self, StoreError> {
        let seconds = wanted.as_secs().saturating_add((wanted.subsec_nanos() > 0).into());
        let grant = Grant { seconds: seconds.clamp(1, MAX_SECONDS) };
        // Dial first, or the time that it takes would count against the lease.
        link.connection().await?;
        let sent = BootInstant::now();
        let reply = link.ask(grant, CALL_TIMEOUT).await?;
        let timeout = Duration::from_secs(reply.seconds.try_into().unwrap_or(0).min(MAX_SECONDS));
        Ok(Self { id: SessionId(reply.lease), timeout, life: Lifeline::new(sent + timeout) })
    }

    /// Renews the lease until the session ends, and ends the session if it cannot.
    pub(crate) async fn keep_alive(&self, link: &Link) {
        if let Ok(cause) = self.life.during(self.renew_until_lost(link)).await {
            self.life.end();
            tracing::warn!(lease = format_args!("{:x}", self.id.0), "etcd session lost: {cause}");
        }
    }

    /// Says why it is lost.
    async fn renew_until_lost(&self, link: &Link) -> String {
        while let Ok(deadline) = self.life.deadline() {
            sleep(deadline.time_left().saturating_sub(self.timeout * 2 / 3)).await;
            match timeout(deadline.time_left(), self.renew(link)).await {
                Ok(Ok(until)) => self.life.extend(until),
                Ok(Err(cause)) => return cause,
                Err(_) => break,
            }
        }
        "its lease was not renewed in time".to_owned()
    }

    /// Tries until etcd answers, and returns the new deadline or why there will be none.
    async fn renew(&self, link: &Link) -> Result<BootInstant, String> {
        // Short enough to leave time for another member.
        let patience = (self.timeout / 4).min(CALL_TIMEOUT);
        let attempt = async || {
            let connection = link.connection().await?;
            let sent = BootInstant::now();
            Ok((sent, connection.call(&KeepAlive { lease: self.id.0 }, patience).await?))
        };
        loop {
            match attempt().await {
                Ok((sent, reply)) if reply.seconds > 0 => return Ok(sent + self.timeout),
                Ok(_) => return Err("etcd no longer has its lease".to_owned()),
                // An operator may be halfway through changing a role. Each try costs etcd a login.
                Err(denial @ StoreError::Denied(_)) => {
                    tracing::warn!("cannot renew the session, and keep trying: {denial}");
                    sleep(patience.min(DENIAL_PAUSE)).await;
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Ends the session, and tries to delete its ephemerals for no longer than they would last.
    pub(crate) async fn revoke(&self, link: &Link) {
        self.life.end();
        let patience = self.timeout.min(CALL_TIMEOUT);
        let revoke = link.ask(Revoke { lease: self.id.0 }, patience);
        if !matches!(timeout(patience, revoke).await, Ok(Ok(()))) {
            tracing::debug!(lease = format_args!("{:x}", self.id.0), "lease left to expire");
        }
    }
}
