//! The simplest data plane that keeps the rules: a log for each replica, and followers that poll.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_core::{Answer, Order, Role};
use coord_api::SessionId;
use node_core::{Change, Cut, LeaderStatus, Moved, ReplicaAction, ReplicaId, Turn, WorkId};
use replica_fsm::{
    BrokerId, FollowerToken, LeaderEpoch, LogEnd, LogReport, Offset, TopicPartition,
};

use super::host::{Address, Host, Mail};
use super::{Happening, World};
use crate::coverage::Path;

/// How long a leader goes on with what it had begun, once it is told to stop.
const LAST_STEP: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) epoch: LeaderEpoch,
    pub(super) value: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Service {
    pub(super) jobs: BTreeMap<ReplicaId, Job>,
    /// Leaderships that are over, whose last step of work has yet to end.
    ending: Vec<Lead>,
    /// It takes no changes and fetches nothing, while the library runs on.
    pub(super) is_stalled: bool,
    /// With this it serves no write and no fetch either.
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
    turn: Turn,
    leader: BrokerId,
    token: FollowerToken,
    /// The fetch under way. Any other reply is late or doubled.
    awaited: Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Lead {
    turn: Turn,
    pub(super) epoch: LeaderEpoch,
    /// `None` before it is ready, and once it is over.
    pub(super) status: Option<LeaderStatus>,
    /// The session in which it became ready.
    pub(super) worked_in: Option<SessionId>,
    /// The offsets of records that wait to be committed.
    waiting: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum ServiceMail {
    TakeChanges,
    Recovered(Turn),
    Removed(Turn, Option<Moved>),
    LetGo(Turn),
    Poll(Turn),
    Fetch(Address, ReplicaId, u64, FollowerToken, LogEnd),
    Fetched(ReplicaId, u64, Fetched),
}

#[derive(Clone, Debug)]
pub(super) enum Fetched {
    Nothing,
    /// With the leader's high watermark.
    Records(Vec<Record>, Offset),
    /// The leader's last epoch up to the follower's, and where it ends.
    Diverged(Option<LeaderEpoch>, usize),
}

impl Service {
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

impl ServiceMail {
    pub(super) fn silence(&self) -> Option<Happening> {
        let Self::Fetch(from, replica, number, ..) = self else { return None };
        Some(from.mail(Mail::Service(Self::Fetched(replica.clone(), *number, Fetched::Nothing))))
    }
}

pub(super) fn offset(position: usize) -> Offset {
    Offset(i64::try_from(position).unwrap_or(i64::MAX))
}

fn end_of(log: &[Record]) -> LogEnd {
    LogEnd { last_epoch: log.last().map(|record| record.epoch), offset: offset(log.len()) }
}

/// How many records have an epoch up to `epoch`.
fn through(log: &[Record], epoch: Option<LeaderEpoch>) -> usize {
    log.partition_point(|record| Some(record.epoch) <= epoch)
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
        let (address, clock) = (process.address, process.clock(now));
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
                let log = disk.logs.get(turn.replica()).map_or(0, Vec::len);
                let committed = disk.committed_of(turn.replica());
                process.node.ready(clock, &turn, offset(log), committed);
            }
            ServiceMail::LetGo(turn) => {
                process.service.ending.retain(|lead| lead.turn != turn);
                process.node.let_go(&turn);
            }
            ServiceMail::Removed(turn, moved) => {
                let log = disk.logs.get(turn.replica()).cloned().unwrap_or_default();
                let is_harmless = moved.is_none_or(|it| it.may_be_last_copy(end_of(&log)));
                disk.remove(turn.replica());
                process.node.removal_ended(&turn, true);
                self.check_removal(id, turn.replica(), &log, is_harmless);
            }
            ServiceMail::Poll(turn) => match process.service.jobs.get_mut(turn.replica()) {
                Some(Job::Follow(follow)) if follow.turn == turn && process.service.is_stalled => {
                    self.after(POLL, address.mail(Mail::Service(ServiceMail::Poll(turn))));
                }
                Some(Job::Follow(follow)) if follow.turn == turn => {
                    self.serial += 1;
                    follow.awaited = Some(self.serial);
                    let end = end_of(disk.logs.get(turn.replica()).map_or(&[], |log| log));
                    let fetch = ServiceMail::Fetch(
                        address,
                        turn.replica().clone(),
                        self.serial,
                        follow.token,
                        end,
                    );
                    let leader = follow.leader;
                    self.request(id, leader, Mail::Service(fetch));
                }
                _ => {}
            },
            ServiceMail::Fetch(from, ref replica, number, token, end) => {
                let fetched =
                    self.answer_fetch(id, replica, token, end).unwrap_or(Fetched::Nothing);
                let reply = from.mail(Mail::Service(ServiceMail::Fetched(
                    replica.clone(),
                    number,
                    fetched,
                )));
                self.transmit(address.party(), from.party(), reply, mail.silence());
            }
            ServiceMail::Fetched(replica, number, fetched) => {
                self.take_fetched(id, &replica, number, fetched);
            }
        }
    }

    fn take_change(&mut self, id: BrokerId, Change { turn, action }: Change) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let (address, replica) = (process.address, turn.replica().clone());
        let mut ended = None;
        if let Some(Job::Lead(lead)) = process.service.jobs.remove(&replica) {
            ended = Some(lead.turn.clone());
            process.service.ending.push(lead);
        }
        match action {
            ReplicaAction::Lead(epoch) => {
                disk.logs.entry(replica.clone()).or_default();
                let lead = Lead {
                    turn: turn.clone(),
                    epoch,
                    status: None,
                    worked_in: None,
                    waiting: Vec::new(),
                };
                process.service.jobs.insert(replica, Job::Lead(lead));
                self.work(address, ServiceMail::Recovered(turn));
            }
            ReplicaAction::Follow { leader, token } => {
                disk.logs.entry(replica.clone()).or_default();
                let follow = Follow { turn: turn.clone(), leader: leader.id, token, awaited: None };
                process.service.jobs.insert(replica, Job::Follow(follow));
                if self.setup.holds_records {
                    self.work(address, ServiceMail::Poll(turn));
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

    fn answer_fetch(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        token: FollowerToken,
        end: LogEnd,
    ) -> Option<Fetched> {
        let now = self.now;
        let Host { disk, process: Some(process), .. } = self.hosts.get_mut(&id)? else {
            return None;
        };
        let Job::Lead(Lead { turn, status: Some(status), .. }) =
            process.service.jobs.get(replica)?
        else {
            return None;
        };
        let log = disk.logs.get(replica).filter(|_| process.service.hung_write.is_none())?;
        let shared = through(log, end.last_epoch);
        let LogEnd { last_epoch, offset: shared_end } = end_of(&log[..shared]);
        let diverges = last_epoch != end.last_epoch || shared_end < end.offset;
        let clock = process.clock(now);
        // A follower that has to truncate is vouched for up to nothing.
        process
            .node
            .follower_at(clock, turn, token, if diverges { Offset(0) } else { end.offset })?
            .ok()?;
        if diverges {
            return Some(Fetched::Diverged(last_epoch, shared));
        }
        let records = log[usize::try_from(end.offset.0).ok()?..].to_vec();
        Some(Fetched::Records(records, status.high_watermark))
    }

    fn take_fetched(&mut self, id: BrokerId, replica: &ReplicaId, number: u64, fetched: Fetched) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let Some(Job::Follow(follow)) = process.service.jobs.get_mut(replica) else { return };
        let awaited = follow.awaited.take_if(|awaited| *awaited == number);
        let (Some(log), Some(_)) = (disk.logs.get_mut(replica), awaited) else { return };
        let (turn, leader, address) = (follow.turn.clone(), follow.leader, process.address);
        let pause = match fetched {
            Fetched::Records(records, committed) => {
                let pause = if records.is_empty() { POLL } else { Duration::ZERO };
                log.extend(records);
                disk.note_committed(replica, committed);
                pause
            }
            Fetched::Diverged(epoch, end) => {
                let (keep, last_epoch) = (end.min(through(log, epoch)), end_of(log).last_epoch);
                match process.node.check_cut(
                    &turn,
                    offset(keep),
                    last_epoch,
                    disk.committed_of(replica),
                ) {
                    Cut::Refused => self.coverage.reach(Path::CutRefused),
                    cut => {
                        self.check_cut(id, leader, replica, keep, cut);
                        self.cut(id, replica, keep);
                    }
                }
                Duration::ZERO
            }
            Fetched::Nothing => POLL,
        };
        self.after(pause, address.mail(Mail::Service(ServiceMail::Poll(turn))));
    }

    fn cut(&mut self, id: BrokerId, replica: &ReplicaId, keep: usize) {
        let Some(Host { disk, .. }) = self.hosts.get_mut(&id) else { return };
        disk.logs.entry(replica.clone()).or_default().truncate(keep);
        disk.note_committed(replica, Offset(0));
        self.coverage.reach(Path::Truncated);
    }

    /// Appends a record wherever a node believes that it leads the partition.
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
            let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
                continue;
            };
            if process.service.hung_write.is_some() {
                continue;
            }
            for (replica, job) in
                process.service.jobs.iter_mut().filter(|(it, _)| it.partition == *partition)
            {
                if let (Job::Lead(lead), Some(log)) = (job, disk.logs.get_mut(replica))
                    && lead.status.is_some_and(|status| !status.under_min_isr)
                {
                    lead.waiting.push(log.len());
                    log.push(Record { epoch: lead.epoch, value });
                    process.node.appended(&lead.turn, offset(log.len()));
                }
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
        let (begins, epoch) = (std::mem::replace(&mut lead.status, status).is_none(), lead.epoch);
        let (Some(status), Some(log)) = (status, disk.logs.get(replica)) else { return };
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
        if begins {
            lead.worked_in = process.session.map(|session| session.id);
            self.check_new_leader(id, replica, epoch);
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
