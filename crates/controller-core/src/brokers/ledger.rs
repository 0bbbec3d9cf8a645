//! What `/regent/autopilot` says of brokers: who is missed since when, and who may stop.
//!
//! A grant counts for as long as it is stored. One that has lapsed is removed by a write, so every
//! controller that reads the store counts the same grants.

use std::time::Duration;

use controller_proto::{AutopilotEvent, Chore};
use coord_api::{Op, Version, Znode};
use replica_fsm::{BrokerEpoch, BrokerId, Fitness};
use znodes::{AutopilotZnode, Grant, Key};

use super::{BrokerChange, BrokerManager, Node};
use crate::catalog::Catalog;
use crate::env::Env;
use crate::follow_up::FollowUps;

#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    stored: AutopilotZnode,
    /// Of the znode, if there is one.
    version: Option<Version>,
    /// Whether the znode says more than is believed, as it is older than a restore.
    is_outdated: bool,
    /// Whether the nodes have yet to be brought in line with the grants.
    has_new_grants: bool,
}

impl Ledger {
    pub(super) fn grants(&self, id: BrokerId, epoch: BrokerEpoch) -> bool {
        let grant = self.stored.maintenance.get(&id);
        grant.is_some_and(|grant| grant.only_for.is_none_or(|it| it == epoch))
    }
}

/// What changes it.
impl BrokerManager {
    /// Says whether more than the absences has changed.
    pub(crate) fn handle_ledger(
        &mut self,
        env: &Env,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) -> bool {
        let read = znode.map(|znode| parse(env, znode, out)).unwrap_or_default();
        let was_on = [Chore::Repair, Chore::Balance].map(|chore| (chore, self.is_on(env, chore)));
        let before = std::mem::replace(&mut self.ledger.stored, read);
        self.ledger.version = znode.map(|znode| znode.stat.version);
        self.ledger.is_outdated = znode.is_some_and(|znode| env.predates_restore(znode.stat));
        let after = &self.ledger.stored;
        self.ledger.has_new_grants |= before.maintenance != after.maintenance;
        if env.is_loaded {
            for (chore, was_on) in was_on.into_iter().filter(|&(it, on)| self.is_on(env, it) != on)
            {
                out.note(AutopilotEvent::Switched(chore, !was_on));
            }
            for (&id, grant) in &after.maintenance {
                if !before.maintenance.contains_key(&id) {
                    let left = env.moment_of(grant.until_ms).since(env.now);
                    out.note(AutopilotEvent::MaintenanceBegan(id, left));
                }
            }
            for &id in before.maintenance.keys().filter(|id| !after.maintenance.contains_key(id)) {
                out.note(AutopilotEvent::MaintenanceEnded(id));
            }
        }
        let gist = |it: &AutopilotZnode| (it.repair, it.balance);
        gist(&before) != gist(after)
            || before.maintenance != after.maintenance
            || before.decommissioned != after.decommissioned
    }

    /// Runs after a whole read, which may have brought both the nodes and their grants.
    pub(crate) fn update_maintenance(&mut self, env: &Env, catalog: &Catalog) -> Vec<BrokerChange> {
        if !std::mem::take(&mut self.ledger.has_new_grants) {
            return Vec::new();
        }
        let outdated = self.nodes.iter().filter_map(|(&id, node)| {
            let in_maintenance = self.ledger.grants(id, node.epoch);
            (in_maintenance != node.in_maintenance)
                .then(|| (id, Node { in_maintenance, ..node.clone() }))
        });
        let outdated: Vec<_> = outdated.collect();
        let update = |(id, node)| self.set_node(env, catalog, id, Some(node));
        outdated.into_iter().filter_map(update).collect()
    }
}

/// What others may ask it.
impl BrokerManager {
    pub(crate) fn ledger(&self) -> &AutopilotZnode {
        &self.ledger.stored
    }

    pub(crate) fn is_ledger_stored(&self, wanted: &AutopilotZnode) -> bool {
        *wanted == self.ledger.stored && !self.ledger.is_outdated
    }

    pub(crate) fn put_ledger(&self, wanted: &AutopilotZnode) -> Op {
        Op::put(Key::Autopilot.path(), wanted.encode(), self.ledger.version)
    }

    /// A stored switch overrides the setting.
    pub(crate) fn is_on(&self, env: &Env, chore: Chore) -> bool {
        let (stored, settings) = (self.ledger(), env.settings.autopilot);
        env.capabilities().allows_autopilot
            && match chore {
                Chore::Repair => stored.repair.unwrap_or(settings.repair),
                Chore::Balance => stored.balance.unwrap_or(settings.balance),
            }
    }

    /// The node's permission to stop, whether it is up or down.
    pub(crate) fn grant(&self, id: BrokerId) -> Option<Grant> {
        let grant = *self.ledger().maintenance.get(&id)?;
        self.node(id).is_none_or(|node| self.ledger.grants(id, node.epoch)).then_some(grant)
    }

    pub(crate) fn is_in_maintenance(&self, id: BrokerId) -> bool {
        self.grant(id).is_some()
    }

    /// Whether the controller may give the broker a replica of its own accord.
    pub(crate) fn is_open(&self, id: BrokerId) -> bool {
        let is_fit = self.get(id).is_some_and(|broker| {
            !broker.leaving && !broker.in_maintenance && broker.fitness == Fitness::Sound
        });
        is_fit && !self.drained.contains(&id)
    }

    /// From when on, by the wall clock, an absent broker is not expected back.
    pub(crate) fn given_up_at(&self, env: &Env, id: BrokerId) -> Option<u64> {
        let since = *self.ledger().absent.get(&id).filter(|_| self.node(id).is_none())?;
        let after_delay = after(since, env.settings.autopilot.repair_delay);
        Some(after_delay.max(self.grant(id).map_or(0, |grant| grant.until_ms)))
    }

    /// Whether the broker's replicas are to be made again elsewhere.
    pub(crate) fn is_lost(&self, env: &Env, id: BrokerId) -> bool {
        self.given_up_at(env, id).is_some_and(|at| at <= env.unix_millis())
            && self.is_on(env, Chore::Repair)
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
