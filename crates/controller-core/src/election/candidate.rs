//! Every node's part in the controller election.

use std::time::Duration;

use controller_proto::suspicions::unfit_to_control;
use controller_proto::{Event, SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{CommitError, Op, SessionId, Version, ZPath, Znode};
use replica_fsm::{Backoff, BrokerId, ControllerEpoch, Moment};
use znodes::{
    ControllerZnode, Folder, Key, check_format, encode_controller_epoch, parse_controller_epoch,
};

use super::fence::ControllerFence;
use crate::outbox::Outbox;

/// How long a vacant `/controller` is left to the standbys.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long it is left to all others by a node that they find to hang, and so would depose again.
const HANDICAP: Duration = Duration::from_secs(1);
/// How long a node that does not stand lets an election run before it reads the outcome. A thousand
/// such reads at once would hold the successor up.
const ELECTION_TIME: Duration = Duration::from_millis(250);
/// Each election removes the last term's znode, so only hand edits leave more than one.
const MOST_TERMS_ENDED: usize = 4;

/// Another node's term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Incumbent {
    pub(crate) id: BrokerId,
    pub(crate) session: SessionId,
    pub(crate) epoch: ControllerEpoch,
}

/// What a read of `/controller` means for this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ElectionResult {
    Won(ControllerFence),
    /// It had won, and `/controller` is no longer its own.
    Deposed,
}

/// Follows `/controller` for one session, and claims it when it is vacant.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    id: BrokerId,
    /// Whether it may be elected. If not, it only follows who is.
    stands: bool,
    pub(crate) session: SessionInfo,
    began: Moment,
    phase: Phase,
    /// Whether `/controller` may have changed since the last read began.
    is_stale: bool,
    claim: Claim,
    /// The node that `/controller` was last seen to name.
    active: Option<BrokerId>,
    /// That controller, if it is another node and this one could succeed it.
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
    /// It is creating `/controller`.
    Claiming(Ticket),
    /// It is removing a `/controller` that elects nobody.
    Clearing(Ticket),
    /// It waits before the next store call, as one has failed or an election is under way.
    Pausing(Moment),
    /// It gives others their head start. A change of `/controller` ends that.
    Yielding(Moment),
}

