//! How far a planned move has come, as the context shows it.

use controller_proto::MoveBlocker;
use replica_fsm::{BrokerId, PlannedMove};
use znodes::Ending;

use crate::catalog::keys::PartitionKey;
use crate::context::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MoveStatus {
    Blocked(MoveBlocker),
    Due,
    Moving(PartitionKey),
    /// Its replicas are in place, but the first of them does not lead.
    Placed(PartitionKey),
    Over(Ending),
}

impl MoveStatus {
    pub(super) fn of(cx: &Context, planned: &PlannedMove) -> Self {
        let PlannedMove { partition: name, topic_id, from, to } = planned;
        let found = cx.catalog().find(name).filter(|(_, it, _)| it.id == *topic_id && !it.deleting);
        let Some((key, topic, partition)) = found else { return Self::Over(Ending::Skipped) };
        let is_down =
            |id| !cx.brokers.is_live(id) || partition.replica(id).is_some_and(|it| it.failed);
        let (target, is_moving) = (partition.assignment.target(), partition.assignment.is_moving());
        if target == *to {
            if is_moving {
                Self::Moving(key)
            } else if cx.decider().awaits_preferred(key, topic, partition) {
                Self::Placed(key)
            } else {
                Self::Over(Ending::Done)
            }
        } else if target != *from || planned.adding().any(|id| cx.brokers.drained().contains(&id)) {
            Self::Over(Ending::Skipped)
        } else if !cx.brokers.is_led(partition) {
            Self::Blocked(MoveBlocker::NoLeader)
        } else if let Some(&id) = to.replicas().iter().find(|&&id| is_down(id)) {
            Self::Blocked(MoveBlocker::BrokerDown(id))
        } else if let Some(id) = relied_on(planned).find(|&id| cx.brokers.is_in_maintenance(id)) {
            Self::Blocked(MoveBlocker::Maintenance(id))
        } else if is_moving {
            let awaited = from.replicas().iter().copied().find(|&id| is_down(id));
            Self::Blocked(awaited.map_or(MoveBlocker::OtherMove, MoveBlocker::OtherMoveStuck))
        } else {
            Self::Due
        }
    }
}

/// The brokers that the partition needs more after the move than before.
fn relied_on(planned: &PlannedMove) -> impl Iterator<Item = BrokerId> {
    let PlannedMove { from, to, .. } = planned;
    let is_resized = from.replicas().len() != to.replicas().len();
    to.replicas().iter().copied().filter(move |&id| is_resized || !from.contains(id))
}
