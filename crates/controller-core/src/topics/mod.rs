//! The owner of the topics: it takes in new and edited topic znodes, and rewrites them.

pub(crate) mod configs;
pub(crate) mod deletion;
mod deltas;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::{Event, RequestError, TopicInfo, TopicRef};
use coord_api::{Op, Stat, Version, Znode};
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, LeaderEpoch, ReplicaState, TopicId, TopicName,
    TopicPartition,
};
use znodes::{DeltaNumber, Key, StateZnode, TopicZnode};

use self::configs::TopicConfigs;
use self::deletion::Deletions;
use crate::brokers::BrokerManager;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::catalog::topic::{Partition, Topic};
use crate::catalog::{Catalog, PartitionsMut};
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::packing::SPARE_BYTES;
use crate::rounds::plan::RoundPlan;
use crate::rounds::stale::StaleZnodes;
use crate::shared::Shared;

/// Where a partition begins that a restored store has no state for. It then rises above every log's
/// epoch.
pub(crate) const FIRST_RESTORED_EPOCH: LeaderEpoch = LeaderEpoch(LeaderEpoch::LEAP.cast_signed());

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicManager {
    catalog: Catalog,
    configs: TopicConfigs,
    deletions: Deletions,
    /// Topics that are not served, as their znodes cannot be used.
    unreadable: BTreeMap<TopicName, Version>,
    /// These enter the catalog only once their id is stored, so that no broker ever hears of another.
    without_id: BTreeMap<TopicName, (TopicZnode, Stat)>,
    /// Topics whose znodes differ from the catalog.
    rewrites: BTreeSet<TopicKey>,
    /// Whether one of those has had to yield to the last round's moves.
    has_postponed: bool,
    /// Partitions of which the store names a retiring copy that has been deleted.
    retired: BTreeSet<PartitionKey>,
    /// Deltas that have been read. A standby keeps them here, so that its catalog follows the znodes alone.
    unapplied: BTreeMap<(TopicName, DeltaNumber), (Vec<u8>, Stat)>,
    /// The latest topic whose deltas have been taken in.
    last_served: TopicKey,
}

