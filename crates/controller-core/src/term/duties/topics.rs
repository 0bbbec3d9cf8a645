//! Topic znodes: taking in new and edited ones, and rewriting them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Op, Stat, Version, Znode};
use replica_fsm::{BrokerEpoch, ReplicaState, TopicId, TopicName, TopicPartition};
use znodes::{Key, StateZnode, TopicZnode};

use super::StateWrite;
use super::reclaims::FIRST_RECLAIMED_EPOCH;
use crate::term::Term;
use crate::term::batch::Effect;
use crate::term::calls::Promise;
use crate::term::context::{Partition, PartitionKey, Topic, TopicKey};
use crate::term::plan::Plan;
use crate::{RequestError, TopicRef};

/// What a request must leave free in a topic's znode, for the controller's own notes.
pub(super) const SPARE_BYTES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Topics {
    pub(super) unreadable: BTreeMap<TopicName, Version>,
    /// Taken in only once their id is stored, so that no broker ever hears of another.
    pub(super) without_id: BTreeMap<TopicName, (TopicZnode, Stat)>,
    rewrites: BTreeSet<TopicKey>,
}

/// A topic's znode as this round will leave it. However much changes, it is written once.
#[derive(Debug)]
pub(in crate::term) struct TopicDraft {
    pub(super) write: TopicWrite,
    pub(super) states: Vec<StateWrite>,
}

#[derive(Clone, Debug)]
pub(in crate::term) struct TopicWrite {
    pub(in crate::term) key: TopicKey,
    pub(in crate::term) moved: Vec<PartitionKey>,
    pub(in crate::term) promises: Vec<Promise>,
    pub(super) znode: TopicZnode,
}

impl Topics {
    /// Topics that have a znode but are not in the context.
    pub(in crate::term) fn set_aside(&self) -> impl Iterator<Item = &TopicName> {
        self.unreadable.keys().chain(self.without_id.keys())
    }

    pub(in crate::term) fn rewrite(&mut self, key: TopicKey) {
        self.rewrites.insert(key);
    }
}

impl TopicDraft {
    pub(in crate::term) fn is_asked_for(&self) -> bool {
        !self.write.promises.is_empty()
    }
}

impl Plan {
    pub(super) fn draft(&mut self, key: TopicKey, topic: &Topic) -> &mut TopicDraft {
        match self.drafts.entry(key) {
            Entry::Occupied(draft) => draft.into_mut(),
            Entry::Vacant(place) => {
                self.keys.insert(Key::Topic(topic.name.clone()));
                let write = TopicWrite {
                    key,
                    moved: Vec::new(),
                    promises: Vec::new(),
                    znode: topic.znode(),
                };
                place.insert(TopicDraft { write, states: Vec::new() })
            }
        }
    }
}

impl Term {
    /// A topic that may be asked to change.
    pub(super) fn open_topic(&self, name: &TopicName) -> Result<(TopicKey, &Topic), RequestError> {
        match self.context.named(name) {
            Some(_) if self.is_doomed(name) => Err(RequestError::BeingDeleted(name.clone())),
            Some(found) => Ok(found),
            None if self.duties.topics.unreadable.contains_key(name) => {
                Err(RequestError::TopicFrozen(name.clone()))
            }
            None => Err(RequestError::UnknownTopic(TopicRef::Name(name.clone()))),
        }
    }

    pub(super) fn open_partition(
        &self,
        name: &TopicPartition,
    ) -> Result<(PartitionKey, &Topic, &Partition), RequestError> {
        let (topic_key, topic) = self.open_topic(&name.topic)?;
        let key = topic_key.partition(name.partition);
        let partition = topic.partitions.get(key.position());
        Ok((key, topic, partition.ok_or_else(|| RequestError::UnknownPartition(name.clone()))?))
    }

    pub(super) fn too_large(&self, name: &TopicName) -> RequestError {
        RequestError::TooLarge { topic: name.clone(), limit: self.session.limits.bytes }
    }

    /// Whether the cluster may have `more` partitions, the last of them for topic `name`.
    pub(super) fn check_room(&self, name: &TopicName, more: usize) -> Result<(), RequestError> {
        let limit = self.settings.max_partitions;
        if self.context.partition_count + more > limit {
            return Err(RequestError::TooManyPartitions { topic: name.clone(), limit });
        }
        Ok(())
    }

    pub(in crate::term) fn is_settled(&self, name: &TopicName) -> bool {
        !self.stale.contains(&Key::TopicConfig(name.clone()))
            && !self.stale.contains(&Key::Topic(name.clone()))
            && self.context.by_name.get(name).is_none_or(|&key| !self.agenda.lists_topic(key))
    }

