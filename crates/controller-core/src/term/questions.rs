//! What a term may be asked about itself. Asking changes nothing.

use controller_proto::inspect::{AutopilotStatus, Concerns, StoreWrites};
use controller_proto::{ClusterStats, RequestError, Ticket};
use replica_fsm::{ControllerEpoch, Moment};

use super::Term;
use crate::brokers::holds::HoldCause;
use crate::catalog::counts::Counts;
use crate::context::Context;
use crate::duties::Duties;
use crate::duties::autopilot::planning::Planning;
use crate::health_view::concerns;
use crate::snapshot::Snapshot;

impl Term {
    /// What there is to ask about, once the term is elected and loaded.
    pub(crate) fn inspect(&self) -> Result<(ControllerEpoch, &Context, &Duties), RequestError> {
        let epoch = self.epoch().ok_or(RequestError::NotController)?;
        if !self.context.env.is_loaded {
            return Err(RequestError::Loading);
        }
        Ok((epoch, &self.context, &self.duties))
    }

    pub(crate) fn stats(&self) -> ClusterStats {
        let Ok((_, cx, duties)) = self.inspect() else {
            return ClusterStats {
                is_controller: self.epoch().is_some(),
                ..ClusterStats::default()
            };
        };
        let Counts { topics_to_delete, partitions, never_led, offline, not_preferred } =
            cx.catalog().counts();
        ClusterStats {
            is_controller: true,
            is_braked: cx.brokers.holds().has(HoldCause::Brake),
            brokers: cx.brokers.registered().len(),
            flapping_brokers: cx.brokers.holds().flapping_brokers(),
            hung_nodes: cx.brokers.hung().count(),
            demoted_brokers: cx.brokers.hung().filter(|(_, hang)| hang.demoted).count(),
            topics: cx.catalog().names().len(),
            topics_to_delete,
            partitions,
            never_led,
            offline,
            not_preferred,
            automatic_moves: duties.autopilot.move_count(),
            unrepairable: duties.autopilot.unrepairable(),
            nodes_in_maintenance: cx.brokers.ledger().maintenance.len(),
        }
    }

    pub(crate) fn autopilot(&self, now: Moment) -> Result<AutopilotStatus, RequestError> {
        let (_, cx, duties) = self.inspect()?;
        Ok(duties.autopilot.status(cx, &duties.reassignments.stored_plan, now))
    }

    pub(crate) fn planning(&self, taken: Option<Ticket>) -> Option<Planning> {
        self.duties.autopilot.planning(&self.context, taken)
    }

    pub(crate) fn preview(&self) -> Result<Planning, RequestError> {
        let (_, cx, duties) = self.inspect()?;
        duties.autopilot.preview(cx)
    }

    /// Of the store it knows only whether that keeps rejecting its own writes.
    pub(crate) fn concerns(&self) -> Result<Concerns, RequestError> {
        let (epoch, cx, _) = self.inspect()?;
        let mut concerns = concerns(cx);
        concerns.controller_epoch = epoch;
        concerns.unreachable = self.channels.unreachable().collect();
        if let Some(why) = self.rounds.lasting_rejection(cx.env.now) {
            concerns.store = StoreWrites::Failing(why.to_owned());
        }
        Ok(concerns)
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_store_half_full(&self) -> bool {
        self.context.space.shortage(50, 0, 0).is_some()
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot, RequestError> {
        let (_, cx, _) = self.inspect()?;
        Ok(Snapshot { context: cx.snapshot(), version: self.channels.version() })
    }
}
