//! How much of the store's quota bulk work may still use.
//!
//! A store at its quota takes no writes, so no leader can be elected. Moves and new partitions stop
//! short of it. Nothing else asks here: the rest is kept for elections, ISR changes and deletions.

use controller_proto::Shortage;
use coord_api::Space;

/// What a move or a new partition is taken to write, from its start to its end.
pub(crate) const ITEM_BYTES: u64 = 2048;

/// The share of the quota that bulk work may fill.
pub(crate) const BULK_PERCENT: u64 = 85;
/// A plan may be stored a little beyond that, so that it can wait there for room.
pub(crate) const PLAN_PERCENT: u64 = 90;
/// The quota applies to the file, whose free pages may be too scattered to hold a large write. So
/// beyond this they are not relied on.
const FILE_PERCENT: u64 = 95;
/// A shortage is warned of again only once usage has been below this.
const RELIEF_PERCENT: u64 = 80;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpaceBudget {
    /// `None` while the usage or the quota is unknown, and then nothing is held back.
    reading: Option<Reading>,
    /// For the work begun since the last reading, and since the one before. A reading can be older
    /// than the writes that came just before it.
    charges: [u64; 2],
    has_warned: bool,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    space: Space,
    quota: u64,
}

impl Reading {
    fn share(self, percent: u64) -> u64 {
        self.quota / 100 * percent
    }
}

impl SpaceBudget {
    /// Gives the shortage to warn of, if one has begun.
    pub(crate) fn handle_reading(
        &mut self,
        space: Option<Space>,
        assumed_quota: u64,
    ) -> Option<Shortage> {
        self.reading = space.and_then(|space| {
            // A file that has outgrown the assumed quota shows that the real one is another.
            let assumed = (space.allocated < assumed_quota).then_some(assumed_quota);
            Some(Reading { space, quota: space.quota.or(assumed)? })
        });
        self.charges = [0, self.charges[0]];
        self.has_warned &= self.shortage(RELIEF_PERCENT, 0, 0).is_some();
        let begun = self.shortage(BULK_PERCENT, 0, ITEM_BYTES).filter(|_| !self.has_warned);
        self.has_warned |= begun.is_some();
        begun
    }

    pub(crate) fn charge(&mut self, bytes: u64) {
        self.charges[0] = self.charges[0].saturating_add(bytes);
    }

    /// Why `wanted` bytes do not fit into `percent` of the quota, beside the `planned` ones of this round.
    pub(crate) fn shortage(&self, percent: u64, planned: u64, wanted: u64) -> Option<Shortage> {
        let reading @ Reading { space, quota } = self.reading?;
        let needs_defrag = space.allocated > reading.share(FILE_PERCENT);
        let (used, limit) = if needs_defrag {
            (space.allocated, reading.share(FILE_PERCENT))
        } else {
            let pending = self.charges.into_iter().fold(planned, u64::saturating_add);
            (space.in_use.saturating_add(pending), reading.share(percent))
        };
        let is_quota_assumed = space.quota.is_none();
        (used.saturating_add(wanted) > limit).then_some(Shortage {
            used,
            limit,
            quota,
            is_quota_assumed,
            needs_defrag,
        })
    }
}
