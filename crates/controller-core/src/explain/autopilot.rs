//! What keeps the controller from repairing or balancing a partition.

use controller_proto::AutoMove;
use controller_proto::inspect::{Pending, PendingKind};
use controller_proto::words::{all_of, commas};
use replica_fsm::{BrokerId, Moment};

use super::waits::{Waits, Words};
use crate::duties::autopilot::obstacle::{Obstacle, obstacle_to_repair};

impl Waits<'_> {
    /// For replicas on absent brokers that no move is replacing yet.
    pub(super) fn repair_wait(&self) -> Option<Pending> {
        let cx = self.cx;
        let mut absent = self.partition.assignment.target().replicas().to_vec();
        absent.retain(|&id| cx.brokers.node(id).is_none());
        if absent.is_empty() || self.duties.autopilot.queued_move(cx, self.key).is_some() {
            return None;
        }
        let (why, remedy, until) = self.why_not_repaired(&absent)?;
        let text = format!(
            "What it has on {} is not made again elsewhere yet, as {why}.",
            all_of(&absent)
        );
        let since = absent.iter().filter_map(|id| cx.brokers.ledger().absent.get(id)).min();
        let since = since.map_or(self.now, |&since| cx.env.moment_of(since));
        let words = Words { brokers: absent, text, remedy: remedy.to_owned(), until };
        Some(self.pend(PendingKind::Repair, (since.into(), true), words))
    }

    pub(super) fn autopilot_wait(&self) -> Option<Pending> {
        let (AutoMove { planned, motive }, cap) =
            self.duties.autopilot.queued_move(self.cx, self.key)?;
        let brokers: Vec<_> = planned.adding().collect();
        let why = match (self.cx.brokers.move_hold(), self.cx.shortage(0, 1)) {
            (Some(hold), _) => hold.cause.to_string(),
            (None, Some(shortage)) => shortage.to_string(),
            (None, None) if brokers.is_empty() => format!("{cap} leaderships move at a time"),
            (None, None) => {
                format!("copies to {} are limited to {cap} at a time", all_of(&brokers))
            }
        };
        let to = commas(planned.to.replicas());
        let text = format!("It is to move to {to}, as {motive}. That is queued: {why}.");
        let remedy = "Nothing is needed. `regent autopilot off` drops what is queued.".to_owned();
        Some(self.pend(
            PendingKind::Move,
            (self.now.into(), true),
            Words::new(brokers, text, remedy),
        ))
    }

    /// The reason, the remedy, and when it ends by itself. Where repair does not apply there is no wait.
    fn why_not_repaired(
        &self,
        absent: &[BrokerId],
    ) -> Option<(String, &'static str, Option<Moment>)> {
        let (cx, decider) = (self.cx, self.cx.decider());
        let is_due = absent.iter().any(|&id| decider.is_to_be_replaced(self.key, self.topic, id));
        let target = self.partition.assignment.target();
        let is_free =
            |&id: &BrokerId| !target.contains(id) && self.duties.autopilot.would_use(cx, id);
        Some(match obstacle_to_repair(cx) {
            Some(Obstacle::Brake(hold)) => {
                (hold.cause.to_string(), "Repair goes on once the brake is off.", hold.until)
            }
            Some(Obstacle::Off) => {
                let remedy = "Run `regent autopilot on`, or `regent decommission` for a broker that is gone for good.";
                ("repair is switched off".to_owned(), remedy, None)
            }
            Some(_) => return None,
            None if !is_due => {
                let why = match absent.iter().find(|&&id| cx.brokers.is_in_maintenance(id)) {
                    Some(id) => format!("broker {id} is in maintenance"),
                    None => "auto.replica.repair.delay.ms has yet to pass".to_owned(),
                };
                let at = absent.iter().filter_map(|&id| cx.brokers.given_up_at(&cx.env, id)).min();
                let remedy =
                    "For a broker that is gone for good, `regent decommission` does not wait.";
                (why, remedy, at.map(|at| cx.env.moment_of(at)))
            }
            None if !decider.can_copy(self.key, self.topic, self.partition) => {
                let remedy = "Repair never elects uncleanly. It goes on once there is a leader.";
                ("there is no leader to copy from".to_owned(), remedy, None)
            }
            None if !cx.brokers.registered().keys().any(is_free) => {
                let remedy = "Add a broker, or lower the topic's replication factor.";
                ("no other broker is free to take it".to_owned(), remedy, None)
            }
            None => ("its turn is to come".to_owned(), "Nothing is needed.", None),
        })
    }
}
