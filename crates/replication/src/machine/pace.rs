//! How fast a machine applies, which says how long a backlog would keep its clients waiting.

use std::ops::Range;
use std::time::Duration;

use cluster::Offset;

use crate::driver::TICK;

/// A follower applies once in each tick, so one that keeps up with its leader has less than this to do.
const TOLERATED_BACKLOG: Duration = TICK;

/// How many records a machine applies in the tolerated time, by its last turn. At first that is none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace(i64);

impl Pace {
    pub(super) fn note(&mut self, applied: Range<Offset>, took: Duration) {
        let records = u128::from(applied.end.0.abs_diff(applied.start.0));
        if records > 0 {
            let pace = records * TOLERATED_BACKLOG.as_nanos() / took.as_nanos().max(1);
            self.0 = pace.try_into().unwrap_or(i64::MAX);
        }
    }

    /// How far it would get from `next` in that time.
    pub(super) fn reach_from(self, next: Offset) -> Offset {
        Offset(next.0.saturating_add(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_machine_may_be_fewer_records_behind_than_a_quick_one() {
        let mut pace = Pace::default();
        assert_eq!(pace.reach_from(Offset(7)), Offset(7));
        for (records, millis, reach) in [(50, 1, 5007), (0, 1, 5007), (50, 1000, 12), (1, 101, 7)] {
            pace.note(Offset(0)..Offset(records), Duration::from_millis(millis));
            assert_eq!(pace.reach_from(Offset(7)), Offset(reach));
        }
    }
}
