//! The deltas that a topic has in the store.

use std::collections::BTreeSet;

use znodes::DeltaNumber;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeltaKind {
    /// It may go once no partition [relies](super::topic::Partition::delta) on it.
    States,
    /// The topic's znode lacks its moves.
    Moves,
    /// It may go, though only after the spent ones before it: their moves would count again.
    Spent,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicDeltas {
    states: BTreeSet<DeltaNumber>,
    moves: BTreeSet<DeltaNumber>,
    spent: BTreeSet<DeltaNumber>,
}

impl TopicDeltas {
    pub(crate) fn of(&self, kind: DeltaKind) -> &BTreeSet<DeltaNumber> {
        match kind {
            DeltaKind::States => &self.states,
            DeltaKind::Moves => &self.moves,
            DeltaKind::Spent => &self.spent,
        }
    }

    pub(crate) fn contains(&self, number: DeltaNumber) -> bool {
        [&self.states, &self.moves, &self.spent].iter().any(|numbers| numbers.contains(&number))
    }

    pub(crate) fn last(&self) -> Option<DeltaNumber> {
        [&self.states, &self.moves, &self.spent].iter().filter_map(|it| it.last().copied()).max()
    }

    /// Whether a reader would prefer some delta's moves to what the topic's znode says.
    pub(crate) fn has_moves(&self) -> bool {
        !(self.moves.is_empty() && self.spent.is_empty())
    }

    pub(crate) fn add(&mut self, number: DeltaNumber, kind: DeltaKind) {
        match kind {
            DeltaKind::States => self.states.insert(number),
            DeltaKind::Moves => self.moves.insert(number),
            DeltaKind::Spent => self.spent.insert(number),
        };
    }

    /// Says whether the topic's znode still lacked its moves.
    pub(crate) fn remove(&mut self, number: DeltaNumber) -> bool {
        self.states.remove(&number);
        self.spent.remove(&number);
        self.moves.remove(&number)
    }

    /// The topic's znode has been written from the catalog.
    pub(crate) fn spend_moves(&mut self) {
        self.spent.append(&mut self.moves);
    }
}
