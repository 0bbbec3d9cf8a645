//! What replicas have said that the stored state does not hold yet, and what a log proves.

use std::borrow::Cow;

use super::MemberStatus;
use crate::{
    BrokerId, ElectionType, Facts, LeaderAndIsr, LeaderEpoch, LogEnd, LogReport, Member, Members,
    Offset, Reason, Unheard, Wait,
};

/// What one log has over the log that was, or would be, elected in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// More records, which may never have been committed. Preferring it would lose nothing.
    Longer,
    /// Records that were committed, or that were written in an epoch which the store has lost.
    Proven,
}

impl Facts<'_> {
    /// `stored`, with the losses, refusals and newcomers that it has yet to note.
    pub(super) fn with_evidence<'s>(&self, stored: &'s LeaderAndIsr) -> Cow<'s, LeaderAndIsr> {
        let mut state = Cow::Borrowed(stored);
        if self.is_outdated {
            state = Cow::Owned(
                stored.clone().into_restored(LeaderEpoch::LEAP.saturating_add(self.leap)),
            );
        }
        for &id in self.logs.lost {
            let state = state.to_mut();
            let mut eligible = state.eligible().to_vec();
            for member in state.isr.iter_mut().chain(&mut eligible).filter(|it| it.id == id) {
                // Under its present registration it has caught up, or been elected, since.
                if self.registered(id) != Some(*member) {
                    *member = Member::lost(id);
                }
            }
            state.set_eligible(eligible);
        }
        for &(id, _) in self.logs.refusals.iter().filter(|_| stored.leader.is_some()) {
            state.to_mut().isr.retain(|member| member.id != id || stored.leader == Some(id));
        }
        if state.restored && self.forced == Some(Reason::Reclaimed) {
            for holder in self.newcomers.iter().filter_map(|&id| self.registered(id)) {
                let others = state.eligible().iter().filter(|member| member.id != holder.id);
                let eligible = others.copied().chain([holder]).collect();
                state.to_mut().set_eligible(eligible);
            }
        }
        let elected = stored.leader_epoch.next().unwrap_or(stored.leader_epoch);
        let refusals = self.logs.refusals.iter().map(|&(id, offset)| Unheard {
            broker: Some(id),
            log_end: LogEnd { last_epoch: None, offset },
            unled_from: elected,
            elected,
            refused: stored.leader,
        });
        let after_restore = stored.unheard().iter().filter(|it| it.broker.is_none());
        let newcomers = after_restore
            .flat_map(|it| self.newcomers.iter().map(|&id| Unheard { broker: Some(id), ..*it }));
        for entry in refusals.chain(newcomers) {
            add_unheard(state.to_mut(), entry);
        }
        state
    }

    /// The replicas that an election went without, and whose logs have turned out to matter.
    pub(super) fn claims<'s>(
        &'s self,
        state: &'s LeaderAndIsr,
    ) -> impl Iterator<Item = (BrokerId, Unheard, Claim)> + 's {
        state.unheard().iter().filter_map(move |&entry| {
            let id = entry.broker.filter(|&id| self.assignment.contains(id))?;
            Some((id, entry, claim(state, id, self.report_of(id)?, entry)?))
        })
    }

    /// Whether `broker` has shown records that an election without it has missed.
    pub fn has_missed_records_of(&self, state: &LeaderAndIsr, broker: BrokerId) -> bool {
        self.claims(state).any(|(id, _, claim)| id == broker && claim == Claim::Proven)
    }

    /// A replica whose committed records the others have overwritten. No leader could keep both.
    pub(super) fn diverged(&self, state: &LeaderAndIsr, others: &[Member]) -> Option<BrokerId> {
        let mut heard = Members::from_slice(others);
        heard.retain(|member| state.unheard_of(member.id).is_none());
        let (written, _) = self.longest_of(&heard)?;
        let agrees = |id, entry: Unheard| {
            let own = self.end_of(id).and_then(|end| end.last_epoch);
            // A log from before the election is an older copy of the winner's disk, and merely longer. If it
            // ends in the later epoch it would win, and may be a deposed leader's. The entry of a refused
            // cut names no election.
            let is_election = entry.unled_from < entry.elected;
            let is_superseded = is_election && written.last_epoch < own.min(Some(entry.unled_from));
            // Of two logs that end in one epoch, the shorter is the start of the longer, unless a store
            // that went back has given that epoch to two leaders. Then one refuses to cut its log for
            // the other, which has records of its own beyond the cut.
            let is_moot =
                |leader| self.yields_to(state, leader, id) && self.end_of(id) >= Some(written);
            let refused = entry.refused.filter(|&leader| !is_moot(leader));
            let refused = refused.and_then(|leader| self.end_of(leader));
            let shares_epoch = refused.is_some_and(|end| end.offset > entry.log_end.offset);
            (own == written.last_epoch && !shares_epoch) || is_superseded
        };
        let proven = self
            .claims(state)
            .filter(|&(id, entry, claim)| claim == Claim::Proven && !agrees(id, entry));
        let overwritten = proven.filter(|(_, entry, _)| written.offset > entry.log_end.offset);
        self.most_committed(overwritten.map(|(id, ..)| id))
    }

    /// The one to name, since an operator who keeps its records gives up those of all the others.
    pub(super) fn most_committed(
        &self,
        claimants: impl Iterator<Item = BrokerId>,
    ) -> Option<BrokerId> {
        claimants.max_by_key(|&id| self.report_of(id).map(|it| (it.committed, it.end)))
    }

    /// Whether `broker` has lost records, and what it has left is shorter than `other`'s log.
    fn yields_to(&self, state: &LeaderAndIsr, broker: BrokerId, other: BrokerId) -> bool {
        state.holders().any(|it| it.id == broker && self.status(it) == MemberStatus::Lost)
            && self.end_of(broker) < self.end_of(other)
    }

    fn end_of(&self, broker: BrokerId) -> Option<LogEnd> {
        self.report_of(broker).map(|report| report.end)
    }

    /// Those of `candidates` that may be elected. If their logs have diverged, only an operator may
    /// choose, and gets the side that has gone on.
    pub(super) fn undisputed(
        &self,
        state: &LeaderAndIsr,
        candidates: Members,
    ) -> Result<Members, Wait> {
        match self.diverged(state, &candidates) {
            None => Ok(candidates),
            Some(_) if self.election_type == Some(ElectionType::Unclean) => {
                Ok(self.without_claimants(state, &candidates))
            }
            Some(claimant) => Err(Wait::Diverged(claimant)),
        }
    }

    fn without_claimants(&self, state: &LeaderAndIsr, members: &[Member]) -> Members {
        let is_claimant = |id| self.claims(state).any(|(claimant, ..)| claimant == id);
        members.iter().copied().filter(|member| !is_claimant(member.id)).collect()
    }

    /// The entries of those that have yet to report.
    pub(super) fn still_unheard(&self, unheard: &[Unheard]) -> Vec<Unheard> {
        let is_silent = |id| self.report_of(id).is_none() || !self.assignment.contains(id);
        unheard.iter().copied().filter(|it| it.broker.is_none_or(is_silent)).collect()
    }
}

