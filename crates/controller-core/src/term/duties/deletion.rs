//! Topic deletion.
//!
//! A marker asks for it. The topic's znode then records that it has begun, since from the first
//! deleted replica on there is no way back. The znodes go once every replica has, so a deletion
//! waits for dead brokers.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Op, Stat, Version, Znode};
use replica_fsm::{ReplicaState, TopicName};
use znodes::Key;

use super::topics::SPARE_BYTES;
use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::context::{Partition, Replica, Topic, TopicKey};
use crate::term::plan::Plan;
use crate::{Event, RequestError, Response, TopicInfo, TopicRef};

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Deletion {
    /// Markers that have not been acted on yet.
    requested: BTreeMap<TopicName, Stat>,
    /// Topics whose last replica may be gone.
    to_check: BTreeSet<TopicKey>,
}

impl Deletion {
    pub(in crate::term) fn requested(&self) -> impl Iterator<Item = &TopicName> {
        self.requested.keys()
    }

    pub(super) fn check(&mut self, topic: TopicKey) {
        self.to_check.insert(topic);
    }
}

impl Term {
    pub(in crate::term) fn delete_topic(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        topic: &TopicRef,
    ) -> Result<Progress, RequestError> {
        let (name, id) = match (self.context.resolve(topic), topic) {
            (Some((_, topic)), _) => (topic.name.clone(), Some(topic.id)),
            (None, TopicRef::Name(name)) if self.has_znode(name) || plan.is_reserved(name) => {
                (name.clone(), None)
            }
            (None, _) => return Err(RequestError::UnknownTopic(topic.clone())),
        };
        if plan.is_reserved(&name) {
            return Ok(Progress::Blocked);
        }
        if !self.settings.delete_topics {
            return Err(RequestError::DeletionDisabled(name));
        }
        let response = Box::new(Response::Deleted { topic: name.clone(), id });
        let promise = job.promise(Until::Deleted(name.clone(), response));
        if self.is_doomed(&name) {
            self.stored(promise);
        } else {
            plan.reserve(&name);
            plan.add_chore(vec![Op::create(Key::DeleteTopic(name).path(), "")], Some(promise));
        }
        Ok(Progress::Promised)
    }

    pub(super) fn is_doomed(&self, name: &TopicName) -> bool {
        self.duties.deletion.requested.contains_key(name)
            || self.context.named(name).is_some_and(|(_, topic)| topic.deleting)
    }

    /// Whether the topic is gone, or nothing more can be done before a broker returns.
    pub(in crate::term) fn is_deleted_for_now(&self, name: &TopicName) -> bool {
        let waits_for_the_dead = |topic: &Topic| {
            let mut left = undeleted(topic).peekable();
            left.peek().is_some()
                && left.all(|replica| replica.state == ReplicaState::DeletionIneligible)
        };
        !self.stale.contains(&Key::DeleteTopic(name.clone()))
            && !self.duties.deletion.requested.contains_key(name)
            && self
                .context
                .named(name)
                .is_none_or(|(_, topic)| !topic.deleting || waits_for_the_dead(topic))
    }

    pub(in crate::term) fn absorb_deletion_marker(
        &mut self,
        name: TopicName,
        znode: Option<&Znode>,
    ) {
        let requested = &mut self.duties.deletion.requested;
        let Some(znode) = znode else {
            requested.remove(&name);
            return;
        };
        // The topic may be newer than our copy, and its notice still on the way.
        if requested.insert(name.clone(), znode.stat).is_none() {
            self.stale.add(Key::Topic(name));
        }
    }

    pub(in crate::term) fn plan_deletions(&mut self, plan: &mut Plan) {
        let mut after = None;
        while let Some((name, marker)) = self.next_marker(after.as_ref())
            && plan.take_turn()
        {
            let in_flux = self.stale.contains(&Key::Topic(name.clone()))
                || self.duties.topics.without_id.contains_key(&name);
            if !in_flux {
                self.heed_marker(plan, &name, marker);
            }
            after = Some(name);
        }
        self.duties.deletion.to_check.retain(|key| {
            let topic = self.context.topics.get(key).filter(|topic| topic.deleting);
            let Some(topic) = topic.filter(|topic| undeleted(topic).next().is_none()) else {
                return false;
            };
            if plan.take_turn() {
                erase(plan, &topic.name, topic.version);
            }
            // It stays listed until the topic is forgotten, in case the write fails.
            true
        });
    }

