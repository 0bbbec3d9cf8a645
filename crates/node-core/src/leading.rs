//! The partitions that this node leads: their high watermarks, and their ISR proposals.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use controller_proto::{StepDown, Ticket};
use replica_fsm::{
    Backoff, BrokerIds, FollowerToken, IsrTracker, LeaderEpoch, Moment, Offset, PartitionEpoch,
    ReadRound, StaleToken, StoredIsr,
};

use crate::output::Outbox;
use crate::replica::{Replica, Role};
use crate::{Config, Metadata, Node, Output, Records, ReplicaId, Turn};

const PROPOSALS_PER_REQUEST: usize = 4096;
/// The node answers no probe while it is at this many.
const REPLICAS_PER_STEP: usize = 4096;
const SHORTEST_LAG_CHECK: Duration = Duration::from_millis(10);

/// What a leader's data plane acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeaderStatus {
    /// The partition's present leader epoch, which may rise while one leadership lasts.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch of the latest state known to be stored.
    pub partition_epoch: PartitionEpoch,
    /// Every record before this offset is committed.
    pub high_watermark: Offset,
    /// Whether the ISR is too small to commit anything.
    pub under_min_isr: bool,
    /// The serial of the latest [read](Node::begin_read) that may be answered. It never falls.
    pub confirmed_round: u64,
}

/// The state that the controller stored for a proposal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IsrAccepted {
    /// The leader epoch.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch.
    pub partition_epoch: PartitionEpoch,
    /// The ISR.
    pub isr: BrokerIds,
    /// Whether the leader still counts as recovering.
    pub recovering: bool,
}

/// Gathers proposals, so that one request carries all that arose while the last was under way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proposer {
    due: BTreeSet<ReplicaId>,
    in_flight: Option<(Ticket, Vec<ReplicaId>)>,
    refused: BTreeSet<ReplicaId>,
    retry_at: Option<Moment>,
    backoff: Backoff,
    next_lag_check: Option<Moment>,
    sweep: Option<Sweep>,
}

/// A look at every leadership, which a node with many replicas takes in steps.
#[derive(Clone, Debug)]
struct Sweep {
    since: Moment,
    /// The last replica that it has looked at.
    after: Option<ReplicaId>,
    /// Whether there has been news since it passed the first.
    is_outdated: bool,
}

impl Sweep {
    fn new(now: Moment) -> Self {
        Self { since: now, after: None, is_outdated: false }
    }
}

impl Proposer {
    pub(crate) fn deadline(&self) -> Option<Moment> {
        let sweep = self.sweep.as_ref().map(|sweep| sweep.since);
        [self.retry_at, self.next_lag_check, sweep].into_iter().flatten().min()
    }

    /// Has every leadership refreshed. To start again at once would starve the last ones.
    pub(crate) fn refresh_all(&mut self, now: Moment) {
        let sweep = self.sweep.get_or_insert_with(|| Sweep::new(now));
        sweep.is_outdated = sweep.after.is_some();
    }

    pub(crate) fn resend(&mut self) {
        self.due.extend(self.in_flight.take().into_iter().flat_map(|(_, ids)| ids));
        self.due.append(&mut self.refused);
        self.backoff.reset();
    }

    fn enqueue(&mut self, id: &ReplicaId) {
        if !self.refused.contains(id) {
            self.due.insert(id.clone());
        }
    }
}

impl Node {
    /// Answers [`ReplicaAction::Lead`](crate::ReplicaAction::Lead): the log ends at `log_end`, and is known to be
    /// committed up to `committed`.
    pub fn ready(&mut self, now: Moment, turn: &Turn, log_end: Offset, committed: Offset) {
        let (Some(me), Some(replica)) = (self.member(), self.replicas.in_turn(turn)) else {
            return;
        };
        let Role::Offered(began, stored) = &replica.role else { return };
        debug_assert_eq!(replica.leader, Some(me.id), "only the elected node leads");
        // Followers may hold tokens from any epoch of this leadership.
        let first = StoredIsr { leader_epoch: *began, ..(**stored).clone() };
        let mut tracker = IsrTracker::new(now, me, first, log_end, committed);
        tracker.update(now, (**stored).clone());
        let status = status_of(&tracker);
        replica.role = Role::Leading(Box::new(tracker), status);
        self.out.push(Output::Leadership(turn.clone(), Some(status)));
        self.proposer.next_lag_check.get_or_insert(now + self.lag_check_interval());
        let (replicas, mut refresher) = self.refresher(now);
        if let Some(replica) = replicas.get_mut(&turn.replica) {
            refresher.refresh(&turn.replica, replica);
        }
        self.advance(now);
    }

