use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::inbox::Inbox;
use crate::{LeaderEpoch, Leadership, NotLeader, PartitionIndex, Permit, PermitRefused, TopicName};

/// Keeps [`Lease::ended`] from spinning on a permit that is valid for no time.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// The sole right to work on one shard. Clones share it.
///
/// Drop every clone once it has [ended](Self::ended): that is what lets the next owner start.
/// Dropping them any earlier gives the shard up. It is then offered again under a higher epoch, to
/// this node no sooner than a second later.
#[derive(Clone, Debug)]
#[must_use = "dropping a lease gives its shard up"]
pub struct Lease(Arc<Held>);

#[derive(Debug)]
struct Held {
    leadership: Leadership,
    inbox: Arc<Inbox>,
}

impl Lease {
    pub(super) fn new(leadership: Leadership, inbox: Arc<Inbox>) -> Self {
        Self(Arc::new(Held { leadership, inbox }))
    }

    /// The topic that the shard is of.
    pub fn topic(&self) -> &TopicName {
        &self.0.leadership.replica().partition.topic
    }

    /// The shard's number, from 0.
    pub fn shard(&self) -> PartitionIndex {
        self.0.leadership.replica().partition.partition
    }

    /// The fencing token: every later lease on this shard has a higher one.
    pub fn epoch(&self) -> LeaderEpoch {
        self.0.leadership.epoch()
    }

    /// Says how much work the shard is. See [`Leadership::report_load`].
    pub fn report_load(&self, load: u64) {
        self.0.leadership.report_load(load);
    }

    /// Asks to do one step of work, which must end within [`Permit::valid_for`].
    pub fn permit(&self) -> Result<Permit<'_>, PermitRefused> {
        self.0.leadership.permit()
    }

    /// Waits for a [permit](Self::permit). Only a topic with a minimum ISR above 1 has to wait.
    pub async fn wait_for_permit(&self) -> Result<Permit<'_>, NotLeader> {
        self.0.leadership.wait_for_permit().await
    }

    /// Waits until the lease is over. This keeps time itself, so it holds even if the node hangs.
    pub async fn ended(&self) {
        while let Ok(permit) = self.wait_for_permit().await {
            let sure = permit.valid_for().max(SHORTEST_WAIT);
            let _ = tokio::time::timeout(sure, self.0.leadership.ended()).await;
        }
    }

    /// Drives `work` until it is done or the lease ends. Then it drops `work`, and after that the lease.
    ///
    /// The lease is checked before each poll, so a process that wakes from a freeze does not go on.
    /// Tasks that `work` has spawned, and requests that it has sent, are not stopped: fence those with
    /// the [epoch](Self::epoch).
    pub async fn run<T>(self, work: impl Future<Output = T>) -> Result<T, NotLeader> {
        let mut work = pin!(work);
        let checked = poll_fn(|context| {
            if self.0.leadership.is_current() {
                work.as_mut().poll(context).map(Ok)
            } else {
                Poll::Ready(Err(NotLeader))
            }
        });
        tokio::select! {
            biased;
            outcome = checked => outcome,
            () = self.ended() => Err(NotLeader),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // A leadership that is dropped while it stands would take the replica offline.
        if self.leadership.is_current() {
            self.inbox.rest(self.leadership.replica().clone());
            self.leadership.resign();
        }
    }
}