    fn next_marker(&self, after: Option<&TopicName>) -> Option<(TopicName, Stat)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let mut later = self
            .duties
            .deletion
            .requested
            .range::<TopicName, _>((after.map_or(Unbounded, Excluded), Unbounded));
        later.next().map(|(name, marker)| (name.clone(), *marker))
    }

    fn heed_marker(&mut self, plan: &mut Plan, name: &TopicName, marker: Stat) {
        let why_not = match (self.context.named(name), self.duties.topics.unreadable.get(name)) {
            (Some((_, topic)), _) if topic.deleting => {
                self.duties.deletion.requested.remove(name);
                return;
            }
            _ if !self.settings.delete_topics => "delete.topic.enable is off",
            (Some((_, topic)), _) if marker.modified < topic.created => {
                "it is older than the topic"
            }
            (Some((_, topic)), _) if let Some(mark) = self.mark_of_deletion(topic) => {
                return plan.add_chore(vec![mark], None);
            }
            // A znode that is too large to rewrite leaves the marker as the only record.
            (Some((key, topic)), _) if topic.frozen && !fits(plan, topic) => {
                return self.begin_deletion(key);
            }
            (Some((key, topic)), _) => {
                plan.reserve(name);
                plan.draft(key, topic).write.znode.deleting = true;
                return;
            }
            (None, Some(&version)) => return erase(plan, name, version),
            (None, None) => "there is no such topic",
        };
        let path = Key::DeleteTopic(name.clone()).path();
        self.out.warn(format!("removing {path}: {why_not}"));
        plan.reserve(name);
        plan.add_chore(
            vec![Op::check(path.clone(), marker.version), Op::DeleteTree { path }],
            None,
        );
    }

    pub(super) fn begin_deletion(&mut self, key: TopicKey) {
        let Some(topic) = self.context.topics.get_mut(&key).filter(|topic| !topic.deleting) else {
            return;
        };
        topic.deleting = true;
        topic.deleting_since = self.loading.is_none().then_some(self.now);
        self.context.counts.deletion_began(topic);
        self.agenda.routine.extend(topic.keys(key));
        self.duties.deletion.requested.remove(&topic.name);
        self.withdraw(key);
    }

    /// The topic's znode is gone. If someone else removed it, brokers keep its data.
    pub(super) fn forget_topic(&mut self, key: TopicKey) {
        if self.context.topics.get(&key).is_some_and(|topic| !topic.deleting) {
            self.withdraw(key);
        }
        let Some(Topic { name, id, deleting, .. }) = self.context.remove_topic(key) else { return };
        self.review_reclaims();
        if deleting {
            // If someone else removed the topic, its marker is still there.
            self.stale.add(Key::DeleteTopic(name.clone()));
            self.out.event(Event::TopicDeleted(name));
        } else {
            self.note_removal(id);
            self.out.warn(format!(
                "topic `{name}` has vanished from the store; its replicas are left on disk"
            ));
        }
    }

    /// Takes the topic out of the metadata, and drops every other wish for it.
    fn withdraw(&mut self, key: TopicKey) {
        let Some(Topic { name, id, partitions, .. }) = self.context.topics.get(&key) else {
            return;
        };
        self.links.announce_deleted(TopicInfo {
            name: name.clone(),
            id: *id,
            partitions: partitions.len(),
        });
        self.duties.elections.forget_topic(key);
        self.duties.reasons.forget_topic(key);
        self.duties.move_requests.drop_topic(name);
    }
}

/// A replica that was moved away earlier, to a broker that is dead now, is not waited for: that
/// broker may have been retired for good.
pub(super) fn undeleted(topic: &Topic) -> impl Iterator<Item = &Replica> {
    topic.partitions.iter().flat_map(|partition: &Partition| {
        partition.replicas.iter().filter(|replica| match replica.state {
            ReplicaState::DeletionSuccessful => false,
            ReplicaState::DeletionIneligible => {
                partition.stored.is_some() && partition.assignment.contains(replica.id)
            }
            _ => true,
        })
    })
}

fn fits(plan: &Plan, topic: &Topic) -> bool {
    let put = Op::create(Key::Topic(topic.name.clone()).path(), topic.znode().encode());
    plan.topics.admits(&[put], SPARE_BYTES)
}

fn erase(plan: &mut Plan, name: &TopicName, version: Version) {
    let keys = [Key::Topic, Key::TopicConfig, Key::DeleteTopic].map(|key| key(name.clone()));
    let unchanged = Op::check(keys[0].path(), version);
    let deletes = keys.map(|key| Op::DeleteTree { path: key.path() });
    plan.reserve(name);
    plan.add_chore([unchanged].into_iter().chain(deletes).collect(), None);
}
