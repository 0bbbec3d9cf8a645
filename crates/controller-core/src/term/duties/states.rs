//! State znodes: writing them, and taking in what others wrote.

use std::cmp::Ordering;

use coord_api::{Op, Version, Znode};
use replica_fsm::{
    BrokerEpoch, BrokerId, Facts, LeaderAndIsr, LeaderEpoch, Members, Reason, StateChange, Wait,
};
use znodes::{Key, StateZnode, Unknown};

use super::inspect::Grounds;
use super::topics::SPARE_BYTES;
use crate::term::Term;
use crate::term::batch::{Batch, Effect};
use crate::term::calls::Promise;
use crate::term::context::{Flaw, Partition, PartitionKey, Topic};
use crate::{BrokerKind, Decided, Event};

#[derive(Clone, Debug)]
pub(in crate::term) struct StateWrite {
    pub(in crate::term) key: PartitionKey,
    pub(in crate::term) promise: Option<Promise>,
    znode: StateZnode,
    reason: Reason,
    grounds: Grounds,
    overruled: Option<BrokerId>,
    wait: Option<Wait>,
}

impl StateWrite {
    pub(super) fn add_to(mut self, batch: &mut Batch, topic: &Topic, partition: &Partition) {
        self.znode.topic_id = Some(topic.id);
        let put = |znode: &StateZnode| {
            [Op::put(Key::State(topic.name_of(self.key)).path(), znode.encode(), partition.version)]
        };
        let mut write = put(&self.znode);
        // Someone else's fields must not keep a partition from being led.
        if !batch.admits(&write, SPARE_BYTES) {
            self.znode.unknown = Unknown::default();
            write = put(&self.znode);
        }
        // Parents are implied, so an unguarded create would bring a deleted topic's znode back.
        let topic_stands = || Op::check(Key::Topic(topic.name.clone()).path(), topic.version);
        batch.push(partition.version.is_none().then(topic_stands), write, Effect::State(self));
    }
}

impl Term {
    pub(super) fn state_write(
        &self,
        key: PartitionKey,
        partition: &Partition,
        facts: &Facts<'_>,
        change: StateChange,
        wait: Option<Wait>,
    ) -> StateWrite {
        let grounds = self.grounds(key, partition, facts, &change);
        let mut znode = StateZnode::new(change.state, self.epoch().unwrap_or_default());
        if let Some(stored) = &partition.stored {
            znode.unknown = stored.unknown.clone();
        }
        let StateChange { reason, overruled, .. } = change;
        StateWrite { key, promise: None, znode, reason, grounds, overruled, wait }
    }

    pub(in crate::term) fn apply_state(&mut self, write: StateWrite) {
        let StateWrite { key, promise, znode, reason, grounds, overruled, wait } = write;
        let Some((topic, partition)) = self.context.get(key) else { return };
        let decided = Decided {
            partition: topic.name_of(key),
            topic_id: topic.id,
            former_leader: partition.leader(),
            leader: znode.state.leader,
            leader_epoch: znode.state.leader_epoch,
            isr: znode.state.isr_ids(),
            reason,
            cause: grounds.cause,
            verdicts: grounds.verdicts,
            was_under_replicated: partition.is_under_replicated(),
        };
        if let Some(choice) = overruled {
            let name = &decided.partition;
            self.out.warn(format!("{name}: the selection chose {choice}, which is no candidate"));
        }
        let successor = decided
            .leader
            .filter(|_| partition.stored.is_some() && decided.leader != decided.former_leader);
        let is_moving = partition.assignment.is_moving();
        self.sum_up(&decided);
        self.out.event(Event::Decided(decided));

        if is_moving || promise.is_some() || self.duties.elections.is_wished(key) {
            self.agenda.add(key, false);
        }
        self.let_leader_step_down(key);
        self.context.restate(key, |partition| {
            // It may have been found lost while this write was under way.
            partition.stored = partition
                .stored
                .take()
                .filter(|it| it.state.leader_epoch > znode.state.leader_epoch)
                .or(Some(znode));
            partition.version = Some(partition.version.map_or(Version::CREATED, Version::next));
            partition.flaw = None;
        });
        self.duties.elections.state_written(key);
        self.links.announce(key);
        match promise {
            // A leader's request was judged on its own, and the partition may be due more.
            Some(promise) => self.stored(promise),
            None => self.settle(key, wait),
        }
        if let Some(successor) = successor {
            self.links.tell_first(successor, key);
        }
    }

    pub(in crate::term) fn absorb_state(&mut self, key: PartitionKey, znode: Option<&Znode>) {
        if self.loading.is_some() {
            self.context.restate(key, |partition| {
                partition.forget_state();
                self.agenda.add(key, false);
            });
        }
        let Some((topic, partition)) = self.context.get(key) else { return };
        let (read, flaw) = match znode {
            Some(znode) => match self.weigh_state(topic, partition, znode) {
                (Some(mut read), _) if self.is_outdated(topic, &read, znode) => {
                    // Only a loss that was declared after this write can have cost records since.
                    for member in read.state.isr.iter_mut().filter(|it| !it.is_lost()) {
                        member.epoch = BrokerEpoch(znode.stat.modified.0);
                    }
                    (Some(read), Some(Flaw::Outdated))
                }
                weighed => weighed,
            },
            None => (None, partition.stored.as_ref().map(|_| Flaw::Tampered)),
        };
        let version = znode.map(|znode| znode.stat.version);
        let is_sound = flaw.or(partition.flaw).is_none();
        if is_sound && (&read, version) == (&partition.stored, partition.version) {
            return;
        }
        if read.as_ref().is_some_and(|read| read.state.isr.is_empty()) {
            let name = topic.name_of(key);
            self.out.warn(format!(
                "{name} counts as having no in-sync replica, as its state is unreadable or names none"
            ));
        }
        self.context.restate(key, |partition| {
            partition.stored = read.or(partition.stored.take());
            (partition.version, partition.flaw) = (version, flaw);
        });
        if let Some((_, partition)) = self.is_loaded().then(|| self.context.get(key)).flatten() {
            self.agenda.add(key, !self.context.is_led(partition));
            self.links.announce(key);
        }
    }

