//! Drives the shipped replication engine: its connections, its syncs and its snapshots.

use std::collections::BTreeMap;
use std::time::Duration;

use node_core::{Cut, ReplicaId, Turn};
use replica_fsm::{BrokerId, FollowerToken, Moment, Offset};
use replication_core::{Answer, Engine, Fetch, LinkId, Refusal, Report, SessionId, Signal, Step};

use super::disks::{Record, extents, history_of, offset, position};
use super::host::{Address, Host, Mail, Process};
use super::network::TIMEOUT;
use super::service::Job;
use super::{Happening, World};
use crate::coverage::Path;

/// How long a leader holds a request, and how long a follower waits after a failure.
const POLL: Duration = Duration::from_millis(150);
/// Few, so that a replica which falls behind soon needs a snapshot.
const RECORDS_PER_SNAPSHOT: i64 = 3;
/// Few, so that a follower is often part of the way through a log.
const RECORDS_PER_ANSWER: usize = 40;

#[derive(Clone, Debug, Default)]
pub(super) struct Copying {
    pub(super) engine: Engine<ReplicaId>,
    /// The end of each log, which a crash takes away.
    pub(super) unsynced: BTreeMap<ReplicaId, Vec<Record>>,
    is_syncing: bool,
    links: BTreeMap<BrokerId, Link>,
    sessions: BTreeMap<SessionId, Session>,
}

#[derive(Clone, Debug, Default)]
struct Link {
    connection: Option<SessionId>,
    state: LinkState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum LinkState {
    #[default]
    Free,
    /// For the response to this request. Any other is late or doubled.
    Waiting {
        request: u64,
        has_nudged: bool,
    },
    Resting,
}

#[derive(Clone, Debug)]
struct Session {
    follower: Address,
    /// The latest. A connection delivers none twice.
    request: u64,
    is_held: bool,
    reported_at: Moment,
}

type Response = Vec<(ReplicaId, Answer, Vec<Record>)>;

#[derive(Clone, Debug)]
pub(super) enum CopyMail {
    Sync,
    Fetch {
        from: Address,
        leader: BrokerId,
        session: SessionId,
        request: u64,
        fetch: Fetch<ReplicaId>,
    },
    /// The leader is to hold this request no longer.
    Release(SessionId, u64),
    Fetched(BrokerId, u64, Option<Response>),
    Rested(BrokerId),
    Resume(Turn),
    CopySnapshot(Address, Turn, u64, FollowerToken),
    Snapshot(Turn, u64, Option<Vec<Record>>),
}

impl CopyMail {
    pub(super) fn silence(&self) -> Option<Happening> {
        match self {
            Self::Fetch { from, leader, request, .. } => {
                Some(from.mail(Mail::Copy(Self::Fetched(*leader, *request, None))))
            }
            Self::CopySnapshot(from, turn, request, _) => {
                Some(from.mail(Mail::Copy(Self::Snapshot(turn.clone(), *request, None))))
            }
            _ => None,
        }
    }
}

fn link_to(leader: BrokerId) -> LinkId {
    LinkId(leader.0.unsigned_abs().into())
}

impl Copying {
    pub(super) fn follow(&mut self, replica: &ReplicaId, leader: BrokerId, token: FollowerToken) {
        self.engine.follow(replica, link_to(leader), token);
        self.links.entry(leader).or_default();
    }
}

impl World {
    /// Acts on whatever the engine has come up with.
    pub(super) fn drive_engine(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        let address = process.address;
        let is_hung = process.service.hung_write.is_some();
        let copying = &mut process.copying;
        if !copying.unsynced.is_empty()
            && !is_hung
            && !std::mem::replace(&mut copying.is_syncing, true)
        {
            let delay = self.up_to(3 * self.network.jitter);
            self.after(delay, address.mail(Mail::Copy(CopyMail::Sync)));
        }
        let Some(process) = self.process(id) else { return };
        for signal in process.copying.engine.take_signals().collect::<Vec<_>>() {
            match signal {
                Signal::Answer(session) => self.answer_if_urgent(id, session),
                Signal::Advanced(replica) => self.store_committed(id, &replica),
                // Every link is looked at below, as one may also have stood still in a stall.
                Signal::Fetch(_) => {}
            }
        }
        let Some(process) = self.process(id).filter(|it| !it.service.is_stalled) else { return };
        for leader in process.copying.links.keys().copied().collect::<Vec<_>>() {
            self.fetch(id, leader);
        }
    }

