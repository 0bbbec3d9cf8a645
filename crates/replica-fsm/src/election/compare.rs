//! An election among replicas that have restarted, and so must show their logs first.
//!
//! A disk can be put back or cut short without its node knowing, and a store can go back in time.
//! Comparing logs finds either out, as long as one replica with the records takes part.

use super::MemberStatus;
use super::evidence::{add_unheard, claim};
use crate::{
    Facts, LeaderAndIsr, LeaderEpoch, LogEnd, Member, Members, Reason, Rule, StateChange, Unheard,
    Wait,
};

impl Facts<'_> {
    /// Whether a replica that an election went without has more than its winner had, or is being
    /// asked while there is no leader anyway.
    pub(super) fn is_contested(&self, old: &LeaderAndIsr) -> bool {
        let is_being_asked = |id| {
            self.assignment.contains(id) && self.live(id).is_some() && self.report_of(id).is_none()
        };
        // One that the state names, as a first state does, would otherwise lead unasked.
        let is_awaited = |id| !self.logs.overdue || old.holders().any(|member| member.id == id);
        let mut unheard = old.unheard().iter().filter_map(|it| it.broker);
        self.claims(old).next().is_some()
            || (old.leader.is_none() && unheard.any(|id| is_being_asked(id) && is_awaited(id)))
    }

    /// Elects the longest log. `None` if no live replica should hold every committed record.
    pub(super) fn elect_by_logs(
        &self,
        old: &LeaderAndIsr,
        next_epoch: LeaderEpoch,
    ) -> Option<Result<StateChange, Wait>> {
        let holders: Members = old.holders().collect();
        let mut present = self.with_status(&holders, MemberStatus::Serving);
        let has_running_reporter = present.iter().any(|member| self.report_of(member.id).is_some());
        // One that has left the ISR may still have more than a disk that has gone back.
        let awaits_absent = present.is_empty() && !self.are_all_live();
        present.extend(self.with_status(&holders, MemberStatus::Returned));
        if present.is_empty() {
            return None;
        }
        let is_silent = |member: &Member| self.report_of(member.id).is_none();
        let awaits_report = awaits_absent || self.live_replicas().iter().any(is_silent);
        // A leader's log may still grow, so it is deposed before any report counts.
        if old.leader.is_some() || (awaits_report && !self.logs.overdue) {
            return Some(Err(Wait::LogReports));
        }
        Some(self.elect_among(old, &present, next_epoch).map(|mut change| {
            if !has_running_reporter {
                self.note_unheard(old, &mut change.state, next_epoch);
            }
            change
        }))
    }

    fn elect_among(
        &self,
        old: &LeaderAndIsr,
        holders: &[Member],
        next_epoch: LeaderEpoch,
    ) -> Result<StateChange, Wait> {
        let undisputed = self.undisputed(old, holders.into())?;
        let (end, mut candidates) = self.longest_of(&undisputed).ok_or(Wait::LogReports)?;
        if self.diverged(old, holders).is_some() {
            return self.unclean_winner(&candidates, Some(end), next_epoch);
        }
        let live = self.live_replicas();
        let rival = Unheard::new(None, end, next_epoch, next_epoch);
        let has_more = |member: &&Member| {
            let entry = old.unheard_of(member.id).filter(|it| end.offset <= it.log_end.offset);
            let outdoes =
                |other| self.report_of(member.id).and_then(|it| claim(old, member.id, it, other));
            entry.and_then(outdoes).or_else(|| outdoes(rival)).is_some()
        };
        candidates.extend(live.iter().filter(has_more).copied());
        let (end, _) = self.longest_of(&candidates).ok_or(Wait::LogReports)?;

        // Logs with the same last epoch and offset are equal, so all of those are in sync.
        let mut isr = self.ending_at(&live, end);
        let choice = self.choose(Rule::Offline, &isr).ok_or(Wait::LogReports)?;
        let leader = choice.leader.id;
        // If one that never stopped has won, it is an ordinary failover for the others.
        let mut running =
            self.with_status(&old.holders().collect::<Members>(), MemberStatus::Serving);
        running.retain(|member| old.unheard_of(member.id).is_none());
        if running.contains(&choice.leader) {
            isr.retain(|member| !running.contains(member));
            isr.insert_many(0, running);
        }
        let isr = self.without_demoted(choice.leader, isr);
        let mut state = self.next_state(old, Some(leader), isr, self.min_isr());
        state.set_unheard(self.still_unheard(state.unheard()));
        if self.claims(old).any(|(id, ..)| id == leader) {
            // Its log takes the first winner's place, so the others are measured against it.
            let is_overtaken = |it: &&mut Unheard| {
                it.log_end.offset < end.offset && end.last_epoch < Some(it.elected)
            };
            let mut unheard = state.unheard().to_vec();
            for entry in unheard.iter_mut().filter(is_overtaken) {
                entry.log_end = end;
            }
            state.set_unheard(unheard);
            // The first winner and its followers have been shown to lack what may be committed.
            let is_unheard = |member: &Member| state.unheard_of(member.id).is_some();
            state.set_eligible(state.eligible().iter().copied().filter(is_unheard).collect());
        }
        let was_eligible = old.eligible().iter().any(|member| member.id == leader);
        let reason = if was_eligible { Reason::Eligible } else { Reason::Clean(Rule::Offline) };
        Ok(choice.into_change(state, reason))
    }

    /// Has every replica that has not reported show its log before it follows.
    fn note_unheard(&self, old: &LeaderAndIsr, new: &mut LeaderAndIsr, next_epoch: LeaderEpoch) {
        let Some(report) = new.leader.and_then(|id| self.report_of(id)) else { return };
        // One of them may have led in epochs that the store has lost.
        let elected = self.after_leap(next_epoch);
        for &id in self.assignment.replicas().iter().filter(|&&id| self.report_of(id).is_none()) {
            add_unheard(new, Unheard::new(Some(id), report.end, old.leader_epoch, elected));
            new.leader_epoch = elected;
        }
    }

    /// How far the logs of `members` reach at most, and whose do. `None` if none has reported.
    pub(super) fn longest_of(&self, members: &[Member]) -> Option<(LogEnd, Members)> {
        let end = members.iter().filter_map(|it| self.report_of(it.id)).map(|it| it.end).max()?;
        Some((end, self.ending_at(members, end)))
    }

    fn ending_at(&self, members: &[Member], end: LogEnd) -> Members {
        let ends_there = |it: &Member| self.report_of(it.id).is_some_and(|it| it.end == end);
        members.iter().copied().filter(ends_there).collect()
    }
}