/// This node's latest attempt to create `/controller`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claim {
    None,
    /// Sent, and not known to have failed.
    Made(ControllerFence),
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
            is_stale: false,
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

    pub(crate) fn assume_claim(&mut self, fence: ControllerFence) {
        self.claim = Claim::Made(fence);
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

    /// The term has ended. If `/controller` is still ours, the next read removes it.
    pub(crate) fn step_down(&mut self) {
        self.claim = Claim::None;
        self.is_stale = true;
    }

    pub(crate) fn advance(&mut self, now: Moment) {
        let has_changed = self.is_stale && matches!(self.phase, Phase::Yielding(_));
        if has_changed || self.deadline().is_some_and(|until| until <= now) {
            (self.phase, self.is_stale) = (Phase::Idle, true);
        }
        if self.phase == Phase::Idle && std::mem::take(&mut self.is_stale) {
            let keys = [
                Key::Controller,
                Key::ControllerEpoch,
                Key::Format,
                Key::Restoring,
                Key::ClusterId,
                Key::Session(self.id, self.session.id),
            ];
            let folders = [Folder::Terms, Folder::Suspicions].map(Folder::children);
            // Every node reads at once, so those that only follow ask for no more than they need.
            let selects = if self.only_follows() {
                vec![Key::Controller.select()]
            } else {
                keys.iter().map(Key::select).chain(folders).collect()
            };
            self.phase = Phase::Reading(self.out.store(StoreCall::Read(selects)));
        }
    }

    pub(crate) fn handle_store_answer(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
    ) -> Option<ElectionResult> {
        match answer {
            StoreAnswer::Notice(_) => {
                self.is_stale = true;
                if self.only_follows() && self.active.is_some() && self.phase == Phase::Idle {
                    self.phase = Phase::Pausing(now + ELECTION_TIME);
                }
            }
            StoreAnswer::Read(result) if self.phase == Phase::Reading(ticket) => {
                self.phase = Phase::Idle;
                match result {
                    Ok(znodes) => return self.handle_read(now, &znodes),
                    Err(error) => self.pause(now, &error),
                }
            }
            StoreAnswer::Commit(result)
                if [Phase::Claiming(ticket), Phase::Clearing(ticket)].contains(&self.phase) =>
            {
                let claimed = self.phase == Phase::Claiming(ticket);
                self.phase = Phase::Idle;
                self.is_stale = true;
                match (result, self.claim) {
                    (Ok(_), Claim::Made(fence)) if claimed => return Some(self.win(fence)),
                    (Ok(_), _) => {}
                    // Losing a race is routine, but must not turn into a busy loop.
                    (Err(CommitError::Refused { .. }), _) if !self.backoff.is_failing() => {
                        self.backoff.retry_at(now);
                    }
                    (Err(error), _) => self.pause(now, &error),
                }
            }
            StoreAnswer::Read(_) | StoreAnswer::Commit(_) => {}
        }
        None
    }

    /// A takeover's controller does not stand either, but has a claim.
    fn only_follows(&self) -> bool {
        !self.stands && self.claim == Claim::None
    }

    fn pause(&mut self, now: Moment, error: &dyn std::fmt::Display) {
        if !self.backoff.is_failing() {
            self.out.warn(format!("the controller election is held up, and keeps trying: {error}"));
        }
        self.is_stale = true;
        self.phase = Phase::Pausing(self.backoff.retry_at(now));
    }

    /// Finds out who the controller is. If there is none, this node tries to become it.
    fn handle_read(&mut self, now: Moment, znodes: &[Znode]) -> Option<ElectionResult> {
        let find = |key: Key| key.find(znodes);
        let (controller, epoch_znode) = (find(Key::Controller), find(Key::ControllerEpoch));
        let epoch = epoch_znode.and_then(|znode| parse_controller_epoch(&znode.data).ok());
        let epoch_version = epoch_znode.map(|znode| znode.stat.version);
        let terms = || {
            znodes.iter().filter_map(|znode| match Key::parse(&znode.path) {
                Some(Key::Term(epoch, _)) => Some((epoch, &znode.path)),
                _ => None,
            })
        };
        self.highest_seen =
            terms().map(|(it, _)| it).chain(epoch).fold(self.highest_seen, Ord::max);
        let is_wiped = epoch_znode.is_none()
            && find(Key::ClusterId).is_none()
            && self.highest_seen > ControllerEpoch(0);

        let content = controller.and_then(|znode| ControllerZnode::parse(&znode.data).ok());
        let holder = content.and_then(|controller| controller.holder);
        let owner = controller.and_then(|znode| znode.stat.owner);
        let is_ours = owner == Some(self.session.id);
        if is_ours && holder == Some(self.id) {
            match self.claim {
                Claim::Won(won) if epoch == Some(won) => return None,
                // The claim landed though its reply was lost.
                Claim::Made(made)
                    if epoch == Some(made.epoch) && epoch_version == Some(made.version) =>
                {
                    return Some(self.win(made));
                }
                Claim::None | Claim::Made(_) | Claim::Won(_) => {}
            }
        }
        let had_won = matches!(self.claim, Claim::Won(_));
        self.claim = Claim::None;

        let is_kraft = content.is_some_and(|controller| controller.is_kraft);
        let active = holder.filter(|_| is_kraft || (owner.is_some() && !is_ours));
        self.set_active(active);
        let other_term = active.zip(owner).zip(epoch).filter(|_| self.stands);
        self.incumbent = other_term.map(|((id, session), epoch)| Incumbent { id, session, epoch });
        self.vacant_since = controller.is_none().then(|| self.vacant_since.unwrap_or(now));
        let own_turn = self.vacant_since.map(|since| since + self.wait_for_others(znodes));
        // A restore that comes after this read writes `/controller_epoch`, and so fails the claim. So
        // does the election of the controller that it takes to raise the format.
        if active.is_some() || is_kraft || !self.stands {
            self.backoff.reset();
        } else if let Err(unknown) = check_format(znodes) {
            self.pause(now, &unknown);
        } else if find(Key::Restoring).is_some() {
            self.pause(now, &"a restore is unfinished");
        } else if is_wiped {
            // Whatever it wrote there would keep a restore out.
            self.pause(now, &"the store has been wiped");
        } else if let Some(controller) = controller {
            self.clear(controller, epoch_version);
        } else if let Some(own_turn) = own_turn.filter(|&at| at > now) {
            self.phase = Phase::Yielding(own_turn);
        } else {
            self.claim(now, epoch_version, terms().map(|(_, path)| path.clone()));
        }
        had_won.then_some(ElectionResult::Deposed)
    }

    fn wait_for_others(&self, znodes: &[Znode]) -> Duration {
        if unfit_to_control(znodes, self.id, self.session.id).is_some() {
            HANDICAP
        } else if self.yields {
            HEAD_START
        } else {
            Duration::ZERO
        }
    }

    /// Removes a `/controller` that elects nobody, unless there has been an election meanwhile.
    fn clear(&mut self, controller: &Znode, epoch_version: Option<Version>) {
        let epoch_path = Key::ControllerEpoch.path();
        let no_election_since = match epoch_version {
            Some(version) => Op::check(epoch_path, version),
            None => Op::create(epoch_path, encode_controller_epoch(self.highest_seen)),
        };
        let path = controller.path.clone();
        let unchanged = Op::check(path.clone(), controller.stat.version);
        let ops = vec![no_election_since, unchanged, Op::DeleteTree { path }];
        self.phase = Phase::Clearing(self.out.store(StoreCall::Commit(ops)));
    }

    /// One transaction creates `/controller`, raises the epoch, and replaces the last term's znode.
    fn claim(
        &mut self,
        now: Moment,
        epoch_version: Option<Version>,
        terms: impl Iterator<Item = ZPath>,
    ) {
        let Some(epoch) = self.highest_seen.next() else {
            self.out.warn("no election is possible: /controller_epoch cannot rise further".into());
            return;
        };
        let controller =
            ControllerZnode::encode(self.id, self.session.unix_millis_after(now.since(self.began)));
        let mut ops = vec![
            Op::create_ephemeral(Key::Controller.path(), controller),
            Op::put(Key::ControllerEpoch.path(), encode_controller_epoch(epoch), epoch_version),
            Op::create_ephemeral(Key::Term(epoch, self.session.id).path(), ""),
        ];
        ops.extend(terms.take(MOST_TERMS_ENDED).map(|path| Op::Delete { path, version: None }));
        self.claim = Claim::Made(ControllerFence {
            epoch,
            version: epoch_version.map_or(Version::CREATED, Version::next),
        });
        self.phase = Phase::Claiming(self.out.store(StoreCall::Commit(ops)));
    }

    fn win(&mut self, fence: ControllerFence) -> ElectionResult {
        debug_assert_eq!(self.claim, Claim::Made(fence), "only a claim that was sent can win");
        self.claim = Claim::Won(fence.epoch);
        (self.incumbent, self.vacant_since) = (None, None);
        self.highest_seen = self.highest_seen.max(fence.epoch);
        self.backoff.reset();
        self.set_active(Some(self.id));
        ElectionResult::Won(fence)
    }

    fn set_active(&mut self, active: Option<BrokerId>) {
        if std::mem::replace(&mut self.active, active) != active {
            self.out.event(Event::ActiveController(active));
        }
    }
}

