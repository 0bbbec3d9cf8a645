//! A node's watch over its own event thread, disk and service.
//!
//! Each has one thing that it has been at for longest, if any, known by a number. It makes progress
//! whenever that number changes.

use std::collections::BTreeSet;
use std::time::Duration;

use controller_proto::Symptom;

use super::alarm::{Alarm, Tick};

/// Loading a million partitions is one input, and takes some seconds.
const EVENT_THREAD_TIMEOUTS: u32 = 2;

/// What some [work](crate::Node::work_began) waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Work {
    /// A read, write or sync.
    Disk,
    /// Anything else that the service must get through to serve its partitions.
    Service,
}

/// Names some work that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkId(Work, u64);

#[derive(Clone, Debug, Default)]
pub(super) struct Stalls {
    under_way: BTreeSet<WorkId>,
    begun: u64,
    pub(super) controller_step: Option<u64>,
    pub(super) stamp_write: Option<u64>,
    pub(super) untaken_change: Option<u64>,
    /// For each of [`Self::oldest`], what that was at the last tick.
    watched: [(Option<u64>, Alarm); 5],
}

impl Stalls {
    pub(super) fn begin(&mut self, work: Work) -> WorkId {
        self.begun += 1;
        let id = WorkId(work, self.begun);
        self.under_way.insert(id);
        id
    }

    pub(super) fn end(&mut self, id: WorkId) {
        self.under_way.remove(&id);
    }

    pub(super) fn tick(&mut self, counted: Duration, timeout: Duration, is_heeded: bool) {
        for ((symptom, oldest), (last, alarm)) in self.oldest().into_iter().zip(&mut self.watched) {
            let has_progressed = std::mem::replace(last, oldest) != oldest || oldest.is_none();
            let timeouts = if symptom == Symptom::EventThread { EVENT_THREAD_TIMEOUTS } else { 1 };
            alarm.tick(Tick { counted, has_progressed, is_heeded }, timeout * timeouts);
        }
    }

    /// The gravest stall, if there is any.
    pub(super) fn symptom(&self) -> Option<Symptom> {
        let raised = self.watched.iter().position(|(_, alarm)| alarm.is_raised())?;
        Some(self.oldest()[raised].0)
    }

    fn oldest(&self) -> [(Symptom, Option<u64>); 5] {
        let first = |work| {
            self.under_way.range(WorkId(work, 0)..=WorkId(work, u64::MAX)).next().map(|id| id.1)
        };
        [
            (Symptom::EventThread, self.controller_step),
            (Symptom::Disk, first(Work::Disk)),
            (Symptom::Disk, self.stamp_write),
            (Symptom::Service, first(Work::Service)),
            (Symptom::Service, self.untaken_change),
        ]
    }
}
