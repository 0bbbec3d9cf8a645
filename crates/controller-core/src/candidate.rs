//! Every node's part in the controller election.

use std::time::Duration;

use coord_api::{CommitError, Op, SessionId, Version, ZPath, Znode};
use replica_fsm::{BrokerId, ControllerEpoch, Moment};
use serde::{Deserialize, Serialize};
use znodes::{
    ControllerZnode, Folder, Key, check_format, encode_controller_epoch, parse_controller_epoch,
};

use crate::lookout::Incumbent;
use crate::outbox::Outbox;
use crate::{Event, SessionInfo, StoreAnswer, StoreCall, Ticket};
use replica_fsm::Backoff;

/// How long a vacant seat is left to the standbys.
const HEAD_START: Duration = Duration::from_millis(250);
/// Each election removes the last term's znode, so only hand edits leave more than one.
const MOST_TERMS_ENDED: usize = 4;

/// The right to write as controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mandate {
    pub(crate) epoch: ControllerEpoch,
    /// The version of `/controller_epoch` that every write checks.
    pub(crate) fence: Version,
}

impl Mandate {
    /// What every write of the term begins with. The version would come round again if someone
    /// deleted `/controller_epoch`, but the term's own znode never does.
    pub(crate) fn checks(self, session: SessionId) -> [Op; 2] {
        let term = Key::Term(self.epoch, session);
        [
            Op::check(Key::ControllerEpoch.path(), self.fence),
            Op::check(term.path(), Version::CREATED),
        ]
    }
}

/// What a look at `/controller` means for this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Won(Mandate),
    Unseated,
}

/// Follows `/controller` for one session, and claims it when it is vacant.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    id: BrokerId,
    stands: bool,
    pub(crate) session: SessionInfo,
    began: Moment,
    phase: Phase,
    /// Whether `/controller` may have changed since the last read began.
    doubt: bool,
    claim: Claim,
    active: Option<BrokerId>,
    pub(crate) incumbent: Option<Incumbent>,
    /// Whether there are standbys, and this node is none.
    pub(crate) yields: bool,
    vacant_since: Option<Moment>,
    /// Keeps the epoch rising even if `/controller_epoch` is damaged or deleted.
    pub(crate) highest_seen: ControllerEpoch,
    backoff: Backoff,
    pub(crate) out: Outbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    Reading(Ticket),
    Claiming(Ticket),
    Clearing(Ticket),
    Pausing(Moment),
    /// Like a pause, but news ends it.
    Yielding(Moment),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claim {
    None,
    /// Sent, and not known to have failed.
    Made(Mandate),
    Won(ControllerEpoch),
}

impl Candidate {
    pub(crate) fn new(
        now: Moment,
        id: BrokerId,
        stands: bool,
        session: SessionInfo,
        highest_seen: ControllerEpoch,
        mut out: Outbox,
    ) -> Self {
        out.store(StoreCall::Watch(Key::Controller.select()));
        Self {
            id,
            stands,
            session,
            began: now,
            phase: Phase::Idle,
            doubt: false,
            claim: Claim::None,
            active: None,
            incumbent: None,
            yields: false,
            vacant_since: None,
            highest_seen,
            backoff: Backoff::default(),
            out,
        }
    }

    pub(crate) fn has_claimed(&mut self, mandate: Mandate) {
        self.claim = Claim::Made(mandate);
    }

    pub(crate) fn active(&self) -> Option<BrokerId> {
        self.active
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        if let Phase::Pausing(until) | Phase::Yielding(until) = self.phase {
            Some(until)
        } else {
            None
        }
    }

    /// The term has ended. If `/controller` is still ours, the next look frees it.
    pub(crate) fn step_down(&mut self) {
        self.claim = Claim::None;
        self.doubt = true;
    }

    pub(crate) fn advance(&mut self, now: Moment) {
        let has_news = self.doubt && matches!(self.phase, Phase::Yielding(_));
        if has_news || self.deadline().is_some_and(|until| until <= now) {
            (self.phase, self.doubt) = (Phase::Idle, true);
        }
        if self.phase == Phase::Idle && std::mem::take(&mut self.doubt) {
            let keys = [
                Key::Controller,
                Key::ControllerEpoch,
                Key::Format,
                Key::Restoring,
                Key::ClusterId,
            ];
            let selects = keys.iter().map(Key::select).chain([Folder::Terms.children()]);
            self.phase = Phase::Reading(self.out.store(StoreCall::Read(selects.collect())));
        }
    }

    pub(crate) fn answered(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
    ) -> Option<Verdict> {
        match answer {
            StoreAnswer::Notice(_) => self.doubt = true,
            StoreAnswer::Read(result) if self.phase == Phase::Reading(ticket) => {
                self.phase = Phase::Idle;
                match result {
                    Ok(znodes) => return self.look(now, &znodes),
                    Err(error) => self.stumble(now, &error),
                }
            }
            StoreAnswer::Commit(result)
                if [Phase::Claiming(ticket), Phase::Clearing(ticket)].contains(&self.phase) =>
            {
                let claimed = self.phase == Phase::Claiming(ticket);
                self.phase = Phase::Idle;
                self.doubt = true;
                match (result, self.claim) {
                    (Ok(_), Claim::Made(mandate)) if claimed => return Some(self.win(mandate)),
                    (Ok(_), _) => {}
                    // Losing a race is routine, but must not turn into a busy loop.
                    (Err(CommitError::Refused { .. }), _) if !self.backoff.is_failing() => {
                        self.backoff.retry_at(now);
                    }
                    (Err(error), _) => self.stumble(now, &error),
                }
            }
            StoreAnswer::Read(_) | StoreAnswer::Commit(_) => {}
        }
        None
    }

