//! The owner of what is known about brokers: registrations, hangs, shutdown and drain marks, and the
//! holds that follow from brokers coming and going.

mod brake;
mod flapping;
mod hangs;
pub(crate) mod holds;
pub(crate) mod ledger;
mod permissions;
mod sessions;
mod throttles;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::time::Duration;

use controller_proto::inspect::Suspect;
use controller_proto::{Event, Hang, NodeInfo, RequestError, Trigger, suspicions};
use coord_api::{Op, SessionId, Version, Znode};
use replica_fsm::{
    Broker, BrokerEpoch, BrokerId, Brokers, Fitness, Member, Moment, TopicPartition,
};
use znodes::{Incarnation, Key, Leaving, Registration};

use self::brake::Brake;
use self::flapping::Flapping;
use self::hangs::Hangs;
use self::holds::{Hold, HoldCause, Holds};
use self::ledger::Ledger;
use self::sessions::Sessions;
use self::throttles::Throttles;
use crate::catalog::Catalog;
use crate::catalog::topic::Partition;
use crate::env::Env;
use crate::follow_up::FollowUps;
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct BrokerManager {
    nodes: BTreeMap<BrokerId, Node>,
    /// The nodes that can hold replicas, as elections see them.
    brokers: Brokers,
    /// How many of those hold records.
    record_holders: usize,
    sessions: Sessions,
    hangs: Hangs,
    leaving: BTreeMap<BrokerId, LeavingMark>,
    drained: BTreeSet<BrokerId>,
    ledger: Ledger,
    holds: Holds,
    brake: Brake,
    flapping: Flapping,
    throttles: Throttles,
    /// The nodes that have registered in this term, since the store was restored.
    back_since_restore: BTreeSet<BrokerId>,
}

/// A registered node. It is a broker if its registration says that it holds replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) epoch: BrokerEpoch,
    pub(crate) registration: Registration,
    /// Whether it is in a controlled shutdown.
    pub(crate) leaving: bool,
    pub(crate) hang: Option<Hang>,
    /// Whether it has permission to stop.
    pub(crate) in_maintenance: bool,
}

impl Node {
    pub(crate) fn incarnation(&self) -> Incarnation {
        self.registration.incarnation(self.epoch)
    }

    pub(crate) fn info(&self, id: BrokerId) -> NodeInfo {
        let mut info = NodeInfo::new(id, self.epoch, self.registration.endpoint.clone());
        info.rack.clone_from(&self.registration.rack);
        info.addresses.clone_from(&self.registration.addresses);
        info.holds_replicas = self.registration.holds_replicas;
        info.is_candidate = self.registration.is_candidate;
        info.leaving = self.leaving;
        info.probes = self.registration.probes;
        info.hang.clone_from(&self.hang);
        info
    }
}

/// Why a node's registration is to be ended ahead of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Eviction {
    /// It refuses connections.
    Vanished,
    /// It is demoted, and has taken no order for a session timeout.
    OutOfReach,
}

/// The znode that records a controlled shutdown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeavingMark {
    /// The registration that asked for it. `None` if the znode is unreadable.
    pub(crate) epoch: Option<BrokerEpoch>,
    pub(crate) version: Version,
}

/// How a node has changed. One that has restarted has both gone and come.
#[derive(Clone, Debug)]
pub(crate) struct BrokerChange {
    pub(crate) id: BrokerId,
    pub(crate) has_gone: bool,
    pub(crate) has_come: bool,
    /// The same in the words of a summary. Empty for a node that holds no replicas.
    pub(crate) triggers: Vec<Trigger>,
}

/// What changes it.
impl BrokerManager {
    /// Takes in `/brokers/ids/<id>`. No znode means that the broker has died.
    pub(crate) fn handle_registration(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        id: BrokerId,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) -> Option<BrokerChange> {
        let node = znode.and_then(|znode| self.parse_node(id, znode, out));
        self.set_node(env, catalog, id, node)
    }

