//! The latest batches of each of Kafka's idempotent producers, by which a retry is recognised.
//!
//! It follows from the log alone, so any replica can work it out for the records that it has.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use replica_fsm::Offset;

/// A producer has at most this many batches under way to one partition.
const BATCHES_KEPT: usize = 5;
const MOST_PRODUCERS: usize = 10_000;

/// What an idempotent producer writes into a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequenced {
    /// The producer.
    pub producer: i64,
    /// It raises this to begin its sequence afresh.
    pub epoch: i16,
    /// The number of the batch's first record.
    pub first: i32,
    /// How many records the batch has.
    pub count: i32,
}

/// Why a producer's batch cannot come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    /// The producer has since used a later epoch.
    #[error("the producer has written in a later epoch; drop this batch")]
    Fenced,
    /// A batch before it is missing.
    #[error("the batch does not continue its producer's sequence; send the earlier ones first")]
    OutOfOrder,
}

/// The producers of one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers {
    by_id: BTreeMap<i64, Producer>,
    /// Whether some may be missing, so that a stranger need not be new.
    has_forgotten: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Producer {
    epoch: i16,
    next: i32,
    batches: VecDeque<(i32, Range<Offset>)>,
}

impl Producers {
    /// For a log whose first records are gone.
    pub fn after_trim() -> Self {
        Self { has_forgotten: true, ..Self::default() }
    }

    /// Where `batch` lies already, or `None` if it may be appended.
    pub fn check(&self, batch: Sequenced) -> Result<Option<Range<Offset>>, SequenceError> {
        let expected = match self.by_id.get(&batch.producer) {
            Some(known) if batch.epoch < known.epoch => return Err(SequenceError::Fenced),
            Some(known) if batch.epoch == known.epoch => {
                let is_same = |(first, at): &&(i32, Range<Offset>)| {
                    *first == batch.first && at.end.0 - at.start.0 == i64::from(batch.count)
                };
                if let Some((_, offsets)) = known.batches.iter().find(is_same) {
                    return Ok(Some(offsets.clone()));
                }
                known.next
            }
            None if self.has_forgotten => batch.first,
            _ => 0,
        };
        if batch.first == expected { Ok(None) } else { Err(SequenceError::OutOfOrder) }
    }

    /// Notes a batch at the log's end.
    pub fn append(&mut self, batch: Sequenced, offsets: Range<Offset>) {
        let producer = self.by_id.entry(batch.producer).or_default();
        if producer.epoch != batch.epoch {
            producer.batches.clear();
        }
        if producer.batches.len() == BATCHES_KEPT {
            producer.batches.pop_front();
        }
        producer.batches.push_back((batch.first, offsets));
        // A sequence goes on at 0 after the highest number.
        (producer.epoch, producer.next) =
            (batch.epoch, batch.first.wrapping_add(batch.count) & i32::MAX);
        if self.by_id.len() > MOST_PRODUCERS {
            self.forget_the_quieter_half();
        }
    }

    /// Forgets the batches from `end` on, so that their producers can send them again.
    pub fn truncate(&mut self, end: Offset) {
        for producer in self.by_id.values_mut() {
            while let Some((first, _)) = producer.batches.pop_back_if(|(_, at)| at.end > end) {
                producer.next = first;
            }
        }
    }

    fn forget_the_quieter_half(&mut self) {
        let last_write = |producer: &Producer| producer.batches.back().map(|(_, at)| at.end);
        let mut writes: Vec<_> = self.by_id.values().map(last_write).collect();
        let median = *writes.select_nth_unstable(MOST_PRODUCERS / 2).1;
        self.by_id.retain(|_, producer| last_write(producer) > median);
        self.has_forgotten = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(producer: i64, epoch: i16, first: i32) -> Sequenced {
        Sequenced { producer, epoch, first, count: 2 }
    }

    fn at(base: i64) -> Range<Offset> {
        Offset(base)..Offset(base + 2)
    }

    #[test]
    fn a_retry_is_found_and_a_gap_is_refused() {
        let mut producers = Producers::default();
        assert_eq!(producers.check(batch(7, 0, 2)), Err(SequenceError::OutOfOrder));
        for first in (0..12).step_by(2) {
            assert_eq!(producers.check(batch(7, 0, first)), Ok(None));
            producers.append(batch(7, 0, first), at(first.into()));
        }
        assert_eq!(producers.check(batch(7, 0, 2)), Ok(Some(at(2))));
        assert_eq!(producers.check(batch(7, 0, 0)), Err(SequenceError::OutOfOrder));
        assert_eq!(producers.check(batch(7, 0, 14)), Err(SequenceError::OutOfOrder));

        assert_eq!(producers.check(batch(7, 1, 12)), Err(SequenceError::OutOfOrder));
        producers.append(batch(7, 1, 0), at(12));
        assert_eq!(producers.check(batch(7, 0, 10)), Err(SequenceError::Fenced));
    }

    #[test]
    fn what_was_cut_can_be_sent_again_in_order() {
        let mut producers = Producers::default();
        for first in [0, 2, 4] {
            producers.append(batch(7, 0, first), at(first.into()));
        }
        producers.truncate(Offset(2));
        let checked = [0, 2, 4].map(|first| producers.check(batch(7, 0, first)));
        assert_eq!(checked, [Ok(Some(at(0))), Ok(None), Err(SequenceError::OutOfOrder)]);
    }

    #[test]
    fn a_sequence_wraps_and_the_table_is_bounded() {
        let mut producers = Producers::default();
        for id in 0..=10_000 {
            producers.append(batch(id, 0, i32::MAX), at(2 * id));
        }
        assert_eq!(producers.by_id.len(), 5_000);
        assert_eq!(producers.check(batch(10_000, 0, 1)), Ok(None));
        assert_eq!(producers.check(batch(0, 0, 1)), Ok(None), "one that was forgotten may go on");
    }
}
