//! The replication throttle that each node is told: from the brokers' settings, and from a plan.

use std::num::NonZeroU64;

use controller_proto::CopyRates;
use coord_api::{Op, Version, Znode};
use replica_fsm::BrokerId;
use znodes::{CopyRatesZnode, Key};

use crate::follow_up::FollowUps;

#[derive(Clone, Debug, Default)]
pub(crate) struct Throttles {
    stored: CopyRatesZnode,
    /// Of the znode, if there is one.
    version: Option<Version>,
    /// The active plan's. It is stored with the plan alone, so that it cannot outlast it.
    of_plan: Option<NonZeroU64>,
    /// In force while there are automatic moves, unless a plan has its own.
    of_autopilot: Option<NonZeroU64>,
}

impl Throttles {
    /// Says whether a rate may have changed.
    pub(super) fn handle_znode(&mut self, znode: Option<&Znode>, out: &mut FollowUps) -> bool {
        self.version = znode.map(|znode| znode.stat.version);
        let read = znode.and_then(|Znode { path, data, .. }| {
            let warn = |cause| {
                out.warn(format!("ignoring {path}: {cause}; set the brokers' throttles again"));
            };
            CopyRatesZnode::parse(data).map_err(warn).ok()
        });
        std::mem::replace(&mut self.stored, read.unwrap_or_default()) != self.stored
    }

    /// Says whether a rate may have changed.
    pub(super) fn set_plan_rate(&mut self, rate: Option<NonZeroU64>) -> bool {
        std::mem::replace(&mut self.of_plan, rate) != rate
    }

    /// Says whether a rate may have changed.
    pub(super) fn set_autopilot_rate(&mut self, rate: Option<NonZeroU64>) -> bool {
        std::mem::replace(&mut self.of_autopilot, rate) != rate
    }

    /// A node's own setting overrides the default. Of that and the plan's, the lower applies.
    pub(super) fn in_force(&self, id: BrokerId) -> CopyRates {
        let (own, default) = (self.stored.get(Some(id)), self.stored.get(None));
        let of_moves = self.of_plan.or(self.of_autopilot).map(u64::from);
        let lower = |set: Option<u64>| set.into_iter().chain(of_moves).min();
        CopyRates {
            leader: lower(own.leader.or(default.leader)),
            follower: lower(own.follower.or(default.follower)),
        }
    }

    pub(crate) fn stored(&self) -> &CopyRatesZnode {
        &self.stored
    }

    pub(crate) fn put(&self, znode: &CopyRatesZnode) -> Op {
        Op::put(Key::CopyRates.path(), znode.encode(), self.version)
    }
}
