//! Long polls of one node after another.

use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use replica_fsm::TopicName;
use tokio::time::{self, Instant};
use znodes::Endpoint;

use super::board::{Board, Lane, PollError};
use crate::client::{Backoff, Directory, Peer, Question, controller_address, deadline_after};

/// Keeps a busy cluster from driving the polls at the speed of the network.
const LEAST_INTERVAL: Duration = Duration::from_millis(10);

/// What the pollers of one topic have in common.
pub(super) struct Shared {
    pub(super) directory: Arc<Directory>,
    pub(super) topic: TopicName,
    pub(super) patience: Duration,
    pub(super) board: Mutex<Board>,
}

pub(super) struct Poller {
    shared: Arc<Shared>,
    lane: Lane,
    /// The node being polled, and the version that it gave last.
    source: Option<(Peer, u64)>,
    /// The controller, if it is to be asked out of turn.
    referral: Option<Endpoint>,
    backoff: Backoff,
    not_before: Instant,
}

impl Shared {
    pub(super) fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Poller {
    pub(super) fn new(shared: Arc<Shared>, lane: Lane) -> Self {
        let (source, referral, backoff) = Default::default();
        Self { shared, lane, source, referral, backoff, not_before: Instant::now() }
    }

    /// Polls once, after any backoff that is due. The table may change even if the poll fails.
    pub(super) async fn refresh(&mut self) -> Result<(), PollError> {
        time::sleep_until(self.not_before).await;
        self.not_before = Instant::now() + LEAST_INTERVAL;
        let result = self.poll().await;
        if self.source.is_none() {
            self.shared.board().release(self.lane);
        }
        if self.shared.board().note_poll(self.lane, &result) {
            self.shared.directory.look_up_again();
        }
        match result {
            Ok(()) => self.backoff = Backoff::default(),
            Err(_) => self.not_before = Instant::now() + self.backoff.next_delay(),
        }
        result
    }

    async fn poll(&mut self) -> Result<(), PollError> {
        let Shared { directory, topic, patience, .. } = &*self.shared;
        let referral = self.referral.take();
        let is_referred = referral.is_some();
        let (mut peer, seen) = if let Some((peer, version)) = self.source.take() {
            (peer, Some(version))
        } else {
            let known = directory.addresses();
            let address = self.shared.board().claim_next(self.lane, referral, known)?;
            (Peer::open(address, *patience, directory).await?, None)
        };
        let wait = if seen.is_some() { *patience } else { Duration::ZERO };
        let end_of_wait = deadline_after(wait);
        let known = Some(self.shared.board().digest());
        let question = Question { topics: Some(slice::from_ref(topic)), seen, wait, known };
        let view = peer.view(question, *patience, directory).await?;

        let mut board = self.shared.board();
        if view.is_known && known != Some(board.digest()) {
            // The other lane has changed the table since, and may have had it from a node that lags.
            return Ok(());
        }
        let applied = board.apply_view(&view, &peer.address);
        // Two nodes that name each other must not keep the rest from their turn.
        if matches!(applied, Err(PollError::Unconfirmed(_))) && !is_referred {
            self.referral = controller_address(&view.metadata).cloned();
        }
        applied?;
        if let Some(address) = view.advertised.filter(|_| seen.is_none()) {
            board.claim_alias(self.lane, address)?;
        }
        if seen == Some(view.metadata.version) {
            // A node that is cut off has no news either, so a quiet one gives way to the next. One
            // that knows no long poll has answered early.
            self.not_before = end_of_wait;
        } else {
            self.source = Some((peer, view.metadata.version));
        }
        Ok(())
    }
}