#[cfg(test)]
mod tests {
    use controller_proto::Output;
    use coord_api::Notice;
    use coord_memory::Tree;

    use super::*;

    /// How long after a change of `/controller` a node that does not stand reads it.
    fn wait_before_read(has_won: bool) -> Duration {
        let (now, timeout, limits) = (Moment::START, Duration::from_secs(18), Tree::new().limits());
        let session = SessionInfo { id: SessionId(1), timeout, limits, unix_millis: 0 };
        let mut node =
            Candidate::new(now, BrokerId(1), false, session, ControllerEpoch(0), Outbox::new(0));
        node.active = Some(BrokerId(2));
        if has_won {
            let fence = ControllerFence { epoch: ControllerEpoch(1), version: Version::CREATED };
            node.assume_claim(fence);
            node.win(fence);
        }
        let watch = node.out.ticket();
        node.handle_store_answer(now, watch, StoreAnswer::Notice(Notice::Missed));
        node.advance(now);
        let due = node.deadline().unwrap_or(now);
        node.advance(due);
        let mut outputs = Vec::new();
        node.out.drain_into(&mut outputs);
        assert!(matches!(outputs.last(), Some(Output::Store { call: StoreCall::Read(_), .. })));
        due.since(now)
    }

    #[test]
    fn a_follower_lets_an_election_run_but_a_takeovers_controller_looks_at_once() {
        assert_eq!(wait_before_read(false), ELECTION_TIME);
        assert_eq!(wait_before_read(true), Duration::ZERO);
    }
}
