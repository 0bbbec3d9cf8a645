//! Moves leadership back to the preferred replicas.
//!
//! A check, now and then, finds the brokers that lead too little. Each then gets its partitions
//! back in steps, as one that has just started has cold caches and no connections.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_proto::Trigger;
use controller_proto::inspect::Cause;
use replica_fsm::{BrokerId, ElectionType, Moment};

use super::duty::{Change, Duty};
use crate::brokers::holds::{Hold, HoldCause};
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::shared::Shared;

const FIRST_CHECK: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub(crate) struct LeaderRebalance {
    next_check: Option<Moment>,
    /// The partitions that each broker is still to get back.
    owed: BTreeMap<BrokerId, Shared<BTreeSet<PartitionKey>>>,
    next_step: Moment,
}

/// The partitions that prefer one broker.
#[derive(Default)]
struct Preferring {
    total: usize,
    led_by_others: Vec<PartitionKey>,
}

impl Duty for LeaderRebalance {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, _out: &mut FollowUps) {
        let settings = &cx.env.settings;
        match change {
            Change::Loaded if settings.auto_rebalance => {
                self.next_check =
                    Some(cx.env.now + settings.imbalance_check_interval.min(FIRST_CHECK));
            }
            Change::Broker(change) if change.triggers.contains(&Trigger::Went(change.id)) => {
                self.owed.remove(&change.id);
            }
            // A node that comes out of maintenance should not stand idle until the next check.
            Change::Permissions => {
                self.next_check = self.next_check.map(|due| due.min(cx.env.now + FIRST_CHECK));
            }
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        let step = self.is_returning().then_some(self.next_step);
        self.next_check.into_iter().chain(step).min()
    }

    fn handle_timeout(&mut self, cx: &Context, out: &mut FollowUps) {
        if self.next_check.is_some_and(|due| due <= cx.env.now) {
            self.check_imbalance(cx);
        }
        if self.is_returning() && self.next_step <= cx.env.now {
            self.return_some(cx, out);
        }
    }
}

impl LeaderRebalance {
    pub(crate) fn is_returning(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Why leadership has not gone back to a preferred replica that is registered.
    pub(crate) fn hold(&self, cx: &Context, key: PartitionKey) -> Option<Hold> {
        let partition = self.next_check.and(cx.catalog().partition(key))?;
        let broker = partition.assignment.preferred();
        if partition.leader() == Some(broker) || cx.brokers.get(broker).is_none() {
            return None;
        }
        hold_on_returns_to(cx, broker).or_else(|| {
            let Some(keys) = self.owed.get(&broker).filter(|keys| keys.contains(&key)) else {
                // The next check may well find the imbalance too small.
                return Some(Hold { cause: HoldCause::NextCheck, until: None });
            };
            let steps_ahead = keys.range(..key).count() / step_size(cx);
            let wait = step_interval(cx).saturating_mul(steps_ahead.try_into().ok()?);
            Some(Hold { cause: HoldCause::NextStep, until: Some(self.next_step + wait) })
        })
    }

    fn check_imbalance(&mut self, cx: &Context) {
        let settings = &cx.env.settings;
        self.next_check =
            Some(cx.env.now + settings.imbalance_check_interval.max(SHORTEST_INTERVAL));
        if cx.catalog().counts().not_preferred == 0 {
            return;
        }

        let mut by_broker: BTreeMap<BrokerId, Preferring> = BTreeMap::new();
        for (key, _, partition) in cx.catalog().all() {
            let preferred = partition.assignment.preferred();
            let preferring = by_broker.entry(preferred).or_default();
            preferring.total += 1;
            if partition.leader() != Some(preferred) {
                preferring.led_by_others.push(key);
            }
        }
        // A return that is under way goes on to the end, so what is owed already stays.
        let tolerated = usize::from(settings.imbalance_percentage);
        for (broker, Preferring { total, led_by_others }) in by_broker {
            if led_by_others.len() * 100 > total * tolerated && cx.brokers.get(broker).is_some() {
                self.owed.insert(broker, Shared::new(led_by_others.into_iter().collect()));
            }
        }
    }

    /// One step. A partition whose preferred replica is not in sync is left to a later check.
    fn return_some(&mut self, cx: &Context, out: &mut FollowUps) {
        for (&broker, keys) in &mut self.owed {
            if hold_on_returns_to(cx, broker).is_some() {
                continue;
            }
            let ready =
                std::iter::from_fn(|| keys.pop_first()).filter(|&key| can_return(cx, key, broker));
            for key in ready.take(step_size(cx)) {
                out.push(FollowUp::Elect(key, ElectionType::Preferred, Cause::AutomaticRebalance));
            }
        }
        self.owed.retain(|_, keys| !keys.is_empty());
        self.next_step = cx.env.now + step_interval(cx);
    }
}

fn hold_on_returns_to(cx: &Context, broker: BrokerId) -> Option<Hold> {
    let flapping = cx.brokers.holds().get(HoldCause::Flapping(broker));
    let maintenance = cx.brokers.grant(broker).map(|grant| Hold {
        cause: HoldCause::Maintenance(broker),
        until: Some(cx.env.moment_of(grant.until_ms)),
    });
    [cx.brokers.move_hold(), flapping, maintenance]
        .into_iter()
        .flatten()
        .max_by_key(|hold| hold.until)
}

fn can_return(cx: &Context, key: PartitionKey, broker: BrokerId) -> bool {
    cx.catalog().get(key).is_some_and(|(topic, partition)| {
        !topic.deleting
            && partition.assignment.preferred() == broker
            && partition.leader() != Some(broker)
            && partition.state().is_some_and(|state| state.member(broker).is_some())
    })
}

fn step_size(cx: &Context) -> usize {
    cx.env.settings.return_batch.max(1)
}

fn step_interval(cx: &Context) -> Duration {
    cx.env.settings.return_interval.max(SHORTEST_INTERVAL)
}
