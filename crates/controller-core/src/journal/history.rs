//! The latest decisions, one by one. Each kind has a ring of its own, so that a storm of one does
//! not wipe out the others.

use std::cmp::Reverse;

use controller_proto::Decided;
use controller_proto::inspect::{Cause, DecisionKind, PastDecision, ReplicaVerdict};
use controller_proto::words::{commas, or_none};
use replica_fsm::{
    BrokerId, LeaderEpoch, PartitionIndex, Reason, TopicId, UncleanElection, Verdict,
};
use smallvec::SmallVec;

use super::clock::{Millis, WallClock};
use super::ring::Ring;

pub(super) const ELECTIONS_KEPT: usize = 1 << 16;
pub(super) const OTHERS_KEPT: usize = 1 << 13;
/// Of each kind, in one explanation.
const SHOWN: usize = 10;
const UNCLEAN_SHOWN: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct History {
    began: Millis,
    unclean: Ring<Entry, OTHERS_KEPT>,
    elections: Ring<Entry, ELECTIONS_KEPT>,
    /// First leaders, and moves.
    layouts: Ring<Entry, OTHERS_KEPT>,
    isr_changes: Ring<Entry, OTHERS_KEPT>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    topic: TopicId,
    index: PartitionIndex,
    at: Millis,
    reason: Reason,
    cause: Cause,
    former_leader: Option<BrokerId>,
    leader_epoch: LeaderEpoch,
    was_under_replicated: bool,
    /// Each with whether it is in the new ISR.
    replicas: SmallVec<[(BrokerId, Verdict, bool); 3]>,
}

/// What the history holds of one partition.
pub(crate) struct Past<'a> {
    history: &'a History,
    /// The latest first.
    entries: Vec<&'a Entry>,
}

impl History {
    pub(super) fn new(began: Millis) -> Self {
        let (unclean, elections, layouts, isr_changes) = Default::default();
        Self { began, unclean, elections, layouts, isr_changes }
    }

    pub(super) fn note(&mut self, at: Millis, decided: &Decided) {
        let entry = Entry::new(at, decided);
        match DecisionKind::of(entry.reason) {
            DecisionKind::UncleanElection => self.unclean.push(entry),
            DecisionKind::CleanElection | DecisionKind::Leaderless => self.elections.push(entry),
            DecisionKind::FirstLeader | DecisionKind::ReplicasChanged => self.layouts.push(entry),
            DecisionKind::IsrChanged => self.isr_changes.push(entry),
        }
    }

    pub(crate) fn of(&self, topic: TopicId, index: PartitionIndex) -> Past<'_> {
        // Within a leader epoch, only changes of the ISR follow the first decision.
        let all = (self.isr_changes.items.iter().rev())
            .chain(&self.layouts.items)
            .chain(&self.elections.items)
            .chain(&self.unclean.items);
        let mut entries: Vec<_> = all.filter(|it| it.index == index && it.topic == topic).collect();
        entries.sort_by_key(|entry| Reverse(entry.leader_epoch));
        Past { history: self, entries }
    }

    /// From when on no election is missing.
    fn elections_since(&self) -> Millis {
        self.since([&self.unclean.last_lost, &self.elections.last_lost])
    }

    /// From when on nothing is missing.
    fn all_since(&self) -> Millis {
        let others = self.since([&self.layouts.last_lost, &self.isr_changes.last_lost]);
        others.max(self.elections_since())
    }

    fn since(&self, lost: [&Option<Entry>; 2]) -> Millis {
        lost.into_iter().flatten().map(|entry| entry.at).fold(self.began, Ord::max)
    }
}

/// When something began, and whether it may have been earlier.
pub(crate) type Since = (Millis, bool);

