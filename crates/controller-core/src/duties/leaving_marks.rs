//! Removes the mark of a controlled shutdown once that registration has ended. The mark of a broker
//! with records stays until the broker is back, as its partitions wait for it.

use coord_api::Op;
use replica_fsm::Member;
use znodes::Key;

use super::duty::Duty;
use crate::context::Context;
use crate::follow_up::FollowUps;
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct LeavingMarks;

impl Duty for LeavingMarks {
    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, _out: &mut FollowUps) {
        let brokers = &cx.brokers;
        for (&id, mark) in brokers.leaving_marks() {
            let key = Key::Leaving(id);
            let is_in_force =
                mark.epoch.is_some_and(|epoch| brokers.is_registered(Member { id, epoch }));
            let is_awaited = brokers.node(id).is_none()
                && cx.catalog().hosted_by(id).next().is_some()
                && (brokers.hold_records() || brokers.registered().is_empty());
            if !(is_in_force || is_awaited || plan.writes(&key)) && plan.take_turn() {
                plan.write(vec![Op::DeleteTree { path: key.path() }], None);
            }
        }
    }
}
