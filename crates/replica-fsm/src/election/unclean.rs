use smallvec::smallvec;

use super::MemberStatus;
use crate::{
    ElectionType, Facts, LeaderAndIsr, LeaderEpoch, LogEnd, LogReport, Member, Members, Reason,
    Rule, StateChange, Unclean, UncleanElection, Wait,
};

impl Facts<'_> {
    /// Elects a replica that may lack committed records, or says why not.
    pub(super) fn elect_unclean(
        &self,
        old: &LeaderAndIsr,
        leader_epoch: LeaderEpoch,
    ) -> Result<StateChange, Wait> {
        let live = self.live_replicas();
        if live.is_empty() {
            return Err(Wait::NoLiveReplica);
        }
        self.check_unclean_allowed(old)?;
        let (longest, log_end) = self.longest_logs(old, live)?;
        self.check_not_deposed(old, &longest)?;
        self.unclean_winner(&longest, log_end, leader_epoch)
    }

    /// Logs that end in a later epoch may be a deposed leader's, beyond what they know to be committed.
    /// If another replica knows of more, either side may have the only copy of a committed record.
    pub(super) fn check_not_deposed(
        &self,
        old: &LeaderAndIsr,
        winners: &[Member],
    ) -> Result<(), Wait> {
        if self.accepts_loss() {
            return Ok(());
        }
        let reports = winners.iter().filter_map(|member| self.report_of(member.id));
        let Some(winner) = reports.max_by_key(|report| report.committed) else { return Ok(()) };
        // An earlier unclean election has chosen between the two only if the winner's log follows from it.
        let settled = old.last_unclean().filter(|it| !it.came_after(winner.end.last_epoch));
        let has_more = |LogReport { end, committed }| {
            end.last_epoch < winner.end.last_epoch
                && committed.min(end.offset) > winner.committed
                && !settled.is_some_and(|it| it.came_after(end.last_epoch))
        };
        let replicas = self.assignment.replicas().iter().copied();
        let claimants = replicas.filter(|&id| self.report_of(id).is_some_and(has_more));
        self.most_committed(claimants).map_or(Ok(()), |claimant| Err(Wait::Diverged(claimant)))
    }

    /// The state in which one of `candidates` leads alone, and the loss is on record.
    pub(super) fn unclean_winner(
        &self,
        candidates: &[Member],
        log_end: Option<LogEnd>,
        leader_epoch: LeaderEpoch,
    ) -> Result<StateChange, Wait> {
        let choice = self.choose(Rule::Offline, candidates).ok_or(Wait::NoLiveReplica)?;
        let log_end = log_end.map(|end| end.offset);
        // A replica that has not reported may have led in epochs that the store has lost.
        let all_reported =
            self.assignment.replicas().iter().all(|&id| self.report_of(id).is_some());
        let leader_epoch = if all_reported { leader_epoch } else { self.after_leap(leader_epoch) };
        let mut state =
            LeaderAndIsr::new(Some(choice.leader.id), leader_epoch, smallvec![choice.leader]);
        state.min_isr = self.min_isr();
        state.recovering = true;
        state.set_last_unclean(Some(UncleanElection { leader_epoch, log_end }));
        Ok(choice.into_change(state, Reason::Unclean { log_end }))
    }

    /// Whether an operator has asked for an unclean election, or the settings allow one now.
    pub(super) fn accepts_loss(&self) -> bool {
        self.election_type == Some(ElectionType::Unclean) || self.policy.unclean == Unclean::Allow
    }

    fn check_unclean_allowed(&self, old: &LeaderAndIsr) -> Result<(), Wait> {
        if self.accepts_loss() {
            return Ok(());
        }
        // Every replica is back, and those that held all the records have lost them.
        let nobody_to_wait_for = self.are_all_live()
            && old.isr.iter().any(|&member| {
                self.assignment.contains(member.id) && self.status(member) == MemberStatus::Lost
            });
        match self.policy.unclean {
            _ if nobody_to_wait_for => Ok(()),
            Unclean::HoldBack => Err(Wait::UncleanHeldBack),
            Unclean::Allow | Unclean::Forbid => Err(Wait::NoLiveReplicaInSync),
        }
    }

    /// The candidates whose logs reach furthest, and how far, if anyone said.
    fn longest_logs(
        &self,
        old: &LeaderAndIsr,
        mut live: Members,
    ) -> Result<(Members, Option<LogEnd>), Wait> {
        let owes_answer = |member: &Member| {
            self.report_of(member.id).is_none()
                && self.live(member.id).is_some_and(|broker| broker.reports_logs)
        };
        // Otherwise the operator prefers downtime to loss, and the log that is missing may be the one.
        let out_of_time = self.logs.overdue && self.accepts_loss();
        if live.iter().any(owes_answer) && !out_of_time {
            return Err(Wait::LogReports);
        }
        // Even a lone candidate answers: its log may have later epochs than the store.
        live.retain(|member| !owes_answer(member));
        if live.is_empty() {
            return Err(Wait::LogReports);
        }
        if self.policy.unclean != Unclean::Allow {
            live = self.undisputed(old, live)?;
        }
        Ok(self.longest_of(&live).map_or((live, None), |(end, longest)| (longest, Some(end))))
    }
}
