//! One group's log: written to a [`Disk`], and read from memory.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use serde::Serialize;

use super::disk::Disk;
use super::protocol::Group;
use super::{Types, lock};

#[derive(Clone)]
pub(super) struct Log {
    group: Group,
    disk: Disk,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Default)]
struct Cache {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    /// Every entry after the purged ones.
    entries: VecDeque<EntryOf<Types>>,
}

#[derive(Serialize)]
enum Record<'a> {
    Vote(&'a VoteOf<Types>),
    Entries(&'a [EntryOf<Types>]),
    TruncatedAfter(Option<LogIdOf<Types>>),
    Purged(LogIdOf<Types>),
}

impl Log {
    pub(super) fn new(group: Group, disk: Disk) -> Self {
        Self { group, disk, cache: Arc::default() }
    }

    fn write(&self, record: &Record<'_>, done: IOFlushed<Types>) -> io::Result<()> {
        self.disk.append(&(self.group, record), done)
    }
}

impl Cache {
    /// How many of the entries lie before `index`.
    fn count_before(&self, index: u64) -> usize {
        let count = index.saturating_sub(self.purged.next_index());
        usize::try_from(count).unwrap_or(usize::MAX).min(self.entries.len())
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index + 1,
            Bound::Unbounded => 0,
        };
        let cache = lock(&self.cache);
        let from_start = cache.entries.range(cache.count_before(start)..);
        Ok(from_start.take_while(|entry| range.contains(&entry.log_id.index)).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(lock(&self.cache).vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let cache = lock(&self.cache);
        let last_log_id = cache.entries.back().map(|entry| entry.log_id).or(cache.purged);
        Ok(LogState { last_purged_log_id: cache.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let (done, synced) = Types::oneshot();
        self.write(&Record::Vote(vote), IOFlushed::signal(done))?;
        synced.await.map_err(io::Error::other)??;
        lock(&self.cache).vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, done: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        self.write(&Record::Entries(&entries), done)?;
        lock(&self.cache).entries.extend(entries);
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let mut cache = lock(&self.cache);
        let kept = cache.count_before(last.next_index());
        cache.entries.truncate(kept);
        self.write(&Record::TruncatedAfter(last), IOFlushed::noop())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut cache = lock(&self.cache);
        let purged = cache.count_before(last.index + 1);
        cache.entries.drain(..purged);
        cache.purged = Some(last);
        self.write(&Record::Purged(last), IOFlushed::noop())
    }
}
