//! A follower's side: what to ask each leader, and what to do with the answers.
//!
//! Requests and responses on a link take turns. An answer counts only for an ask that stands, so
//! none is taken in under a later role than the one that it was made for.

use std::collections::BTreeSet;

use replica_fsm::{FollowerToken, Offset, ReadRound};

use crate::engine::{Replica, Role};
use crate::{Answer, Ask, Engine, Extent, History, LogState, OutOfSequence, Refusal, Signal};

/// Names this node's connection to one leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// One request to a leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch<K> {
    /// Whether the leader is to forget all earlier asks.
    pub opens_session: bool,
    /// The replicas that no longer follow it. It must hear of these first.
    pub forgotten: Vec<K>,
    /// The asks that are new.
    pub asks: Vec<(K, Ask)>,
    /// Whether the leader may wait for urgent news before it answers.
    pub may_wait: bool,
}

/// What the driver is to do about an answer. After any but `Append`, the replica asks nothing until
/// it is [resumed](Engine::resume).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Write the batches, and call [`synced`](Engine::synced).
    Append,
    /// Ask whether the log may be cut back to this offset. If so, do that and call [`cut`](Engine::cut).
    Cut(Offset),
    /// Copy the leader's snapshot in place of the log, and call [`installed`](Engine::installed).
    CopySnapshot,
    /// Wait a while, as the leader has refused.
    Wait(Refusal),
    /// Wait a while, as the answer makes no sense.
    Reject(OutOfSequence),
}

#[derive(Clone, Debug)]
pub(crate) struct Following {
    link: LinkId,
    token: FollowerToken,
    state: State,
    /// Whether the leader's session has accepted an ask under this token.
    is_known: bool,
    /// Sent by the leader, and not yet confirmed.
    round: Option<ReadRound>,
    high_watermark: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Due,
    Asked,
    Syncing,
    /// The driver is carrying out a [`Step`].
    Busy,
}

#[derive(Clone, Debug)]
pub(crate) struct Link<K> {
    due: Vec<K>,
    /// Those whose asks are to be made again, if they still stand at the next request.
    repeated: BTreeSet<K>,
    forgotten: BTreeSet<K>,
    syncing: usize,
    has_session: bool,
    wants_commits: bool,
}

impl<K> Default for Link<K> {
    fn default() -> Self {
        let (due, repeated, forgotten) = Default::default();
        Self { due, repeated, forgotten, syncing: 0, has_session: false, wants_commits: false }
    }
}

impl<K: Clone + Ord> Engine<K> {
    /// Has a replica whose log is synced follow the leader at the far end of `link`.
    pub fn follow(&mut self, key: &K, link: LinkId, token: FollowerToken) {
        self.pause(key);
        let Some(Replica { log, role }) = self.replicas.get_mut(key) else { return };
        debug_assert_eq!(log.synced, log.end(), "a follower reports only what is durable");
        let (state, high_watermark) = (State::Busy, Offset(0));
        let following =
            Following { link, token, state, is_known: false, round: None, high_watermark };
        *role = Role::Follower(following);
        self.links.entry(link).or_default();
        self.resume(key);
    }

    /// Lets a follower ask again after a [`Step`].
    pub fn resume(&mut self, key: &K) {
        if let Some(Replica { role: Role::Follower(following), .. }) = self.replicas.get_mut(key)
            && following.state == State::Busy
            && let Some(link) = self.links.get_mut(&following.link)
        {
            following.state = State::Due;
            link.due.push(key.clone());
            self.signals.push(Signal::Fetch(following.link));
        }
    }

    /// Has a follower repeat an ask that stands. An answer that is on its way still counts.
    pub fn ask_again(&mut self, key: &K) {
        if let Some(Replica { role: Role::Follower(following), .. }) = self.replicas.get(key)
            && following.state == State::Asked
            && let Some(link) = self.links.get_mut(&following.link)
        {
            link.repeated.insert(key.clone());
            self.signals.push(Signal::Fetch(following.link));
        }
    }

