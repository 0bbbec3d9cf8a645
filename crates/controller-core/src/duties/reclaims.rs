//! After a restore: taking back the moves, partitions and topics that came after the backup.
//!
//! Only the brokers know of those. Each says which replicas it holds without being assigned them,
//! and says so again to every controller until none is left.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::{RequestError, topic_config};
use coord_api::Op;
use replica_fsm::{
    Assignment, BrokerId, PartitionIndex, Reason, TopicId, TopicName, TopicPartition,
};
use znodes::{Key, TopicZnode};

use super::duty::{Change, Duty};
use crate::brokers::holds::HoldCause;
use crate::catalog::keys::TopicKey;
use crate::catalog::topic::Topic;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::packing::SPARE_BYTES;
use crate::rounds::plan::RoundPlan;
use crate::topics::FIRST_RESTORED_EPOCH;

type Holders = BTreeMap<PartitionIndex, BTreeSet<BrokerId>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Reclaims {
    /// Who holds what, of each topic. An entry stays until the catalog shows it as assigned.
    topics: BTreeMap<TopicName, BTreeMap<TopicId, Holders>>,
    is_due: bool,
    warned: BTreeSet<TopicId>,
}

impl Duty for Reclaims {
    fn handle_change(&mut self, _cx: &Context, change: Change<'_>, out: &mut FollowUps) {
        match change {
            Change::Broker(change) if change.has_gone => self.forget(change.id),
            Change::HoldEnded(HoldCause::Reclaims) | Change::TopicRemoved => self.make_due(out),
            _ => {}
        }
    }

    fn plan_before_requests(&mut self, cx: &Context, plan: &mut RoundPlan, out: &mut FollowUps) {
        if !std::mem::take(&mut self.is_due) {
            return;
        }
        let mut topics = std::mem::take(&mut self.topics);
        let mut is_unfinished = false;
        for (name, by_id) in &mut topics {
            let key = Key::Topic(name.clone());
            let is_written = |plan: &RoundPlan| plan.writes(&key) || plan.is_reserved(name);
            for (&id, holders) in &mut *by_id {
                let is_ready = plan.take_turn() && !is_written(plan) && !cx.stale.contains(&key);
                if is_ready && let Err(cause) = self.reclaim(cx, name, id, holders, plan, out) {
                    out.warn(format!("cannot take back what brokers hold of `{name}`: {cause}"));
                    holders.clear();
                }
                is_unfinished |= !is_ready || is_written(plan) || !plan.take_turn();
            }
            by_id.retain(|_, holders| !holders.is_empty());
        }
        topics.retain(|_, by_id| !by_id.is_empty());
        self.topics = topics;
        if is_unfinished {
            self.make_due(out);
        }
    }
}

impl Reclaims {
    /// `broker` holds these replicas, though they are not assigned to it.
    pub(crate) fn handle_report(
        &mut self,
        broker: BrokerId,
        replicas: Vec<(TopicId, TopicPartition)>,
        out: &mut FollowUps,
    ) {
        for (id, TopicPartition { topic, partition }) in replicas {
            let holders = self.topics.entry(topic).or_default().entry(id).or_default();
            holders.entry(partition).or_default().insert(broker);
        }
        self.make_due(out);
    }

    /// Whether a topic of this name is about to be taken back.
    pub(crate) fn has_topic(&self, name: &TopicName) -> bool {
        self.topics.contains_key(name)
    }

    fn forget(&mut self, broker: BrokerId) {
        for holders in self.topics.values_mut().flat_map(BTreeMap::values_mut) {
            holders.retain(|_, ids| {
                ids.remove(&broker);
                !ids.is_empty()
            });
            self.is_due = true;
        }
    }

    fn make_due(&mut self, out: &mut FollowUps) {
        if !self.topics.is_empty() {
            self.is_due = true;
            out.push(FollowUp::Replan);
        }
    }

