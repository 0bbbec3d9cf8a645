//! The placement as it is planned so far. Shards, topics and hosts are named by their indexes.

use std::collections::BTreeMap;

use replica_fsm::Aim;

use super::Shard;
use super::gauge::{Gauges, Measure};
use super::topology::{ABSENT, Topology};
use crate::leveling::{Slots, Tally};

pub(super) struct Draft<'a> {
    pub(super) topology: &'a Topology,
    pub(super) rows: Vec<Row>,
    pub(super) gauges: Gauges,
    /// Each topic's replicas on each host.
    spread: Tally,
}

pub(super) struct Row {
    topic: usize,
    pub(super) is_movable: bool,
    pub(super) origin: Slots,
    /// A replica keeps its position here, even if it comes to lead.
    pub(super) slots: Slots,
    /// The position of the leader.
    pub(super) leader: usize,
    /// What its first copy was for.
    pub(super) aim: Option<Aim>,
}

/// If `to` has a replica of the shard, it takes the leadership. If not, it takes `from`'s replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Step {
    pub(super) shard: usize,
    pub(super) from: usize,
    pub(super) to: usize,
}

impl Step {
    pub(super) fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

impl Row {
    pub(super) fn is_led_by(&self, host: usize) -> bool {
        self.slots.get(self.leader) == Some(&host)
    }

    /// The hosts that carry `measure` for it.
    pub(super) fn carriers(&self, measure: Measure) -> impl Iterator<Item = usize> {
        let slots = match measure {
            Measure::Replicas => &self.slots[..],
            Measure::Leaders => measure.carriers(&self.slots[self.leader..]),
        };
        slots.iter().copied().filter(|&host| host != ABSENT)
    }

    /// Whether its replica on `host` replaces a lost one.
    pub(super) fn is_replacement(&self, host: usize) -> bool {
        self.slots.iter().zip(&self.origin).any(|(&is, &was)| is == host && was == ABSENT)
    }

    /// Whether the leadership has to stay with the first replica, wherever that goes.
    pub(super) fn has_fixed_order(&self) -> bool {
        !self.is_movable || self.slots.len() == 1
    }

    /// What a step adds to the plan's copies: 1, 0, or -1 if it takes a replica back.
    pub(super) fn copies(&self, from: usize, to: usize) -> i8 {
        if self.slots.contains(&to) {
            return 0;
        }
        i8::from(self.origin.contains(&from)) - i8::from(self.origin.contains(&to))
    }
}

impl<'a> Draft<'a> {
    pub(super) fn new(topology: &'a Topology, shards: &[Shard]) -> Self {
        let mut topics = BTreeMap::new();
        let mut rows = Vec::with_capacity(shards.len());
        for shard in shards {
            let next = topics.len();
            let origin: Slots = shard.replicas.iter().map(|&id| topology.index(id)).collect();
            rows.push(Row {
                topic: *topics.entry(shard.topic).or_insert(next),
                is_movable: shard.is_movable,
                slots: origin.clone(),
                origin,
                leader: 0,
                aim: None,
            });
        }
        let mut spread = Tally::new(topology.hosts(), topics.len());
        for row in &rows {
            spread.add(row.topic, &row.carriers(Measure::Replicas).collect::<Slots>());
        }
        let slots = rows.iter().map(|row| row.slots.as_slice());
        let gauges = Gauges::new(&topology.capacities, shards, &slots);
        Self { topology, rows, gauges, spread }
    }

    /// How many moves are compared for one step. A large cluster gets fewer, to plan in time.
    pub(super) fn choice(&self) -> usize {
        (1_000_000 / self.rows.len().max(1)).clamp(2, 256)
    }

    /// How many replicas of the shard's topic the host has.
    pub(super) fn of_topic(&self, shard: usize, host: usize) -> i64 {
        self.spread.of_topic(self.rows[shard].topic, host)
    }

    pub(super) fn apply(&mut self, Step { shard, from, to }: Step) {
        let row = &mut self.rows[shard];
        let position = |host| row.slots.iter().position(|&slot| slot == host);
        match (position(from), position(to)) {
            (_, Some(position)) => {
                self.gauges[Measure::Leaders].transfer(shard, row.slots[row.leader], to);
                row.leader = position;
            }
            (Some(position), None) => self.replace(shard, position, to),
            (None, None) => {}
        }
    }

    /// Puts the replica at `position` on another host.
    pub(super) fn replace(&mut self, shard: usize, position: usize, to: usize) {
        let row = &mut self.rows[shard];
        let from = std::mem::replace(&mut row.slots[position], to);
        self.gauges[Measure::Replicas].transfer(shard, from, to);
        if position == row.leader {
            self.gauges[Measure::Leaders].transfer(shard, from, to);
        }
        if from != ABSENT {
            self.spread.count(row.topic, position, from, -1);
        }
        self.spread.count(row.topic, position, to, 1);
    }

    pub(super) fn undo(&mut self, steps: &[Step]) {
        for step in steps.iter().rev() {
            self.apply(step.reversed());
        }
    }

    /// The free host with the least crowded rack for the replica on `from`, and of those the
    /// emptiest by `measure`.
    pub(super) fn best_host(&self, shard: usize, from: usize, measure: Measure) -> Option<usize> {
        let (slots, gauge) = (&self.rows[shard].slots, &self.gauges[measure]);
        let least = self.topology.least_crowding(slots, from)?;
        let mut suitable = gauge
            .emptiest_first()
            .filter(|to| !slots.contains(to) && self.topology.crowding(slots, from, *to) == least)
            .peekable();
        let rank = gauge.taker_rank(*suitable.peek()?);
        let tied = suitable.take(self.choice()).take_while(|&to| gauge.taker_rank(to) == rank);
        tied.min_by_key(|&to| self.of_topic(shard, to))
    }
}
