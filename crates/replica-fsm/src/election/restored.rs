//! The first election after the store was restored from a backup.
//!
//! The backup may be older than the logs, so its ISR proves nothing and its epoch may have been
//! passed. Only the replicas know, and any one of them may hold the only copy of a record.

use smallvec::smallvec;

use crate::{
    BrokerEpoch, Decision, Facts, LeaderAndIsr, LeaderEpoch, Member, Reason, Rule, StateChange,
    UncleanElection, Wait, Wish,
};

impl Facts<'_> {
    /// A partition that the backup has no state for may have been led since.
    pub(super) fn first_state_after_restore(&self, epoch: LeaderEpoch) -> Decision {
        let member = |&id| self.registered(id).unwrap_or(Member { id, epoch: BrokerEpoch(0) });
        let isr = self.assignment.replicas().iter().map(member).collect();
        let mut state = LeaderAndIsr::new(None, epoch, isr);
        (state.min_isr, state.restored) = (self.min_isr(), true);
        let wait = self.awaited_report().unwrap_or(Wait::LogReports);
        let change = StateChange::new(state, Reason::Leaderless(wait));
        Decision { change: Some(change), wait: Some(wait) }
    }

    pub(super) fn decide_after_restore(&self, old: &LeaderAndIsr) -> Decision {
        let in_logs = self.logs.answers.iter().filter_map(|(_, end)| end.last_epoch);
        let highest = in_logs.chain(self.logs.later_epoch).fold(old.leader_epoch, Ord::max);
        let Some(leader_epoch) = highest.next() else {
            return Decision { change: None, wait: Some(Wait::EpochsExhausted) };
        };
        match self.elect_longest_log(old, leader_epoch) {
            Ok(change) => Decision { change: Some(change), wait: None },
            Err(wait) => {
                // A reported epoch is stored at once, since its reporter may not come again.
                let is_due = highest > old.leader_epoch || self.forced.is_some();
                let state = LeaderAndIsr { leader: None, leader_epoch, ..old.clone() };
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
        if let Some(wait) = self.awaited_report() {
            return Err(wait);
        }
        let mut longest = self.live_replicas();
        let all_are_back = longest.len() == self.assignment.replicas().len();
        let end = longest.iter().filter_map(|member| self.log_of(member.id)).max();
        let end = end.ok_or(Wait::NoLiveReplica)?;
        longest.retain(|member| self.log_of(member.id) == Some(end));
        let choice = self.choose(Rule::Offline, &longest).ok_or(Wait::NoLiveReplica)?;

        // Logs that end alike are alike.
        let mut state = LeaderAndIsr::new(Some(choice.leader.id), leader_epoch, longest);
        (state.min_isr, state.last_unclean) = (self.min_isr(), old.last_unclean);
        if all_are_back && !self.has_lost_records_since(old) {
            return Ok(choice.into_change(state, Reason::Restored { log_end: end.offset }));
        }
        let log_end = Some(end.offset);
        (state.isr, state.recovering) = (smallvec![choice.leader], true);
        state.last_unclean = Some(UncleanElection { leader_epoch, log_end });
        Ok(choice.into_change(state, Reason::Unclean { log_end }))
    }

    /// An operator can give up on the replicas that are absent, but on none that is alive.
    fn awaited_report(&self) -> Option<Wait> {
        let replicas = || self.assignment.replicas().iter().copied();
        let absent = replicas().find(|&id| self.live(id).is_none());
        let silent = replicas().find(|&id| self.live(id).is_some() && self.log_of(id).is_none());
        match self.wish {
            Some(Wish::Unclean) => silent.map(|_| Wait::LogReports),
            Some(Wish::Preferred) | None => absent.or(silent).map(Wait::Restored),
        }
    }

    /// Any replica counts, since any may have been the whole ISR after the backup.
    fn has_lost_records_since(&self, old: &LeaderAndIsr) -> bool {
        let written = old.isr.iter().map(|member| member.epoch).max().unwrap_or_default();
        let mut brokers = self.assignment.replicas().iter().filter_map(|id| self.brokers.get(id));
        brokers.any(|broker| broker.intact_since > written)
    }
}
