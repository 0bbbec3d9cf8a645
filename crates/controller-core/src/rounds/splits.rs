//! How often rejected transactions may be halved, in search of the writes that the store does take.
//!
//! A few bad znodes are found in every round. A store that rejects everything would be asked about
//! each write in turn, so a search of that length is made only now and then.

use std::time::Duration;

use replica_fsm::Moment;

/// One bad znode among a thousand takes ten.
const SPLITS_PER_ROUND: usize = 64;
const FULL_SEARCH_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(super) struct SplitBudget {
    left: usize,
    next_full_search: Moment,
}

impl SplitBudget {
    pub(super) fn begin_round(&mut self) {
        self.left = SPLITS_PER_ROUND;
    }

    /// Counts one split, and says whether it may be made.
    pub(super) fn take(&mut self, now: Moment) -> bool {
        if self.left == 0 && now >= self.next_full_search {
            // The round's writes bound it.
            (self.left, self.next_full_search) = (usize::MAX, now + FULL_SEARCH_INTERVAL);
        }
        let is_allowed = self.left > 0;
        self.left = self.left.saturating_sub(1);
        is_allowed
    }
}