    pub(in crate::term) fn absorb_topic(&mut self, name: &TopicName, znode: Option<&Znode>) {
        let was_unreadable = self.duties.topics.unreadable.remove(name);
        let had_no_id = self.duties.topics.without_id.remove(name).is_some();
        if let Some((key, topic)) = self.context.named(name) {
            // A topic is its id, even if its znode has been removed and put back.
            let has_its_id = |znode: &Znode| {
                TopicZnode::parse(&znode.data).is_ok_and(|read| read.id == Some(topic.id))
            };
            match znode.filter(|znode| znode.stat.created == topic.created || has_its_id(znode)) {
                Some(Znode { stat, .. })
                    if (stat.created, stat.version) == (topic.created, topic.version) =>
                {
                    return;
                }
                Some(znode) => return self.absorb_edit(key, znode),
                None => {
                    self.forget_topic(key);
                    // Its namesake is taken in by a read that also brings its states.
                    return znode
                        .into_iter()
                        .for_each(|_| self.stale.add(Key::Topic(name.clone())));
                }
            }
        }
        let Some(Znode { path, data, stat }) = znode else {
            if was_unreadable.is_some() || had_no_id {
                // Brokers may remember it from an earlier term, and we do not know its id.
                self.links.announce_everything(&self.context);
            }
            return;
        };
        let flaw = match TopicZnode::parse(data) {
            Ok(read) => match read.id {
                Some(id) if self.context.by_id.contains_key(&id) => {
                    "another topic has its id".to_owned()
                }
                Some(id) => return self.take_in_topic(name, id, read, *stat),
                None => {
                    self.duties.topics.without_id.insert(name.clone(), (read, *stat));
                    return;
                }
            },
            Err(cause) => cause.to_string(),
        };
        self.duties.topics.unreadable.insert(name.clone(), stat.version);
        if was_unreadable != Some(stat.version) {
            self.out.warn(format!("leaving {path} as it is, and not serving it: {flaw}"));
        }
    }

    /// An edit may have dropped a topic's id. Under a new one, it would start again empty.
    pub(in crate::term) fn recover_topic_id(&mut self, name: &str, state: &Znode) {
        if let Some((topic, stat)) = self.duties.topics.without_id.get_mut(name)
            && stat.version != Version::CREATED
            && state.stat.created >= stat.created
            && let Ok(StateZnode { topic_id, .. }) =
                StateZnode::parse(&state.data, |_| BrokerEpoch(0))
        {
            topic.id = topic.id.or(topic_id.filter(|id| !self.context.by_id.contains_key(id)));
        }
    }

    fn take_in_topic(&mut self, name: &TopicName, id: TopicId, mut read: TopicZnode, stat: Stat) {
        let key = self.context.add_topic(name, id, stat);
        let overrides = self.overrides_of(name);
        let may_have_grown = !self.is_loaded() && stat.version != Version::CREATED;
        if let Some(topic) = self.context.topics.get_mut(&key) {
            (topic.overrides, topic.may_have_grown) = (overrides, may_have_grown);
        }
        if self.context.predates_restore(stat) {
            if !read.retiring.is_empty() {
                self.duties.topics.rewrite(key);
            }
            // Such a broker may have been given the partition again, and hold the only copy.
            read.retiring.clear();
            read.restored_epoch.get_or_insert(FIRST_RECLAIMED_EPOCH);
        }
        self.adopt(key, &read);
    }

    /// Someone else has written a known topic's znode. Only added partitions count: any other
    /// change could take the last copy of a record away, and is undone.
    fn absorb_edit(&mut self, key: TopicKey, znode: &Znode) {
        let Some(topic) = self.context.topics.get_mut(&key) else { return };
        (topic.created, topic.version) = (znode.stat.created, znode.stat.version);
        let read = match TopicZnode::parse(&znode.data) {
            Ok(read) => read,
            Err(cause) => {
                topic.frozen = true;
                return self.out.warn(format!("leaving {} as it is: {cause}", znode.path));
            }
        };
        if std::mem::take(&mut topic.frozen) {
            self.agenda.routine.extend(topic.keys(key));
        }
        let (name, mut wanted) = (topic.name.clone(), topic.znode());
        wanted.unknown = read.unknown.clone();
        let added = read.partitions.get(wanted.partitions.len()..).filter(|_| !topic.deleting);
        let added = added.unwrap_or_default();
        // Those that a loading term finds may have been its predecessor's, and hold records.
        let is_news = self.is_loaded() && !added.is_empty();
        let refusal = self.check_room(&name, added.len()).err().filter(|_| is_news);
        if refusal.is_none() {
            wanted.partitions.extend_from_slice(added);
        }
        let path = &znode.path;
        if let Some(refusal) = refusal {
            self.out.warn(format!("undoing an edit of {path}: {refusal}"));
        } else if wanted.partitions != read.partitions || read.id.is_some() && read.id != wanted.id
        {
            self.out.warn(format!(
                "undoing an edit of {path}: only add partitions there, and reassign to move them"
            ));
        }
        if wanted != read {
            self.duties.topics.rewrite(key);
        }
        self.adopt(key, &wanted);
    }

