//! A data plane's roles, as the `replication` crate takes them. `copying` moves its records.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_core::{Answer, Order, Role};
use coord_api::SessionId;
use node_core::{Change, LeaderStatus, Moved, ReplicaAction, ReplicaId, Turn, WorkId};
use replica_fsm::{
    BrokerId, FollowerToken, LeaderEpoch, LogEnd, LogReport, Offset, TopicPartition,
};

use super::World;
use super::disks::{Record, offset, position};
use super::host::{Address, Host, Mail};
use super::reads::Read;
use crate::coverage::Path;

/// How long a leader goes on with what it had begun, once it is told to stop.
const LAST_STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, Default)]
pub(super) struct Service {
    pub(super) jobs: BTreeMap<ReplicaId, Job>,
    /// Leaderships that are over, whose last step of work has yet to end.
    ending: Vec<Lead>,
    /// It takes no changes and fetches nothing, while the library runs on.
    pub(super) is_stalled: bool,
    /// With this it takes no write and syncs nothing either.
    pub(super) hung_write: Option<WorkId>,
    pub(super) has_failed: bool,
    /// The replicas whose logs this process has reported.
    pub(super) shown: BTreeSet<ReplicaId>,
    /// The replicas that this process has been told to delete, and has been given no role in since.
    pub(super) dismissed: BTreeSet<ReplicaId>,
    is_scheduled: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Job {
    Lead(Lead),
    Follow(Follow),
}

#[derive(Clone, Debug)]
pub(super) struct Follow {
    pub(super) turn: Turn,
    leader: BrokerId,
    pub(super) token: FollowerToken,
    /// The request under way. Any other reply is late or doubled.
    pub(super) awaited_snapshot: Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Lead {
    pub(super) turn: Turn,
    pub(super) epoch: LeaderEpoch,
    /// Where its log ended at the election.
    pub(super) start: Offset,
    /// `None` before it is ready, and once it is over.
    pub(super) status: Option<LeaderStatus>,
    /// The session in which it became ready.
    pub(super) worked_in: Option<SessionId>,
    /// The offsets of records that wait to be committed.
    waiting: Vec<usize>,
    pub(super) reads: Vec<Read>,
}

#[derive(Clone, Debug)]
pub(super) enum ServiceMail {
    TakeChanges,
    Recovered(Turn),
    Removed(Turn, Option<Moved>),
    LetGo(Turn),
}

impl Service {
    /// The follower's job, if `turn` is still its present one.
    pub(super) fn following(&mut self, turn: &Turn) -> Option<&mut Follow> {
        match self.jobs.get_mut(turn.replica()) {
            Some(Job::Follow(follow)) if follow.turn == *turn => Some(follow),
            _ => None,
        }
    }

    pub(super) fn follows(&self, leader: BrokerId) -> bool {
        self.jobs.values().any(|job| matches!(job, Job::Follow(follow) if follow.leader == leader))
    }

    pub(super) fn leads_of(&self, replica: &ReplicaId) -> impl Iterator<Item = &Lead> {
        let present = match self.jobs.get(replica) {
            Some(Job::Lead(lead)) => Some(lead),
            _ => None,
        };
        self.ending.iter().filter(move |lead| lead.turn.replica() == replica).chain(present)
    }

    pub(super) fn leaderships_of(&self, partition: &TopicPartition) -> Vec<Turn> {
        let turn = |(replica, job): (&ReplicaId, &Job)| match job {
            Job::Lead(lead) if replica.partition == *partition => Some(lead.turn.clone()),
            _ => None,
        };
        self.jobs.iter().filter_map(turn).collect()
    }