    pub(crate) fn handle_leaving_mark(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        id: BrokerId,
        znode: Option<&Znode>,
    ) -> Option<BrokerChange> {
        self.leaving.remove(&id);
        if let Some(znode) = znode {
            let epoch = Leaving::parse(&znode.data).ok().map(|mark| mark.broker_epoch);
            self.leaving.insert(id, LeavingMark { epoch, version: znode.stat.version });
        }
        let node = self.nodes.get(&id)?;
        let node = Node { leaving: self.is_leaving(id, node.epoch), ..node.clone() };
        self.set_node(env, catalog, id, Some(node))
    }

    /// Says whether a node's throttle may have changed.
    pub(crate) fn handle_copy_rates(&mut self, znode: Option<&Znode>, out: &mut FollowUps) -> bool {
        self.throttles.handle_znode(znode, out)
    }

    /// Says whether a node's throttle may have changed. Brokers that keep their own are told none.
    pub(crate) fn set_plan_throttle(&mut self, env: &Env, rate: Option<NonZeroU64>) -> bool {
        self.throttles.set_plan_rate(rate.filter(|_| !env.capabilities().applies_settings))
    }

    /// Says whether a node's throttle may have changed.
    pub(crate) fn set_autopilot_throttle(&mut self, rate: Option<NonZeroU64>) -> bool {
        self.throttles.set_autopilot_rate(rate)
    }

    pub(crate) fn handle_session(
        &mut self,
        id: BrokerId,
        session: SessionId,
        znode: Option<&Znode>,
    ) {
        self.sessions.handle_znode(id, session, znode);
    }

    pub(crate) fn handle_suspicion(&mut self, key: Key, znode: Option<&Znode>) {
        self.hangs.handle_znode(key, znode);
    }

    /// Runs after a whole read, so that suspicions which came together are counted together.
    pub(crate) fn update_hangs(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        out: &mut FollowUps,
    ) -> Vec<BrokerChange> {
        let node = |id| self.nodes.get(&id).map(|node| (node.epoch, &node.registration));
        let Some(counted) = self.hangs.recount(node) else { return Vec::new() };
        let differing =
            self.nodes.iter().filter(|(id, node)| node.hang.as_ref() != counted.get(id));
        let differing: Vec<_> = differing.map(|(&id, node)| (id, node.clone())).collect();
        let mut changes = Vec::new();
        for (id, node) in differing {
            let hang = counted.get(&id).cloned();
            let gist = |hang: &Hang| (hang.symptom, hang.demoted);
            if env.is_loaded && hang.as_ref().map(gist) != node.hang.as_ref().map(gist) {
                out.report(hang.clone().map_or(Event::Recovered(id), |it| Event::Hung(id, it)));
            }
            changes.extend(self.set_node(env, catalog, id, Some(Node { hang, ..node })));
        }
        changes
    }

    pub(crate) fn handle_drain_mark(&mut self, id: BrokerId, znode: Option<&Znode>) {
        if znode.is_some() {
            self.drained.insert(id);
        } else {
            self.drained.remove(&id);
        }
    }

    /// Starts the holds that a node's new registration calls for.
    pub(crate) fn handle_arrival(&mut self, env: &Env, id: BrokerId, out: &mut FollowUps) {
        let Some(node) = self.nodes.get(&id) else { return };
        // An empty disk that is back first would win alone, and the others would truncate to it.
        if node.registration.intact_since.is_none() {
            self.holds.hold_unclean_elections(env, HoldCause::Emptied(id));
        }
        if let Some(until) = self.flapping.ends(id).filter(|&until| until > env.now) {
            self.holds.extend(HoldCause::Flapping(id), until);
            out.report(Event::Flapping { broker: id, hold: until.since(env.now) });
        }
        // One arrival suggests that more nodes are starting, with more of what the store forgot. A
        // registration that the restore brought back may be of a process that is long gone, so it
        // does not use up the node's one wait.
        if let Some(restored_at) = env.restored_at
            && (node.epoch.0 < restored_at.0 || self.back_since_restore.insert(id))
        {
            self.holds.extend(HoldCause::Reclaims, env.now + env.session.timeout);
        }
    }