    /// The leader's own log now durably holds everything before `end`.
    pub fn appended(&mut self, turn: &Turn, end: Offset) {
        if let Some(Replica { role: Role::Leading(tracker, status), .. }) =
            self.replicas.in_turn(turn)
        {
            tracker.appended(end);
            publish(&mut self.out, &turn.replica, turn.serial, tracker, status);
        }
    }

    /// Whether the leadership stands, and its partition has another replica.
    pub fn has_followers(&mut self, turn: &Turn) -> bool {
        let role = self.replicas.in_turn(turn).map(|replica| &replica.role);
        matches!(role, Some(Role::Leading(tracker, _)) if tracker.stored().replicas.len() > 1)
    }

    /// Whether `token` is that of a present follower. `None` if the turn is over.
    pub fn check_follower(
        &mut self,
        turn: &Turn,
        token: FollowerToken,
    ) -> Option<Result<(), StaleToken>> {
        match &self.replicas.in_turn(turn)?.role {
            Role::Leading(tracker, _) => Some(tracker.check(token)),
            _ => None,
        }
    }

    /// A follower's log durably equals the leader's up to `offset`. `None` if the turn is over.
    pub fn follower_at(
        &mut self,
        now: Moment,
        turn: &Turn,
        token: FollowerToken,
        offset: Offset,
    ) -> Option<Result<(), StaleToken>> {
        let Role::Leading(tracker, status) = &mut self.replicas.in_turn(turn)?.role else {
            return None;
        };
        let result = tracker.follower_at(now, token, offset);
        keep_out_refused(tracker, &self.metadata);
        publish(&mut self.out, &turn.replica, turn.serial, tracker, status);
        if tracker.can_grow() {
            self.proposer.enqueue(&turn.replica);
            self.advance(now);
        }
        Some(result)
    }

    /// Begins a linearizable read, which waits for [`LeaderStatus::confirmed_round`]. `None` if the
    /// turn is over.
    pub fn begin_read(&mut self, turn: &Turn) -> Option<ReadRound> {
        let Role::Leading(tracker, status) = &mut self.replicas.in_turn(turn)?.role else {
            return None;
        };
        let round = tracker.begin_read();
        publish(&mut self.out, &turn.replica, turn.serial, tracker, status);
        Some(round)
    }

    /// A follower has sent `round` back. `None` if the turn is over.
    pub fn confirm(
        &mut self,
        turn: &Turn,
        token: FollowerToken,
        round: ReadRound,
    ) -> Option<Result<(), StaleToken>> {
        let Role::Leading(tracker, status) = &mut self.replicas.in_turn(turn)?.role else {
            return None;
        };
        let result = tracker.confirm(token, round);
        publish(&mut self.out, &turn.replica, turn.serial, tracker, status);
        Some(result)
    }

