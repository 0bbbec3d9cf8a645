//! A session's lease, and its renewal.

use std::time::Duration;

use coord_api::{BootInstant, SessionDeadline, SessionId, StoreError};
use tokio::time::{sleep, timeout};

use crate::connection::CALL_TIMEOUT;
use crate::health;
use crate::keys::Keys;
use crate::link::{Link, RETRY_PAUSE};
use crate::proto::{Grant, LeaseReply, Put, Range, RangeReply, Revoke, Span};
use crate::watch::Feed;

const MAX_SECONDS: u64 = 24 * 60 * 60;
const DENIAL_PAUSE: Duration = Duration::from_secs(1);
const GONE: &str = "etcd no longer has its lease, or the lease's key";

#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) id: SessionId,
    pub(crate) timeout: Duration,
    pub(crate) life: SessionDeadline,
    /// etcd cannot make a transaction depend on a lease, but it can on a key that dies with one.
    session_key: Vec<u8>,
}

impl Lease {
    /// Returns the lease, and a watch on its session key for [`keep_alive`](Self::keep_alive).
    ///
    /// A grant goes through the quorum, so the first deadline needs no other proof.
    pub(crate) async fn grant(
        link: &Link,
        keys: &Keys,
        wanted: Duration,
    ) -> Result<(Self, Feed), StoreError> {
        let seconds = wanted.as_secs().saturating_add((wanted.subsec_nanos() > 0).into());
        let grant = Grant { seconds: seconds.clamp(1, MAX_SECONDS) };
        // Dial first, or the time that it takes would count against the lease.
        link.connection().await?;
        let sent = BootInstant::now();
        let reply = link.ask(grant, CALL_TIMEOUT).await?;
        let timeout = Duration::from_secs(reply.seconds.try_into().unwrap_or(0).min(MAX_SECONDS));
        let id = SessionId(reply.lease);
        let session_key = keys.session(id);
        let feed = watch(link, &session_key).await?;
        link.ask(Put { key: session_key.clone(), lease: id.0, ..Put::default() }, CALL_TIMEOUT)
            .await?;
        Ok((Self { id, timeout, life: SessionDeadline::new(sent + timeout), session_key }, feed))
    }

    /// Renews the lease until the session ends, and ends the session if it cannot.
    pub(crate) async fn keep_alive(&self, link: &Link, feed: Feed) {
        let lost = async {
            tokio::select! {
                cause = self.renew_until_lost(link) => cause,
                () = self.revoked(link, feed) => GONE,
                never = Box::pin(health::keep_checking(link, self.timeout)) => match never {},
            }
        };
        if let Ok(cause) = self.life.during(lost).await {
            self.life.end();
            tracing::warn!(lease = format_args!("{:x}", self.id.0), "etcd session lost: {cause}");
        }
    }

    /// Says why it is lost.
    async fn renew_until_lost(&self, link: &Link) -> &'static str {
        while let Ok(deadline) = self.life.deadline() {
            sleep(deadline.time_left().saturating_sub(self.timeout * 2 / 3)).await;
            match timeout(deadline.time_left(), self.renew(link)).await {
                Ok(Ok(until)) => self.life.extend(until),
                Ok(Err(cause)) => return cause,
                Err(_) => break,
            }
        }
        "its lease was not renewed in time"
    }

    /// Tries until the quorum confirms a renewal. Returns the new deadline, or why there is none.
    ///
    /// A keep-alive alone proves nothing: it never reaches the quorum, and a deposed leader answers
    /// it from memory. So a linearizable read follows. If that finds the keep-alive's term, the
    /// member that renewed still led afterwards, and any later leader starts every lease afresh.
    async fn renew(&self, link: &Link) -> Result<BootInstant, &'static str> {
        // Short enough to leave time for another member.
        let call_timeout = (self.timeout / 4).min(CALL_TIMEOUT);
        let attempt = async || {
            let connection = link.connection().await?.express();
            let sent = BootInstant::now();
            let renewal = connection.keep_alive(self.id.0, call_timeout).await?;
            Ok((sent, renewal, connection.call(&self.read_session_key(), call_timeout).await?))
        };
        loop {
            match attempt().await {
                Ok((_, _, session_key)) if session_key.found.is_empty() => return Err(GONE),
                Ok((sent, renewal, session_key)) if confirms(&session_key, &renewal) => {
                    return Ok(sent + self.timeout);
                }
                // An operator may be halfway through changing a role.
                Err(denial @ StoreError::Denied(_)) => {
                    tracing::warn!("cannot renew the session, and keep trying: {denial}");
                    sleep(call_timeout.min(DENIAL_PAUSE)).await;
                }
                Ok(_) | Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Returns once the lease is revoked. Others act on that at once, so it cannot wait for the
    /// next renewal.
    ///
    /// Before 3.4.31 and 3.5.13, a leader that wakes from a stall revokes every lease that it has
    /// not seen renewed, though its successor has.
    async fn revoked(&self, link: &Link, mut feed: Feed) {
        loop {
            while let Some(events) = feed.next().await {
                if events.iter().any(|event| event.is_deletion) {
                    return;
                }
            }
            let Some(mended) = self.watch_again(link).await else { return };
            feed = mended;
        }
    }

    /// `None` if the session key went while nobody watched.
    async fn watch_again(&self, link: &Link) -> Option<Feed> {
        let attempt = async || {
            let feed = watch(link, &self.session_key).await?;
            let session_key = link.ask(self.read_session_key(), CALL_TIMEOUT).await?;
            Ok((!session_key.found.is_empty()).then_some(feed))
        };
        loop {
            sleep(RETRY_PAUSE).await;
            match attempt().await {
                Ok(feed) => return feed,
                Err(StoreError::Denied(_)) => sleep(DENIAL_PAUSE).await,
                Err(_) => {}
            }
        }
    }

    fn read_session_key(&self) -> Range {
        Range { key: self.session_key.clone(), serializable: false, ..Range::default() }
    }

    /// Ends the session, and tries to delete its ephemerals for no longer than they would last.
    pub(crate) async fn revoke(&self, link: &Link) {
        self.life.end();
        let call_timeout = self.timeout.min(CALL_TIMEOUT);
        let revoke = link.ask(Revoke { lease: self.id.0 }, call_timeout);
        if !matches!(timeout(call_timeout, revoke).await, Ok(Ok(()))) {
            tracing::debug!(lease = format_args!("{:x}", self.id.0), "lease left to expire");
        }
    }
}

async fn watch(link: &Link, key: &[u8]) -> Result<Feed, StoreError> {
    Feed::open(link, Span { key: key.to_vec(), end: Vec::new() }).await
}

/// Whether a linearizable `read` shows that the earlier `renewal` was made by the true leader.
fn confirms(read: &RangeReply, renewal: &LeaseReply) -> bool {
    renewal.seconds > 0 && renewal.header.term == read.header.term
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::Header;

    #[test]
    fn a_read_confirms_no_renewal_from_an_earlier_term() {
        let read = RangeReply { header: Header { term: 3, revision: 0 }, ..RangeReply::default() };
        let renewal =
            |term, seconds| LeaseReply { header: Header { term, revision: 0 }, lease: 1, seconds };
        assert!(confirms(&read, &renewal(3, 6)));
        assert!(!confirms(&read, &renewal(2, 6)));
        assert!(!confirms(&read, &renewal(3, 0)));
    }
}
