//! What the [ledger](super::ledger) allows: which chores are on, which nodes may stop, and which brokers
//! are lost.

use controller_proto::{AutopilotEvent, Chore};
use coord_api::{Op, Znode};
use replica_fsm::{BrokerId, Fitness};
use znodes::{AutopilotZnode, Grant};

use super::ledger::after;
use super::{BrokerChange, BrokerManager, Node};
use crate::catalog::Catalog;
use crate::env::Env;
use crate::follow_up::FollowUps;

/// What changes it.
impl BrokerManager {
    /// Says whether more than the absences has changed.
    pub(crate) fn handle_ledger(
        &mut self,
        env: &Env,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) -> bool {
        let was_on = [Chore::Repair, Chore::Balance].map(|chore| (chore, self.is_on(env, chore)));
        let before = self.ledger.handle_znode(env, znode, out);
        let after = self.ledger.stored();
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

    pub(crate) fn handle_loaded(&mut self) {
        self.ledger.handle_loaded(self.nodes.values().map(|node| node.epoch).min());
    }

    /// Runs after a whole read, which may have brought both the nodes and their grants.
    pub(crate) fn update_maintenance(&mut self, env: &Env, catalog: &Catalog) -> Vec<BrokerChange> {
        if !self.ledger.take_new_grants() {
            return Vec::new();
        }
        let outdated = self.nodes.iter().filter_map(|(&id, node)| {
            let in_maintenance = self.ledger.grants(id, node.incarnation());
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
        self.ledger.stored()
    }

    pub(crate) fn is_ledger_stored(&self, wanted: &AutopilotZnode) -> bool {
        self.ledger.says(wanted)
    }

    pub(crate) fn put_ledger(&self, wanted: &AutopilotZnode) -> Op {
        self.ledger.put(wanted)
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
        self.node(id).is_none_or(|node| self.ledger.grants(id, node.incarnation())).then_some(grant)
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