    /// Whether a follower has the records before `end`, which a read needs it to apply. If it does
    /// not know them to be committed, it asks its leader now.
    pub fn may_serve_read(&mut self, key: &K, end: Offset) -> bool {
        let Some(Replica { log, role: Role::Follower(following) }) = self.replicas.get(key) else {
            return false;
        };
        let has_records = end <= log.synced;
        if has_records
            && log.committed < end
            && let Some(link) = self.links.get_mut(&following.link)
        {
            link.wants_commits = true;
            self.signals.push(Signal::Fetch(following.link));
        }
        has_records
    }

    /// Whether there is reason to cut short a request that the leader has yet to answer.
    pub fn has_asks(&self, id: LinkId) -> bool {
        self.links.get(&id).is_some_and(|link| {
            !link.due.is_empty() || !link.repeated.is_empty() || link.wants_commits
        })
    }

    /// Whether the next request would have more to report if it waited for the disk.
    pub fn is_syncing(&self, id: LinkId) -> bool {
        self.links.get(&id).is_some_and(|link| link.syncing > 0)
    }

    /// The link's next request, with up to `most` asks.
    pub fn next_fetch(&mut self, id: LinkId, most: usize) -> Option<Fetch<K>> {
        let link = self.links.get_mut(&id)?;
        for key in std::mem::take(&mut link.repeated) {
            if let Some(Replica { role: Role::Follower(following), .. }) =
                self.replicas.get_mut(&key)
                && (following.link, following.state) == (id, State::Asked)
            {
                following.state = State::Due;
                link.due.push(key);
            }
        }
        let mut asks = Vec::new();
        for key in link.due.drain(..most.min(link.due.len())) {
            if let Some(Replica { log, role: Role::Follower(following) }) =
                self.replicas.get_mut(&key)
                && (following.link, following.state) == (id, State::Due)
            {
                following.state = State::Asked;
                let (mut tip, round) = (log.history.tip(), following.round.take());
                tip.fingerprint = tip.fingerprint.filter(|_| !following.is_known);
                let token = (!following.is_known).then_some(following.token);
                asks.push((key, Ask { token, tip, round }));
            }
        }
        let forgotten = std::mem::take(&mut link.forgotten).into_iter().collect();
        let may_wait = !std::mem::take(&mut link.wants_commits) && link.due.is_empty();
        Some(Fetch { opens_session: !link.has_session, forgotten, asks, may_wait })
    }

    /// Takes one answer of a response, with the batches that came with it.
    pub fn handle_answer(
        &mut self,
        id: LinkId,
        key: &K,
        answer: Answer,
        batches: impl Iterator<Item = Extent> + Clone,
    ) -> Option<Step> {
        let link = self.links.get_mut(&id)?;
        let Replica { log, role: Role::Follower(following) } = self.replicas.get_mut(key)? else {
            return None;
        };
        if (following.link, following.state) != (id, State::Asked) {
            return None;
        }
        let step = match answer {
            Answer::Refused(refusal) => Step::Wait(refusal),
            Answer::Trimmed => Step::CopySnapshot,
            Answer::Diverged(leaders) => match log.history.last_shared(leaders) {
                shared if (Offset(0)..log.end()).contains(&shared) => Step::Cut(shared),
                _ => Step::Reject(OutOfSequence),
            },
            Answer::Records { from, committed, round } => {
                if let Err(defect) = following.copy(log, from.is_some(), batches) {
                    Step::Reject(defect)
                } else {
                    (following.is_known, following.high_watermark) = (true, committed);
                    following.round = round;
                    if log.commit(committed) {
                        self.signals.push(Signal::Advanced(key.clone()));
                    }
                    if from.is_some() {
                        following.state = State::Syncing;
                        link.syncing += 1;
                    } else if round.is_some() {
                        following.state = State::Due;
                        link.due.push(key.clone());
                    }
                    return from.map(|_| Step::Append);
                }
            }
        };
        (following.state, following.is_known) = (State::Busy, false);
        Some(step)
    }