    pub(super) fn copy(&mut self, id: BrokerId, mail: CopyMail) {
        let Some(process) = self.process(id) else { return };
        match mail {
            CopyMail::Sync => {
                process.copying.is_syncing = false;
                if process.service.hung_write.is_none() {
                    self.sync(id);
                }
            }
            CopyMail::Fetch { from, session, request, fetch, .. } => {
                self.handle_fetch(id, from, session, request, fetch);
            }
            CopyMail::Release(session, request) => {
                if process.copying.sessions.get(&session).is_some_and(|it| it.request == request) {
                    self.answer(id, session);
                }
            }
            CopyMail::Fetched(leader, request, response) => {
                self.handle_response(id, leader, request, response);
            }
            CopyMail::Rested(leader) => {
                process.copying.links.entry(leader).or_default().state = LinkState::Free;
            }
            CopyMail::Resume(turn) => {
                if process.service.following(&turn).is_some() {
                    process.copying.engine.resume(turn.replica());
                }
            }
            CopyMail::CopySnapshot(from, ref turn, request, token) => {
                let (own, records) =
                    (process.address, self.snapshot_for(id, turn.replica(), token));
                let reply =
                    from.mail(Mail::Copy(CopyMail::Snapshot(turn.clone(), request, records)));
                self.transmit(own.party(), from.party(), reply, mail.silence());
            }
            CopyMail::Snapshot(turn, request, records) => self.install(id, &turn, request, records),
        }
    }

    /// Puts all that the node has appended on its disk.
    pub(super) fn sync(&mut self, id: BrokerId) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        for (replica, records) in std::mem::take(&mut process.copying.unsynced) {
            let log = disk.logs.entry(replica.clone()).or_default();
            log.extend(records);
            process.copying.engine.synced(&replica, offset(log.len()));
            if let Some(Job::Lead(lead)) = process.service.jobs.get(&replica) {
                process.node.appended(&lead.turn, offset(log.len()));
            }
        }
    }

