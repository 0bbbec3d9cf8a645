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
    pub(super) fn add_to(self, batch: &mut Batch, topic: &Topic, partition: &Partition) {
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
            None => (None, known.map(|_| Flaw::Tampered)),
            Some(znode) if znode.stat.created < topic.created => (None, Some(Flaw::Orphan)),
            Some(znode) => match (self.parse_state(znode), known) {
                (Ok(read), _) if known.is_none_or(|known| follows(&read.state, known)) => {
                    (Some(read), None)
                }
                (Err(cause), None) => {
                    self.out.warn(format!("{name} counts as having no in-sync replica: its state is unreadable: {cause}"));
                    (Some(self.lost_state(znode)), None)
                }
                _ => (None, Some(Flaw::Tampered)),
            },
        };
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
