//! State znodes: writing them, and taking in what others wrote.

use coord_api::{Op, Version, Znode};
use replica_fsm::{
    BrokerEpoch, BrokerId, LeaderAndIsr, LeaderEpoch, Members, Reason, StateChange, TopicPartition,
    Wait,
};
use znodes::{Key, StateZnode};

use crate::term::Term;
use crate::term::batch::{Batch, Effect};
use crate::term::calls::Promise;
use crate::term::context::{Flaw, Partition, PartitionKey, Topic};
use crate::{Decided, Event};

#[derive(Clone, Debug)]
pub(in crate::term) struct StateWrite {
    pub(in crate::term) key: PartitionKey,
    pub(in crate::term) promise: Option<Promise>,
    znode: StateZnode,
    reason: Reason,
    overruled: Option<BrokerId>,
    wait: Option<Wait>,
}

impl StateWrite {
    pub(super) fn add_to(mut self, batch: &mut Batch, topic: &Topic, partition: &Partition) {
        self.znode = self.znode.of_topic(topic.id);
        let path = Key::State(topic.name_of(self.key)).path();
        let write = Op::put(path, self.znode.encode(), partition.version);
        // Parents are implied, so an unguarded create would bring a deleted topic's znode back.
        let topic_stands = || Op::check(Key::Topic(topic.name.clone()).path(), topic.version);
        batch.push(partition.version.is_none().then(topic_stands), [write], Effect::State(self));
    }
}

impl Term {
    pub(super) fn state_write(
        &self,
        key: PartitionKey,
        partition: &Partition,
        change: StateChange,
        wait: Option<Wait>,
        promise: Option<Promise>,
    ) -> StateWrite {
        let mut znode = StateZnode::new(change.state, self.mandate.epoch);
        if let Some(stored) = &partition.stored {
            znode.unknown = stored.unknown.clone();
        }
        StateWrite { key, promise, znode, reason: change.reason, overruled: change.overruled, wait }
    }

    pub(in crate::term) fn apply_state(&mut self, write: StateWrite) {
        let StateWrite { key, promise, znode, reason, overruled, wait } = write;
        let Some((topic, partition)) = self.context.get(key) else { return };
        let decided = Decided {
            partition: topic.name_of(key),
            former_leader: partition.leader(),
            leader: znode.state.leader,
            leader_epoch: znode.state.leader_epoch,
            isr: znode.state.isr_ids(),
            reason,
        };
        if let Some(choice) = overruled {
            let name = &decided.partition;
            self.out.warn(format!("{name}: the selection chose {choice}, which is no candidate"));
        }
        self.out.event(Event::Decided(decided));

        if partition.assignment.is_moving()
            || promise.is_some()
            || self.duties.elections.is_wished(key)
        {
            self.agenda.add(key, false);
        }
        if let Some(partition) = self.context.get_mut(key) {
            partition.stored = Some(znode);
            partition.version = Some(partition.version.map_or(Version::CREATED, Version::next));
            partition.flaw = None;
        }
        self.duties.elections.state_written(key);
        self.links.announce(key);
        match promise {
            // A leader's request was judged on its own, and the partition may be due more.
            Some(promise) => self.stored(promise),
            None => self.settle(key, wait),
        }
    }

    pub(in crate::term) fn absorb_state(&mut self, name: &TopicPartition, znode: Option<&Znode>) {
        let Some(key) = self.context.find(name) else { return };
        let Some((topic, partition)) = self.context.get(key) else { return };
        let known = partition.state();
        let (read, flaw) = match znode {
            Some(znode) => self.weigh_state(topic, known, znode),
            None => (None, known.map(|_| Flaw::Tampered)),
        };
        if read.as_ref().is_some_and(|read| read.state.isr.is_empty()) {
            self.out.warn(format!("{name} counts as having no in-sync replica, as its state is unreadable or names none"));
        }
        let state = read.as_ref().map(|read| &read.state).or(known);
        let leader = state.and_then(|state| state.member(state.leader?));
        self.agenda.add(key, leader.is_none_or(|leader| !self.context.is_registered(leader)));
        if self.rounds.loaded {
            self.links.announce(key);
        }
        if let Some(partition) = self.context.get_mut(key) {
            partition.stored = read.or(partition.stored.take());
            partition.version = znode.map(|znode| znode.stat.version);
            partition.flaw = flaw;
        }
    }

    /// What to believe of a state znode, and what is wrong with it.
    fn weigh_state(
        &self,
        topic: &Topic,
        known: Option<&LeaderAndIsr>,
        znode: &Znode,
    ) -> (Option<StateZnode>, Option<Flaw>) {
        let read = self.parse_state(znode).ok();
        let belongs = read.as_ref().and_then(|read| read.belongs_to(topic.id));
        if !belongs.unwrap_or(znode.stat.created >= topic.created) {
            return (None, Some(Flaw::Orphan));
        }
        match (read, known) {
            (Some(read), Some(known))
                if follows(&read.state, known) && !read.state.isr.is_empty() =>
            {
                (Some(read), None)
            }
            (_, Some(_)) => (None, Some(Flaw::Tampered)),
            // A state that turns up in mid-term has a leader that may have been told to stop.
            (Some(read), None) => (Some(read), self.rounds.loaded.then_some(Flaw::Tampered)),
            (None, None) => (Some(self.lost_state(znode)), None),
        }
    }

    /// A member whose registration is not stored had, at the latest, the one in force at the write.
    fn parse_state(&self, znode: &Znode) -> Result<StateZnode, znodes::Unreadable> {
        let written = BrokerEpoch(znode.stat.modified.0);
        let assume =
            |id| self.context.nodes.get(&id).map_or(written, |node| node.epoch.min(written));
        StateZnode::parse(&znode.data, assume)
    }

    /// Each leader epoch took a write, so the znode's version is above all that were used.
    fn lost_state(&self, znode: &Znode) -> StateZnode {
        let epoch = LeaderEpoch(znode.stat.version.0.max(0));
        StateZnode::new(LeaderAndIsr::new(None, epoch, Members::new()), self.mandate.epoch)
    }
}

/// Whether `next` may follow `known`: no epoch falls, and none has two leaders.
fn follows(next: &LeaderAndIsr, known: &LeaderAndIsr) -> bool {
    next.leader_epoch > known.leader_epoch
        || (next.leader_epoch == known.leader_epoch && next.leader == known.leader)
}
