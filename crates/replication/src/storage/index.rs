//! What is known of a log's segments without reading them: their sizes, and where to start reading.

use std::ops::Range;

use cluster::Offset;

use super::segment;
use crate::batch::Header;

const BYTES_BETWEEN_MARKS: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Segment {
    pub(super) base: Offset,
    pub(super) bytes: u64,
}

/// A segment that has records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentInfo {
    /// Its records.
    pub offsets: Range<Offset>,
    /// Its size.
    pub bytes: u64,
    /// The greatest timestamp of its first batch.
    pub first_timestamp: i64,
    /// The greatest of all its timestamps.
    pub latest_timestamp: i64,
    /// Whether it still takes writes.
    pub is_active: bool,
}

/// The start of one batch. A segment's first batch always has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    pub(super) offset: Offset,
    pub(super) position: u64,
    timestamp: i64,
    /// The greatest timestamp from here to the next mark.
    latest_timestamp: i64,
}

/// The part of a segment from a mark to its end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) segment: Segment,
    pub(super) from: Mark,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Index {
    sealed: Vec<Segment>,
    active: Segment,
    marks: Vec<Mark>,
    end: Offset,
}

impl Index {
    /// One empty segment.
    pub(super) fn starting_at(base: Offset) -> Self {
        Self { active: Segment { base, bytes: 0 }, end: base, ..Self::default() }
    }

    pub(super) fn offsets(&self) -> Range<Offset> {
        self.sealed.first().unwrap_or(&self.active).base..self.end
    }

    pub(super) fn active(&self) -> Segment {
        self.active
    }

    pub(super) fn bytes(&self) -> u64 {
        self.sealed.iter().map(|segment| segment.bytes).sum::<u64>() + self.active.bytes
    }

    pub(super) fn segments(&self) -> Vec<SegmentInfo> {
        let segments = self.sealed.iter().chain([&self.active]);
        let ends = segments.clone().skip(1).map(|next| next.base).chain([self.end]);
        let marks = self.marks.chunk_by(|_, next| next.position > 0);
        let info = |((segment, end), marks): ((&Segment, _), &[Mark])| SegmentInfo {
            offsets: segment.base..end,
            bytes: segment.bytes,
            first_timestamp: marks[0].timestamp,
            latest_timestamp: marks.iter().map(|it| it.latest_timestamp).fold(i64::MIN, i64::max),
            is_active: segment.base == self.active.base,
        };
        segments.zip(ends).zip(marks).map(info).collect()
    }

    /// Where to start reading for the batch that holds `offset`.
    pub(super) fn span_of(&self, offset: Offset) -> Option<Span> {
        let earlier = &self.marks[..self.marks.partition_point(|mark| mark.offset <= offset)];
        self.span_from(*earlier.last().filter(|_| offset < self.end)?)
    }

    /// Where to start reading for the first batch that reaches `timestamp`.
    pub(super) fn span_reaching(&self, timestamp: i64) -> Option<Span> {
        self.span_from(*self.marks.iter().find(|mark| mark.latest_timestamp >= timestamp)?)
    }

    fn span_from(&self, from: Mark) -> Option<Span> {
        let segment = if self.active.base <= from.offset {
            self.active
        } else {
            *self.sealed[..self.sealed.partition_point(|it| it.base <= from.offset)].last()?
        };
        Some(Span { segment, from })
    }

    /// Notes a batch that continues the log.
    pub(super) fn push(&mut self, batch: &Header) {
        let (position, timestamp) = (self.active.bytes, batch.latest_timestamp);
        match self.marks.last_mut() {
            Some(mark) if position > 0 && position - mark.position < BYTES_BETWEEN_MARKS => {
                mark.latest_timestamp = mark.latest_timestamp.max(timestamp);
            }
            _ => {
                let offset = batch.extent.base;
                self.marks.push(Mark { offset, position, timestamp, latest_timestamp: timestamp });
            }
        }
        self.active.bytes += segment::entry_bytes(batch);
        self.end = batch.extent.end;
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
        self.end = from.offset;
    }

    /// Forgets the segments that have nothing from `offset` on, but for the active one.
    pub(super) fn trim(&mut self, offset: Offset) {
        let later = self.sealed.iter().chain([&self.active]).skip(1);
        let count = later.take_while(|next| next.base <= offset).count();
        self.sealed.drain(..count);
        let start = self.offsets().start;
        self.marks.retain(|mark| mark.offset >= start);
    }
}
