//! Topic deletion.
//!
//! A marker asks for it. The topic's znode then records that it has begun, since from the first
//! deleted replica on there is no way back. The znodes go once every replica has, so a deletion
//! waits for a dead broker, unless that is not expected back. A tombstone then tells it to remove
//! its replicas if it does return.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use coord_api::{Op, Stat, Version, Znode};
use replica_fsm::{ReplicaState, TopicId, TopicName};
use znodes::{DELETED_MARK, Key};

use crate::brokers::BrokerManager;
use crate::catalog::Catalog;
use crate::catalog::keys::TopicKey;
use crate::catalog::topic::{Replica, Topic};
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::packing::SPARE_BYTES;
use crate::rounds::plan::RoundPlan;
use crate::rounds::stale::StaleZnodes;

#[derive(Clone, Debug, Default)]
pub(crate) struct Deletions {
    /// Markers below `/admin/delete_topics` that have not been acted on yet.
    markers: BTreeMap<TopicName, Stat>,
    /// Topics whose last replica may be gone.
    to_check: BTreeSet<TopicKey>,
    /// The topics below `/regent/deleted`. After a restore, brokers may hold replicas that the store
    /// does not know of. Those must not bring a deleted topic back.
    tombstones: BTreeMap<TopicId, Tombstone>,
    /// Topics that were removed by hand, until their tombstones are stored.
    tombstones_due: BTreeSet<TopicId>,
}

#[derive(Clone, Copy, Debug)]
struct Tombstone {
    version: Version,
    /// Whether it has brokers remove what they hold of the topic.
    is_marked: bool,
}

/// The replicas that a topic's deletion waits for. It waits for a dead broker only if that is still
/// assigned the replica and is neither drained nor lost, as otherwise it may have been retired for good.
pub(crate) fn awaited_replicas<'a>(
    env: &'a Env,
    brokers: &'a BrokerManager,
    topic: &'a Topic,
) -> impl Iterator<Item = &'a Replica> {
    let may_return = move |id| {
        !(brokers.drained().contains(&id)
            || brokers.is_lost(env, id)
            || env.settings.non_brokers.contains(&id))
    };
    topic.partitions.iter().flat_map(move |partition| {
        partition.replicas.iter().filter(move |replica| match replica.state {
            ReplicaState::DeletionSuccessful => false,
            ReplicaState::DeletionIneligible => {
                partition.stored.is_some()
                    && partition.assignment.contains(replica.id)
                    && may_return(replica.id)
            }
            _ => true,
        })
    })
}

impl Deletions {
    pub(crate) fn markers(&self) -> impl Iterator<Item = &TopicName> {
        self.markers.keys()
    }

    pub(crate) fn has_marker(&self, name: &TopicName) -> bool {
        self.markers.contains_key(name)
    }

    pub(crate) fn has_tombstone(&self, id: TopicId) -> bool {
        self.tombstones.contains_key(&id) || self.tombstones_due.contains(&id)
    }

    pub(super) fn marker_after(&self, name: Option<&TopicName>) -> Option<TopicName> {
        let mut later =
            self.markers.range::<TopicName, _>((name.map_or(Unbounded, Excluded), Unbounded));
        later.next().map(|(name, _)| name.clone())
    }

    pub(super) fn handle_marker(
        &mut self,
        name: TopicName,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let Some(znode) = znode else { return self.forget_marker(&name) };
        // The topic may be newer than our copy, and its notice still on the way.
        if self.markers.insert(name.clone(), znode.stat).is_none() {
            out.push(FollowUp::Reread(Key::Topic(name)));
        }
    }

    pub(super) fn forget_marker(&mut self, name: &TopicName) {
        self.markers.remove(name);
    }

    pub(super) fn handle_tombstone(&mut self, id: TopicId, znode: Option<&Znode>) {
        let Some(Znode { data, stat, .. }) = znode else { return };
        let is_marked = data == DELETED_MARK;
        self.tombstones.insert(id, Tombstone { version: stat.version, is_marked });
        self.tombstones_due.remove(&id);
    }

    pub(super) fn handle_removal_by_hand(&mut self, env: &Env, id: TopicId, out: &mut FollowUps) {
        if env.restored_at.is_some() && !self.tombstones.contains_key(&id) {
            self.tombstones_due.insert(id);
            out.push(FollowUp::Replan);
        }
    }

