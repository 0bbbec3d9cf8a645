//! Moves leadership back to the preferred replicas.
//!
//! A check, now and then, finds the brokers that lead too little. Each then gets its partitions
//! back in steps, as one that has just started has cold caches and no connections.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use replica_fsm::{BrokerId, ElectionType, Moment};

use crate::term::Term;
use crate::term::context::PartitionKey;
use crate::term::hold::{Hold, HoldCause};
use crate::term::shared::Shared;

const FIRST_CHECK: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Rebalance {
    next_check: Option<Moment>,
    /// The partitions that each broker is still to get back.
    owed: BTreeMap<BrokerId, Shared<BTreeSet<PartitionKey>>>,
    next_step: Moment,
}

/// The partitions that prefer one broker.
#[derive(Default)]
struct Share {
    total: usize,
    led_by_others: Vec<PartitionKey>,
}

impl Rebalance {
    pub(super) fn deadline(&self) -> Option<Moment> {
        let step = (!self.owed.is_empty()).then_some(self.next_step);
        self.next_check.into_iter().chain(step).min()
    }

    pub(super) fn forget(&mut self, broker: BrokerId) {
        self.owed.remove(&broker);
    }
}

impl Term {
    pub(super) fn schedule_first_rebalance(&mut self) {
        let first = self.now + self.settings.imbalance_check_interval.min(FIRST_CHECK);
        self.duties.rebalance.next_check = self.settings.auto_rebalance.then_some(first);
    }

    pub(super) fn rebalance_if_due(&mut self) {
        if self.duties.rebalance.next_check.is_some_and(|due| due <= self.now) {
            self.check_imbalance();
        }
        let rebalance = &self.duties.rebalance;
        if !rebalance.owed.is_empty() && rebalance.next_step <= self.now {
            self.return_some();
        }
    }

    pub(in crate::term) fn is_returning(&self) -> bool {
        !self.duties.rebalance.owed.is_empty()
    }

    /// Why leadership has not gone back to a preferred replica that is registered.
    pub(in crate::term) fn return_hold(&self, key: PartitionKey) -> Option<Hold> {
        let Rebalance { next_check, owed, next_step } = &self.duties.rebalance;
        let (_, partition) = next_check.and(self.context.get(key))?;
        let broker = partition.assignment.preferred();
        if partition.leader() == Some(broker) || !self.context.brokers.contains_key(&broker) {
            return None;
        }
        self.hold_on_returns_to(broker).or_else(|| {
            let Some(keys) = owed.get(&broker).filter(|keys| keys.contains(&key)) else {
                // The next check may well find the imbalance too small.
                return Some(Hold { cause: HoldCause::NextCheck, until: None });
            };
            let steps_ahead = keys.range(..key).count() / self.return_batch();
            let wait = self.step_interval().saturating_mul(steps_ahead.try_into().ok()?);
            Some(Hold { cause: HoldCause::NextStep, until: Some(*next_step + wait) })
        })
    }

    fn hold_on_returns_to(&self, broker: BrokerId) -> Option<Hold> {
        let flapping = self.duties.holds.get(HoldCause::Flapping(broker));
        self.move_hold().into_iter().chain(flapping).max_by_key(|hold| hold.until)
    }

    fn check_imbalance(&mut self) {
        let interval = self.settings.imbalance_check_interval.max(SHORTEST_INTERVAL);
        self.duties.rebalance.next_check = Some(self.now + interval);
        if self.context.counts.not_preferred == 0 {
            return;
        }

        let mut shares: BTreeMap<BrokerId, Share> = BTreeMap::new();
        for (key, _, partition) in self.context.all() {
            let preferred = partition.assignment.preferred();
            let share = shares.entry(preferred).or_default();
            share.total += 1;
            if partition.leader() != Some(preferred) {
                share.led_by_others.push(key);
            }
        }
        // A return that is under way goes on to the end, so what is owed already stays.
        let tolerated = usize::from(self.settings.imbalance_percentage);
        for (broker, Share { total, led_by_others }) in shares {
            if led_by_others.len() * 100 > total * tolerated
                && self.context.brokers.contains_key(&broker)
            {
                self.duties
                    .rebalance
                    .owed
                    .insert(broker, Shared::new(led_by_others.into_iter().collect()));
            }
        }
    }

    /// One step. A partition whose preferred replica is not in sync is left to a later check.
    fn return_some(&mut self) {
        let mut owed = std::mem::take(&mut self.duties.rebalance.owed);
        for (&broker, keys) in &mut owed {
            if self.hold_on_returns_to(broker).is_some() {
                continue;
            }
            let ready = std::iter::from_fn(|| keys.pop_first())
                .filter(|&key| self.can_return(key, broker))
                .take(self.return_batch());
            for key in ready.collect::<Vec<_>>() {
                self.duties.elections.election_type(key, ElectionType::Preferred);
                self.agenda.add(key, false);
            }
        }
        owed.retain(|_, keys| !keys.is_empty());
        self.duties.rebalance.owed = owed;
        self.duties.rebalance.next_step = self.now + self.step_interval();
    }

    fn can_return(&self, key: PartitionKey, broker: BrokerId) -> bool {
        self.context.get(key).is_some_and(|(topic, partition)| {
            !topic.deleting
                && partition.assignment.preferred() == broker
                && partition.leader() != Some(broker)
                && partition.state().is_some_and(|state| state.member(broker).is_some())
        })
    }

    fn return_batch(&self) -> usize {
        self.settings.return_batch.max(1)
    }

    fn step_interval(&self) -> Duration {
        self.settings.return_interval.max(SHORTEST_INTERVAL)
    }
}
