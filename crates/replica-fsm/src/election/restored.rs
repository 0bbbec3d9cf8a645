//! The first election after the store was restored from a backup, or has otherwise lost a state.
//!
//! The backup may be older than the logs, so its ISR proves nothing and its epoch may have been
//! passed. Only the replicas know, and any one of them may hold the only copy of a record.

use super::evidence::add_unheard;
use crate::{
    BrokerEpoch, Decision, ElectionType, Facts, LeaderAndIsr, LeaderEpoch, LogEnd, Member, Members,
    Offset, Reason, Rule, StateChange, Unclean, Unheard, Wait,
};

impl Facts<'_> {
    /// A partition that has no state, or a `lost` one, may have been led all the same.
    pub(super) fn first_state_after_restore(
        &self,
        epoch: LeaderEpoch,
        lost: Option<&LeaderAndIsr>,
    ) -> Decision {
        let member = |&id| self.registered(id).unwrap_or(Member { id, epoch: BrokerEpoch(0) });
        let isr = self.assignment.replicas().iter().map(member).collect();
        let mut state = LeaderAndIsr::new(None, self.after_leap(epoch), isr);
        (state.min_isr, state.restored) = (self.min_isr(), true);
        if let Some(lost) = lost {
            state.set_last_unclean(lost.last_unclean());
            state.set_unheard(lost.unheard().to_vec());
        }
        let otherwise =
            if self.live_replicas().is_empty() { Wait::NoLiveReplica } else { Wait::LogReports };
        let wait = self.awaited_report().unwrap_or(otherwise);
        let change = StateChange::new(state, Reason::Leaderless(wait));
        Decision { change: Some(change), wait: Some(wait) }
    }

    pub(super) fn decide_after_restore(
        &self,
        old: &LeaderAndIsr,
        has_new_evidence: bool,
    ) -> Decision {
        let in_logs = self.logs.answers.iter().filter_map(|(_, report)| report.end.last_epoch);
        let reported = in_logs.chain(self.logs.later_epoch).max();
        let used = reported.filter(|&epoch| epoch >= old.leader_epoch);
        // A replica that has yet to turn up may have gone on from there.
        let Some(leader_epoch) = used.map_or(old.leader_epoch, |it| self.after_leap(it)).next()
        else {
            return Decision { change: None, wait: Some(Wait::EpochsExhausted) };
        };
        match self.elect_longest_log(old, leader_epoch) {
            Ok(change) => Decision { change: Some(change), wait: None },
            Err(wait) => {
                // A reported epoch is stored at once, since its reporter may not come again.
                let is_due = used.is_some() || has_new_evidence || self.forced.is_some();
                let mut state = old.clone();
                (state.leader, state.leader_epoch) = (None, leader_epoch);
                let change = (is_due && state.check(self.assignment).is_ok())
                    .then(|| StateChange::new(state, Reason::Leaderless(wait)));
                Decision { change, wait: Some(wait) }
            }
        }
    }

    fn elect_longest_log(
        &self,
        old: &LeaderAndIsr,
        leader_epoch: LeaderEpoch,
    ) -> Result<StateChange, Wait> {
        // There are no logs to compare, and the replicas in the backup may never come back.
        let successors = self.serving_or_succeeding(&[]);
        // A leader's session in the lost store may not have run out yet.
        let may_be_held = self.policy.exclusive && self.expects_holders;
        if !may_be_held && let Some(choice) = self.choose(Rule::Offline, &successors) {
            let mut state = LeaderAndIsr::new(Some(choice.leader.id), leader_epoch, successors);
            state.min_isr = self.min_isr();
            return Ok(choice.into_change(state, Reason::Clean(Rule::Offline)));
        }
        if let Some(wait) = self.awaited_report() {
            return Err(wait);
        }
        let live = self.live_replicas();
        let has_diverged = self.diverged(old, &live).is_some();
        let undisputed = self.undisputed(old, live)?;
        let candidates = self.reaching_committed(old, undisputed.clone());
        let (end, longest) = self.longest_of(&candidates).ok_or(Wait::NoLiveReplica)?;
        let is_asked_for = self.election_type == Some(ElectionType::Unclean);
        if !is_asked_for && self.awaits_holder(old, end) {
            return Err(Wait::NoHolder);
        }
        // A replica that was down while repair replaced it has an intact log, and cannot know.
        if !is_asked_for && self.expects_holders && self.holds_records() == Some(true) {
            return Err(Wait::LaterHolders);
        }
        let overwriters = self.committed_after(end, undisputed);
        if let Some((later_end, later)) = self.longest_of(&overwriters) {
            // The store has lost an unclean election. Holding it again keeps what came of it.
            return match longest.first() {
                Some(rival) if !self.accepts_loss() => Err(Wait::Diverged(rival.id)),
                _ => self.unclean_winner(&later, Some(later_end), leader_epoch),
            };
        }

        let is_clean = self.are_all_live()
            && !has_diverged
            && !self.lacks_holders(old)
            && !self.has_lost_records_since(old);
        let mut change = if is_clean {
            let choice = self.choose(Rule::Offline, &longest).ok_or(Wait::NoLiveReplica)?;
            // Logs with the same last epoch and offset are equal, so all of those are in sync.
            let mut state = LeaderAndIsr::new(Some(choice.leader.id), leader_epoch, longest);
            state.min_isr = self.min_isr();
            state.set_last_unclean(old.last_unclean());
            let is_retiring =
                |it: &Unheard| it.broker.is_some_and(|id| self.retiring.contains(&id));
            state.set_unheard(old.unheard().iter().copied().filter(is_retiring).collect());
            choice.into_change(state, Reason::Restored { log_end: end.offset })
        } else {
            self.check_not_deposed(old, &longest)?;
            self.unclean_winner(&longest, Some(end), leader_epoch)?
        };
        // The store does not know every broker that was given the partition, nor any of its epochs.
        if self.holds_records() == Some(true) && (is_clean || !is_asked_for) {
            add_unheard(&mut change.state, Unheard::new(None, end, LeaderEpoch(0), leader_epoch));
        }
        Ok(change)
    }

    /// A deposed leader's log may have the latest epoch, and yet end short of what was committed since.
    fn reaching_committed(&self, old: &LeaderAndIsr, mut candidates: Members) -> Members {
        let reports = candidates.iter().filter_map(|member| self.report_of(member.id));
        let is_given_up =
            |end: LogEnd| old.last_unclean().is_some_and(|it| it.came_after(end.last_epoch));
        let kept = reports.filter(|report| !is_given_up(report.end));
        let committed = kept.map(|it| it.committed.min(it.end.offset)).max().unwrap_or_default();
        candidates.retain(|it| self.report_of(it.id).is_some_and(|it| it.end.offset >= committed));
        candidates
    }

    /// Those that have committed a record of a later epoch than a log that ends at `end` has.
    fn committed_after(&self, end: LogEnd, mut members: Members) -> Members {
        members.retain(|member| {
            self.report_of(member.id).is_some_and(|it| {
                it.end.last_epoch > end.last_epoch && it.committed >= it.end.offset
            })
        });
        members
    }

    /// Whether more replicas are missing than have turned up on other brokers.
    fn lacks_holders(&self, old: &LeaderAndIsr) -> bool {
        let missing = old.isr.iter().filter(|it| it.is_lost() && self.assignment.contains(it.id));
        missing.count() > old.replacements(self.assignment)
    }

    /// A replica that is missing from an intact disk was moved, so the partition has a holder elsewhere.
    /// Like any absent replica, that may have the only copy of a record. And a partition that has moved
    /// away altogether would come back empty, so it waits even where unclean election is on.
    fn awaits_holder(&self, old: &LeaderAndIsr, longest: LogEnd) -> bool {
        let is_gone = longest.offset == Offset(0) && old.isr.iter().all(|member| member.is_lost());
        let is_intact =
            |id| self.brokers.get(&id).is_some_and(|it| it.intact_since == BrokerEpoch(0));
        let moved = old
            .isr
            .iter()
            .filter(|it| it.is_lost() && self.assignment.contains(it.id) && is_intact(it.id));
        let is_elsewhere = self.policy.unclean == Unclean::Forbid
            && moved.count() > old.replacements(self.assignment);
        is_elsewhere || (self.lacks_holders(old) && (self.expects_holders || is_gone))
    }

    /// An operator can give up on the replicas that are absent, but on none that is alive.
    fn awaited_report(&self) -> Option<Wait> {
        let replicas = || self.assignment.replicas().iter().copied();
        let absent = replicas().find(|&id| self.live(id).is_none());
        let silent = replicas().find(|&id| self.live(id).is_some() && self.report_of(id).is_none());
        match self.election_type {
            Some(ElectionType::Unclean) => silent.map(|_| Wait::LogReports),
            Some(ElectionType::Preferred) | None => absent.or(silent).map(Wait::Restored),
        }
    }

    /// Any replica counts, since any may have been the whole ISR after the backup.
    fn has_lost_records_since(&self, old: &LeaderAndIsr) -> bool {
        let written = old.isr.iter().map(|member| member.epoch).fold(BrokerEpoch(0), Ord::max);
        let mut brokers = self.assignment.replicas().iter().filter_map(|id| self.brokers.get(id));
        brokers.any(|broker| broker.intact_since > written)
    }
}