    pub(super) fn check(&mut self, topic: TopicKey) {
        self.to_check.insert(topic);
    }

    /// Plans the next write for one marker. `unreadable` is the version of the topic's znode, if that
    /// is unreadable. Gives a topic whose deletion is to begin without a write.
    pub(super) fn plan_marker(
        &mut self,
        env: &Env,
        catalog: &Catalog,
        name: &TopicName,
        unreadable: Option<Version>,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> Option<TopicKey> {
        let marker = *self.markers.get(name)?;
        let why_not = match (catalog.named(name), unreadable) {
            (Some((_, topic)), _) if topic.deleting => {
                self.forget_marker(name);
                return None;
            }
            _ if !env.settings.delete_topics => "delete.topic.enable is off",
            (Some((_, topic)), _) if marker.modified < topic.created => {
                "it is older than the topic"
            }
            (Some((key, topic)), _) => return self.plan_beginning(env, key, topic, plan),
            (None, Some(version)) => {
                erase(plan, name, version);
                return None;
            }
            (None, None) => "there is no such topic",
        };
        let path = Key::DeleteTopic(name.clone()).path();
        out.warn(format!("removing {path}: {why_not}"));
        plan.reserve(name);
        plan.write(vec![Op::check(path.clone(), marker.version), Op::DeleteTree { path }], None);
        None
    }

    /// Removes the znodes of topics whose last replica is gone, and stores the tombstones that are due.
    pub(super) fn plan_removals(
        &mut self,
        env: &Env,
        brokers: &BrokerManager,
        catalog: &Catalog,
        stale: &StaleZnodes,
        plan: &mut RoundPlan,
    ) {
        self.to_check.retain(|&key| {
            let is_empty = |topic: &&Topic| {
                topic.deleting && awaited_replicas(env, brokers, topic).next().is_none()
            };
            let Some(topic) = catalog.topic(key).filter(is_empty) else { return false };
            if !plan.take_turn() {
                return true;
            }
            let (tombstone, known) = (Key::Deleted(topic.id), self.tombstones.get(&topic.id));
            if known.is_some_and(|it| it.is_marked) || !leaves_replicas(env, topic) {
                erase(plan, &topic.name, topic.version);
            } else if !stale.contains(&tombstone) {
                let version = known.map(|it| it.version);
                plan.write(vec![Op::put(tombstone.path(), DELETED_MARK, version)], None);
            }
            // It stays listed until the topic has left the catalog, in case the write fails.
            true
        });
        for key in self.tombstones_due.iter().map(|&id| Key::Deleted(id)) {
            if !stale.contains(&key) && plan.take_turn() {
                plan.write(vec![Op::create(key.path(), "")], None);
            }
        }
    }

    fn plan_beginning(
        &self,
        env: &Env,
        key: TopicKey,
        topic: &Topic,
        plan: &mut RoundPlan,
    ) -> Option<TopicKey> {
        let rewrite =
            || [Op::create(Key::Topic(topic.name.clone()).path(), topic.znode().encode())];
        if topic.is_restored(env.capabilities()) && !self.tombstones.contains_key(&topic.id) {
            plan.write(vec![Op::create(Key::Deleted(topic.id).path(), "")], None);
        } else if topic.frozen && !plan.fits(&rewrite(), SPARE_BYTES) {
            // A znode that is too large to rewrite leaves the marker as the only record.
            return Some(key);
        } else {
            plan.reserve(&topic.name);
            plan.rewrite(key, topic).deleting = true;
        }
        None
    }
}

/// Whether a broker that reads tombstones may still hold some of the topic.
fn leaves_replicas(env: &Env, topic: &Topic) -> bool {
    let started = topic.partitions.iter().filter(|partition| partition.stored.is_some());
    let mut replicas = started.flat_map(|partition| &partition.replicas);
    env.capabilities().reports_logs
        && replicas.any(|replica| replica.state != ReplicaState::DeletionSuccessful)
}

fn erase(plan: &mut RoundPlan, name: &TopicName, version: Version) {
    let keys = [Key::Topic, Key::TopicConfig, Key::DeleteTopic].map(|key| key(name.clone()));
    let unchanged = Op::check(keys[0].path(), version);
    let deletes = keys.map(|key| Op::DeleteTree { path: key.path() });
    plan.reserve(name);
    plan.write([unchanged].into_iter().chain(deletes).collect(), None);
}