    /// Stores a high watermark that has risen, and trims the log behind it.
    fn store_committed(&mut self, id: BrokerId, replica: &ReplicaId) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let Some(log) = process.copying.engine.log(replica) else { return };
        disk.note_committed(replica, log.committed);
        if self.setup.trims_logs && log.committed.0 - log.snapshot_end.0 >= RECORDS_PER_SNAPSHOT {
            let trimmed = log.snapshot_end..log.committed;
            process.copying.engine.trimmed(replica, trimmed.start, trimmed.end);
            disk.trimmed.insert(replica.clone(), trimmed);
        }
    }

    fn fetch(&mut self, id: BrokerId, leader: BrokerId) {
        let Some(Host { process: Some(process), .. }) = self.hosts.get_mut(&id) else { return };
        let Copying { engine, links, .. } = &mut process.copying;
        let (from, link_id) = (process.address, link_to(leader));
        let Some(link) = links.get_mut(&leader) else { return };
        match (link.state, link.connection) {
            (LinkState::Waiting { request, has_nudged: false }, Some(session))
                if engine.has_asks(link_id) =>
            {
                link.state = LinkState::Waiting { request, has_nudged: true };
                self.request(id, leader, Mail::Copy(CopyMail::Release(session, request)));
            }
            (LinkState::Free, _) if !process.service.follows(leader) => {
                links.remove(&leader);
                engine.close_link(link_id);
            }
            // The real driver waits for a sync only so long, so a request may also go without it.
            (LinkState::Free, _)
                if !engine.is_syncing(link_id) || self.serial.is_multiple_of(16) =>
            {
                let Some(fetch) = engine.next_fetch(link_id, usize::MAX) else { return };
                self.serial += 1;
                let request = self.serial;
                let session = *link.connection.get_or_insert(SessionId(request));
                link.state = LinkState::Waiting { request, has_nudged: false };
                let given_up = from.mail(Mail::Copy(CopyMail::Fetched(leader, request, None)));
                self.after(POLL + TIMEOUT, given_up);
                self.request(
                    id,
                    leader,
                    Mail::Copy(CopyMail::Fetch { from, leader, session, request, fetch }),
                );
            }
            _ => {}
        }
    }

    fn handle_fetch(
        &mut self,
        id: BrokerId,
        follower: Address,
        session: SessionId,
        request: u64,
        fetch: Fetch<ReplicaId>,
    ) {
        let (now, report_every) = (self.now, self.setup.session_timeout / 4);
        let Some(process) = self.process(id) else { return };
        let (own, clock) = (process.address, process.clock(now));
        let Process { copying: Copying { engine, sessions, .. }, service, node, .. } = process;
        match sessions.get(&session) {
            Some(known) if known.request < request => {}
            None if fetch.opens_session && session.0 == request => {
                // One earlier connection may linger beside the new.
                let of_follower =
                    sessions.iter().rev().filter(|(_, it)| it.follower.id == follower.id);
                for ended in of_follower.skip(1).map(|(&id, _)| id).collect::<Vec<_>>() {
                    sessions.remove(&ended);
                    engine.close_session(ended);
                }
                engine.open_session(session);
            }
            Some(_) => return,
            None => {
                let reset = follower.mail(Mail::Copy(CopyMail::Fetched(id, request, None)));
                return self.transmit(own.party(), follower.party(), reset, None);
            }
        }
        let known = sessions.entry(session).or_insert(Session {
            follower,
            request,
            is_held: true,
            reported_at: clock,
        });
        (known.request, known.is_held) = (request, true);
        let mut report = |replica: &ReplicaId, Report { token, offset, round }| {
            let Some(Job::Lead(lead)) = service.jobs.get(replica) else {
                return Err(Refusal::NotLeader);
            };
            let checked = match offset {
                Some(offset) => node.follower_at(clock, &lead.turn, token, offset),
                None => node.check_follower(&lead.turn, token),
            };
            checked.ok_or(Refusal::NotLeader)?.map_err(Refusal::Stale)?;
            round.and_then(|round| node.confirm(&lead.turn, token, round));
            // A higher one follows as an output of the node's.
            Ok(Offset(0))
        };
        for replica in &fetch.forgotten {
            engine.forget(session, replica);
        }
        for (replica, ask) in fetch.asks {
            engine.handle_ask(session, &replica, ask, |it| report(&replica, it));
        }
        if clock.since(known.reported_at) >= report_every {
            known.reported_at = clock;
            engine.report_all_again(session);
        }
        engine.finish_request(session, report);
        let is_urgent = engine.has_urgent_answers(session) || !fetch.may_wait;
        let hold = if is_urgent { Duration::ZERO } else { POLL };
        self.after(hold, own.mail(Mail::Copy(CopyMail::Release(session, request))));
    }

    fn answer_if_urgent(&mut self, id: BrokerId, session: SessionId) {
        if self.process(id).is_some_and(|it| it.copying.engine.has_urgent_answers(session)) {
            self.answer(id, session);
        }
    }

    fn answer(&mut self, id: BrokerId, session: SessionId) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let Copying { engine, sessions, unsynced, .. } = &mut process.copying;
        let Some(held) = sessions.get_mut(&session).filter(|it| it.is_held) else { return };
        held.is_held = false;
        let with_records = |(replica, answer)| {
            let Answer::Records { from: Some(from), .. } = answer else {
                return (replica, answer, Vec::new());
            };
            let log =
                [&disk.logs, &*unsynced].into_iter().filter_map(|it| it.get(&replica)).flatten();
            let records = log.skip(position(from)).take(RECORDS_PER_ANSWER).copied().collect();
            (replica, answer, records)
        };
        let response =
            std::iter::from_fn(|| engine.next_answer(session)).map(with_records).collect();
        let (own, follower) = (process.address, held.follower);
        let reply = follower.mail(Mail::Copy(CopyMail::Fetched(id, held.request, Some(response))));
        self.transmit(own.party(), follower.party(), reply, None);
    }

    fn handle_response(
        &mut self,
        id: BrokerId,
        leader: BrokerId,
        request: u64,
        response: Option<Response>,
    ) {
        let Some(process) = self.process(id) else { return };
        let (address, Copying { engine, links, unsynced, .. }) =
            (process.address, &mut process.copying);
        let is_awaited = |link: &&mut Link| matches!(link.state, LinkState::Waiting { request: it, .. } if it == request);
        let Some(link) = links.get_mut(&leader).filter(is_awaited) else { return };
        let Some(response) = response else {
            *link = Link { connection: None, state: LinkState::Resting };
            engine.finish_fetch(link_to(leader), false);
            return self.after(POLL, address.mail(Mail::Copy(CopyMail::Rested(leader))));
        };
        link.state = LinkState::Free;
        let mut steps = Vec::new();
        for (replica, answer, records) in response {
            let from = if let Answer::Records { from: Some(from), .. } = answer {
                from
            } else {
                Offset(0)
            };
            match engine.handle_answer(link_to(leader), &replica, answer, extents(from, &records)) {
                Some(Step::Append) => unsynced.entry(replica).or_default().extend(records),
                step => steps.extend(step.map(|step| (replica, step))),
            }
        }
        engine.finish_fetch(link_to(leader), true);
        for (replica, step) in steps {
            self.take_step(id, leader, &replica, step);
        }
    }

    fn take_step(&mut self, id: BrokerId, leader: BrokerId, replica: &ReplicaId, step: Step) {
        let request = self.next_serial();
        let Some(process) = self.process(id) else { return };
        let Some(Job::Follow(follow)) = process.service.jobs.get_mut(replica) else { return };
        let (address, turn) = (process.address, follow.turn.clone());
        let pause = match step {
            Step::Append | Step::Wait(_) => POLL,
            Step::Reject(_) => {
                return self.violated(format!(
                    "node {id} finds no sense in its leader's answer for {replica}"
                ));
            }
            Step::CopySnapshot => {
                follow.awaited_snapshot = Some(request);
                let ask = CopyMail::CopySnapshot(address, turn, request, follow.token);
                return self.request(id, leader, Mail::Copy(ask));
            }
            Step::Cut(to) => {
                let Some(log) = process.copying.engine.log(replica) else { return };
                match process.node.check_cut(&turn, to, log.history.tip().last_epoch, log.committed)
                {
                    Cut::Refused => self.coverage.reach(Path::CutRefused),
                    cut => {
                        self.check_cut(id, leader, replica, position(to), cut);
                        self.cut(id, replica, to);
                    }
                }
                Duration::ZERO
            }
        };
        self.after(pause, address.mail(Mail::Copy(CopyMail::Resume(turn))));
    }

    fn cut(&mut self, id: BrokerId, replica: &ReplicaId, to: Offset) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        process.copying.engine.cut(replica, to);
        let end = process.copying.engine.log(replica).map(|log| log.synced).unwrap_or_default();
        disk.truncate(replica, position(end));
        self.coverage.reach(if end < to { Path::CutWithinSnapshot } else { Path::Truncated });
    }

    fn snapshot_for(
        &mut self,
        id: BrokerId,
        replica: &ReplicaId,
        token: FollowerToken,
    ) -> Option<Vec<Record>> {
        let Host { disk, process: Some(process), .. } = self.hosts.get_mut(&id)? else {
            return None;
        };
        let Job::Lead(lead) = process.service.jobs.get(replica)? else { return None };
        process.node.check_follower(&lead.turn, token)?.ok()?;
        Some(disk.logs.get(replica)?[..position(disk.trimmed.get(replica)?.end)].to_vec())
    }

    fn install(&mut self, id: BrokerId, turn: &Turn, request: u64, records: Option<Vec<Record>>) {
        let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) else {
            return;
        };
        let (replica, address, follow) =
            (turn.replica(), process.address, process.service.following(turn));
        if follow.and_then(|it| it.awaited_snapshot.take_if(|it| *it == request)).is_none() {
            return;
        }
        let engine = &mut process.copying.engine;
        let Some(records) = records.filter(|it| engine.may_install(replica, &history_of(it)))
        else {
            return self.after(POLL, address.mail(Mail::Copy(CopyMail::Resume(turn.clone()))));
        };
        engine.installed(replica, history_of(&records));
        engine.resume(replica);
        let end = offset(records.len());
        let is_prefix = disk.logs.get(replica).is_some_and(|log| records.starts_with(log));
        disk.logs.insert(replica.clone(), records);
        disk.trimmed.insert(replica.clone(), end..end);
        disk.note_committed(replica, end);
        self.coverage.reach(Path::SnapshotInstalled);
        if !is_prefix {
            self.violated(format!("a snapshot has overwritten records of {replica} on node {id}"));
        }
    }
}
