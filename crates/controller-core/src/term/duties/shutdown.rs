//! Controlled shutdown. It only stores a mark; the election rules do the rest.

use coord_api::{Op, Version, Znode};
use replica_fsm::{BrokerEpoch, BrokerId, Member};
use znodes::{Key, Leaving};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::context::{Node, PartitionKey};
use crate::term::plan::Plan;
use crate::{BrokerKind, Outcome, RequestError, Response};

#[derive(Clone, Copy, Debug)]
pub(in crate::term) struct Mark {
    /// `None` if the znode is unreadable.
    epoch: Option<BrokerEpoch>,
    version: Version,
}

impl Term {
    pub(in crate::term) fn controlled_shutdown(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        broker: BrokerId,
        epoch: Option<BrokerEpoch>,
    ) -> Result<Progress, RequestError> {
        let node = self.context.nodes.get(&broker).ok_or(RequestError::UnknownBroker(broker))?;
        if epoch.is_some_and(|epoch| epoch != node.epoch) {
            return Err(RequestError::StaleBrokerEpoch(broker));
        }
        let (key, promise) = (Key::Leaving(broker), job.promise(Until::HandedOver(broker)));
        if node.leaving {
            self.stored(promise);
        } else if plan.keys.contains(&key) {
            return Ok(Progress::Blocked);
        } else {
            let mark = Leaving::new(node.epoch).encode();
            let version = self.duties.leaving.get(&broker).map(|mark| mark.version);
            plan.add_chore(vec![Op::put(key.path(), mark, version)], Some(promise));
        }
        Ok(Progress::Promised)
    }

    pub(in crate::term) fn shutdown_outcome(&self, broker: BrokerId) -> Option<Outcome> {
        let hosted = || self.context.hosted_by(broker);
        if self.stale.contains(&Key::Leaving(broker)) || hosted().any(|key| self.agenda.lists(key))
        {
            return None;
        }
        let still_led = hosted().filter_map(|key| {
            let (topic, partition) = self.context.get(key)?;
            let replicated = partition.assignment.replicas().len() > 1;
            (replicated && !topic.deleting && partition.leader() == Some(broker))
                .then(|| topic.name_of(key))
        });
        Some(Ok(Response::StillLeading(still_led.collect())))
    }

    pub(in crate::term) fn absorb_leaving(&mut self, id: BrokerId, znode: Option<&Znode>) {
        self.duties.leaving.remove(&id);
        if let Some(znode) = znode {
            let epoch = Leaving::parse(&znode.data).ok().map(|mark| mark.broker_epoch);
            self.duties.leaving.insert(id, Mark { epoch, version: znode.stat.version });
        }
        if let Some(node) = self.context.nodes.get(&id) {
            let leaving = self.is_leaving(id, node.epoch);
            self.set_node(id, Some(Node { leaving, ..node.clone() }));
        }
    }

    /// The partition's state is about to change. If one of Kafka's brokers were only told to stop a
    /// replica that leads, it would go on acknowledging records that the next leader never sees.
    pub(super) fn let_leader_step_down(&mut self, key: PartitionKey) -> Option<()> {
        (self.settings.brokers == BrokerKind::Kafka).then_some(())?;
        let leader = self.context.get(key)?.1.leader()?;
        let is_leaving = self.context.brokers.get(&leader)?.leaving;
        self.context.get_mut(key)?.replica_mut(leader)?.steps_down = is_leaving;
        Some(())
    }

    pub(super) fn is_leaving(&self, id: BrokerId, epoch: BrokerEpoch) -> bool {
        self.duties.leaving.get(&id).is_some_and(|mark| mark.epoch == Some(epoch))
    }

    /// Whether the broker's last registration ended in a controlled shutdown, or is about to.
    pub(super) fn has_left(&self, member: Member) -> bool {
        self.duties.leaving.get(&member.id).is_some_and(|mark| mark.epoch >= Some(member.epoch))
    }

    /// Removes the marks of registrations that have ended. That of a broker with records stays until
    /// it is back, as its partitions wait for it.
    pub(in crate::term) fn plan_leaving_marks(&mut self, plan: &mut Plan) {
        for (&id, mark) in &self.duties.leaving {
            let key = Key::Leaving(id);
            let in_force =
                mark.epoch.is_some_and(|epoch| self.context.is_registered(Member { id, epoch }));
            let context = &self.context;
            let is_awaited = !context.nodes.contains_key(&id)
                && context.hosted_by(id).next().is_some()
                && (context.holds_records() || context.brokers.is_empty());
            if !(in_force || is_awaited || plan.keys.contains(&key)) && plan.take_turn() {
                plan.add_chore(vec![Op::DeleteTree { path: key.path() }], None);
            }
        }
    }
}
