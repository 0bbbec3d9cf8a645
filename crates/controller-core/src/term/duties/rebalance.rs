//! Moves leadership back to the preferred replicas, now and then.

use std::collections::BTreeMap;
use std::time::Duration;

use replica_fsm::{BrokerId, Wish};

use crate::term::Term;
use crate::term::context::PartitionKey;

const FIRST_CHECK: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// The partitions that prefer one broker.
#[derive(Default)]
struct Share {
    total: usize,
    led_by_others: Vec<PartitionKey>,
}

impl Term {
    pub(super) fn schedule_first_rebalance(&mut self) {
        let first = self.now + self.settings.imbalance_check_interval.min(FIRST_CHECK);
        self.duties.next_rebalance = self.settings.auto_rebalance.then_some(first);
    }

    pub(super) fn rebalance_if_due(&mut self) {
        if self.duties.next_rebalance.is_none_or(|due| due > self.now) {
            return;
        }
        let interval = self.settings.imbalance_check_interval.max(SHORTEST_INTERVAL);
        self.duties.next_rebalance = Some(self.now + interval);

        let mut shares: BTreeMap<BrokerId, Share> = BTreeMap::new();
        for (key, _, partition) in self.context.all() {
            let preferred = partition.assignment.preferred();
            let share = shares.entry(preferred).or_default();
            share.total += 1;
            if partition.leader() != Some(preferred) {
                share.led_by_others.push(key);
            }
        }
        let tolerated = usize::from(self.settings.imbalance_percentage);
        for (broker, Share { total, led_by_others }) in shares {
            if led_by_others.len() * 100 > total * tolerated
                && self.context.brokers.contains_key(&broker)
            {
                for key in led_by_others {
                    self.duties.elections.wish(key, Wish::Preferred);
                    self.agenda.add(key, false);
                }
            }
        }
    }
}
