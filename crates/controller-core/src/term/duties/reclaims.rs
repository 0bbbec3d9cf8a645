//! After a restore: taking back the moves, partitions and topics that came after the backup.
//!
//! Only the brokers know of those. Each says which replicas it holds without being assigned them,
//! and says so again to every controller until none is left.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Op, Znode};
use replica_fsm::{
    Assignment, BrokerId, BrokerIds, LeaderEpoch, PartitionIndex, Reason, TopicId, TopicName,
    TopicPartition,
};
use znodes::{Folder, Key, TopicZnode};

use super::topics::SPARE_BYTES;
use crate::RequestError;
use crate::term::Term;
use crate::term::context::{Partition, Topic, TopicKey};
use crate::term::hold::HoldCause;
use crate::term::plan::Plan;

/// Where a partition that the store has no state for begins. It then rises above every log's epoch.
pub(super) const FIRST_RECLAIMED_EPOCH: LeaderEpoch = LeaderEpoch(LeaderEpoch::LEAP.cast_signed());

type Holders = BTreeMap<PartitionIndex, BTreeSet<BrokerId>>;

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Reclaims {
    /// Who holds what, of each topic. An entry stays until the context shows it as assigned.
    topics: BTreeMap<TopicName, BTreeMap<TopicId, Holders>>,
    is_due: bool,
    /// Of a broker's arrivals since the restore, only the first in a term prolongs the wait for others.
    arrived: BTreeSet<BrokerId>,
    warned: BTreeSet<TopicId>,
    /// What brokers hold of these topics must not bring them back.
    deleted: BTreeSet<TopicId>,
    /// Topics that were removed by hand, until the store says that they are deleted.
    removed: BTreeSet<TopicId>,
}

impl Reclaims {
    /// Whether a topic of this name is about to be taken back.
    pub(super) fn names(&self, topic: &TopicName) -> bool {
        self.topics.contains_key(topic)
    }

    pub(super) fn forget(&mut self, broker: BrokerId) {
        for holders in self.topics.values_mut().flat_map(BTreeMap::values_mut) {
            holders.retain(|_, ids| {
                ids.remove(&broker);
                !ids.is_empty()
            });
            self.is_due = true;
        }
    }
}

/// After a restore, has each replica that turned up on another broker replace one that is missing.
pub(super) fn without_missing(partition: &Partition) -> Option<Assignment> {
    let (present, state) = (&partition.assignment, partition.state().filter(|it| it.restored)?);
    let is_settled = |id| present.adding().contains(id) || present.removing().contains(id);
    let missing = state.isr.iter().filter(|it| it.is_lost() && !is_settled(&it.id));
    let room = state.replacements(present).saturating_sub(present.removing().len());
    let mut removing = BrokerIds::from_slice(present.removing());
    removing.extend(missing.map(|member| member.id).take(room));
    let wanted =
        Assignment::from_parts(present.replicas().into(), present.adding().into(), removing);
    wanted.ok().filter(|wanted| wanted != present)
}

impl Term {
    /// States are judged by when the restore was, so any that were read before must be read again.
    pub(in crate::term) fn absorb_restore(&mut self, znode: Option<&Znode>, has_all_topics: bool) {
        let at = znode.map(|znode| znode.stat.modified).filter(|_| self.heeds_restores());
        if std::mem::replace(&mut self.context.restored_at, at) != at && !has_all_topics {
            self.stale.add_folder(Folder::Topics);
        }
    }

    /// One broker's arrival suggests that more are starting, with more of what the store forgot.
    pub(super) fn expect_reclaims(&mut self, broker: BrokerId) {
        let Some(restored_at) = self.context.restored_at else { return };
        // The store may have brought back the registration of a process that is long gone.
        let predates_restore =
            self.context.nodes.get(&broker).is_some_and(|node| node.epoch.0 < restored_at.0);
        if predates_restore || self.duties.reclaims.arrived.insert(broker) {
            self.duties.holds.extend(HoldCause::Reclaims, self.now + self.session.timeout);
        }
    }