    fn stumble(&mut self, now: Moment, error: &dyn std::fmt::Display) {
        if !self.backoff.is_failing() {
            self.out.warn(format!("the controller election is held up, and keeps trying: {error}"));
        }
        self.doubt = true;
        self.phase = Phase::Pausing(self.backoff.retry_at(now));
    }

    fn look(&mut self, now: Moment, znodes: &[Znode]) -> Option<Verdict> {
        let find = |key: Key| key.find(znodes);
        let (seat, counter) = (find(Key::Controller), find(Key::ControllerEpoch));
        let epoch = counter.and_then(|znode| parse_controller_epoch(&znode.data).ok());
        let fence = counter.map(|znode| znode.stat.version);
        let terms = || {
            znodes.iter().filter_map(|znode| match Key::parse(&znode.path) {
                Some(Key::Term(epoch, _)) => Some((epoch, &znode.path)),
                _ => None,
            })
        };
        self.highest_seen =
            terms().map(|(it, _)| it).chain(epoch).fold(self.highest_seen, Ord::max);
        let is_wiped = counter.is_none()
            && find(Key::ClusterId).is_none()
            && self.highest_seen > ControllerEpoch(0);

        let content = seat.and_then(|znode| ControllerZnode::parse(&znode.data).ok());
        let holder = content.and_then(|seat| seat.holder);
        let owner = seat.and_then(|znode| znode.stat.owner);
        let is_ours = owner == Some(self.session.id);
        if is_ours && holder == Some(self.id) {
            match self.claim {
                Claim::Won(won) if epoch == Some(won) => return None,
                // The claim landed though its reply was lost.
                Claim::Made(made) if epoch == Some(made.epoch) && fence == Some(made.fence) => {
                    return Some(self.win(made));
                }
                Claim::None | Claim::Made(_) | Claim::Won(_) => {}
            }
        }
        let was_seated = matches!(self.claim, Claim::Won(_));
        self.claim = Claim::None;

        let is_kraft = content.is_some_and(|seat| seat.is_kraft);
        let active = holder.filter(|_| is_kraft || (owner.is_some() && !is_ours));
        self.set_active(active);
        let other_term = active.zip(owner).zip(epoch).filter(|_| self.stands);
        self.incumbent = other_term.map(|((id, session), epoch)| Incumbent { id, session, epoch });
        self.vacant_since = seat.is_none().then(|| self.vacant_since.unwrap_or(now));
        let own_turn = self.vacant_since.filter(|_| self.yields).map(|since| since + HEAD_START);
        match seat {
            _ if active.is_some() || is_kraft || !self.stands => self.backoff.reset(),
            // A new format or a restore that comes after this read writes `/controller_epoch`, and so
            // fails the claim.
            _ if let Err(unknown) = check_format(znodes) => self.stumble(now, &unknown),
            _ if find(Key::Restoring).is_some() => self.stumble(now, &"a restore is unfinished"),
            // Whatever it wrote there would keep a restore out.
            _ if is_wiped => self.stumble(now, &"the store has been wiped"),
            Some(seat) => self.clear(seat, fence),
            None if own_turn > Some(now) => self.phase = Phase::Yielding(own_turn.unwrap_or(now)),
            None => self.claim(now, fence, terms().map(|(_, path)| path.clone())),
        }
        was_seated.then_some(Verdict::Unseated)
    }

    /// Removes a `/controller` that elects nobody, unless there has been an election meanwhile.
    fn clear(&mut self, seat: &Znode, fence: Option<Version>) {
        let counter = Key::ControllerEpoch.path();
        let no_election_since = match fence {
            Some(version) => Op::check(counter, version),
            None => Op::create(counter, encode_controller_epoch(self.highest_seen)),
        };
        let path = seat.path.clone();
        let unchanged = Op::check(path.clone(), seat.stat.version);
        let ops = vec![no_election_since, unchanged, Op::DeleteTree { path }];
        self.phase = Phase::Clearing(self.out.store(StoreCall::Commit(ops)));
    }

    fn claim(&mut self, now: Moment, fence: Option<Version>, terms: impl Iterator<Item = ZPath>) {
        let Some(epoch) = self.highest_seen.next() else {
            self.out.warn("no election is possible: /controller_epoch cannot rise further".into());
            return;
        };
        let seat =
            ControllerZnode::encode(self.id, self.session.unix_millis_after(now.since(self.began)));
        let mut ops = vec![
            Op::create_ephemeral(Key::Controller.path(), seat),
            Op::put(Key::ControllerEpoch.path(), encode_controller_epoch(epoch), fence),
            Op::create_ephemeral(Key::Term(epoch, self.session.id).path(), ""),
        ];
        ops.extend(terms.take(MOST_TERMS_ENDED).map(|path| Op::Delete { path, version: None }));
        self.claim =
            Claim::Made(Mandate { epoch, fence: fence.map_or(Version::CREATED, Version::next) });
        self.phase = Phase::Claiming(self.out.store(StoreCall::Commit(ops)));
    }

    fn win(&mut self, mandate: Mandate) -> Verdict {
        self.claim = Claim::Won(mandate.epoch);
        (self.incumbent, self.vacant_since) = (None, None);
        self.highest_seen = self.highest_seen.max(mandate.epoch);
        self.backoff.reset();
        self.set_active(Some(self.id));
        Verdict::Won(mandate)
    }

    fn set_active(&mut self, active: Option<BrokerId>) {
        if std::mem::replace(&mut self.active, active) != active {
            self.out.event(Event::ActiveController(active));
        }
    }
}