/// Of two entries for one replica, the one with the shorter log protects more.
pub(super) fn add_unheard(state: &mut LeaderAndIsr, entry: Unheard) {
    let mut all = state.unheard().to_vec();
    match all.iter_mut().find(|known| known.broker == entry.broker) {
        Some(known) if entry.broker.is_none() || entry.log_end.offset < known.log_end.offset => {
            *known = entry;
        }
        Some(_) => {}
        None => all.push(entry),
    }
    state.set_unheard(all);
}

/// A later last epoch alone proves nothing. It may be a deposed leader's, whose successor has since
/// committed older records at those offsets.
pub(super) fn claim(
    state: &LeaderAndIsr,
    broker: BrokerId,
    LogReport { end, committed }: LogReport,
    Unheard { log_end, unled_from, elected, .. }: Unheard,
) -> Option<Claim> {
    let is_from = |epoch: LeaderEpoch| end.last_epoch >= Some(epoch);
    if is_from(elected) {
        return None;
    }
    let was_given_up = state
        .last_unclean()
        .is_some_and(|it| it.leader_epoch < elected && it.came_after(end.last_epoch));
    if !was_given_up && (committed > log_end.offset || (end > log_end && is_from(unled_from))) {
        return Some(Claim::Proven);
    }
    let extends_it = end.last_epoch == log_end.last_epoch || log_end.offset == Offset(0);
    let is_holder = state.holders().any(|member| member.id == broker && !member.is_lost());
    (end > log_end && (extends_it || is_holder)).then_some(Claim::Longer)
}
