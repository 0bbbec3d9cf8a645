//! What is known of a log without reading it: its end, its epochs, and where to start reading.

use cluster::{LeaderEpoch, Offset};

use super::segment;
use crate::batch::{Defect, Summary};

const BYTES_BETWEEN_MARKS: u64 = 64 << 10;

/// The end of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tip {
    pub(crate) last_epoch: Option<LeaderEpoch>,
    pub(crate) end: Offset,
}

impl Tip {
    /// The tip once `batch` is appended, if it may be.
    pub(crate) fn after(self, batch: &Summary) -> Result<Self, Defect> {
        let continues =
            batch.base == self.end && batch.epoch >= self.last_epoch.unwrap_or_default();
        let tip = Self { last_epoch: Some(batch.epoch), end: batch.end };
        continues.then_some(tip).ok_or(Defect::OutOfSequence)
    }
}

/// A log's latest epoch up to some bound, and the offset after that epoch's last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EpochEnd {
    pub(crate) epoch: Option<LeaderEpoch>,
    pub(crate) end: Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Segment {
    pub(super) base: Offset,
    pub(super) bytes: u64,
}

/// The start of one batch. A segment's first batch always has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    pub(super) offset: Offset,
    pub(super) position: u64,
    /// The latest timestamp of all earlier batches. Unlike each batch's own, it never falls.
    latest_before: i64,
}

/// The part of a segment from a mark to its end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) segment: Segment,
    pub(super) from: Mark,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Index {
    sealed: Vec<Segment>,
    active: Segment,
    marks: Vec<Mark>,
    /// Each epoch that has records, and its first offset.
    epochs: Vec<(LeaderEpoch, Offset)>,
    end: Offset,
    latest_timestamp: i64,
}

impl Index {
    pub(crate) fn tip(&self) -> Tip {
        Tip { last_epoch: self.epochs.last().map(|&(epoch, _)| epoch), end: self.end }
    }

    pub(crate) fn end_of(&self, up_to: Option<LeaderEpoch>) -> EpochEnd {
        let later = self.epochs.partition_point(|&(epoch, _)| Some(epoch) <= up_to);
        EpochEnd {
            epoch: self.epochs[..later].last().map(|&(epoch, _)| epoch),
            end: self.epochs.get(later).map_or(self.end, |&(_, start)| start),
        }
    }

    /// What to tell a reader whose log ends at `theirs`, unless that log is a prefix of this one.
    pub(crate) fn divergence(&self, theirs: Tip) -> Option<EpochEnd> {
        let ours = self.end_of(theirs.last_epoch);
        (ours.epoch != theirs.last_epoch || ours.end < theirs.end).then_some(ours)
    }

    /// Where to cut this log, when the leader's answer is that it diverges.
    pub(crate) fn last_shared(&self, leaders: EpochEnd) -> Offset {
        self.end_of(leaders.epoch).end.min(leaders.end)
    }

    pub(super) fn active(&self) -> Segment {
        self.active
    }

    /// Where to start reading for the batch that holds `offset`.
    pub(super) fn span_of(&self, offset: Offset) -> Option<Span> {
        self.last_span(|mark| mark.offset <= offset).filter(|_| offset < self.end)
    }

    /// Where to start reading for the first batch that reaches `timestamp`.
    pub(super) fn span_reaching(&self, timestamp: i64) -> Option<Span> {
        self.last_span(|mark| mark.offset == Offset(0) || mark.latest_before < timestamp)
    }

    fn last_span(&self, is_early_enough: impl Fn(&Mark) -> bool) -> Option<Span> {
        let from = *self.marks[..self.marks.partition_point(is_early_enough)].last()?;
        let segment = if self.active.base <= from.offset {
            self.active
        } else {
            *self.sealed[..self.sealed.partition_point(|it| it.base <= from.offset)].last()?
        };
        Some(Span { segment, from })
    }

    /// Notes a batch that [continues](Tip::after) the log.
    pub(super) fn push(&mut self, batch: &Summary) {
        let position = self.active.bytes;
        let is_far = |mark: &Mark| position - mark.position >= BYTES_BETWEEN_MARKS;
        if position == 0 || self.marks.last().is_some_and(is_far) {
            let latest_before = self.latest_timestamp;
            self.marks.push(Mark { offset: batch.base, position, latest_before });
        }
        if self.tip().last_epoch != Some(batch.epoch) {
            self.epochs.push((batch.epoch, batch.base));
        }
        self.active.bytes += segment::entry_bytes(batch);
        self.end = batch.end;
        self.latest_timestamp = self.latest_timestamp.max(batch.latest_timestamp);
    }

    pub(super) fn roll(&mut self) {
        self.sealed.push(self.active);
        self.active = Segment { base: self.end, bytes: 0 };
    }

    /// Forgets everything from the start of `span` on.
    pub(super) fn rewind(&mut self, Span { segment, from }: Span) {
        self.sealed.retain(|earlier| earlier.base < segment.base);
        self.active = Segment { base: segment.base, bytes: from.position };
        self.marks.retain(|mark| mark.offset < from.offset);
        self.epochs.retain(|&(_, start)| start < from.offset);
        self.end = from.offset;
        self.latest_timestamp = from.latest_before;
    }
}