    /// In a cold start the first broker up may be the stalest, and the others a moment behind.
    pub(crate) fn hold_for_absent(&mut self, env: &Env, absent: &[BrokerId], out: &mut FollowUps) {
        if !absent.is_empty() {
            self.holds.hold_unclean_elections(env, HoldCause::NewTerm);
        }
        // The store does not say when they went, so a failover puts the brake on anew.
        for &id in absent {
            self.brake.count_departure(id, env.now);
        }
        self.check_brake(env, out);
    }

    /// Runs after a whole read. Gives the brokers whose lingering sessions have ended, or `None` if
    /// no node and no session has changed.
    pub(crate) fn update_lingering(&mut self, now: Moment) -> Option<Vec<BrokerId>> {
        let ended = self.sessions.update_lingering(|it| is_registered(&self.nodes, it))?;
        for &id in ended.iter().filter(|id| !self.nodes.contains_key(id)) {
            self.brake.session_ended(id, now);
        }
        Some(ended)
    }

    /// Runs after a whole read, so that brokers which went together are counted together, and
    /// before anything is planned from it.
    pub(crate) fn check_brake(&mut self, env: &Env, out: &mut FollowUps) {
        if let Some(event) = self.brake.check(env, &self.brokers, &self.sessions, &mut self.holds) {
            out.report(event);
        }
    }

    pub(crate) fn end_holds(&mut self, now: Moment) -> Vec<HoldCause> {
        self.holds.take_ended(now)
    }

    fn parse_node(&self, id: BrokerId, znode: &Znode, out: &mut FollowUps) -> Option<Node> {
        let known = |epoch| self.nodes.get(&id).filter(|known| known.epoch == epoch);
        if znode.stat.owner.is_none() {
            out.warn(format!("ignoring {}: no session owns it", znode.path));
            return None;
        }
        match Registration::parse(&znode.data) {
            Ok(registration) => {
                let epoch = registration.epoch(znode.stat);
                let hang = known(epoch).and_then(|known| known.hang.clone());
                let (leaving, in_maintenance) = (
                    self.is_leaving(id, epoch),
                    self.ledger.grants(id, registration.incarnation(epoch)),
                );
                Some(Node { epoch, registration, leaving, hang, in_maintenance })
            }
            Err(cause) => {
                out.warn(format!("ignoring what {} holds: {cause}", znode.path));
                known(BrokerEpoch(znode.stat.created.0)).cloned()
            }
        }
    }

    fn set_node(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        id: BrokerId,
        node: Option<Node>,
    ) -> Option<BrokerChange> {
        if self.nodes.get(&id) == node.as_ref() {
            return None;
        }
        let old_epoch = self.nodes.remove(&id).map(|node| node.epoch);
        let new_epoch = node.as_ref().map(|node| node.epoch);
        let before = self.brokers.remove(&id);
        self.record_holders -= usize::from(before.is_some_and(|it| it.reports_logs));
        if let Some(node) = node {
            if let Some(mut broker) = node.registration.broker(node.epoch) {
                (broker.leaving, broker.in_maintenance) = (node.leaving, node.in_maintenance);
                self.record_holders += usize::from(broker.reports_logs);
                broker.fitness = match node.hang {
                    None => Fitness::Sound,
                    Some(Hang { demoted: false, .. }) => Fitness::Hung,
                    Some(Hang { demoted: true, .. }) => Fitness::Demoted,
                };
                self.brokers.insert(id, broker);
            }
            self.nodes.insert(id, node);
        }
        self.sessions.node_changed();
        self.hangs.node_changed();
        Some(BrokerChange {
            id,
            has_gone: old_epoch.is_some() && old_epoch != new_epoch,
            has_come: new_epoch.is_some() && old_epoch != new_epoch,
            triggers: self.count_change(env, catalog, id, before),
        })
    }

