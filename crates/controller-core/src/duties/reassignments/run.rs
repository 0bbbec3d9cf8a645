//! An active plan's moves, and where each of them waits. Moves go by their positions in the plan.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use coord_api::{Op, Version};
use replica_fsm::{Assignment, BrokerId, Moment, PlanId, PlannedMove, TopicPartition};
use znodes::{Ending, Key, PlanPart};

use crate::catalog::keys::PartitionKey;

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Run {
    pub(super) id: PlanId,
    pub(super) since: Moment,
    /// By topic and number. Shared, so that a copy of the term is cheap.
    moves: Arc<Vec<PlannedMove>>,
    endings: Vec<MoveEnding>,
    parts: Vec<Part>,
    /// The parts with an ending that has to be stored.
    outdated: BTreeSet<usize>,
    pub(super) is_damaged: bool,
    pub(super) done: usize,
    pub(super) skipped: usize,

    /// Those to try next, in this order.
    pub(super) unsorted: VecDeque<usize>,
    /// Those that wait for a broker to have room.
    pub(super) behind: BTreeMap<BrokerId, VecDeque<usize>>,
    /// Those that wait for the store to have room.
    pub(super) short_of_space: VecDeque<usize>,
    /// Those that wait for anything else. They are tried again at `retry_at`.
    pub(super) stalled: Vec<usize>,
    pub(super) retry_at: Option<Moment>,
    pub(super) started: BTreeSet<usize>,
    /// Those whose replicas are in place, and whose election has been asked for.
    pub(super) electing: BTreeSet<usize>,
    /// Every partition that is moving, planned or not, and some that have just stopped.
    pub(super) moving: BTreeSet<PartitionKey>,
}

#[derive(Clone, Copy, Debug)]
struct MoveEnding {
    ending: Option<Ending>,
    is_stored: bool,
}

#[derive(Clone, Debug)]
struct Part {
    moves: Range<usize>,
    version: Option<Version>,
}

impl Run {
    pub(super) fn new(id: PlanId, since: Moment, moving: BTreeSet<PartitionKey>) -> Self {
        Self { id, since, moving, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.moves.len()
    }

    pub(super) fn parts(&self) -> u32 {
        self.parts.len().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn get(&self, index: usize) -> &PlannedMove {
        &self.moves[index]
    }

    pub(super) fn find(&self, name: &TopicPartition) -> Option<usize> {
        self.moves.binary_search_by(|planned| planned.partition.cmp(name)).ok()
    }

    pub(super) fn ending(&self, index: usize) -> Option<Ending> {
        self.endings[index].ending
    }

    /// Takes in what a part's znode holds, and gives the moves that are new.
    pub(super) fn take_in(
        &mut self,
        number: u32,
        read: Option<PlanPart>,
        version: Option<Version>,
    ) -> Range<usize> {
        let first = self.len();
        if number < self.parts() {
            self.read_back(number as usize, read.as_ref(), version);
        } else if number == self.parts() {
            self.append(read, version);
        }
        first..self.len()
    }

    fn append(&mut self, read: Option<PlanPart>, version: Option<Version>) {
        let follows_on = |part: &PlanPart| {
            let moves = self.moves.last().into_iter().chain(part.moves.iter().map(|(it, _)| it));
            moves.is_sorted_by(|a, b| a.partition < b.partition)
        };
        let Some(part) = read.filter(follows_on) else {
            self.is_damaged = true;
            return;
        };
        self.parts.push(Part { moves: self.len()..self.len() + part.moves.len(), version });
        for (planned, ending) in part.moves {
            Arc::make_mut(&mut self.moves).push(planned);
            self.endings.push(MoveEnding { ending, is_stored: ending.is_some() });
            if let Some(ending) = ending {
                self.count(ending);
            }
        }
    }

    fn read_back(&mut self, number: usize, read: Option<&PlanPart>, version: Option<Version>) {
        let part = &mut self.parts[number];
        part.version = version;
        for (nth, known) in self.endings[part.moves.clone()].iter_mut().enumerate() {
            let stored = read.and_then(|read| read.moves.get(nth)?.1);
            known.is_stored = stored.is_some() && known.ending.is_some();
            if known.ending == Some(Ending::Skipped) && !known.is_stored {
                self.outdated.insert(number);
            }
        }
    }

    /// A move ends once. That it was made shows in its topic, so only a skip has to be stored.
    pub(super) fn end(&mut self, index: usize, ending: Ending) {
        if self.ending(index).is_none() {
            self.endings[index].ending = Some(ending);
            self.count(ending);
            self.started.remove(&index);
            self.electing.remove(&index);
            if ending == Ending::Skipped {
                self.store_ending(index);
            }
        }
    }

    /// Says whether the move's ending has yet to be stored.
    pub(super) fn overrule(&mut self, name: &TopicPartition, target: Option<&Assignment>) -> bool {
        let is_at_odds = |&index: &usize| target != Some(&self.get(index).to);
        let Some(index) = self.find(name).filter(is_at_odds) else { return false };
        self.end(index, Ending::Skipped);
        let must_wait = !self.endings[index].is_stored;
        if must_wait {
            self.store_ending(index);
        }
        must_wait
    }

    pub(super) fn stall(&mut self, index: usize, now: Moment) {
        self.stalled.push(index);
        self.retry_at.get_or_insert(now + RETRY_AFTER);
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            self.unsorted.extend(self.stalled.drain(..));
        }
    }

    /// The write of one part that is outdated.
    pub(super) fn next_rewrite(&mut self) -> Option<Op> {
        let number = self.outdated.pop_first()?;
        let Part { moves, version } = self.parts[number].clone();
        let moves = moves.map(|index| (self.get(index).clone(), self.ending(index))).collect();
        let path = Key::PlanPart(number.try_into().ok()?).path();
        Some(Op::put(path, PlanPart::new(self.id, moves).encode(), version))
    }

    fn store_ending(&mut self, index: usize) {
        self.outdated.insert(self.parts.partition_point(|part| part.moves.end <= index));
    }

    fn count(&mut self, ending: Ending) {
        match ending {
            Ending::Done => self.done += 1,
            Ending::Skipped => self.skipped += 1,
        }
    }
}