impl Past<'_> {
    /// The latest of each kind. `stored` is the unclean election that the state itself remembers.
    pub(crate) fn decisions(
        &self,
        clock: WallClock,
        stored: Option<UncleanElection>,
    ) -> Vec<PastDecision> {
        let mut decisions: Vec<_> = self.shown().map(|entry| entry.describe(clock)).collect();
        let is_listed = |epoch| {
            let mut unclean =
                decisions.iter().filter(|it| it.kind == DecisionKind::UncleanElection);
            unclean.any(|it| it.leader_epoch == epoch)
        };
        if let Some(election) = stored.filter(|it| !is_listed(it.leader_epoch)) {
            let place = decisions.partition_point(|it| it.leader_epoch >= election.leader_epoch);
            decisions.insert(place, remembered(election));
        }
        decisions
    }

    /// From when on no election is missing, and why.
    pub(crate) fn start(&self) -> (Millis, String) {
        let History { began, unclean, elections, layouts, isr_changes } = self.history;
        let left_out = |it: &&&Entry| !self.shown().any(|shown| std::ptr::eq(shown, **it));
        let is_election = |it: &&&Entry| DecisionKind::of(it.reason).is_election();
        let cut = self.entries.iter().filter(is_election).find(left_out).map(|entry| entry.at);
        let has_lost =
            cut.is_some() || unclean.last_lost.is_some() || elections.last_lost.is_some();
        let since = self.history.elections_since().max(cut.unwrap_or(*began));
        let mut text = if has_lost {
            "Older decisions have made room for newer ones.".to_owned()
        } else {
            "It starts with this controller's election.".to_owned()
        };
        if layouts.last_lost.is_some()
            || isr_changes.last_lost.is_some()
            || self.shown().count() < self.entries.len()
        {
            text += " Only the latest changes of ISR and of replicas are kept.";
        }
        (since, text)
    }

    pub(crate) fn under_replicated_since(&self) -> Since {
        self.since(|entry| !entry.was_under_replicated, self.history.all_since())
    }

    /// When the latest move began or, if it is over, ended.
    pub(crate) fn last_move(&self) -> Since {
        let History { layouts, elections, .. } = self.history;
        let is_move = |it: &Entry| {
            matches!(
                it.cause,
                Cause::MoveBegan
                    | Cause::MoveEnded
                    | Cause::MoveCancelled
                    | Cause::Repair(_)
                    | Cause::Balancing
            )
        };
        self.since(is_move, self.history.since([&layouts.last_lost, &elections.last_lost]))
    }

    pub(crate) fn last_unclean_election(&self) -> Since {
        let is_unclean = |it: &Entry| matches!(it.reason, Reason::Unclean { .. });
        self.since(is_unclean, self.history.elections_since())
    }

    /// For what has held at least since the latest decision.
    pub(crate) fn unchanged_since(&self) -> Since {
        (self.since(|_| true, self.history.all_since()).0, true)
    }

    /// The latest entry that `begins` something, unless a later one may have been lost.
    fn since(&self, begins: impl Fn(&Entry) -> bool, whole_since: Millis) -> Since {
        match self.entries.iter().find(|entry| begins(entry)) {
            Some(entry) if entry.at >= whole_since => (entry.at, false),
            _ => (whole_since, true),
        }
    }

    fn shown(&self) -> impl Iterator<Item = &Entry> {
        let mut room = [UNCLEAN_SHOWN, SHOWN, SHOWN];
        self.entries.iter().copied().filter(move |entry| {
            let room = match DecisionKind::of(entry.reason) {
                DecisionKind::UncleanElection => &mut room[0],
                kind if kind.is_election() => &mut room[1],
                _ => &mut room[2],
            };
            room.checked_sub(1).map(|less| *room = less).is_some()
        })
    }
}

impl Entry {
    pub(super) fn new(at: Millis, decided: &Decided) -> Self {
        let replica = |&(id, verdict)| (id, verdict, decided.isr.contains(&id));
        Self {
            topic: decided.topic_id,
            index: decided.partition.partition,
            at,
            reason: decided.reason,
            cause: decided.cause,
            former_leader: decided.former_leader,
            leader_epoch: decided.leader_epoch,
            was_under_replicated: decided.was_under_replicated,
            replicas: decided.verdicts.iter().map(replica).collect(),
        }
    }

    /// What changed.
    pub(super) fn text(&self) -> String {
        let (former, leader) = (or_none(self.former_leader), or_none(self.leader()));
        let isr = commas(&self.isr());
        match DecisionKind::of(self.reason) {
            DecisionKind::FirstLeader => format!("first leader {leader}, ISR {isr}"),
            DecisionKind::Leaderless if self.former_leader.is_none() => {
                "still no leader".to_owned()
            }
            DecisionKind::Leaderless => format!("leader {former} -> none"),
            DecisionKind::IsrChanged => format!("ISR {isr}, still led by {leader}"),
            DecisionKind::ReplicasChanged => {
                let replicas = commas(&self.those(|verdict, _| verdict != Verdict::MovedAway));
                format!("replicas {replicas}, ISR {isr}, still led by {leader}")
            }
            _ if former == leader => format!("leader {leader} elected anew, ISR {isr}"),
            _ => format!("leader {former} -> {leader}, ISR {isr}"),
        }
    }

    fn describe(&self, clock: WallClock) -> PastDecision {
        let kind = DecisionKind::of(self.reason);
        let passed_over = self.replicas.iter().filter(|&&(_, verdict, is_in_isr)| {
            if kind.is_election() { verdict != Verdict::Leads } else { !is_in_isr }
        });
        PastDecision {
            at_ms: Some(clock.unix_millis(self.at)),
            kind,
            text: self.text(),
            cause: Some(self.cause),
            cause_text: Some(self.cause.to_string()),
            rule: self.reason.to_string(),
            former_leader: self.former_leader,
            leader: self.leader(),
            leader_epoch: self.leader_epoch,
            isr: self.isr(),
            passed_over: passed_over
                .map(|&(id, verdict, _)| ReplicaVerdict::new(id, verdict))
                .collect(),
        }
    }

    fn leader(&self) -> Option<BrokerId> {
        self.those(|verdict, _| verdict == Verdict::Leads).pop()
    }

    fn isr(&self) -> Vec<BrokerId> {
        self.those(|_, is_in_isr| is_in_isr)
    }

    fn those(&self, wanted: impl Fn(Verdict, bool) -> bool) -> Vec<BrokerId> {
        let chosen = self.replicas.iter().filter(|&&(_, verdict, in_isr)| wanted(verdict, in_isr));
        chosen.map(|&(id, ..)| id).collect()
    }
}

fn remembered(UncleanElection { leader_epoch, log_end }: UncleanElection) -> PastDecision {
    PastDecision {
        at_ms: None,
        kind: DecisionKind::UncleanElection,
        text: format!("an unclean election began leader epoch {leader_epoch}"),
        cause: None,
        cause_text: None,
        rule: Reason::Unclean { log_end }.to_string(),
        former_leader: None,
        leader: None,
        leader_epoch,
        isr: Vec::new(),
        passed_over: Vec::new(),
    }
}