    pub(super) fn note_order(&mut self, order: &Order, answer: &Answer) {
        match order {
            _ if matches!(answer, Answer::Refused(_)) => {}
            Order::StopReplica(stops) => {
                for stop in stops.iter().filter(|stop| stop.delete) {
                    let partition = stop.partition.clone();
                    self.dismissed.insert(ReplicaId { topic_id: stop.topic_id, partition });
                }
            }
            Order::LeaderAndIsr(roles) => {
                for Role { info, .. } in roles {
                    let partition = info.partition.clone();
                    self.dismissed.remove(&ReplicaId { topic_id: info.topic_id, partition });
                }
            }
            Order::UpdateMetadata { .. } => {}
        }
    }
}

fn end_of(log: &[Record]) -> LogEnd {
    LogEnd { last_epoch: log.last().map(|record| record.epoch), offset: offset(log.len()) }
}

impl World {
    pub(super) fn schedule_service(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        let service = &mut process.service;
        if process.node.has_changes()
            && !service.is_stalled
            && !std::mem::replace(&mut service.is_scheduled, true)
        {
            let address = process.address;
            self.work(address, ServiceMail::TakeChanges);
        }
    }

    /// Has the service do something once it gets round to it.
    fn work(&mut self, address: Address, mail: ServiceMail) {
        let delay = Duration::from_millis(1) + self.up_to(3 * self.network.jitter);
        self.after(delay, address.mail(Mail::Service(mail)));
    }

    pub(super) fn serve(&mut self, id: BrokerId, mail: ServiceMail) {
        let now = self.now;
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let clock = process.clock(now);
        match mail {
            ServiceMail::TakeChanges => {
                process.service.is_scheduled = false;
                while let Some(change) = self
                    .process(id)
                    .filter(|it| !it.service.is_stalled)
                    .and_then(|it| it.node.next_change())
                {
                    self.take_change(id, change);
                }
            }
            ServiceMail::Recovered(turn) => {
                let replica = turn.replica();
                match process.service.jobs.get(replica) {
                    Some(Job::Lead(lead)) if lead.turn == turn => {
                        process.copying.engine.lead(replica, lead.epoch);
                        process.node.ready(clock, &turn, lead.start, disk.committed_of(replica));
                    }
                    Some(Job::Follow(follow)) if follow.turn == turn => {
                        process.copying.follow(replica, follow.leader, follow.token);
                    }
                    _ => {}
                }
            }
            ServiceMail::LetGo(turn) => {
                process.service.ending.retain(|lead| lead.turn != turn);
                process.node.let_go(&turn);
            }
            ServiceMail::Removed(turn, moved) => {
                let log = disk.logs.get(turn.replica()).cloned().unwrap_or_default();
                let is_harmless = moved.is_none_or(|it| it.may_be_last_copy(end_of(&log)));
                disk.remove(turn.replica());
                process.copying.engine.remove(turn.replica());
                process.node.removal_ended(&turn, true);
                self.check_removal(id, turn.replica(), &log, is_harmless);
                if moved.is_none() {
                    self.forget_deleted_records(turn.replica());
                }
            }
        }
    }

    fn take_change(&mut self, id: BrokerId, Change { turn, action }: Change) {
        // A role begins only once the last one's writes are on the disk.
        if self.process(id).is_some_and(|it| it.copying.unsynced.contains_key(turn.replica())) {
            self.sync(id);
        }
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let (address, replica) = (process.address, turn.replica().clone());
        let mut ended = None;
        if let Some(Job::Lead(lead)) = process.service.jobs.remove(&replica) {
            ended = Some(lead.turn.clone());
            process.service.ending.push(lead);
        }
        let engine = &mut process.copying.engine;
        engine.pause(&replica);
        if matches!(action, ReplicaAction::Lead(_) | ReplicaAction::Follow { .. })
            && engine.log(&replica).is_none()
        {
            engine.add(replica.clone(), disk.open(&replica));
        }
        match action {
            ReplicaAction::Lead(epoch) => {
                let lead = Lead {
                    turn: turn.clone(),
                    epoch,
                    start: offset(disk.logs.get(&replica).map_or(0, Vec::len)),
                    reads: Vec::new(),
                    status: None,
                    worked_in: None,
                    waiting: Vec::new(),
                };
                process.service.jobs.insert(replica, Job::Lead(lead));
                self.work(address, ServiceMail::Recovered(turn));
            }
            ReplicaAction::Follow { leader, token } => {
                let follow =
                    Follow { turn: turn.clone(), leader: leader.id, token, awaited_snapshot: None };
                process.service.jobs.insert(replica, Job::Follow(follow));
                if self.setup.holds_records {
                    self.work(address, ServiceMail::Recovered(turn));
                }
            }
            ReplicaAction::Pause => {}
            ReplicaAction::ReportLog => {
                let end = end_of(disk.logs.get(&replica).map_or(&[], |log| log));
                let committed = disk.committed_of(&replica);
                process.node.log_reported(&turn, Some(LogReport { end, committed }));
                process.service.shown.insert(replica);
            }
            ReplicaAction::Remove { moved } => {
                self.work(address, ServiceMail::Removed(turn, moved));
            }
        }
        if let Some(turn) = ended {
            self.after(LAST_STEP, address.mail(Mail::Service(ServiceMail::LetGo(turn))));
        }
    }