    /// Makes the context's topic what `znode` says.
    pub(in crate::term) fn adopt(&mut self, key: TopicKey, znode: &TopicZnode) {
        let first = if self.is_loaded() { ReplicaState::New } else { ReplicaState::Offline };
        if let Some(Topic { partitions, may_have_grown, .. }) = self.context.topics.get_mut(&key) {
            let more = znode.partitions.len().saturating_sub(partitions.len());
            *may_have_grown |= more > 0 && !partitions.is_empty();
            partitions.reserve_exact(more);
        }
        for (index, assignment) in (0..).zip(&znode.partitions) {
            let partition = key.partition(index);
            let retiring = znode.retiring.get(&partition.index).map_or(&[][..], |ids| ids);
            if self.context.assign(partition, assignment, retiring, first) {
                self.agenda.add(partition, false);
                self.links.announce(partition);
                self.duties.plans.assigned(partition, assignment);
            }
        }
        let Some(topic) = self.context.topics.get_mut(&key) else { return };
        topic.unknown = znode.unknown.clone();
        topic.restored_epoch = znode.restored_epoch;
        if znode.deleting {
            self.begin_deletion(key);
        }
    }

    pub(in crate::term) fn apply_topic(&mut self, write: TopicWrite) {
        self.adopt(write.key, &write.znode);
        if let Some(topic) = self.context.topics.get_mut(&write.key) {
            (topic.version, topic.frozen) = (topic.version.next(), false);
            for key in write.moved {
                if !write.znode.partitions[key.position()].is_moving() {
                    self.duties.move_requests.move_ended(&topic.name_of(key), self.now);
                }
            }
        }
        write.promises.into_iter().for_each(|promise| self.stored(promise));
    }

    /// Runs last, as the other duties add to the drafts.
    pub(in crate::term) fn plan_topics(&mut self, plan: &mut Plan) {
        while plan.take_turn()
            && let Some(key) = self.duties.topics.rewrites.pop_first()
        {
            if let Some(topic) = self
                .context
                .topics
                .get(&key)
                .filter(|it| !(it.frozen || it.deleting && plan.is_reserved(&it.name)))
            {
                plan.draft(key, topic);
            }
        }
        for (key, TopicDraft { write, states }) in std::mem::take(&mut plan.drafts) {
            let Some(topic) = self.context.topics.get(&key) else { continue };
            let put = [Op::put(
                Key::Topic(topic.name.clone()).path(),
                write.znode.encode(),
                Some(topic.version),
            )];
            let spare = if write.promises.is_empty() { 0 } else { SPARE_BYTES };
            if !plan.topics.admits(&put, spare) {
                self.drop_oversized(write);
                continue;
            }
            for state in states {
                let partition = &topic.partitions[state.key.position()];
                state.add_to(&mut plan.moved_states, topic, partition);
            }
            plan.topics.push(None, put, Effect::Topic(write));
        }
    }

    /// Each stays set aside until its write has been read back.
    pub(in crate::term) fn plan_topic_ids(&mut self, plan: &mut Plan) {
        let mut refused = Vec::new();
        let mut waiting = std::mem::take(&mut self.duties.topics.without_id);
        for (name, (znode, stat)) in &mut waiting {
            if !plan.take_turn() {
                break;
            }
            // Only a topic that has never had an id is sure to hold no records.
            let room = self.check_room(name, plan.new_partitions + znode.partitions.len());
            if let (None, Err(refusal)) = (znode.id, room) {
                refused.push((name.clone(), stat.version, refusal));
                continue;
            }
            znode.id.get_or_insert_with(|| TopicId::from_random(self.random.u128(..)));
            let put =
                vec![Op::put(Key::Topic(name.clone()).path(), znode.encode(), Some(stat.version))];
            if plan.chores.admits(&put, SPARE_BYTES) {
                plan.new_partitions += znode.partitions.len();
                plan.add_chore(put, None);
            } else {
                refused.push((name.clone(), stat.version, self.too_large(name)));
            }
        }
        self.duties.topics.without_id = waiting;
        for (name, version, refusal) in refused {
            self.out.warn(refusal.to_string());
            self.duties.topics.without_id.remove(&name);
            self.duties.topics.unreadable.insert(name, version);
        }
    }

    fn drop_oversized(&mut self, write: TopicWrite) {
        let Some(topic) = self.context.topics.get_mut(&write.key) else { return };
        topic.frozen = write.promises.is_empty();
        let name = topic.name.clone();
        let error = self.too_large(&name);
        if write.promises.is_empty() {
            self.out.warn(error.to_string());
        }
        self.duties.topics.rewrite(write.key);
        self.agenda.routine.extend(write.moved);
        write.promises.iter().for_each(|promise| self.finish(&promise.job, Err(error.clone())));
    }
}
