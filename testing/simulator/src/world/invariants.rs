//! What must hold at every step. Each is judged from the store and the disks, not from a core's word.

use std::collections::{BTreeMap, BTreeSet};

use controller_core::inspect::Cause;
use controller_core::{
    Answer, Envelope, Event, MetadataChange, Order, PartitionInfo, ReplicaStatus, StoreCall,
};
use coord_api::{Op, SessionId, Version, ZPath};
use node_core::ReplicaId;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderAndIsr, LeaderEpoch,
    Member, PartitionEpoch, Reason, TopicId, TopicName, TopicPartition,
};
use znodes::{Folder, Key, SessionZnode, StateZnode};

use super::World;
use super::deltas::is_delta;
use super::host::{Address, Process};
use super::records::Records;
use super::service::Lead;
use super::store::Caller;
use crate::coverage::Path;

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct History {
    controller_epoch: ControllerEpoch,
    pub(super) partitions: BTreeMap<ReplicaId, PartitionHistory>,
    /// Every state that has been stored, also for a topic that was removed by hand just before.
    stored: BTreeSet<(TopicPartition, LeaderEpoch, PartitionEpoch, BrokerIds)>,
    /// The latest controller that each process has taken an order from.
    heard: BTreeMap<Address, ControllerEpoch>,
    /// Each node's latest registration.
    pub(super) registered: BTreeMap<BrokerId, BrokerEpoch>,
    /// Sessions that were ended before their nodes' clocks could tell.
    pub(super) cut_short: BTreeSet<SessionId>,
    /// Whether an unclean election has been asked for, or a live node's disk has failed.
    pub(super) suspicion_may_be_overruled: bool,
    /// Whether a delta has ever been written. Until then nobody need look for one.
    pub(super) has_deltas: bool,
    /// Whether a disk has lost records, which can leave nobody to wait for.
    pub(super) records_were_lost: bool,
    /// The topics that were asked to be created as exclusive.
    pub(super) exclusive: BTreeSet<String>,
    /// Whether anything has happened that may call for an unclean election.
    pub(super) unclean_is_possible: bool,
    /// Whether unclean election has been turned on or asked for.
    pub(super) loss_is_accepted: bool,
    pub(super) unclean_was_asked_for: bool,
    /// Whether a topic may have been told for itself if it allows unclean election, or balancing.
    pub(super) has_topic_settings: bool,
    /// Whether a load has been reported, so that counts of replicas need not be even.
    pub(super) has_loads: bool,
    /// The brokers that someone has asked to have forgotten.
    pub(super) decommissioned: BTreeSet<BrokerId>,
    /// The topic that the store last had under each name.
    topics: BTreeMap<TopicName, Option<TopicId>>,
    /// The topics that have been deleted, or removed by hand.
    pub(super) removed: BTreeSet<TopicId>,
    /// Topics whose assignment landed after a rollback, which may have lost the states that went before.
    pub(super) written_across_rollback: BTreeSet<TopicName>,
    /// What the operator has written by hand. For a state, that voids promises.
    pub(super) tampered: BTreeSet<Key>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PartitionHistory {
    last: Option<LeaderAndIsr>,
    told: BTreeMap<LeaderEpoch, Assignment>,
    /// The epochs in which a leadership has begun.
    led: BTreeSet<LeaderEpoch>,
    pub(super) unclean: BTreeSet<LeaderEpoch>,
    pub(super) records: Records,
}

impl History {
    pub(super) fn is_tampered(&self, partition: &TopicPartition) -> bool {
        self.tampered.contains(&Key::State(partition.clone()))
    }

    pub(super) fn note_stored(
        &mut self,
        partition: &TopicPartition,
        state: &LeaderAndIsr,
        epoch: PartitionEpoch,
    ) {
        self.stored.insert((partition.clone(), state.leader_epoch, epoch, state.isr_ids()));
    }

    pub(super) fn forget_registrations(&mut self) {
        self.registered.clear();
    }

    /// Nothing that a removed topic held is promised, should the store bring it back.
    pub(super) fn forget_removed(&mut self) {
        for (replica, history) in &mut self.partitions {
            if self.removed.contains(&replica.topic_id) {
                *history = PartitionHistory::default();
            }
        }
    }

    /// The store has gone back to a time at which this was the controller's epoch.
    pub(super) fn forget_epochs(&mut self, controller_epoch: ControllerEpoch) {
        self.controller_epoch = controller_epoch;
        self.partitions.values_mut().for_each(PartitionHistory::forget_epochs);
    }
}

impl PartitionHistory {
    fn forget_epochs(&mut self) {
        (self.last, self.told, self.led) = Default::default();
        self.records.forget_epochs();
    }
}

/// Whether a call is part of the election, rather than of a term.
pub(super) fn is_election(call: &StoreCall) -> bool {
    let is_seat = |op: &Op| {
        op.path().as_str() == "/controller" || Folder::of(op.path()) == Some(Folder::Standbys)
    };
    matches!(call, StoreCall::Commit(ops) if ops.iter().any(is_seat))
}

impl World {
    pub(super) fn check_commit(
        &mut self,
        caller: Caller,
        term: Option<ControllerEpoch>,
        ops: &[Op],
        changed: &[ZPath],
    ) {
        let (id, latest) = (caller.address.id, self.history.controller_epoch);
        if term.is_some_and(|term| term != latest) {
            self.violated(format!(
                "a write of c{id} took effect after epoch {latest} had begun: {ops:?}"
            ));
        }
        if self.restores.is_unfinished {
            self.violated(format!("node {id} wrote to half of a restore: {ops:?}"));
        }
        if self.restores.is_wiped {
            self.violated(format!("node {id} wrote to a store that was wiped: {ops:?}"));
        }
        self.history.has_deltas |= changed.iter().any(is_delta);
        self.check_moves(changed);
        for key in changed.iter().filter_map(Key::parse) {
            match key {
                Key::ControllerEpoch
                    if term.is_none()
                        && changed.contains(&Key::Controller.path())
                        && self.seated().is_some() =>
                {
                    self.history.controller_epoch = self.stored_epoch().unwrap_or_default();
                    let was_dropped = self.history.tampered.contains(&Key::ControllerEpoch);
                    if self.history.controller_epoch <= latest && !was_dropped {
                        self.violated(format!("c{id} was elected without raising epoch {latest}"));
                    }
                }
                Key::Restored => {
                    self.history.controller_epoch = self.stored_epoch().unwrap_or_default();
                    self.restores.unnoticed = None;
                    self.coverage.reach(Path::StoreWasBehind);
                    if !self.restores.has_begun {
                        self.violated(format!("node {id} found a sound store to be behind"));
                    }
                }
                Key::Session(id, _) if let Some(znode) = self.store.tree.get(&key.path()) => {
                    let epoch = SessionZnode::broker_epoch(&znode);
                    if epoch.0 < znode.stat.modified.0 {
                        self.coverage.reach(Path::Continued);
                    }
                    self.history.registered.insert(id, epoch);
                }
                Key::State(partition) => self.check_state(&partition),
                Key::Delta(ref name, _) => {
                    if !self.store.sessions.contains_key(&caller.session) {
                        self.history.written_across_rollback.insert(name.clone());
                    }
                    self.check_delta(name, &key.path());
                }
                Key::Topic(name) => {
                    self.note_reclaim_of(&name);
                    self.note_removal_of(&name);
                    self.forget_destroyed_records();
                    if !self.store.sessions.contains_key(&caller.session) {
                        self.history.written_across_rollback.insert(name.clone());
                    }
                    let partitions =
                        self.stored_topic(&name).map_or(0, |topic| topic.partitions.len());
                    for index in (0..).take(partitions) {
                        self.check_within_replicas(&TopicPartition::new(name.clone(), index));
                    }
                }
                _ => {}
            }
        }
    }

    /// Every record is still promised. With a leap, so is every epoch of a partition in the backup.
    pub(super) fn check_restore(&mut self, leap: u32) {
        self.note_stored_topics();
        let partitions = self.stored_partitions().into_iter();
        let restored: BTreeMap<_, _> = partitions.map(|it| (it.replica.clone(), it)).collect();
        for (replica, history) in &mut self.history.partitions {
            let mut holders =
                self.hosts.iter().filter(|(_, host)| host.disk.logs.contains_key(replica));
            let stored = restored.get(replica);
            let is_known =
                stored.is_some_and(|it| holders.all(|(&id, _)| it.assignment.contains(id)));
            // The backup may lack an unclean election, which the logs do not always show.
            let noted = stored.and_then(|it| it.state.as_ref()?.0.last_unclean());
            let lacks_unclean = history.unclean.last().copied() > noted.map(|it| it.leader_epoch);
            history.records.is_deceived |= !is_known || lacks_unclean;
            if leap == 0 || !restored.contains_key(replica) {
                history.forget_epochs();
            }
        }
        if leap == 0 {
            self.history.controller_epoch = ControllerEpoch(0);
        }
        for replica in restored.keys() {
            self.check_state(&replica.partition);
        }
    }

    /// A topic that was removed while no controller looked may be made again from what nodes hold.
    fn note_reclaim_of(&mut self, name: &TopicName) {
        let znode = self.store.tree.get(&Key::Topic(name.clone()).path());
        let is_new = znode.is_some_and(|it| it.stat.version == Version::CREATED);
        let id = self.stored_topic(name).and_then(|topic| topic.id);
        if let Some(id) = id.filter(|id| is_new && self.history.removed.contains(id)) {
            self.history.partitions.retain(|replica, _| replica.topic_id != id);
        }
    }

    /// The store has been replaced, which removes no topic.
    pub(super) fn note_stored_topics(&mut self) {
        let topics = self.stored_topics().into_iter();
        self.history.topics = topics.map(|(name, topic)| (name, topic.id)).collect();
    }

    fn note_removal_of(&mut self, name: &TopicName) {
        let topic = self.stored_topic(name);
        // A namesake that the store has lost was not removed.
        let before =
            self.history.topics.insert(name.clone(), topic.as_ref().and_then(|it| it.id)).flatten();
        let present = topic.filter(|topic| !topic.deleting).and_then(|it| it.id);
        for (replica, history) in &mut self.history.partitions {
            let is_gone = replica.partition.topic == *name && Some(replica.topic_id) != present;
            if is_gone && before == Some(replica.topic_id) {
                self.history.removed.insert(replica.topic_id);
                history.last = None;
            }
        }
    }

    pub(super) fn note_hand_edit(&mut self, changed: &[ZPath]) {
        for key in changed.iter().filter_map(Key::parse) {
            if let Key::Topic(name) = key {
                self.note_removal_of(&name);
            }
        }
        self.history.tampered.extend(changed.iter().filter_map(Key::parse));
        self.note_edited_plans();
    }

    pub(super) fn check_state(&mut self, partition: &TopicPartition) {
        if let [Some(znode)] = self.with_deltas(&partition.topic, [Key::State(partition.clone())])
            && let Ok(read) = StateZnode::parse(&znode.data, |_| BrokerEpoch(0))
        {
            let epoch = read.partition_epoch(Some(znode.stat.version));
            self.history.note_stored(partition, &read.state, epoch);
        }
        let Some(stored) = self.stored_partition(partition) else { return };
        let Some((state, _)) = stored.state else { return };
        let history = self.history.partitions.entry(stored.replica.clone()).or_default();
        let newly_unclean =
            state.last_unclean().is_some_and(|it| history.unclean.insert(it.leader_epoch));
        let last = history.last.replace(state.clone());
        let flaw = match last {
            _ if state.isr.is_empty() => "an empty ISR",
            _ if state.leader.is_some_and(|leader| state.member(leader).is_none()) => {
                "a leader outside its ISR"
            }
            _ if newly_unclean && !self.history.unclean_is_possible => {
                "an unclean election that nothing allows"
            }
            _ if self.history.is_tampered(partition) => return,
            Some(last) if newly_unclean && self.rests_on_suspicion(&last, &stored.assignment) => {
                "an unclean election on a mere suspicion"
            }
            Some(last)
                if newly_unclean && self.rests_on_planned_work(&last, &stored.assignment) =>
            {
                "an unclean election while a node that has left in order holds every record"
            }
            Some(last) if state.leader_epoch < last.leader_epoch => {
                "a leader epoch that has fallen"
            }
            Some(last)
                if state.leader_epoch == last.leader_epoch && state.leader != last.leader =>
            {
                "a second leader in one epoch"
            }
            Some(last) if self.admits_lagging_follower(&stored.replica, &last, &state) => {
                "a new member of its ISR that lacks an acknowledged record"
            }
            _ => return self.check_within_replicas(partition),
        };
        self.violated(format!("{partition} was stored with {flaw}: {state:?}"));
    }

    /// For what a controller reports in a step that it began with the brake on.
    pub(super) fn check_under_brake(&mut self, event: &Event) {
        if let Event::Decided(decided) = event
            && matches!(decided.cause, Cause::Repair(_) | Cause::Balancing)
            && decided.reason == Reason::ReplicasChanged
        {
            self.violated(format!("with the brake on, an automatic move began: {decided}"));
        }
        if let Event::Decided(decided) = event
            && matches!(decided.reason, Reason::Unclean { .. })
            && !(self.history.suspicion_may_be_overruled || self.history.records_were_lost)
        {
            self.violated(format!("with the brake on, {decided}"));
        }
    }

    /// Whether a replica that held every record has lost its registration, but not its session, and
    /// has not been back since.
    fn rests_on_suspicion(&self, last: &LeaderAndIsr, assignment: &Assignment) -> bool {
        let sessions = self.store.tree.read(&[Folder::Sessions.children()]);
        let is_suspected = |member: &Member| {
            self.history.registered.get(&member.id) == Some(&member.epoch)
                && sessions
                    .iter()
                    .any(|session| SessionZnode::broker_epoch(session) == member.epoch)
                && assignment.contains(member.id)
                && self.store.tree.get(&Key::Broker(member.id).path()).is_none()
        };
        !self.history.suspicion_may_be_overruled
            && last.isr.iter().chain(last.eligible()).any(is_suspected)
    }

    fn rests_on_planned_work(&self, last: &LeaderAndIsr, assignment: &Assignment) -> bool {
        let has_left = |member: Member| {
            self.history.registered.get(&member.id) == Some(&member.epoch)
                && assignment.contains(member.id)
                && self.hosts.get(&member.id).is_some_and(|host| host.has_left)
        };
        self.setup.holds_records
            && !self.history.unclean_was_asked_for
            && last.holders().any(has_left)
    }

    pub(super) fn check_within_replicas(&mut self, partition: &TopicPartition) {
        let Some(stored) = self.stored_partition(partition) else { return };
        let Some((state, _)) = stored.state else { return };
        if !state.isr.iter().all(|member| stored.assignment.contains(member.id))
            && !self.history.is_tampered(partition)
            && !self.history.written_across_rollback.contains(&partition.topic)
            // A topic whose znode alone was removed by hand has been reclaimed, and found its states.
            && !self.history.removed.contains(&stored.replica.topic_id)
        {
            self.violated(format!(
                "{partition}'s ISR lies outside {:?}: {state:?}",
                stored.assignment
            ));
        }
    }

    /// No broker hears of what the store does not have, or of two assignments in one epoch.
    pub(super) fn check_order_sent(&mut self, envelope: &Envelope) {
        match &envelope.order {
            Order::LeaderAndIsr(roles) => {
                for info in roles.iter().map(|role| &role.info) {
                    self.check_stored(info);
                    let told =
                        &mut self.history.partitions.entry(replica_of(info)).or_default().told;
                    if *told.entry(info.leader_epoch).or_insert_with(|| info.assignment.clone())
                        != info.assignment
                    {
                        self.violated(format!(
                            "the replicas changed within one leader epoch: {info:?}"
                        ));
                    }
                }
            }
            Order::UpdateMetadata { change: MetadataChange::Partitions(slices), .. } => {
                let infos = slices.iter().flat_map(|slice| slice.iter());
                infos.filter(|info| !info.isr.is_empty()).for_each(|info| self.check_stored(info));
            }
            Order::UpdateMetadata { .. } | Order::StopReplica(_) => {}
        }
    }

    fn check_stored(&mut self, info: &PartitionInfo) {
        let told =
            (info.partition.clone(), info.leader_epoch, info.partition_epoch, info.isr.clone());
        if !self.history.stored.contains(&told) && !self.history.is_tampered(&info.partition) {
            self.violated(format!("a broker was told what the store never held: {info:?}"));
        }
    }

    pub(super) fn check_order_taken(&mut self, id: BrokerId, envelope: &Envelope, answer: &Answer) {
        let Some(process) = self.process(id).filter(|_| !matches!(answer, Answer::Refused(_)))
        else {
            return;
        };
        let (address, registration) = (process.address, process.node.registration());
        let cluster = process.node.metadata().cluster_id.clone();
        let heard = self.history.heard.insert(address, envelope.controller_epoch);
        let is_loss = matches!(answer, Answer::Done(notes) if notes.iter().any(|it| it.1 == ReplicaStatus::Lost));
        let is_foreign = envelope.addressee != Some(id) || envelope.cluster != cluster;
        if is_foreign && envelope.cluster.is_some() {
            self.violated(format!(
                "node {id} took an order that was meant for another: {envelope:?}"
            ));
        }
        if heard > Some(envelope.controller_epoch) || registration != Some(envelope.broker_epoch) {
            self.violated(format!("node {id} took a stale order: {envelope:?}"));
        }
        // Nothing tells a replica that was never made from one that was deleted.
        self.history.unclean_is_possible |= is_loss;
        self.history.records_were_lost |= is_loss;
        if self.setup.shows_orders {
            self.show_order(id, envelope);
        }
    }

    pub(super) fn check_new_leader(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        epoch: LeaderEpoch,
    ) {
        if self.history.is_tampered(&replica.partition) {
            return;
        }
        if !self.history.partitions.entry(replica.clone()).or_default().led.insert(epoch) {
            self.violated(format!(
                "node {id} began a second leadership of {replica} in epoch {epoch}"
            ));
        }
        self.check_records(id, replica, Some(epoch));
        self.check_exclusive(id, replica);
    }

    fn check_exclusive(&mut self, id: BrokerId, replica: &ReplicaId) {
        let workers = |process: &Process| {
            let session = process.session.filter(|session| {
                session.lease > process.clock(self.now)
                    && !self.history.cut_short.contains(&session.id)
            });
            let works = |lead: &&Lead| match process.session {
                Some(_) => session.is_some_and(|it| lead.worked_in == Some(it.id)),
                None => lead.status.is_some(),
            };
            process.service.leads_of(replica).filter(works).count()
        };
        let topic = &replica.partition.topic;
        let is_promised = self.history.exclusive.contains(topic.as_str()) && self.setup.drift <= 50;
        if is_promised && self.processes().map(workers).sum::<usize>() > 1 {
            self.violated(format!(
                "node {id} began {replica} while an earlier leader still works on it"
            ));
        }
    }
}

fn replica_of(info: &PartitionInfo) -> ReplicaId {
    ReplicaId { topic_id: info.topic_id, partition: info.partition.clone() }
}