    pub(in crate::term) fn note_reclaims(
        &mut self,
        broker: BrokerId,
        replicas: Vec<(TopicId, TopicPartition)>,
    ) {
        for (id, TopicPartition { topic, partition }) in replicas {
            let holders =
                self.duties.reclaims.topics.entry(topic).or_default().entry(id).or_default();
            holders.entry(partition).or_default().insert(broker);
        }
        self.review_reclaims();
    }

    pub(in crate::term) fn absorb_deleted(&mut self, id: TopicId, znode: Option<&Znode>) {
        if znode.is_some() {
            self.duties.reclaims.deleted.insert(id);
            self.duties.reclaims.removed.remove(&id);
        }
    }

    /// Someone else has removed the topic's znode. A broker that turns up later must not undo that.
    pub(super) fn note_removal(&mut self, id: TopicId) {
        if self.context.restored_at.is_some() && !self.duties.reclaims.deleted.contains(&id) {
            self.duties.reclaims.removed.insert(id);
            self.rounds.plan_again = true;
        }
    }

    /// The mark that must be stored before a topic's deletion begins, if any. Only a topic from before
    /// a restore can have replicas that the store does not know of.
    pub(super) fn mark_of_deletion(&self, topic: &Topic) -> Option<Op> {
        let is_due = topic.restored_epoch.is_some()
            && self.heeds_restores()
            && !self.duties.reclaims.deleted.contains(&topic.id);
        is_due.then(|| Op::create(Key::Deleted(topic.id).path(), ""))
    }

    pub(super) fn review_reclaims(&mut self) {
        if !self.duties.reclaims.topics.is_empty() {
            (self.duties.reclaims.is_due, self.rounds.plan_again) = (true, true);
        }
    }

    pub(in crate::term) fn plan_reclaims(&mut self, plan: &mut Plan) {
        for key in self.duties.reclaims.removed.iter().map(|&id| Key::Deleted(id)) {
            if !self.stale.contains(&key) && plan.take_turn() {
                plan.add_chore(vec![Op::create(key.path(), "")], None);
            }
        }
        if !std::mem::take(&mut self.duties.reclaims.is_due) {
            return;
        }
        let mut topics = std::mem::take(&mut self.duties.reclaims.topics);
        let mut is_unfinished = false;
        for (name, namesakes) in &mut topics {
            for (&id, holders) in &mut *namesakes {
                let key = Key::Topic(name.clone());
                let is_in_flux = |plan: &Plan| plan.keys.contains(&key) || plan.is_reserved(name);
                let is_ready = plan.take_turn() && !is_in_flux(plan) && !self.stale.contains(&key);
                if is_ready && let Err(cause) = self.reclaim(plan, name, id, holders) {
                    self.out
                        .warn(format!("cannot take back what brokers hold of `{name}`: {cause}"));
                    holders.clear();
                }
                is_unfinished |= !is_ready || is_in_flux(plan) || !plan.take_turn();
            }
            namesakes.retain(|_, holders| !holders.is_empty());
        }
        topics.retain(|_, namesakes| !namesakes.is_empty());
        self.duties.reclaims.topics = topics;
        if is_unfinished {
            self.review_reclaims();
        }
    }

    fn reclaim(
        &mut self,
        plan: &mut Plan,
        name: &TopicName,
        id: TopicId,
        holders: &mut Holders,
    ) -> Result<(), RequestError> {
        let known = self.context.by_id.get(&id).copied();
        let Reclaims { deleted, removed, .. } = &self.duties.reclaims;
        if known.is_none() && (deleted.contains(&id) || removed.contains(&id)) {
            holders.clear();
        }
        if let Some(key) = known {
            self.reclaim_moves(plan, key, holders);
        }
        // A partition that is made with only some of its holders would elect without the others.
        let is_early = self.duties.holds.get(HoldCause::Reclaims).is_some();
        if is_early || holders.is_empty() || plan.keys.contains(&Key::Topic(name.clone())) {
            return Ok(());
        }
        if known.is_none() && self.has_znode(name) {
            if self.duties.reclaims.warned.insert(id) {
                self.out.warn(format!(
                    "brokers hold another topic called `{name}`, with id {id}; delete the present \
                     one to get that back"
                ));
            }
            return Ok(());
        }
        self.reclaim_partitions(plan, name, id, holders)
    }