    /// Takes the answer to an [`Output::AlterIsr`]: for each proposal in order, what was stored.
    ///
    /// A proposal that is refused or unanswered stays pending and is sent again, until the node
    /// hears of a later state. Only that proves that it can no longer land.
    pub fn isr_answered(&mut self, now: Moment, ticket: Ticket, answers: Vec<Option<IsrAccepted>>) {
        let Some((_, ids)) = self.proposer.in_flight.take_if(|(awaited, _)| *awaited == ticket)
        else {
            return;
        };
        debug_assert!(self.registration().is_some(), "proposals end with the registration");
        let mut answers = answers.into_iter();
        for id in ids {
            let Some(Role::Leading(tracker, _)) = self.replicas.all.get(&id).map(|it| &it.role)
            else {
                answers.next();
                continue;
            };
            let known = tracker.stored();
            match answers.next().flatten().filter(|it| it.leader_epoch == known.leader_epoch) {
                Some(IsrAccepted { partition_epoch, isr, recovering, .. })
                    if partition_epoch >= known.partition_epoch =>
                {
                    let stored = StoredIsr { partition_epoch, isr, recovering, ..known.clone() };
                    self.apply_stored_isr(now, &id, stored);
                    self.handle_store_change(now);
                }
                _ => {
                    self.proposer.due.remove(&id);
                    self.proposer.refused.insert(id);
                }
            }
        }
        let proposer = &mut self.proposer;
        debug_assert!(proposer.due.is_disjoint(&proposer.refused), "a refused proposal backs off");
        if proposer.refused.is_empty() {
            proposer.backoff.reset();
        } else {
            proposer.retry_at.get_or_insert_with(|| proposer.backoff.retry_at(now));
        }
        self.advance(now);
    }

    pub(crate) fn apply_stored_isr(&mut self, now: Moment, id: &ReplicaId, stored: StoredIsr) {
        let controller = self.latest_order.0;
        let (replicas, mut refresher) = self.refresher(now);
        let Some(replica) = replicas.get_mut(id) else { return };
        let known = match &replica.role {
            Role::Leading(tracker, _) => tracker.stored(),
            Role::Offered(_, known) => known,
            _ => return,
        };
        if stored.is_later_than(known) {
            replica.isr_told_by = controller;
            match &mut replica.role {
                Role::Leading(tracker, _) => tracker.update(now, stored),
                Role::Offered(_, known) => **known = stored,
                _ => {}
            }
        } else if known.is_later_than(&stored) && replica.isr_told_by < controller {
            // A controller begins with all that the last one stored, so the store has gone back. It would
            // refuse every proposal of this leadership, and count on an ISR that no commit waits for.
            return self.step_down(id, StepDown::Lapsed);
        }
        refresher.refresh(id, replica);
    }

    fn advance_sweep(&mut self, now: Moment) {
        let Some(sweep) = self.proposer.sweep.take() else { return };
        let next_lag_check = now + self.lag_check_interval();
        let (replicas, mut refresher) = self.refresher(now);
        let start = sweep.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut rest = replicas.range_mut((start, Bound::Unbounded));
        let mut after = None;
        for (id, replica) in rest.by_ref().take(REPLICAS_PER_STEP) {
            if matches!(replica.role, Role::Leading(..)) {
                refresher.refresh(id, replica);
                refresher.proposer.next_lag_check.get_or_insert(next_lag_check);
            }
            after = Some(id);
        }
        refresher.proposer.sweep = match rest.next() {
            Some(_) => Some(Sweep { after: after.cloned(), ..sweep }),
            None => sweep.is_outdated.then(|| Sweep::new(now)),
        };
    }

    fn refresher(&mut self, now: Moment) -> (&mut BTreeMap<ReplicaId, Replica>, Refresher<'_>) {
        let Self { replicas, config, metadata, proposer, out, .. } = self;
        (&mut replicas.all, Refresher { now, config, metadata, proposer, out })
    }

    pub(crate) fn advance_proposals(&mut self, now: Moment) {
        if self.proposer.retry_at.take_if(|at| *at <= now).is_some() {
            self.proposer.due.append(&mut self.proposer.refused);
        }
        if self.proposer.next_lag_check.take_if(|at| *at <= now).is_some() {
            self.proposer.refresh_all(now);
        }
        self.advance_sweep(now);
        if self.proposer.in_flight.is_some() || self.proposer.due.is_empty() {
            return;
        }
        let (Some(sender), Some(to)) = (self.member(), self.controller_endpoint()) else { return };
        // Followers lag behind a leader that hangs through no fault of theirs.
        let max_lag = if self.seems_to_hang() { Duration::MAX } else { self.config.max_lag };
        let (mut ids, mut proposals) = (Vec::new(), Vec::new());
        while ids.len() < PROPOSALS_PER_REQUEST
            && let Some(id) = self.proposer.due.pop_first()
        {
            if let Some(Role::Leading(tracker, _)) =
                self.replicas.all.get_mut(&id).map(|it| &mut it.role)
                && let Some(proposal) = tracker.propose(now, max_lag)
            {
                proposals.push((id.topic_id, id.partition.partition, proposal.clone()));
                ids.push(id);
            }
        }
        if !ids.is_empty() {
            let ticket = self.out.tickets.take();
            self.proposer.in_flight = Some((ticket, ids));
            self.out.push(Output::AlterIsr { ticket, to, sender, proposals });
        }
    }