/// What changes it.
impl TopicManager {
    /// For the partition state machine, which keeps each partition's state there.
    pub(crate) fn partitions_mut(&mut self) -> PartitionsMut<'_> {
        PartitionsMut(&mut self.catalog)
    }

    /// Settings take effect as soon as their znode changes.
    pub(crate) fn handle_config(
        &mut self,
        env: &Env,
        name: &TopicName,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        self.configs.handle_znode(env, name, znode, out);
        let (overrides, log) = (self.configs.overrides(name), self.configs.log_settings(name));
        if let Some((key, _)) = self.catalog.named(name)
            && let Some(topic) = self.catalog.topic_mut(key)
            && (topic.overrides != overrides || topic.log != log)
        {
            (topic.overrides, topic.log) = (overrides, log);
            out.push(FollowUp::ReconcileTopic(key));
            for partition in topic.keys(key) {
                out.push(FollowUp::Announce(partition));
            }
        }
    }

    pub(crate) fn handle_deletion_marker(
        &mut self,
        name: TopicName,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        self.deletions.handle_marker(name, znode, out);
    }

    pub(crate) fn handle_tombstone(&mut self, id: TopicId, znode: Option<&Znode>) {
        self.deletions.handle_tombstone(id, znode);
    }

    /// A broker has been drained or lost, and the deletions that waited for it may end.
    pub(crate) fn check_all_deletions(&mut self) {
        for (key, _) in self.catalog.deleting() {
            self.deletions.check(key);
        }
    }

    /// Takes in `/brokers/topics/<name>`.
    pub(crate) fn handle_topic(
        &mut self,
        env: &Env,
        name: &TopicName,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let was_unreadable = self.unreadable.remove(name);
        let had_no_id = self.without_id.remove(name).is_some();
        if let Some((key, _)) = self.catalog.named(name) {
            return self.handle_known_topic(env, key, znode, out);
        }
        let Some(Znode { path, data, stat }) = znode else {
            if was_unreadable.is_some() || had_no_id {
                // Brokers may remember it from an earlier term, and we do not know its id.
                out.push(FollowUp::AnnounceAll);
            }
            return;
        };
        let flaw = match TopicZnode::parse(data) {
            Ok(read) => match read.id {
                Some(id) if self.catalog.with_id(id).is_some() => {
                    "another topic has its id".to_owned()
                }
                Some(id) => return self.add_topic(env, name, id, read, *stat, out),
                None => {
                    self.without_id.insert(name.clone(), (read, *stat));
                    return;
                }
            },
            Err(cause) => cause.to_string(),
        };
        self.unreadable.insert(name.clone(), stat.version);
        if was_unreadable != Some(stat.version) {
            out.warn(format!("leaving {path} as it is, and not serving it: {flaw}"));
        }
    }

    /// The same while the term loads. The znode may then be the last controller's work, and so is no
    /// edit to be undone. Gives the key of a topic that has been dropped, to be read afresh.
    pub(crate) fn load_topic(
        &mut self,
        env: &Env,
        name: &TopicName,
        znode: Option<&Znode>,
        comes_with_states: bool,
        out: &mut FollowUps,
    ) -> Option<TopicKey> {
        let Some((key, _)) = self.catalog.named(name) else {
            self.handle_topic(env, name, znode, out);
            return None;
        };
        if !comes_with_states && znode.is_some_and(|znode| self.follow_move(env, key, znode, out)) {
            return None;
        }
        self.catalog.remove_topic(key);
        if comes_with_states {
            self.handle_topic(env, name, znode, out);
        } else if znode.is_some() {
            out.push(FollowUp::Reread(Key::Topic(name.clone())));
        }
        Some(key)
    }

    /// Takes in a state of a topic that is not in the catalog. An edit may have dropped that topic's
    /// id, and under a new one it would start again empty.
    pub(crate) fn recover_topic_id(&mut self, name: &str, state: &Znode) {
        let id = || StateZnode::parse(&state.data, |_| BrokerEpoch(0)).ok()?.topic_id;
        self.recover_id(name, state.stat, id);
    }

    /// `id` reads it from a znode below the topic, which was `written` so.
    fn recover_id(&mut self, name: &str, written: Stat, id: impl FnOnce() -> Option<TopicId>) {
        if let Some((topic, stat)) = self.without_id.get_mut(name)
            && TopicZnode::may_own(*stat, written)
        {
            topic.id = topic.id.or_else(|| id().filter(|&id| self.catalog.with_id(id).is_none()));
        }
    }

    pub(crate) fn check_deletion(&mut self, key: TopicKey) {
        self.deletions.check(key);
    }

    /// Gives an id to each topic that has none. It stays set aside until that has been read back.
    pub(crate) fn plan_ids(
        &mut self,
        env: &Env,
        random: &mut fastrand::Rng,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let mut refused = Vec::new();
        for (name, (znode, stat)) in &mut self.without_id {
            if !plan.take_turn() {
                break;
            }
            // Only a topic that has never had an id is sure to hold no records.
            let room =
                self.catalog.check_room(env, name, plan.new_partitions + znode.partitions.len());
            if let (None, Err(refusal)) = (znode.id, room) {
                refused.push((name.clone(), stat.version, refusal));
                continue;
            }
            znode.id.get_or_insert_with(|| TopicId::from_random(random.u128(..)));
            let put =
                vec![Op::put(Key::Topic(name.clone()).path(), znode.encode(), Some(stat.version))];
            if plan.fits(&put, SPARE_BYTES) {
                plan.new_partitions += znode.partitions.len();
                plan.write(put, None);
            } else {
                refused.push((name.clone(), stat.version, env.too_large(name)));
            }
        }
        for (name, version, refusal) in refused {
            out.warn(refusal.to_string());
            self.without_id.remove(&name);
            self.unreadable.insert(name, version);
        }
    }

    pub(crate) fn plan_deletions(
        &mut self,
        env: &Env,
        brokers: &BrokerManager,
        stale: &StaleZnodes,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let mut after = None;
        while let Some(name) = self.deletions.marker_after(after.as_ref())
            && plan.take_turn()
        {
            let is_changing = stale.contains(&Key::Topic(name.clone())) || self.awaits_id(&name);
            let unreadable = self.unreadable.get(&name).copied();
            if !is_changing
                && let Some(key) =
                    self.deletions.plan_marker(env, &self.catalog, &name, unreadable, plan, out)
            {
                self.begin_deletion(env, key, out);
            }
            after = Some(name);
        }
        self.deletions.plan_removals(env, brokers, &self.catalog, stale, plan);
    }

    fn handle_known_topic(
        &mut self,
        env: &Env,
        key: TopicKey,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let Some(topic) = self.catalog.topic(key) else { return };
        // A topic is its id, even if its znode has been removed and put back.
        let is_same_topic = |znode: &&Znode| {
            znode.stat.created == topic.created
                || TopicZnode::parse(&znode.data).is_ok_and(|read| read.id == Some(topic.id))
        };
        if let Some(znode) = znode.filter(is_same_topic) {
            if (znode.stat.created, znode.stat.version) != (topic.created, topic.version) {
                self.handle_edit(env, key, znode, out);
            }
            return;
        }
        if znode.is_some() {
            // The new topic of that name is taken in by a read that also brings its states.
            out.push(FollowUp::Reread(Key::Topic(topic.name.clone())));
        }
        self.remove_topic(env, key, out);
    }

    fn add_topic(
        &mut self,
        env: &Env,
        name: &TopicName,
        id: TopicId,
        mut read: TopicZnode,
        stat: Stat,
        out: &mut FollowUps,
    ) {
        let mut topic = Topic::new(name.clone(), id, stat);
        topic.overrides = self.configs.overrides(name);
        topic.log = self.configs.log_settings(name);
        topic.may_have_grown = !env.is_loaded && stat.version != Version::CREATED;
        let key = self.catalog.add_topic(topic);
        if env.predates_restore(stat) {
            if !read.retiring.is_empty() {
                self.rewrite(key);
            }
            // Such a broker may have been given the partition again, and hold the only copy.
            read.retiring.clear();
            read.restored_epoch.get_or_insert(FIRST_RESTORED_EPOCH);
        }
        self.adopt(env, key, &read, out);
    }

    /// Someone else has written a known topic's znode. Only added partitions count: any other
    /// change could take the last copy of a record away, and is undone.
    fn handle_edit(&mut self, env: &Env, key: TopicKey, znode: &Znode, out: &mut FollowUps) {
        let Some(topic) = self.catalog.topic_mut(key) else { return };
        let path = &znode.path;
        (topic.created, topic.version) = (znode.stat.created, znode.stat.version);
        let read = match TopicZnode::parse(&znode.data) {
            Ok(read) => read,
            Err(cause) => {
                topic.frozen = true;
                return out.warn(format!("leaving {path} as it is: {cause}"));
            }
        };
        if std::mem::take(&mut topic.frozen) {
            out.push(FollowUp::ReconcileTopic(key));
        }
        let (name, mut wanted) = (topic.name.clone(), topic.znode());
        let was_behind = topic.deltas.has_moves();
        wanted.unknown = read.unknown.clone();
        let added = read.partitions.get(wanted.partitions.len()..).filter(|_| !topic.deleting);
        let added = added.unwrap_or_default();
        let has_room = |()| self.catalog.check_room(env, &name, added.len());
        if !added.is_empty()
            && let Err(refusal) = self.configs.check_may_grow(&name).and_then(has_room)
        {
            out.warn(format!("undoing an edit of {path}: {refusal}"));
        } else {
            wanted.add_by_hand(added);
            let has_other_lists = wanted.partitions != read.partitions && !was_behind;
            if has_other_lists || read.id.is_some() && read.id != wanted.id {
                out.warn(format!(
                    "undoing an edit of {path}: only add partitions there, and reassign to move them"
                ));
            }
        }
        if wanted != read {
            self.rewrite(key);
        }
        self.adopt(env, key, &wanted, out);
    }

    /// A move rewrites its topic again and again, and a standby must not read all its states each
    /// time. Says whether the znode was such a rewrite.
    fn follow_move(
        &mut self,
        env: &Env,
        key: TopicKey,
        znode: &Znode,
        out: &mut FollowUps,
    ) -> bool {
        let (Some(topic), Ok(read)) = (self.catalog.topic_mut(key), TopicZnode::parse(&znode.data))
        else {
            return false;
        };
        let is_same = (znode.stat.created, read.id, read.partitions.len(), read.deleting)
            == (topic.created, Some(topic.id), topic.partitions.len(), topic.deleting);
        if is_same {
            topic.version = znode.stat.version;
            self.adopt(env, key, &read, out);
        }
        is_same
    }

    /// Makes the catalog's topic what `znode` says.
    fn adopt(&mut self, env: &Env, key: TopicKey, znode: &TopicZnode, out: &mut FollowUps) {
        let Some(topic) = self.catalog.topic_mut(key) else { return };
        let more = znode.partitions.len().saturating_sub(topic.partitions.len());
        topic.may_have_grown |= more > 0 && !topic.partitions.is_empty();
        topic.partitions.reserve_exact(more);
        topic.unknown = znode.unknown.clone();
        topic.restored_epoch = znode.restored_epoch;
        topic.placed_by_hand = znode.placed_by_hand.clone().map(Shared::new);
        for (index, assignment) in (0..).zip(&znode.partitions) {
            let partition = key.partition(index);
            let retiring = znode.retiring.get(&partition.index).map_or(&[][..], |ids| ids);
            self.assign(env, partition, assignment, retiring, out);
        }
        if znode.deleting {
            self.begin_deletion(env, key, out);
        }
    }

    fn assign(
        &mut self,
        env: &Env,
        key: PartitionKey,
        assignment: &Assignment,
        retiring: &[BrokerId],
        out: &mut FollowUps,
    ) {
        let first = if env.is_loaded { ReplicaState::New } else { ReplicaState::Offline };
        if self.catalog.assign(key, assignment, retiring, first) {
            out.push(FollowUp::Reconcile(key));
            if env.is_loaded {
                out.push(FollowUp::Announce(key));
            }
            if assignment.is_moving() {
                out.push(FollowUp::MoveBegan(key));
            }
        }
    }

    fn begin_deletion(&mut self, env: &Env, key: TopicKey, out: &mut FollowUps) {
        let since = env.is_loaded.then_some(env.now);
        let Some(topic) = self.catalog.begin_deletion(key, since) else { return };
        self.deletions.forget_marker(&topic.name);
        out.push(FollowUp::ReconcileTopic(key));
        out.push(withdrawn(key, topic));
    }

    /// The topic's znode is gone. If someone else removed it, brokers keep its data.
    fn remove_topic(&mut self, env: &Env, key: TopicKey, out: &mut FollowUps) {
        let Some(topic) = self.catalog.remove_topic(key) else { return };
        let name = &topic.name;
        if topic.deleting {
            // If someone else removed the topic, its marker is still there.
            out.push(FollowUp::Reread(Key::DeleteTopic(name.clone())));
            out.report(Event::TopicDeleted(name.clone()));
        } else {
            out.push(withdrawn(key, &topic));
            self.deletions.handle_removal_by_hand(env, topic.id, out);
            out.warn(format!(
                "topic `{name}` has vanished from the store; its replicas are left on disk"
            ));
        }
        out.push(FollowUp::TopicRemoved);
    }
}

