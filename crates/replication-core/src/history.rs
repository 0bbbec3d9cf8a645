//! A log's epochs, by which two logs find the prefix that they share.

use replica_fsm::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

/// A checksum of an epoch's first batch.
///
/// A store that has gone back in time may give one epoch to two leaders. This tells their records
/// apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u32);

/// Where one batch lies in its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The offset of its first record.
    pub base: Offset,
    /// The offset after its last.
    pub end: Offset,
    /// The epoch of the leader that wrote it.
    pub epoch: LeaderEpoch,
    /// A checksum of all of it.
    pub fingerprint: Fingerprint,
}

/// The end of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tip {
    /// The epoch of the last record.
    pub last_epoch: Option<LeaderEpoch>,
    /// That epoch's fingerprint, if it is to be compared.
    pub fingerprint: Option<Fingerprint>,
    /// The offset after the last record.
    pub end: Offset,
}

/// A log's latest epoch up to some bound, and the offset after that epoch's last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochEnd {
    /// `None` if it has no such epoch.
    pub epoch: Option<LeaderEpoch>,
    /// Where the next epoch begins, or the log ends.
    pub end: Offset,
}

/// A batch that cannot come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the batch's offset or leader epoch does not continue the log")]
pub struct OutOfSequence;

/// Each epoch that has records, including those that have been trimmed from the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    epochs: Vec<Epoch>,
    end: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Epoch {
    number: LeaderEpoch,
    start: Offset,
    fingerprint: Fingerprint,
}

impl Tip {
    /// The tip once `batch` is appended, if it may be.
    pub fn after(self, batch: &Extent) -> Result<Self, OutOfSequence> {
        let continues = batch.base == self.end
            && batch.base < batch.end
            && batch.epoch >= self.last_epoch.unwrap_or_default();
        let begins_epoch = self.last_epoch != Some(batch.epoch);
        let fingerprint = if begins_epoch { Some(batch.fingerprint) } else { self.fingerprint };
        let tip = Self { last_epoch: Some(batch.epoch), fingerprint, end: batch.end };
        continues.then_some(tip).ok_or(OutOfSequence)
    }
}

impl History {
    /// The log's end.
    pub fn tip(&self) -> Tip {
        let last = self.epochs.last();
        Tip {
            last_epoch: last.map(|epoch| epoch.number),
            fingerprint: last.map(|epoch| epoch.fingerprint),
            end: self.end,
        }
    }

    /// Whether appending could have made it. Ask this of one that was read from a file or a peer.
    pub fn is_sound(&self) -> bool {
        let begins_at = self.epochs.first().map_or(self.end, |first| first.start);
        begins_at == Offset(0)
            && self.epochs.is_sorted_by(|a, b| a.number < b.number && a.start < b.start)
            && self.epochs.iter().all(|it| it.start < self.end && it.number >= LeaderEpoch(0))
    }

    /// Notes a batch at the log's end.
    pub fn append(&mut self, batch: &Extent) -> Result<(), OutOfSequence> {
        let tip = self.tip();
        self.end = tip.after(batch)?.end;
        if tip.last_epoch != Some(batch.epoch) {
            let (number, start, fingerprint) = (batch.epoch, batch.base, batch.fingerprint);
            self.epochs.push(Epoch { number, start, fingerprint });
        }
        Ok(())
    }

    /// Forgets everything from `end` on.
    pub fn truncate(&mut self, end: Offset) {
        self.epochs.retain(|epoch| epoch.start < end);
        self.end = self.end.min(end);
    }

    /// The latest epoch that is no later than `up_to`.
    pub fn end_of(&self, up_to: Option<LeaderEpoch>) -> EpochEnd {
        self.end_of_first(self.count_through(up_to))
    }

    /// What to tell a reader whose log ends at `theirs`, unless that log is a prefix of this one.
    pub fn divergence(&self, theirs: Tip) -> Option<EpochEnd> {
        let count = self.count_through(theirs.last_epoch);
        let had_another_leader = self.epochs[..count].last().is_some_and(|ours| {
            Some(ours.number) == theirs.last_epoch
                && theirs.fingerprint.is_some_and(|it| it != ours.fingerprint)
        });
        let ours = self.end_of_first(count - usize::from(had_another_leader));
        (ours.epoch != theirs.last_epoch || ours.end < theirs.end).then_some(ours)
    }

    /// Where to cut this log, when the leader's answer is that it diverges.
    pub fn last_shared(&self, leaders: EpochEnd) -> Offset {
        self.end_of(leaders.epoch).end.min(leaders.end)
    }

    fn count_through(&self, up_to: Option<LeaderEpoch>) -> usize {
        self.epochs.partition_point(|epoch| Some(epoch.number) <= up_to)
    }

    fn end_of_first(&self, count: usize) -> EpochEnd {
        EpochEnd {
            epoch: self.epochs[..count].last().map(|epoch| epoch.number),
            end: self.epochs.get(count).map_or(self.end, |next| next.start),
        }
    }
}
