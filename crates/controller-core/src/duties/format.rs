//! Raises the tree's format once the cluster is large enough to need deltas, and every node reads them.

use std::time::Duration;

use coord_api::{Op, Version};
use replica_fsm::Moment;
use znodes::{FORMAT_WITH_DELTAS, Key};

use super::duty::Duty;
use crate::context::Context;
use crate::follow_up::FollowUps;
use crate::rounds::plan::RoundPlan;

/// A write that the store keeps rejecting would slow every round.
const TRY_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(crate) struct FormatUpgrade {
    not_before: Moment,
}

impl Duty for FormatUpgrade {
    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, _out: &mut FollowUps) {
        let Some(thresholds) = cx.env.delta_thresholds() else { return };
        let partitions = cx.catalog().partition_count() + plan.new_partitions;
        let is_wanted = !cx.env.may_have_deltas() && partitions >= thresholds.cluster;
        // A mark that this release cannot read is not for it to lower.
        let is_readable = cx.env.format.is_none_or(|(format, _)| format > 0);
        if is_wanted && is_readable && self.not_before <= cx.env.now && shuts_out_no_node(cx) {
            self.not_before = cx.env.now + TRY_EVERY;
            // A candidate of an earlier release that has found the seat vacant has not seen this mark.
            let is_seated = Op::check(Key::Controller.path(), Version::CREATED);
            let version = cx.env.format.map(|(_, version)| version);
            let mark = Op::put(Key::Format.path(), FORMAT_WITH_DELTAS.to_string(), version);
            plan.write(vec![is_seated, mark], None);
        }
    }
}

/// A broker that is down may be of an earlier release, unless it is drained and so not expected back.
fn shuts_out_no_node(cx: &Context) -> bool {
    cx.brokers.are_all_upgraded()
        && cx.absent_brokers().iter().all(|id| cx.brokers.drained().contains(id))
}
