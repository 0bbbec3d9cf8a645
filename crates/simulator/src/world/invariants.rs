//! What must hold at every step. Each is judged from the store and the disks, not from a core's word.

use std::collections::{BTreeMap, BTreeSet};

use controller_core::{Answer, Envelope, Event, MetadataChange, Order, PartitionInfo, StoreCall};
use coord_api::{Op, SessionId, ZPath};
use node_core::ReplicaId;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderAndIsr, LeaderEpoch,
    Member, PartitionEpoch, Reason, TopicPartition,
};
use znodes::{Folder, Key, StateZnode};

use super::World;
use super::host::{Address, Process};
use super::service::Record;
use super::store::Caller;
use crate::coverage::Path;

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    controller_epoch: ControllerEpoch,
    pub(super) partitions: BTreeMap<ReplicaId, PartitionHistory>,
    /// Every state that has been stored, also for a topic that was removed by hand just before.
    stored: BTreeSet<(TopicPartition, LeaderEpoch, PartitionEpoch, BrokerIds)>,
    /// The latest controller that each process has taken an order from.
    heard: BTreeMap<Address, ControllerEpoch>,
    /// Each node's latest registration.
    registered: BTreeMap<BrokerId, BrokerEpoch>,
    /// Sessions that were ended before their nodes' clocks could tell.
    pub(super) cut_short: BTreeSet<SessionId>,
    /// Whether an unclean election has been asked for, or a live node's disk has failed.
    pub(super) suspicion_may_be_overruled: bool,
    /// Whether a disk has lost records, which can leave nobody to wait for.
    pub(super) records_were_lost: bool,
    /// The topics that were asked to be created as exclusive.
    pub(super) exclusive: BTreeSet<String>,
    /// Whether anything has happened that may call for an unclean election.
    pub(super) unclean_is_possible: bool,
    /// What the operator has written by hand. For a state, that voids promises.
    pub(super) tampered: BTreeSet<Key>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PartitionHistory {
    last: Option<LeaderAndIsr>,
    told: BTreeMap<LeaderEpoch, Assignment>,
    /// The epochs in which a leadership has begun.
    led: BTreeSet<LeaderEpoch>,
    unclean: BTreeSet<LeaderEpoch>,
    pub(super) acknowledged: Vec<Acknowledged>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Acknowledged {
    position: usize,
    record: Record,
    /// The latest epoch whose leader is known to have had it.
    held_in: LeaderEpoch,
}

impl History {
    fn is_tampered(&self, partition: &TopicPartition) -> bool {
        self.tampered.contains(&Key::State(partition.clone()))
    }

    pub(super) fn forget_registrations(&mut self) {
        self.registered.clear();
    }

    pub(super) fn acknowledged(&mut self, replica: &ReplicaId, position: usize, record: Record) {
        let acknowledged = Acknowledged { position, record, held_in: record.epoch };
        self.partitions.entry(replica.clone()).or_default().acknowledged.push(acknowledged);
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
        self.check_moves(changed);
        for key in changed.iter().filter_map(Key::parse) {
            match key {
                Key::ControllerEpoch
                    if term.is_none()
                        && changed.contains(&Key::Controller.path())
                        && self.seated().is_some() =>
                {
                    self.history.controller_epoch = self.stored_epoch().unwrap_or_default();
                    if self.history.controller_epoch <= latest {
                        self.violated(format!("c{id} was elected without raising epoch {latest}"));
                    }
                }
                Key::Session(id, _) => {
                    self.history.registered.insert(id, BrokerEpoch(self.store.tree.revision().0));
                }
                Key::State(partition) => self.check_state(&partition),
                Key::Topic(name) => {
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

    /// Every record that a restored replica holds is still promised. With a leap, so is every epoch.
    pub(super) fn check_restore(&mut self, restored: &BTreeMap<ReplicaId, Assignment>, leap: u32) {
        for (replica, history) in &mut self.history.partitions {
            let holders = restored.get(replica).map_or(&[][..], Assignment::replicas).iter();
            let logs = holders.filter_map(|id| self.hosts.get(id)?.disk.logs.get(replica));
            let is_held = |it: &Acknowledged| {
                logs.clone().any(|log| log.get(it.position) == Some(&it.record))
            };
            history.acknowledged.retain(is_held);
            if leap == 0 {
                (history.last, history.told, history.led) = Default::default();
            }
        }
        if leap == 0 {
            self.history.controller_epoch = ControllerEpoch(0);
        }
        for replica in restored.keys() {
            self.check_state(&replica.partition);
        }
    }

    pub(super) fn note_hand_edit(&mut self, changed: &[ZPath]) {
        self.history.tampered.extend(changed.iter().filter_map(Key::parse));
        self.note_edited_plans();
    }

    fn check_state(&mut self, partition: &TopicPartition) {
        if let Some(znode) = self.store.tree.get(&Key::State(partition.clone()).path())
            && let Ok(StateZnode { state, .. }) = StateZnode::parse(&znode.data, |_| BrokerEpoch(0))
        {
            let version = PartitionEpoch(znode.stat.version.0);
            self.history.stored.insert((
                partition.clone(),
                state.leader_epoch,
                version,
                state.isr_ids(),
            ));
        }
        let Some(stored) = self.stored_partition(partition) else { return };
        let Some((state, _)) = stored.state else { return };
        let history = self.history.partitions.entry(stored.replica).or_default();
        let newly_unclean =
            state.last_unclean.is_some_and(|it| history.unclean.insert(it.leader_epoch));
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
            Some(last) if state.leader_epoch < last.leader_epoch => {
                "a leader epoch that has fallen"
            }
            Some(last)
                if state.leader_epoch == last.leader_epoch && state.leader != last.leader =>
            {
                "a second leader in one epoch"
            }
            _ => return self.check_within_replicas(partition),
        };
        self.violated(format!("{partition} was stored with {flaw}: {state:?}"));
    }

    /// For what a controller reports in a step that it began with the brake on.
    pub(super) fn check_under_brake(&mut self, event: &Event) {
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
                && sessions.iter().any(|session| session.stat.modified.0 == member.epoch.0)
                && assignment.contains(member.id)
                && self.store.tree.get(&Key::Broker(member.id).path()).is_none()
        };
        !self.history.suspicion_may_be_overruled
            && last.isr.iter().chain(&last.eligible).any(is_suspected)
    }

    fn check_within_replicas(&mut self, partition: &TopicPartition) {
        let Some(stored) = self.stored_partition(partition) else { return };
        let Some((state, _)) = stored.state else { return };
        if !state.isr.iter().all(|member| stored.assignment.contains(member.id))
            && !self.history.is_tampered(partition)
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
        let heard = self.history.heard.insert(address, envelope.controller_epoch);
        if heard > Some(envelope.controller_epoch) || registration != Some(envelope.broker_epoch) {
            self.violated(format!("node {id} took a stale order: {envelope:?}"));
        }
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
        self.check_records(id, replica, epoch);
        self.check_exclusive(id, replica);
    }

    /// The leader holds every acknowledged record that no recorded unclean election has cost.
    pub(super) fn check_records(&mut self, id: BrokerId, replica: &ReplicaId, epoch: LeaderEpoch) {
        let log = self.hosts.get(&id).and_then(|host| host.disk.logs.get(replica));
        let Some(history) = self.history.partitions.get_mut(replica) else { return };
        let mut lost = None;
        history.acknowledged.retain_mut(|it| {
            if it.held_in > epoch || log.and_then(|log| log.get(it.position)) == Some(&it.record) {
                it.held_in = it.held_in.max(epoch);
                return true;
            }
            if history.unclean.iter().any(|&unclean| it.held_in < unclean && unclean <= epoch) {
                self.coverage.reach(Path::ExcusedLoss);
            } else {
                lost = Some(*it);
            }
            false
        });
        if let Some(lost) = lost.filter(|_| {
            self.stored_partition(&replica.partition).is_some_and(|it| it.replica == *replica)
        }) {
            self.violated(format!("node {id} leads {replica} in epoch {epoch} without {lost:?}"));
        }
    }

    fn check_exclusive(&mut self, id: BrokerId, replica: &ReplicaId) {
        let workers = |process: &Process| {
            let session = process.session.filter(|session| {
                session.lease > process.clock(self.now)
                    && !self.history.cut_short.contains(&session.id)
            });
            let leads = process.service.leads_of(replica);
            leads.filter(|lead| session.is_some_and(|it| lead.worked_in == Some(it.id))).count()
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