    fn is_outdated(&self, topic: &Topic, read: &StateZnode, znode: &Znode) -> bool {
        // Left behind when the topic's znode was removed. It may have come back with other replicas.
        let predates_reclaim = topic.restored_epoch.is_some()
            && self.heeds_restores()
            && znode.stat.modified < topic.created;
        (self.context.predates_restore(znode.stat) || predates_reclaim) && !read.state.restored
    }

    /// A broker knows a leader epoch that the store does not, so the state was deleted or wound back
    /// while no controller remembered it. Its ISR then says nothing about who holds the records.
    pub(super) fn distrust_state(
        &mut self,
        key: PartitionKey,
        broker: BrokerId,
        epoch: LeaderEpoch,
    ) {
        let Some((topic, partition)) = self.context.get(key) else { return };
        let Some(state) = partition.state().filter(|state| state.leader_epoch <= epoch) else {
            return;
        };
        if state.restored {
            return self.later_epoch_reported(key, epoch);
        }
        let (name, mut lost) = (topic.name_of(key), self.lost_state(epoch.next().unwrap_or(epoch)));
        lost.state.last_unclean = state.last_unclean;
        lost.state.unheard = state.unheard_in_past_elections();
        // An unheard replica may have its epochs from before that election, however high they are.
        if state.unheard_of(broker).is_some() {
            for entry in lost.state.unheard.iter_mut().filter(|it| it.broker.is_some()) {
                entry.elected = lost.state.leader_epoch;
            }
        }
        self.out.warn(format!(
            "{name} counts as having no in-sync replica, as broker {broker} has seen leader epoch \
             {epoch}, which its state has lost"
        ));
        self.context.restate(key, |partition| partition.stored = Some(lost));
        self.links.announce(key);
        self.agenda.add(key, true);
    }

    /// What to believe of a state znode, and what is wrong with it.
    fn weigh_state(
        &self,
        topic: &Topic,
        partition: &Partition,
        znode: &Znode,
    ) -> (Option<StateZnode>, Option<Flaw>) {
        let read = self.parse_state(znode).ok();
        let its_topic = read.as_ref().and_then(|read| read.topic_id);
        if !its_topic.map_or(znode.stat.created >= topic.created, |id| id == topic.id) {
            return (None, Some(Flaw::Orphan));
        }
        match (read, partition.state()) {
            (Some(read), Some(known))
                if follows(
                    &read.state,
                    known,
                    Some(znode.stat.version).cmp(&partition.version),
                ) =>
            {
                (Some(read), None)
            }
            (_, Some(_)) => (None, Some(Flaw::Tampered)),
            // A state of ours that turns up in mid-term has a leader that may have been stopped.
            (Some(read), None) => {
                (Some(read), its_topic.filter(|_| self.is_loaded()).map(|_| Flaw::Tampered))
            }
            // Each leader epoch took a write. If even that is too low, a broker will say so.
            (None, None) => (Some(self.lost_state(LeaderEpoch(znode.stat.version.0.max(0)))), None),
        }
    }

    /// A member whose registration is not stored had, at the latest, the one in force at the write.
    fn parse_state(&self, znode: &Znode) -> Result<StateZnode, znodes::Unreadable> {
        let written = BrokerEpoch(znode.stat.modified.0);
        let assume =
            |id| self.context.nodes.get(&id).map_or(written, |node| node.epoch.min(written));
        let mut read = StateZnode::parse(&znode.data, assume)?;
        read.state.restored &= self.heeds_restores();
        Ok(read)
    }

    /// Kafka's brokers cannot report their logs, so they get what their own controller would do.
    pub(super) fn heeds_restores(&self) -> bool {
        self.settings.brokers != BrokerKind::Kafka
    }

    fn lost_state(&self, epoch: LeaderEpoch) -> StateZnode {
        StateZnode::new(
            LeaderAndIsr::new(None, epoch, Members::new()),
            self.epoch().unwrap_or_default(),
        )
    }
}

/// Whether `next` may follow `known`, given how their versions compare: no epoch falls, and none
/// has two leaders or two ISRs.
fn follows(next: &LeaderAndIsr, known: &LeaderAndIsr, versions: Ordering) -> bool {
    match (next.leader_epoch.cmp(&known.leader_epoch), versions) {
        _ if next.isr.is_empty() => next == known,
        (Ordering::Greater, _) => true,
        (Ordering::Equal, Ordering::Greater) => next.leader == known.leader,
        (Ordering::Equal, Ordering::Equal) => {
            next.leader == known.leader && next.isr_ids() == known.isr_ids()
        }
        (Ordering::Less, _) | (Ordering::Equal, Ordering::Less) => false,
    }
}
