//! What a client knows of one shard.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use cluster::Offset;
use tokio::time::Instant;

use crate::{calls, lock};

#[derive(Debug, Default)]
pub(super) struct ShardState {
    /// The number of the oldest command that is under way, or else of the next.
    oldest: i64,
    /// Whether each from there on has ended.
    has_ended: VecDeque<bool>,
    /// The most that any answer has reflected.
    seen: Offset,
    /// All that was committed by then lies before `seen`.
    fresh_as_of: Option<Instant>,
    follower_reads: usize,
}

/// A command's number. Dropping it lets the shard forget the command.
pub(super) struct Sequence<'a> {
    shard: &'a Mutex<ShardState>,
    pub(super) number: i64,
    pub(super) oldest: i64,
}

impl ShardState {
    pub(super) fn seen(&self) -> Offset {
        self.seen
    }

    pub(super) fn note_applied(&mut self, applied: Offset) {
        self.seen = self.seen.max(applied);
    }

    /// The leader has committed or confirmed a call that was sent at `sent_at`.
    pub(super) fn note_fresh(&mut self, sent_at: Instant, applied: Offset) {
        self.note_applied(applied);
        self.fresh_as_of = self.fresh_as_of.max(Some(sent_at));
    }

    /// A number that picks a follower, and what that must have applied. `None` if the leader must be asked.
    pub(super) fn follower_turn(&mut self, staleness: Duration) -> Option<(usize, Offset)> {
        self.fresh_as_of.filter(|at| at.elapsed() < staleness)?;
        self.follower_reads = self.follower_reads.wrapping_add(1);
        Some((self.follower_reads, self.seen))
    }
}

impl<'a> Sequence<'a> {
    /// `None` while the oldest command is too far behind.
    pub(super) fn take(shard: &'a Mutex<ShardState>) -> Option<Self> {
        let mut state = lock(shard);
        let ahead = u16::try_from(state.has_ended.len()).ok().filter(|&it| it < calls::WINDOW)?;
        state.has_ended.push_back(false);
        Some(Self { shard, number: state.oldest + i64::from(ahead), oldest: state.oldest })
    }
}

impl Drop for Sequence<'_> {
    fn drop(&mut self) {
        let mut state = lock(self.shard);
        if let Ok(ahead) = usize::try_from(self.number - state.oldest) {
            state.has_ended[ahead] = true;
        }
        while state.has_ended.pop_front_if(|has_ended| *has_ended).is_some() {
            state.oldest += 1;
        }
    }
}
