//! Keeps one topic's table fresh, by long polls of one node after another.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use replica_fsm::{ControllerEpoch, TopicName};
use tokio::time::{self, Instant};
use znodes::Endpoint;

use super::table::Table;
use crate::client::{
    Backoff, Directory, Peer, PeerError, Question, View, controller_address, deadline_after,
};

/// Keeps a busy cluster from driving the polls at the speed of the network.
const LEAST_INTERVAL: Duration = Duration::from_millis(10);

/// Why a poll was of no use.
#[derive(Debug, thiserror::Error)]
pub(super) enum PollError {
    #[error("there is no address to try; give at least one")]
    NoAddress,
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("{0} is behind the cluster; check that a controller is running and can reach it")]
    Behind(Endpoint),
    #[error(
        "only the controller can confirm what {0} says of the topic; check that one is running"
    )]
    Unconfirmed(Endpoint),
}

pub(super) struct Tracker {
    directory: Arc<Directory>,
    topic: TopicName,
    patience: Duration,
    table: Table,
    controller_epoch: ControllerEpoch,
    /// The node being polled, and the version that it gave last.
    source: Option<(Peer, u64)>,
    /// The nodes yet to have their turn.
    untried: Vec<Endpoint>,
    /// The controller, if it is to be asked out of turn.
    referral: Option<Endpoint>,
    backoff: Backoff,
    not_before: Instant,
}

impl Tracker {
    pub(super) fn new(directory: Arc<Directory>, topic: TopicName, patience: Duration) -> Self {
        Self {
            directory,
            topic,
            patience,
            table: Table::default(),
            controller_epoch: ControllerEpoch::default(),
            source: None,
            untried: Vec::new(),
            referral: None,
            backoff: Backoff::default(),
            not_before: Instant::now(),
        }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    /// Polls once, after any backoff that is due. The table may change even if the poll fails.
    pub(super) async fn refresh(&mut self) -> Result<(), PollError> {
        time::sleep_until(self.not_before).await;
        self.not_before = Instant::now() + LEAST_INTERVAL;
        let result = self.poll().await;
        match result {
            Ok(()) => self.backoff = Backoff::default(),
            Err(_) => self.not_before = Instant::now() + self.backoff.next_delay(),
        }
        result
    }

    async fn poll(&mut self) -> Result<(), PollError> {
        let referral = self.referral.take();
        let is_referred = referral.is_some();
        let (mut peer, seen) = if let Some((peer, version)) = self.source.take() {
            (peer, Some(version))
        } else {
            let address = referral.or_else(|| self.next_in_turn()).ok_or(PollError::NoAddress)?;
            (Peer::open(address, self.patience, &self.directory).await?, None)
        };
        let wait = if seen.is_some() { self.patience } else { Duration::ZERO };
        let end_of_wait = deadline_after(wait);
        let question = Question { topics: Some(slice::from_ref(&self.topic)), seen, wait };
        let view = peer.view(question, self.patience, &self.directory).await?;
        let applied = self.apply_view(&view, &peer.address);
        // Two nodes that name each other must not keep the rest from their turn.
        if matches!(applied, Err(PollError::Unconfirmed(_))) && !is_referred {
            self.referral = controller_address(&view.metadata).cloned();
        }
        applied?;
        if seen == Some(view.metadata.version) {
            // A node that is cut off has no news either, so a quiet one gives way to the next. One
            // that knows no long poll has answered early.
            self.not_before = end_of_wait;
        } else {
            self.source = Some((peer, view.metadata.version));
        }
        Ok(())
    }

    fn apply_view(&mut self, view: &View, source: &Endpoint) -> Result<(), PollError> {
        let metadata = &view.metadata;
        if !metadata.is_complete || metadata.controller_epoch < self.controller_epoch {
            return Err(PollError::Behind(source.clone()));
        }
        self.controller_epoch = metadata.controller_epoch;

        // Topic ids have no order, so only the controller can say that one has come or gone.
        let topic = metadata.topics.get(&self.topic);
        let needs_controller = if self.table.is_blank() {
            topic.is_none()
        } else {
            topic.map(|topic| topic.id) != self.table.topic_id()
        };
        if needs_controller && !view.is_controller {
            return Err(PollError::Unconfirmed(source.clone()));
        }
        let Some(topic) = topic else {
            self.table.delete();
            return Ok(());
        };
        let is_current = self.table.merge(topic, metadata);
        if is_current { Ok(()) } else { Err(PollError::Behind(source.clone())) }
    }

    fn next_in_turn(&mut self) -> Option<Endpoint> {
        if self.untried.is_empty() {
            // Shuffled, so that many clients spread over the nodes.
            self.untried = self.directory.addresses();
            fastrand::shuffle(&mut self.untried);
        }
        self.untried.pop()
    }
}