    /// A standby counts comings and goings too, and so takes over knowing of them.
    fn count_change(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        id: BrokerId,
        before: Option<Broker>,
    ) -> Vec<Trigger> {
        let after = self.brokers.get(&id).copied();
        let is_same = before.map(|it| it.epoch) == after.map(|it| it.epoch);
        let mut triggers = Vec::new();
        if let Some(gone) = before.filter(|_| !is_same) {
            if !gone.leaving {
                self.brake.count_departure(id, env.now);
            }
            self.holds.lift(HoldCause::Flapping(id));
            self.flapping.count_departure(id, env.now, catalog);
            triggers.push(Trigger::Went(id));
        }
        match after {
            Some(_) if !is_same => {
                self.flapping.count_return(id, env.now + env.settings.flap_hold);
                triggers.push(Trigger::Came(id));
            }
            Some(Broker { leaving: true, .. }) => triggers.push(Trigger::Leaving(id)),
            Some(Broker { fitness: Fitness::Demoted, .. }) => triggers.push(Trigger::Demoted(id)),
            _ => {}
        }
        triggers
    }
}

/// What others may ask it.
impl BrokerManager {
    pub(crate) fn node(&self, id: BrokerId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub(crate) fn nodes(&self) -> &BTreeMap<BrokerId, Node> {
        &self.nodes
    }

    /// The registered nodes that can hold replicas.
    pub(crate) fn registered(&self) -> &Brokers {
        &self.brokers
    }

    pub(crate) fn get(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id)
    }

