//! Taking in state znodes, and how far to believe them.

use std::cmp::Ordering;

use coord_api::{Stat, Znode};
use replica_fsm::{BrokerEpoch, BrokerId, LeaderAndIsr, LeaderEpoch, Members, PartitionEpoch};
use znodes::{DeltaNumber, StateZnode};

use super::dirty::Priority;
use super::machine::PartitionStateMachine;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Flaw, Partition, Topic};
use crate::follow_up::FollowUp;

impl PartitionStateMachine<'_> {
    pub(crate) fn handle_state(&mut self, key: PartitionKey, znode: Option<&Znode>) {
        if !self.env.is_loaded {
            self.catalog.change_state(key, |partition| {
                partition.forget_state();
                self.dirty.add(key, Priority::Routine);
            });
        }
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        let version = znode.map(|znode| znode.stat.version);
        if partition.delta.is_some() {
            // Brokers have been told the delta's state, whatever someone has done to the znode.
            return self.catalog.change_state(key, |partition| partition.set_version(version));
        }
        let (mut read, mut flaw) = match znode {
            Some(znode) => self.check_state(topic, partition, znode),
            None => (None, partition.stored.as_ref().map(|_| Flaw::Tampered)),
        };
        if let (Some(read), Some(znode)) = (&mut read, znode) {
            flaw = self.check_age(topic, read, znode.stat).or(flaw);
        }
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
        self.catalog.change_state(key, |partition| {
            partition.stored = read.or(partition.stored.take());
            (partition.version, partition.flaw) = (version, flaw);
        });
        self.handle_news_of(key);
    }

    /// Takes in a state from a delta that has been read, once the state znode has been.
    pub(crate) fn handle_delta_state(
        &mut self,
        key: PartitionKey,
        (number, stat): (DeltaNumber, Stat),
        epoch: PartitionEpoch,
        mut read: StateZnode,
    ) {
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        // An unreadable znode may have held a later state.
        let is_superseded = partition.state().is_some_and(|known| {
            known.isr.is_empty()
                || (known.leader_epoch, partition.epoch()) > (read.state.leader_epoch, epoch)
        });
        if is_superseded {
            return;
        }
        read.state.restored &= self.env.capabilities().reports_logs;
        // As for a state znode that turns up in mid-term.
        let is_late = self.env.is_loaded;
        let flaw = self.check_age(topic, &mut read, stat).or(is_late.then_some(Flaw::Tampered));
        self.catalog.change_state(key, |partition| {
            let version = partition.version;
            if !is_late {
                partition.forget_state();
            }
            read.set_partition_epoch(epoch, version);
            (partition.stored, partition.version) = (Some(read), version);
            (partition.delta, partition.flaw) = (Some(number), flaw);
        });
        self.dirty.add(key, Priority::Routine);
        self.handle_news_of(key);
    }

    /// The state znode now says what the delta does.
    pub(crate) fn apply_checkpoint(&mut self, key: PartitionKey) {
        if let Some(partition) = self.catalog.partition_mut(key) {
            partition.set_version(Some(partition.next_version()));
            partition.delta = None;
        }
    }

    fn handle_news_of(&mut self, key: PartitionKey) {
        if self.env.is_loaded
            && let Some(partition) = self.catalog.partition(key)
        {
            self.dirty.add(key, Priority::urgent_if(!self.brokers.is_led(partition)));
            self.out.push(FollowUp::Announce(key));
        }
    }

    /// Whether a state that was written so may be older than the logs. If so, its ISR is amended.
    fn check_age(&self, topic: &Topic, read: &mut StateZnode, written: Stat) -> Option<Flaw> {
        // Left behind when the topic's znode was removed. It may have come back with other replicas.
        let predates_reclaim =
            topic.is_restored(self.env.capabilities()) && written.modified < topic.created;
        if read.state.restored || !(self.env.predates_restore(written) || predates_reclaim) {
            return None;
        }
        // Only a loss that was declared after this write can have cost records since.
        for member in read.state.isr.iter_mut().filter(|it| !it.is_lost()) {
            member.epoch = BrokerEpoch(written.modified.0);
        }
        Some(Flaw::Outdated)
    }

    /// A broker knows a leader epoch that the store does not, so the state was deleted or wound back
    /// while no controller remembered it. Its ISR then says nothing about who holds the records.
    pub(super) fn distrust_state(
        &mut self,
        key: PartitionKey,
        broker: BrokerId,
        epoch: LeaderEpoch,
    ) {
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        let Some(state) = partition.state().filter(|state| state.leader_epoch <= epoch) else {
            return;
        };
        if state.restored {
            if self.elections.add_later_epoch(key, epoch) {
                self.dirty.add(key, Priority::Urgent);
            }
            return;
        }
        let (name, mut lost) = (topic.name_of(key), self.lost_state(epoch.next().unwrap_or(epoch)));
        lost.state.set_last_unclean(state.last_unclean());
        let mut unheard = state.unheard_in_past_elections();
        // An unheard replica may have its epochs from before that election, however high they are.
        if state.unheard_of(broker).is_some() {
            for entry in unheard.iter_mut().filter(|it| it.broker.is_some()) {
                entry.elected = lost.state.leader_epoch;
            }
        }
        lost.state.set_unheard(unheard);
        self.out.warn(format!(
            "{name} counts as having no in-sync replica, as broker {broker} has seen leader epoch \
             {epoch}, which its state has lost"
        ));
        self.catalog.change_state(key, |partition| partition.stored = Some(lost));
        self.out.push(FollowUp::Announce(key));
        self.dirty.add(key, Priority::Urgent);
    }

    /// What to believe of a state znode, and what is wrong with it.
    fn check_state(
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
                    read.partition_epoch(Some(znode.stat.version)).cmp(&partition.epoch()),
                ) =>
            {
                (Some(read), None)
            }
            (_, Some(_)) => (None, Some(Flaw::Tampered)),
            // A state of ours that turns up in mid-term has a leader that may have been stopped.
            (Some(read), None) => {
                (Some(read), its_topic.filter(|_| self.env.is_loaded).map(|_| Flaw::Tampered))
            }
            // Each leader epoch took a write. If even that is too low, a broker will say so.
            (None, None) => (Some(self.lost_state(LeaderEpoch(znode.stat.version.0.max(0)))), None),
        }
    }

    /// A member whose registration is not stored had, at the latest, the one in force at the write.
    fn parse_state(&self, znode: &Znode) -> Result<StateZnode, znodes::Unreadable> {
        let written = BrokerEpoch(znode.stat.modified.0);
        let assume = |id| self.brokers.node(id).map_or(written, |node| node.epoch.min(written));
        let mut read = StateZnode::parse(&znode.data, assume)?;
        read.state.restored &= self.env.capabilities().reports_logs;
        Ok(read)
    }

    fn lost_state(&self, epoch: LeaderEpoch) -> StateZnode {
        StateZnode::new(
            LeaderAndIsr::new(None, epoch, Members::new()),
            self.env.epoch.unwrap_or_default(),
        )
    }
}

/// Whether `next` may follow `known`, given how their partition epochs compare: no epoch falls, and none
/// has two leaders or two ISRs.
fn follows(next: &LeaderAndIsr, known: &LeaderAndIsr, epochs: Ordering) -> bool {
    match (next.leader_epoch.cmp(&known.leader_epoch), epochs) {
        _ if next.isr.is_empty() => next == known,
        (Ordering::Greater, _) => true,
        (Ordering::Equal, Ordering::Greater) => next.leader == known.leader,
        (Ordering::Equal, Ordering::Equal) => {
            next.leader == known.leader && next.isr_ids() == known.isr_ids()
        }
        (Ordering::Less, _) | (Ordering::Equal, Ordering::Less) => false,
    }
}
