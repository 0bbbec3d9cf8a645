//! What the autopilot is doing, for people. Nothing is decided by any of it.

use controller_proto::inspect::{Absence, AutopilotStatus, ChoreStatus, MaintenanceStatus};
use controller_proto::words::{all_of, counted};
use controller_proto::{AutoMove, AutopilotEvent, Chore};
use replica_fsm::{BrokerId, Moment};

use super::Autopilot;
use super::moves::cap;
use super::obstacle::{obstacle_to_balance, obstacle_to_repair};
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::Topic;
use crate::context::Context;
use crate::duties::reassignments::stored_plan::StoredPlan;

impl Autopilot {
    pub(crate) fn status(&self, cx: &Context, plan: &StoredPlan, now: Moment) -> AutopilotStatus {
        let ledger = cx.brokers.ledger();
        let mut absent = cx.absent_brokers();
        absent.sort_unstable();
        absent.dedup();
        let mut status = AutopilotStatus::default();
        status.now_ms = cx.env.session.unix_millis_after(now.since(cx.env.session_began));
        status.repair = self.chore_status(cx, Chore::Repair, self.repair_text(cx, &absent));
        status.balance = self.chore_status(cx, Chore::Balance, self.balance_text(cx, plan, now));
        let absence = |broker| Absence {
            broker,
            since_ms: ledger.absent.get(&broker).copied(),
            lost_at_ms: cx.brokers.given_up_at(&cx.env, broker).filter(|_| status.repair.enabled),
        };
        status.absent = absent.into_iter().map(absence).collect();
        status.maintenance =
            ledger.maintenance.keys().filter_map(|&id| maintenance(cx, id)).collect();
        status.decommissioned = ledger.decommissioned.iter().copied().collect();
        (status.stranded, status.leaderless) = (self.stranded, self.leaderless);
        status.holds_no_records = cx.brokers.hold_no_records(&cx.env);
        status
    }

    /// Who placed the partition, and why it last moved by itself.
    pub(crate) fn placement_text(&self, cx: &Context, key: PartitionKey, topic: &Topic) -> String {
        if !cx.env.capabilities().allows_autopilot {
            return String::new();
        }
        let placed = match (topic.overrides.balanced, topic.is_placed_by_regent(key.index)) {
            (Some(true), _) => "Its topic lets balancing move it, whoever placed it.",
            (Some(false), _) => "Its topic keeps balancing from moving it.",
            (None, true) => "Regent placed it, and balancing may move it.",
            (None, false) => {
                "A person or an earlier release placed it, so balancing leaves it alone."
            }
        };
        match self.moves.last_motive(key) {
            Some(motive) => format!("{placed} Its last automatic move began because {motive}."),
            None => placed.to_owned(),
        }
    }

    /// The partition's move that has yet to start, and how many may wait for one broker at a time.
    pub(crate) fn queued_move(
        &self,
        cx: &Context,
        key: PartitionKey,
    ) -> Option<(&AutoMove, usize)> {
        self.moves.queued(key).map(|queued| (queued, cap(cx, &queued.planned)))
    }

    /// Whether repair could put a replica on `broker`.
    pub(crate) fn would_use(&self, cx: &Context, broker: BrokerId) -> bool {
        self.moves.would_use(cx, broker)
    }

    fn chore_status(&self, cx: &Context, chore: Chore, text: String) -> ChoreStatus {
        let ledger = cx.brokers.ledger();
        let mut status = ChoreStatus::default();
        status.enabled = cx.brokers.is_on(&cx.env, chore);
        status.switched = match chore {
            Chore::Repair => ledger.repair.is_some(),
            Chore::Balance => ledger.balance.is_some(),
        };
        (status.queued, status.in_flight) = self.moves.counts(chore);
        status.text = text;
        let shunned: Vec<_> = self.moves.shunned.iter().copied().collect();
        if status.enabled && !shunned.is_empty() {
            let brokers = all_of(&shunned);
            status.text = format!(
                "{} A copy to {brokers} has failed, so no other goes there until a restart.",
                status.text
            );
        }
        status
    }

    fn repair_text(&self, cx: &Context, absent: &[BrokerId]) -> String {
        let awaited: Vec<_> =
            absent.iter().copied().filter(|&id| !cx.brokers.is_lost(&cx.env, id)).collect();
        let stuck = AutopilotEvent::Stuck { stranded: self.stranded, leaderless: self.leaderless };
        let progress = self.progress(cx, Chore::Repair);
        if let Some(obstacle) = obstacle_to_repair(cx) {
            format!("Repair starts no move, as {obstacle}.")
        } else if self.unrepairable() > 0 {
            let others = progress.map(|it| format!(" It also {it}.")).unwrap_or_default();
            format!("The {stuck}.{others}")
        } else if let Some(progress) = progress {
            format!("Repair {progress}.")
        } else if !awaited.is_empty() {
            format!("Repair waits for {} to come back, or to count as lost.", all_of(&awaited))
        } else {
            "Repair has nothing to do.".to_owned()
        }
    }

    fn balance_text(&self, cx: &Context, plan: &StoredPlan, now: Moment) -> String {
        if let Some(obstacle) = obstacle_to_balance(cx, plan) {
            format!("Balancing starts no move, as {obstacle}.")
        } else if let Some(progress) = self.progress(cx, Chore::Balance) {
            format!("Balancing {progress}.")
        } else if !self.moves.is_idle() {
            "Balancing waits for repair to end.".to_owned()
        } else {
            let wait = self.schedule.balance_at.unwrap_or(now).since(now).as_secs();
            format!("Balancing checks next in {wait} s.")
        }
    }

    fn progress(&self, cx: &Context, chore: Chore) -> Option<String> {
        let (queued, in_flight) = Some(self.moves.counts(chore)).filter(|&it| it != (0, 0))?;
        let shortage = cx.shortage(0, 1).filter(|_| queued > 0);
        let held = shortage.map(|it| format!(", which wait as {it}")).unwrap_or_default();
        Some(format!("has {} under way and {queued} queued{held}", counted(in_flight, "move")))
    }
}

fn maintenance(cx: &Context, broker: BrokerId) -> Option<MaintenanceStatus> {
    let grant = cx.brokers.grant(broker)?;
    let hosted = cx.catalog().hosted_by(broker).filter_map(|key| cx.catalog().get(key));
    let led = hosted.filter(|(topic, it)| !topic.deleting && it.leader() == Some(broker));
    Some(MaintenanceStatus {
        broker,
        until_ms: grant.until_ms,
        until_restart: grant.only_for.is_some(),
        is_up: cx.brokers.node(broker).is_some(),
        leaders: led.count(),
    })
}