    /// Whether the broker may be given work.
    pub(crate) fn is_live(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| !broker.leaving)
    }

    pub(crate) fn is_registered(&self, member: Member) -> bool {
        is_registered(&self.nodes, member)
    }

    /// Whether the process that was last elected to lead the partition is still registered.
    pub(crate) fn is_led(&self, partition: &Partition) -> bool {
        let leader = partition.state().and_then(|state| state.member(state.leader?));
        leader.is_some_and(|leader| self.is_registered(leader))
    }

    /// The replicas that an unclean election would choose from.
    pub(crate) fn live_replicas(&self, partition: &Partition) -> Vec<BrokerId> {
        let failed = partition.failed();
        let replicas = partition.assignment.replicas().iter().copied();
        replicas.filter(|id| self.is_live(*id) && !failed.contains(id)).collect()
    }

    /// Brokers that hold records and brokers that hold none refuse to join each other.
    pub(crate) fn hold_records(&self) -> bool {
        self.record_holders > 0
    }

    /// Whether no registered node is of release 0.1.0.
    pub(crate) fn are_all_upgraded(&self) -> bool {
        self.nodes.values().all(|node| node.registration.reads_deltas)
    }

    /// Whether the brokers are known to hold no records. With none registered, that is not known.
    pub(crate) fn hold_no_records(&self, env: &Env) -> bool {
        env.capabilities().reports_logs && !self.brokers.is_empty() && !self.hold_records()
    }

    pub(crate) fn is_flapping(&self, id: BrokerId) -> bool {
        self.holds.has(HoldCause::Flapping(id))
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.holds
    }

    /// What keeps the controller from starting a move, of replicas or of leadership, by itself.
    pub(crate) fn move_hold(&self) -> Option<Hold> {
        self.holds.get(HoldCause::Brake)
    }

    pub(crate) fn session_keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.sessions.keys()
    }

    pub(crate) fn suspicion_keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.hangs.keys()
    }

    /// The registered nodes that seem to hang.
    pub(crate) fn hung(&self) -> impl Iterator<Item = (BrokerId, &Hang)> {
        let suspects = self.hangs.suspects().filter_map(|id| self.nodes.get_key_value(&id));
        suspects.filter_map(|(&id, node)| Some((id, node.hang.as_ref()?)))
    }

    pub(crate) fn hang(&self, id: BrokerId) -> Option<&Hang> {
        self.nodes.get(&id)?.hang.as_ref()
    }

    /// The registered nodes that one other alone gets no answer from.
    pub(crate) fn suspects(&self) -> Vec<Suspect> {
        let current = self.hangs.votes().filter(|vote| {
            self.is_registered(vote.suspect) && self.nodes.contains_key(&vote.suspicion.observer)
        });
        suspicions::unconfirmed(current, |id| self.hang(id).is_some())
    }

    /// Registrations that are gone, though their sessions are not.
    pub(crate) fn lingering(&self) -> &[Member] {
        self.sessions.lingering()
    }

    /// Whether the broker is gone ahead of its session, and so may be alive after all.
    pub(crate) fn is_only_suspected(&self, id: BrokerId) -> bool {
        self.sessions.is_only_suspected(id, &self.brokers)
    }

    pub(crate) fn leaving_marks(&self) -> &BTreeMap<BrokerId, LeavingMark> {
        &self.leaving
    }

    /// Whether the broker's last registration ended in a controlled shutdown, or is about to.
    pub(crate) fn has_left(&self, member: Member) -> bool {
        self.leaving.get(&member.id).is_some_and(|mark| mark.epoch >= Some(member.epoch))
    }

    /// The registered nodes as brokers are told of them, by rising id.
    pub(crate) fn infos(&self) -> impl Iterator<Item = NodeInfo> + '_ {
        self.nodes.iter().map(|(&id, node)| {
            let mut info = node.info(id);
            info.copy_rates = self.throttles.in_force(id);
            info
        })
    }

    pub(crate) fn throttles(&self) -> &Throttles {
        &self.throttles
    }

    /// The brokers that are given no replica until they are let back in.
    pub(crate) fn drained(&self) -> &BTreeSet<BrokerId> {
        &self.drained
    }

    pub(crate) fn check_not_drained(
        &self,
        partition: &TopicPartition,
        brokers: &[BrokerId],
    ) -> Result<(), RequestError> {
        match brokers.iter().find(|id| self.drained.contains(id)) {
            Some(&broker) => {
                Err(RequestError::BrokerDrained { partition: partition.clone(), broker })
            }
            None => Ok(()),
        }
    }

    /// Requires brokers that may be given a replica of `partition` now.
    pub(crate) fn check_live(
        &self,
        partition: &TopicPartition,
        brokers: &[BrokerId],
    ) -> Result<(), RequestError> {
        self.check_not_drained(partition, brokers)?;
        match brokers.iter().find(|&&id| !self.is_live(id)) {
            Some(&broker) => {
                Err(RequestError::BrokerNotLive { partition: partition.clone(), broker })
            }
            None => Ok(()),
        }
    }

    /// Ends the registrations of nodes, each given with how long the term has known it. Says whether it
    /// has planned any. Each is tried once, as a crashed node's session runs out anyway.
    pub(crate) fn plan_evictions(
        &self,
        env: &Env,
        due: &[(BrokerId, Eviction, Duration)],
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> bool {
        let mut has_planned = false;
        for &(id, why, known_for) in due {
            if let Some(suspect) = self.sessions.suspect(id, |it| self.is_registered(it))
                && !suspect.is_spared(known_for, env.session.timeout)
            {
                out.report(match why {
                    Eviction::Vanished => Event::Suspected(id),
                    Eviction::OutOfReach => Event::OutOfReach(id),
                });
                plan.write(suspect.eviction().into(), None);
                // Its suspicions would count again once those against it are withdrawn.
                for vote in self.hangs.cast_by(id) {
                    plan.write(vec![Op::DeleteTree { path: vote.path() }], None);
                }
                has_planned = true;
            }
        }
        has_planned
    }

    fn is_leaving(&self, id: BrokerId, epoch: BrokerEpoch) -> bool {
        self.leaving.get(&id).is_some_and(|mark| mark.epoch == Some(epoch))
    }
}

fn is_registered(nodes: &BTreeMap<BrokerId, Node>, member: Member) -> bool {
    nodes.get(&member.id).is_some_and(|node| node.epoch == member.epoch)
}
