//! A leader's side: where each follower stands, and what it has yet to be told.

use std::collections::{BTreeMap, VecDeque};

use replica_fsm::{FollowerToken, LeaderEpoch, Offset, ReadRound};

use crate::engine::{Replica, Role};
use crate::{Answer, Ask, Engine, Extent, LogState, OutOfSequence, Refusal, Signal};

/// Names one follower's connection to this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// What the owner of the ISR is to be told of a follower. It answers with the high watermark, unless
/// the token counts for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// The follower.
    pub token: FollowerToken,
    /// How far its log durably equals the leader's. With `None`, only the token is to be checked.
    pub offset: Option<Offset>,
    /// The round of reads that it confirms.
    pub round: Option<ReadRound>,
}

#[derive(Clone, Debug)]
pub(crate) struct Leading {
    epoch: LeaderEpoch,
    /// The latest that was begun.
    round: Option<ReadRound>,
    cursors: Vec<Cursor>,
}

/// An ask that the leader has accepted.
#[derive(Clone, Debug)]
struct Cursor {
    session: SessionId,
    token: FollowerToken,
    offset: Offset,
    told_committed: Option<Offset>,
    confirmed: Option<ReadRound>,
    /// The follower is told nothing more until it asks again.
    is_answered: bool,
    is_queued: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Session<K> {
    /// The asks that have been turned down.
    refused: BTreeMap<K, Answer>,
    /// The replicas that may have news, each taking its turn.
    queued: VecDeque<K>,
    /// Those whose follower is to be reported again when it is next heard from.
    unreported: Vec<K>,
    is_urgent: bool,
}

impl<K> Default for Session<K> {
    fn default() -> Self {
        let (refused, queued, unreported) = Default::default();
        Self { refused, queued, unreported, is_urgent: false }
    }
}

impl<K> Session<K> {
    fn hurry(&mut self, id: SessionId, signals: &mut Vec<Signal<K>>) {
        if !std::mem::replace(&mut self.is_urgent, true) {
            signals.push(Signal::Answer(id));
        }
    }
}

impl Cursor {
    /// A higher high watermark is not urgent. Sending it at once would cost each write a second round.
    fn has_urgent_news(&self, log: &LogState, round: Option<ReadRound>) -> bool {
        self.offset < log.end() || self.confirmed < round
    }
}

impl Leading {
    pub(crate) fn queue_news<K: Clone>(
        &mut self,
        key: &K,
        log: &LogState,
        sessions: &mut BTreeMap<SessionId, Session<K>>,
        signals: &mut Vec<Signal<K>>,
    ) {
        for cursor in self.cursors.iter_mut().filter(|cursor| !cursor.is_answered) {
            let Some(session) = sessions.get_mut(&cursor.session) else { continue };
            if cursor.has_urgent_news(log, self.round) {
                session.hurry(cursor.session, signals);
            } else if cursor.told_committed == Some(log.committed) {
                continue;
            }
            if !std::mem::replace(&mut cursor.is_queued, true) {
                session.queued.push_back(key.clone());
            }
        }
    }

    fn take_cursor(&mut self, session: SessionId) -> Option<Cursor> {
        let position = self.cursors.iter().position(|cursor| cursor.session == session)?;
        Some(self.cursors.swap_remove(position))
    }
}

impl<K: Clone + Ord> Engine<K> {
    /// Has a replica whose log is synced lead in `epoch`.
    pub fn lead(&mut self, key: &K, epoch: LeaderEpoch) {
        self.pause(key);
        let Some(Replica { log, role }) = self.replicas.get_mut(key) else { return };
        debug_assert_eq!(log.synced, log.end(), "a leadership begins with a durable log");
        log.agreed_in = Some(epoch);
        *role = Role::Leader(Leading { epoch, round: None, cursors: Vec::new() });
    }

    /// Adds a batch of the leader's own epoch. Followers may copy it while the leader syncs it.
    pub fn append(&mut self, key: &K, batch: &Extent) -> Result<(), OutOfSequence> {
        match self.replicas.get_mut(key) {
            Some(Replica { log, role: Role::Leader(leading) }) if leading.epoch == batch.epoch => {
                log.history.append(batch)?;
                leading.queue_news(key, log, &mut self.sessions, &mut self.signals);
                Ok(())
            }
            _ => Err(OutOfSequence),
        }
    }

    /// Asks the followers to confirm a round of reads.
    pub fn begin_round(&mut self, key: &K, round: ReadRound) {
        if let Some(Replica { log, role: Role::Leader(leading) }) = self.replicas.get_mut(key) {
            leading.round = leading.round.max(Some(round));
            leading.queue_news(key, log, &mut self.sessions, &mut self.signals);
        }
    }

    /// The stored ISR has changed. A follower joins it only on a report from after that.
    pub fn handle_isr_change(&mut self, key: &K, high_watermark: Offset) {
        self.commit(key, high_watermark);
        let Some(Replica { role: Role::Leader(leading), .. }) = self.replicas.get(key) else {
            return;
        };
        self.signals.push(Signal::Advanced(key.clone()));
        for cursor in leading.cursors.iter().filter(|cursor| !cursor.is_answered) {
            if let Some(session) = self.sessions.get_mut(&cursor.session) {
                session.unreported.push(key.clone());
                session.hurry(cursor.session, &mut self.signals);
            }
        }
    }

    /// Begins a session, or begins it afresh.
    pub fn open_session(&mut self, id: SessionId) {
        self.close_session(id);
        self.sessions.insert(id, Session::default());
    }