    /// Adds the holders of known partitions to their replicas.
    fn reclaim_moves(&mut self, plan: &mut Plan, key: TopicKey, holders: &mut Holders) {
        if self.context.topics.get(&key).is_none_or(|topic| topic.deleting || topic.frozen) {
            return holders.clear();
        }
        holders.retain(|&index, ids| {
            let key = key.partition(index);
            let Some((topic, partition)) = self.context.get(key) else { return true };
            ids.retain(|&id| partition.replica(id).is_none());
            // Once an operator has given up on it, such a copy stays a stray.
            let is_open = self.awaits_reports(topic, partition)
                || partition
                    .state()
                    .is_some_and(|it| it.unheard.iter().any(|it| it.broker.is_none()));
            let present = &partition.assignment;
            let with_holders = |list: &[BrokerId]| list.iter().chain(&*ids).copied().collect();
            let (replicas, adding) =
                (with_holders(present.replicas()), with_holders(present.adding()));
            let wanted = Assignment::from_parts(replicas, adding, present.removing().into());
            let Some(wanted) = wanted.ok().filter(|_| is_open && !ids.is_empty()) else {
                return false;
            };
            if plan.partitions.contains(&key) {
                plan.reserve(&topic.name);
            } else if plan.take_turn() {
                self.plan_assignment(plan, key, wanted, Reason::Reclaimed, None);
            }
            true
        });
    }

    /// Makes the partitions that the store lacks, and the topic too if need be.
    fn reclaim_partitions(
        &mut self,
        plan: &mut Plan,
        name: &TopicName,
        id: TopicId,
        holders: &Holders,
    ) -> Result<(), RequestError> {
        let known = self.context.by_id.get(&id).and_then(|key| self.context.topics.get(key));
        let mut znode = known.map_or_else(|| TopicZnode::new(id, Vec::new()), Topic::znode);
        let highest = holders.keys().next_back().and_then(|index| usize::try_from(index.0).ok());
        let more = highest.map_or(0, |it| it + 1).saturating_sub(znode.partitions.len());
        if more == 0 {
            return Ok(());
        }
        self.check_room(name, plan.new_partitions + more)?;
        // One that nobody has claimed goes where the next lies, until its own holders turn up.
        for index in (0..).map(PartitionIndex).skip(znode.partitions.len()).take(more) {
            let ids = holders.range(index..).next().into_iter().flat_map(|(_, ids)| ids).copied();
            znode.partitions.push(Assignment::new(ids).map_err(|_| self.too_large(name))?);
        }
        znode.restored_epoch.get_or_insert(FIRST_RECLAIMED_EPOCH);
        let path = Key::Topic(name.clone()).path();
        let mut put = vec![Op::put(path, znode.encode(), known.map(|topic| topic.version))];
        if known.is_none() {
            put.push(self.put_cautious_config(name));
        }
        if !plan.chores.admits(&put, SPARE_BYTES) {
            return Err(self.too_large(name));
        }
        plan.reserve(name);
        plan.new_partitions += more;
        plan.count_looks(more);
        if let Some((key, topic)) = self.context.by_id.get(&id).copied().zip(known) {
            plan.draft(key, topic).write.znode = znode;
        } else {
            plan.add_chore(put, None);
            self.out.warn(format!(
                "taking back topic `{name}`, which brokers hold and the restored store lacks; \
                 it is exclusive and elects no leader uncleanly until you give it its settings again"
            ));
        }
        Ok(())
    }
}