    /// Has a follower that has just taken in records ask for no more until it is resumed.
    pub fn hold(&mut self, key: &K) {
        if let Some(Replica { role: Role::Follower(following), .. }) = self.replicas.get_mut(key)
            && following.state == State::Syncing
            && let Some(link) = self.links.get_mut(&following.link)
        {
            following.state = State::Busy;
            link.syncing -= 1;
        }
    }

    /// Ends a request. Without a session, as when it has failed, every ask has to be made again.
    pub fn finish_fetch(&mut self, id: LinkId, has_session: bool) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.has_session = has_session;
        if has_session {
            return;
        }
        link.forgotten.clear();
        for (key, replica) in &mut self.replicas {
            if let Role::Follower(following) = &mut replica.role
                && following.link == id
            {
                following.is_known = false;
                if following.state == State::Asked {
                    following.state = State::Due;
                    link.due.push(key.clone());
                }
            }
        }
    }

    /// Forgets a link that no replica follows any more.
    pub fn close_link(&mut self, id: LinkId) {
        self.links.remove(&id);
    }

    /// The log has been cut back to `end`. If that lies within its snapshot, all of it is gone.
    pub fn cut(&mut self, key: &K, end: Offset) {
        let Some(Replica { log, role }) = self.replicas.get_mut(key) else { return };
        debug_assert_eq!(log.synced, log.end(), "no write is under way during a cut");
        if let Role::Follower(following) = role {
            following.high_watermark = Offset(0);
        }
        if end < log.snapshot_end {
            *log = LogState::default();
        } else {
            log.history.truncate(end);
            (log.synced, log.committed) = (log.end(), log.committed.min(end));
        }
    }

    /// Whether a follower may put a snapshot with this history in place of its log.
    pub fn may_install(&self, key: &K, history: &History) -> bool {
        let Some(Replica { log, role: Role::Follower(following) }) = self.replicas.get(key) else {
            return false;
        };
        let tip = history.tip();
        log.end() < tip.end
            && history.divergence(log.history.tip()).is_none()
            && tip.last_epoch <= Some(following.token.leader_epoch)
    }

    /// The log has been replaced by a snapshot with this history.
    pub fn installed(&mut self, key: &K, history: History) {
        let Some(Replica { log, .. }) = self.replicas.get_mut(key) else { return };
        let end = history.tip().end;
        *log = LogState::recovered(history, end, end, end);
    }

    pub(crate) fn handle_follower_synced(&mut self, key: &K) {
        let Some(Replica { log, role: Role::Follower(following) }) = self.replicas.get_mut(key)
        else {
            return;
        };
        if log.commit(following.high_watermark) {
            self.signals.push(Signal::Advanced(key.clone()));
        }
        if following.state == State::Syncing
            && log.synced == log.end()
            && let Some(link) = self.links.get_mut(&following.link)
        {
            following.state = State::Due;
            link.due.push(key.clone());
            link.syncing -= 1;
            if link.syncing == 0 {
                self.signals.push(Signal::Fetch(following.link));
            }
        }
    }

    pub(crate) fn stop_following(&mut self, key: &K, following: &Following) {
        let Some(link) = self.links.get_mut(&following.link) else { return };
        link.forgotten.insert(key.clone());
        if following.state == State::Syncing {
            link.syncing -= 1;
            self.signals.push(Signal::Fetch(following.link));
        }
    }
}

impl Following {
    /// Adds all of `batches`, or none. Offsets and epochs travel outside a batch's own checksum.
    fn copy(
        &self,
        log: &mut LogState,
        has_records: bool,
        mut batches: impl Iterator<Item = Extent> + Clone,
    ) -> Result<(), OutOfSequence> {
        let tip = batches.clone().try_fold(log.history.tip(), |tip, batch| tip.after(&batch))?;
        let grows = tip.end > log.end();
        if grows != has_records || (grows && tip.last_epoch > Some(self.token.leader_epoch)) {
            return Err(OutOfSequence);
        }
        log.agreed_in = Some(self.token.leader_epoch);
        batches.try_for_each(|batch| log.history.append(&batch))
    }
}
