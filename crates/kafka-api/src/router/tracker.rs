//! Keeps one topic's table fresh.
//!
//! A long poll cannot tell a frozen node from one that has no news. So two nodes are polled at once,
//! and whichever hears of a change first passes it on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, SelectAll};
use replica_fsm::TopicName;

use super::board::{Board, Lane, PollError};
use super::poller::{Poller, Shared};
use super::table::Table;
use crate::client::Directory;

pub(super) struct Tracker {
    shared: Arc<Shared>,
    polls: SelectAll<BoxStream<'static, Result<(), PollError>>>,
}

impl Tracker {
    pub(super) fn new(directory: Arc<Directory>, topic: TopicName, patience: Duration) -> Self {
        let board = Mutex::new(Board::new(topic.clone()));
        let shared = Arc::new(Shared { directory, topic, patience, board });
        let polls = [Lane::First, Lane::Second].map(|lane| {
            let poller = Poller::new(Arc::clone(&shared), lane);
            stream::unfold(poller, async |mut it| Some((it.refresh().await, it))).boxed()
        });
        Self { shared, polls: stream::select_all(polls) }
    }

    pub(super) fn table(&self) -> Table {
        self.shared.board().table().clone()
    }

    /// The table, unless it equals `known`.
    pub(super) fn table_unless(&self, known: &Table) -> Option<Table> {
        Some(self.shared.board().table()).filter(|&table| table != known).cloned()
    }

    /// Waits for the next poll to end. The table may change even if that fails.
    pub(super) async fn refresh(&mut self) -> Result<(), PollError> {
        self.polls.select_next_some().await
    }
}