    fn lag_check_interval(&self) -> Duration {
        (self.config.max_lag / 2).max(SHORTEST_LAG_CHECK)
    }
}

/// Brings leaderships up to date where they stand, so that a sweep looks none of them up.
struct Refresher<'a> {
    now: Moment,
    config: &'a Config,
    metadata: &'a Metadata,
    proposer: &'a mut Proposer,
    out: &'a mut Outbox,
}

impl Refresher<'_> {
    /// Publishes a leader's status, and queues its partition if the ISR should change.
    fn refresh(&mut self, id: &ReplicaId, replica: &mut Replica) {
        let Role::Leading(tracker, status) = &mut replica.role else { return };
        debug_assert_eq!(
            replica.leader_epoch,
            Some(tracker.stored().leader_epoch),
            "a leader acts in the latest epoch that the node was told"
        );
        if self.config.records == Records::None {
            self.report_live_followers(id, tracker);
        }
        keep_out_refused(tracker, self.metadata);
        publish(self.out, id, replica.turn, tracker, status);
        if tracker.has_proposal(self.now, self.config.max_lag) {
            self.proposer.enqueue(id);
        }
    }

    /// With no records to copy, a follower has caught up as soon as it serves.
    fn report_live_followers(&self, id: &ReplicaId, tracker: &mut IsrTracker) {
        let has_failed = |follower| {
            self.metadata.partition(&id.partition).is_some_and(|it| it.failed.contains(&follower))
        };
        for follower in BrokerIds::from_slice(&tracker.stored().replicas) {
            let StoredIsr { leader_epoch, ref isr, .. } = *tracker.stored();
            // The controller takes a failed replica out of the ISR, and it need only be kept out.
            if let Some(node) = self.metadata.node(follower)
                && (node.holds_replicas && !node.leaving)
                && (isr.contains(&follower) || !has_failed(follower))
            {
                let token = FollowerToken { follower, registration: node.epoch, leader_epoch };
                // The leader itself is no follower, and is turned away.
                let _ = tracker.follower_at(self.now, token, Offset(i64::MAX));
            }
        }
    }
}

/// Each refusal would cost a write to the store, for as long as the follower goes on fetching.
fn keep_out_refused(tracker: &mut IsrTracker, metadata: &Metadata) {
    let is_needed = tracker.is_under_min_isr();
    tracker.keep_out(|follower| {
        metadata.member(follower).is_none_or(|node| node.is_demoted() && !is_needed)
    });
}

fn status_of(tracker: &IsrTracker) -> LeaderStatus {
    LeaderStatus {
        leader_epoch: tracker.stored().leader_epoch,
        partition_epoch: tracker.stored().partition_epoch,
        high_watermark: tracker.high_watermark(),
        under_min_isr: tracker.is_under_min_isr(),
        confirmed_round: tracker.confirmed_round(),
    }
}

/// Tells the driver the leader's status, if that has changed.
fn publish(
    out: &mut Outbox,
    id: &ReplicaId,
    serial: u64,
    tracker: &IsrTracker,
    published: &mut LeaderStatus,
) {
    let status = status_of(tracker);
    debug_assert!(published.leader_epoch <= status.leader_epoch, "the leader epoch never falls");
    debug_assert!(published.high_watermark <= status.high_watermark, "a commit is never undone");
    if status != *published {
        *published = status;
        out.push(Output::Leadership(Turn { replica: id.clone(), serial }, Some(status)));
    }
}