    /// Appends a record, and begins a read, wherever a node believes that it leads the partition.
    pub(super) fn write(&mut self, partition: &TopicPartition) {
        if !self.setup.holds_records {
            return;
        }
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            let (now, value) = (self.now, self.next_serial());
            let Some(process) = self.process(id).filter(|it| it.frozen.is_none()) else { continue };
            // As asking for a permit does.
            if process.session.is_some_and(|it| it.lease <= process.clock(now)) {
                self.lapse_session(id);
                self.flush(id);
            }
            let Some(process) = self.process(id).filter(|it| it.service.hung_write.is_none())
            else {
                continue;
            };
            let (copying, mut written) = (&mut process.copying, Vec::new());
            for (replica, job) in
                process.service.jobs.iter_mut().filter(|(it, _)| it.partition == *partition)
            {
                if let (Job::Lead(lead), Some(log)) = (job, copying.engine.log(replica))
                    && lead.status.is_some_and(|status| !status.under_min_isr)
                {
                    let (at, record) = (log.end(), Record { epoch: lead.epoch, value });
                    let appended = copying.engine.append(replica, &record.extent(at));
                    // A log with a later epoch than its leader's takes nothing.
                    if appended.is_ok() {
                        lead.waiting.push(position(at));
                        copying.unsynced.entry(replica.clone()).or_default().push(record);
                    }
                    written.push(replica.clone());
                }
            }
            for replica in written {
                self.begin_read(id, &replica);
            }
            // Without jitter, a disk takes no time.
            if self.network.jitter.is_zero() {
                self.sync(id);
            }
            self.flush(id);
        }
    }

    pub(super) fn leadership_changed(
        &mut self,
        id: BrokerId,
        turn: &Turn,
        status: Option<LeaderStatus>,
    ) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let replica = turn.replica();
        let Some(Job::Lead(lead)) = process.service.jobs.get_mut(replica) else { return };
        if lead.turn != *turn {
            return;
        }
        let (last, epoch) = (std::mem::replace(&mut lead.status, status), lead.epoch);
        let (Some(status), Some(log)) = (status, disk.logs.get(replica)) else { return };
        let epochs = |it: LeaderStatus| (it.leader_epoch, it.partition_epoch);
        if last.is_some_and(|last| epochs(last) != epochs(status)) {
            process.copying.engine.handle_isr_change(replica, status.high_watermark);
        }
        process.copying.engine.commit(replica, status.high_watermark);
        let is_confirmed = |read: &mut Read| read.round <= status.confirmed_round;
        let reads: Vec<_> = lead.reads.extract_if(.., is_confirmed).collect();
        let (mut follows_damage, mut in_outage) = (false, None);
        for position in
            lead.waiting.extract_if(.., |position| offset(*position) < status.high_watermark)
        {
            let history = self.history.partitions.entry(replica.clone()).or_default();
            history.records.acknowledge(position, log[position]);
            follows_damage = history.records.is_damaged;
            self.coverage.reach(Path::Acknowledged);
            in_outage = process.session.is_none().then_some((position, log[position]));
        }
        disk.note_committed(replica, status.high_watermark);
        if last.is_none() {
            lead.worked_in = process.session.map(|session| session.id);
            self.check_new_leader(id, replica, epoch);
        }
        for read in reads {
            self.check_read(id, replica, read);
        }
        if let Some((position, record)) = in_outage {
            self.check_acknowledged_in_outage(id, replica, position, record);
        }
        // A deposed leader may commit on a follower's word from before that follower's damage.
        if follows_damage {
            self.forget_destroyed_records_of(replica);
        }
    }
}
