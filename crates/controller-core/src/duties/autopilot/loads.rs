//! What partitions are reported to weigh. None of it is stored: nodes tell each controller again.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::Load;
use replica_fsm::{Moment, PartitionIndex};

use crate::catalog::Catalog;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::context::Context;
use crate::shared::Shared;

#[derive(Clone, Debug, Default)]
pub(super) struct Loads(Shared<BTreeMap<TopicKey, Shared<BTreeMap<PartitionIndex, Weight>>>>);

#[derive(Clone, Copy, Debug, Default)]
struct Weight {
    load: Option<Average>,
    bytes: Option<u64>,
}

/// A moving average of a figure that holds until the next is reported.
#[derive(Clone, Copy, Debug)]
struct Average {
    /// Up to `at`.
    mean: u64,
    latest: u64,
    at: Moment,
    first_at: Moment,
}

impl Loads {
    /// Passes over a partition that is not known, as its topic may just have been deleted.
    pub(super) fn handle_report(&mut self, cx: &Context, report: &Load) {
        let Some((topic, _)) = cx.catalog().with_id(report.topic_id) else { return };
        if cx.catalog().partition(topic.partition(report.partition)).is_none() {
            return;
        }
        let weight = self.0.entry(topic).or_default().entry(report.partition).or_default();
        weight.bytes = report.bytes.or(weight.bytes);
        if let Some(latest) = report.load {
            let (now, window) = (cx.env.now, cx.env.settings.autopilot.balance_delay);
            let (mean, first_at) =
                weight.load.map_or((latest, now), |it| (it.until(now, window), it.first_at));
            weight.load = Some(Average { mean, latest, at: now, first_at });
        }
    }

    pub(super) fn forget_removed(&mut self, catalog: &Catalog) {
        self.0.retain(|&topic, _| catalog.topic(topic).is_some());
    }

    /// The partition's average load, and its bytes.
    pub(super) fn of(&self, cx: &Context, key: PartitionKey) -> (Option<u64>, Option<u64>) {
        let weight = self.0.get(&key.topic).and_then(|topic| topic.get(&key.index));
        let Weight { load, bytes } = weight.copied().unwrap_or_default();
        (load.map(|it| it.until(cx.env.now, cx.env.settings.autopilot.balance_delay)), bytes)
    }
}

impl Average {
    /// The past weighs as much as it has lasted, up to `window`.
    fn until(self, now: Moment, window: Duration) -> u64 {
        let weight = |span: Duration| span.as_millis().min(u32::MAX.into());
        let (past, recent) =
            (weight(self.at.since(self.first_at).min(window)), weight(now.since(self.at)));
        let sum = u128::from(self.mean) * past + u128::from(self.latest) * recent;
        sum.checked_div(past + recent).and_then(|it| it.try_into().ok()).unwrap_or(self.latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_spike_hardly_counts_and_a_lasting_change_does() {
        let at = |seconds| Moment::START + Duration::from_secs(seconds);
        let spike = Average { mean: 100, latest: 1100, at: at(1000), first_at: at(0) };
        let window = Duration::from_secs(297);
        assert_eq!(spike.until(at(1000), window), 100);
        assert_eq!(spike.until(at(1003), window), 110);
        assert_eq!(spike.until(at(3673), window), 1000);
        let first = Average { mean: u64::MAX, latest: u64::MAX, at: at(5), first_at: at(5) };
        assert_eq!(first.until(at(5), window), u64::MAX);
    }
}
