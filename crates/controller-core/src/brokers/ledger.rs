//! The controller's copy of `/regent/autopilot`: the switches, who is missed since when, and who may stop.
//!
//! A grant counts for as long as it is stored. One that has lapsed is removed by a write, so every
//! controller that reads the store counts the same grants.

use std::time::Duration;

use coord_api::{Op, Revision, Stat, Znode};
use replica_fsm::{BrokerEpoch, BrokerId};
use znodes::{AutopilotZnode, Incarnation, Key};

use crate::env::Env;
use crate::follow_up::FollowUps;

#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    stored: AutopilotZnode,
    /// Of the znode, if there is one.
    stat: Option<Stat>,
    /// Absences that were written by then are from before all nodes were down.
    stale_until: Option<Revision>,
    /// Whether the znode says more than is believed.
    is_outdated: bool,
    /// Whether the nodes have yet to be brought in line with the grants.
    has_new_grants: bool,
}

impl Ledger {
    /// Gives what it said before.
    pub(super) fn handle_znode(
        &mut self,
        env: &Env,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) -> AutopilotZnode {
        let read = znode.map(|znode| parse(env, znode, out)).unwrap_or_default();
        self.stat = znode.map(|znode| znode.stat);
        self.is_outdated = znode.is_some_and(|znode| env.predates_restore(znode.stat));
        self.has_new_grants |= read.maintenance != self.stored.maintenance;
        let before = std::mem::replace(&mut self.stored, read);
        self.drop_stale_absences();
        before
    }

    /// If no node has been registered since before the last write, the whole cluster has been down. Its
    /// brokers are then still starting, and each gets the whole delay again.
    pub(super) fn handle_loaded(&mut self, oldest: Option<BrokerEpoch>) {
        let written = self.stat.map(|stat| stat.modified);
        self.stale_until = written.filter(|at| oldest.is_some_and(|epoch| epoch.0 > at.0));
        self.drop_stale_absences();
    }

    fn drop_stale_absences(&mut self) {
        if self.stat.is_some_and(|stat| Some(stat.modified) == self.stale_until) {
            self.is_outdated |= !std::mem::take(&mut self.stored.absent).is_empty();
        }
    }

    pub(super) fn take_new_grants(&mut self) -> bool {
        std::mem::take(&mut self.has_new_grants)
    }

    pub(super) fn stored(&self) -> &AutopilotZnode {
        &self.stored
    }

    pub(super) fn says(&self, wanted: &AutopilotZnode) -> bool {
        *wanted == self.stored && !self.is_outdated
    }

    pub(super) fn put(&self, wanted: &AutopilotZnode) -> Op {
        Op::put(Key::Autopilot.path(), wanted.encode(), self.stat.map(|stat| stat.version))
    }

    pub(super) fn grants(&self, id: BrokerId, process: Incarnation) -> bool {
        let grant = self.stored.maintenance.get(&id);
        grant.is_some_and(|grant| grant.only_for.is_none_or(|it| it == process))
    }
}

fn parse(env: &Env, znode: &Znode, out: &mut FollowUps) -> AutopilotZnode {
    match AutopilotZnode::parse(&znode.data) {
        // Whoever was missed when the backup was taken gets the whole delay again.
        Ok(mut read) if env.predates_restore(znode.stat) => {
            read.absent.clear();
            read.maintenance.clear();
            read
        }
        Ok(read) => read,
        Err(cause) => {
            out.warn(format!(
                "{} is unreadable, so repair and balancing are off and no node is in maintenance: \
                 {cause}; run `regent autopilot reset`",
                znode.path
            ));
            let mut cautious = AutopilotZnode::default();
            (cautious.repair, cautious.balance) = (Some(false), Some(false));
            cautious
        }
    }
}

/// `span` after a time by the wall clock.
pub(crate) fn after(unix_millis: u64, span: Duration) -> u64 {
    unix_millis.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX))
}