    /// Forgets all that a session has asked.
    pub fn close_session(&mut self, id: SessionId) {
        if self.sessions.remove(&id).is_none() {
            return;
        }
        for replica in self.replicas.values_mut() {
            if let Role::Leader(leading) = &mut replica.role {
                leading.take_cursor(id);
            }
        }
    }

    /// The session's follower no longer follows this replica.
    pub fn forget(&mut self, id: SessionId, key: &K) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.refused.remove(key);
        }
        if let Some(Replica { role: Role::Leader(leading), .. }) = self.replicas.get_mut(key) {
            leading.take_cursor(id);
        }
    }

    /// Takes an ask, in place of the session's last for that replica.
    pub fn handle_ask(
        &mut self,
        id: SessionId,
        key: &K,
        ask: Ask,
        report: impl FnOnce(Report) -> Result<Offset, Refusal>,
    ) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.refused.remove(key);
        let Some(Replica { log, role: Role::Leader(leading) }) = self.replicas.get_mut(key) else {
            return self.refuse(id, key, Answer::Refused(Refusal::NotLeader));
        };
        let last = leading.take_cursor(id);
        let Some(token) = ask.token.or(last.as_ref().map(|last| last.token)) else {
            return self.refuse(id, key, Answer::Refused(Refusal::NotLeader));
        };
        let obstacle = match log.history.divergence(ask.tip) {
            Some(divergence) => Some(Answer::Diverged(divergence)),
            None => (ask.tip.end < log.start).then_some(Answer::Trimmed),
        };
        let offset = obstacle.is_none().then_some(ask.tip.end);
        // The token comes first: a leadership other than the one it follows must not make it cut.
        let high_watermark = match (report(Report { token, offset, round: ask.round }), obstacle) {
            (Err(refusal), _) => return self.refuse(id, key, Answer::Refused(refusal)),
            (Ok(_), Some(obstacle)) => return self.refuse(id, key, obstacle),
            (Ok(high_watermark), None) => high_watermark,
        };
        let continued = last.as_ref().filter(|_| ask.token.is_none());
        leading.cursors.push(Cursor {
            session: id,
            token,
            offset: ask.tip.end,
            told_committed: continued.and_then(|last| last.told_committed),
            confirmed: continued.and_then(|last| last.confirmed).max(ask.round),
            is_answered: false,
            is_queued: last.is_some_and(|last| last.is_queued),
        });
        if log.commit(high_watermark) || ask.round.is_some() {
            self.signals.push(Signal::Advanced(key.clone()));
        }
        leading.queue_news(key, log, &mut self.sessions, &mut self.signals);
    }

    /// Has all of a session's standing asks reported again. That shows that its follower is still there.
    pub fn report_all_again(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let is_asked = |replica: &Replica| match &replica.role {
            Role::Leader(leading) => leading.cursors.iter().any(|cursor| cursor.session == id),
            _ => false,
        };
        let asked = self.replicas.iter().filter(|(_, replica)| is_asked(replica));
        session.unreported = asked.map(|(key, _)| key.clone()).collect();
    }

    /// Ends a request. The asks that it has neither replaced nor forgotten still stand, so those that
    /// are due to be reported again now are.
    pub fn finish_request(
        &mut self,
        id: SessionId,
        mut report: impl FnMut(&K, Report) -> Result<Offset, Refusal>,
    ) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        for key in std::mem::take(&mut session.unreported) {
            let Some(Replica { role: Role::Leader(leading), .. }) = self.replicas.get(&key) else {
                continue;
            };
            let standing = leading.cursors.iter().find(|it| it.session == id && !it.is_answered);
            let Some(&Cursor { token, offset, .. }) = standing else { continue };
            match report(&key, Report { token, offset: Some(offset), round: None }) {
                Ok(high_watermark) => self.commit(&key, high_watermark),
                Err(refusal) => {
                    self.forget(id, &key);
                    self.refuse(id, &key, Answer::Refused(refusal));
                }
            }
        }
    }

    /// Whether the session's request should be answered now. Other news can wait for the next answer.
    pub fn has_urgent_answers(&self, id: SessionId) -> bool {
        self.sessions.get(&id).is_none_or(|session| session.is_urgent)
    }

    /// The next thing to tell a session's follower. Stop asking once the response is full.
    pub fn next_answer(&mut self, id: SessionId) -> Option<(K, Answer)> {
        let session = self.sessions.get_mut(&id)?;
        if let Some(refused) = session.refused.pop_first() {
            return Some(refused);
        }
        while let Some(key) = session.queued.pop_front() {
            let Some(Replica { log, role: Role::Leader(leading) }) = self.replicas.get_mut(&key)
            else {
                continue;
            };
            let queued = leading.cursors.iter_mut().find(|it| it.session == id && it.is_queued);
            let Some(cursor) = queued else { continue };
            if cursor.offset < log.start {
                leading.take_cursor(id);
                return Some((key, Answer::Trimmed));
            }
            cursor.is_queued = false;
            cursor.is_answered = cursor.has_urgent_news(log, leading.round);
            cursor.told_committed = Some(log.committed);
            let from = (cursor.offset < log.end()).then_some(cursor.offset);
            let round = leading.round.filter(|&round| cursor.confirmed < Some(round));
            return Some((key, Answer::Records { from, committed: log.committed, round }));
        }
        session.is_urgent = false;
        None
    }

    pub(crate) fn stop_leading(&mut self, key: &K, leading: &Leading) {
        for cursor in leading.cursors.iter().filter(|cursor| !cursor.is_answered) {
            self.refuse(cursor.session, key, Answer::Refused(Refusal::NotLeader));
        }
    }

    fn refuse(&mut self, id: SessionId, key: &K, answer: Answer) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.refused.insert(key.clone(), answer);
            session.hurry(id, &mut self.signals);
        }
    }
}