    fn reclaim(
        &mut self,
        cx: &Context,
        name: &TopicName,
        id: TopicId,
        holders: &mut Holders,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> Result<(), RequestError> {
        let known = cx.catalog().with_id(id);
        match known {
            Some((_, topic)) if topic.deleting || topic.frozen => holders.clear(),
            Some((key, topic)) => reclaim_moves(cx, key, topic, holders, plan),
            None if cx.topics.deletions().has_tombstone(id) => holders.clear(),
            None => {}
        }
        // A partition that is made with only some of its holders would elect without the others.
        let is_early = cx.brokers.holds().has(HoldCause::Reclaims);
        if is_early || holders.is_empty() || plan.writes(&Key::Topic(name.clone())) {
            return Ok(());
        }
        if known.is_none() && cx.topics.has_znode(name) {
            if self.warned.insert(id) {
                out.warn(format!(
                    "brokers hold another topic called `{name}`, with id {id}; delete the present \
                     one to get that back"
                ));
            }
            return Ok(());
        }
        reclaim_partitions(cx, name, id, holders, plan, out)
    }
}

/// Adds the holders of known partitions to their replicas.
fn reclaim_moves(
    cx: &Context,
    key: TopicKey,
    topic: &Topic,
    holders: &mut Holders,
    plan: &mut RoundPlan,
) {
    holders.retain(|&index, ids| {
        let key = key.partition(index);
        let Some(partition) = topic.partitions.get(key.position()) else { return true };
        ids.retain(|&id| partition.replica(id).is_none());
        // Once an operator has given up on it, such a copy stays a stray.
        let is_open = cx.decider().awaits_reports(topic, partition)
            || partition
                .state()
                .is_some_and(|it| it.unheard().iter().any(|it| it.broker.is_none()));
        let present = &partition.assignment;
        let with_holders = |list: &[BrokerId]| list.iter().chain(&*ids).copied().collect();
        let (replicas, adding) = (with_holders(present.replicas()), with_holders(present.adding()));
        let wanted = Assignment::from_parts(replicas, adding, present.removing().into());
        let Some(wanted) = wanted.ok().filter(|_| is_open && !ids.is_empty()) else { return false };
        if plan.has_claimed(key) {
            plan.reserve(&topic.name);
        } else if plan.take_turn() {
            cx.decider().plan_assignment(plan, key, wanted, Reason::Reclaimed, None);
        }
        true
    });
}

/// Makes the partitions that the store lacks, and the topic too if need be.
fn reclaim_partitions(
    cx: &Context,
    name: &TopicName,
    id: TopicId,
    holders: &Holders,
    plan: &mut RoundPlan,
    out: &mut FollowUps,
) -> Result<(), RequestError> {
    let known = cx.catalog().with_id(id);
    let mut znode = known.map_or_else(|| TopicZnode::new(id, Vec::new()), |(_, it)| it.znode());
    let highest = holders.keys().next_back().and_then(|index| usize::try_from(index.0).ok());
    let more = highest.map_or(0, |it| it + 1).saturating_sub(znode.partitions.len());
    if more == 0 {
        return Ok(());
    }
    cx.catalog().check_room(&cx.env, name, plan.new_partitions + more)?;
    // One that nobody has claimed goes where the next lies, until its own holders turn up.
    for index in (0..).map(PartitionIndex).skip(znode.partitions.len()).take(more) {
        let ids = holders.range(index..).next().into_iter().flat_map(|(_, ids)| ids).copied();
        znode.partitions.push(Assignment::new(ids).map_err(|_| cx.env.too_large(name))?);
    }
    znode.restored_epoch.get_or_insert(FIRST_RESTORED_EPOCH);
    let path = Key::Topic(name.clone()).path();
    let mut put = vec![Op::put(path, znode.encode(), known.map(|(_, topic)| topic.version))];
    if known.is_none() {
        // Its settings are lost, and a guess must not cost records.
        let mut config = cx.topics.configs().get(name);
        config.values.extend(topic_config::cautious_values());
        put.push(cx.topics.configs().put(name, &config));
    }
    if !plan.fits(&put, SPARE_BYTES) {
        return Err(cx.env.too_large(name));
    }
    plan.reserve(name);
    plan.new_partitions += more;
    plan.count_turns(more);
    if let Some((key, topic)) = known {
        plan.draft(key, topic).write.znode = Some(znode);
    } else {
        plan.write(put, None);
        out.warn(format!(
            "taking back topic `{name}`, which brokers hold and the restored store lacks; \
             it is exclusive and keyed, and elects no leader uncleanly, until you give it its settings \
             again"
        ));
    }
    Ok(())
}