/// What others may ask it.
impl TopicManager {
    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn configs(&self) -> &TopicConfigs {
        &self.configs
    }

    pub(crate) fn deletions(&self) -> &Deletions {
        &self.deletions
    }

    /// Topics that have a znode but are not in the catalog.
    pub(crate) fn set_aside(&self) -> impl Iterator<Item = &TopicName> {
        self.unreadable.keys().chain(self.without_id.keys())
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = &TopicName> {
        self.unreadable.keys()
    }

    pub(crate) fn is_unreadable(&self, name: &TopicName) -> bool {
        self.unreadable.contains_key(name)
    }

    pub(crate) fn awaits_id(&self, name: &TopicName) -> bool {
        self.without_id.contains_key(name)
    }

    pub(crate) fn replicas_without_id(&self) -> impl Iterator<Item = BrokerId> + '_ {
        let partitions = self.without_id.values().flat_map(|(topic, _)| &topic.partitions);
        partitions.flat_map(Assignment::replicas).copied()
    }

    pub(crate) fn has_znode(&self, name: &TopicName) -> bool {
        self.catalog.named(name).is_some() || self.is_unreadable(name) || self.awaits_id(name)
    }

    /// Whether the topic's deletion has been asked for, or has begun.
    pub(crate) fn is_to_be_deleted(&self, name: &TopicName) -> bool {
        self.deletions.has_marker(name)
            || self.catalog.named(name).is_some_and(|(_, it)| it.deleting)
    }

    /// A topic that may be asked to change.
    pub(crate) fn open_topic(&self, name: &TopicName) -> Result<(TopicKey, &Topic), RequestError> {
        match self.catalog.named(name) {
            Some(_) if self.is_to_be_deleted(name) => Err(RequestError::BeingDeleted(name.clone())),
            Some(found) => Ok(found),
            None if self.is_unreadable(name) => Err(RequestError::TopicFrozen(name.clone())),
            None => Err(RequestError::UnknownTopic(TopicRef::Name(name.clone()))),
        }
    }

    pub(crate) fn open_partition(
        &self,
        name: &TopicPartition,
    ) -> Result<(PartitionKey, &Topic, &Partition), RequestError> {
        let (topic_key, topic) = self.open_topic(&name.topic)?;
        let key = topic_key.partition(name.partition);
        let partition = topic.partitions.get(key.position());
        Ok((key, topic, partition.ok_or_else(|| RequestError::UnknownPartition(name.clone()))?))
    }
}

fn withdrawn(key: TopicKey, topic: &Topic) -> FollowUp {
    let info =
        TopicInfo { name: topic.name.clone(), id: topic.id, partitions: topic.partitions.len() };
    FollowUp::TopicWithdrawn(key, Box::new(info))
}
