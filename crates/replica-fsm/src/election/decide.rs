use smallvec::smallvec;

use super::MemberStatus;
use crate::{
    Decision, ElectionType, Facts, LeaderAndIsr, LeaderEpoch, LogEnd, Member, Members, Reason,
    Rule, StateChange, Unheard, Wait,
};

impl Facts<'_> {
    /// Works out the state that a partition should have, given the `stored` one.
    ///
    /// It goes straight to the end state, however many things have happened, so asking again with
    /// the result and the same facts changes nothing more.
    pub fn decide(&self, stored: Option<&LeaderAndIsr>) -> Decision {
        let stored = match (stored, self.restored_epoch) {
            (None, None) => return self.first_leader(),
            (None, Some(epoch)) => return self.first_state_after_restore(epoch, None),
            (Some(stored), _) => stored,
        };
        let old = &*self.with_evidence(stored);
        if old.restored {
            return self.decide_after_restore(old, old != stored);
        }
        let Some(next_epoch) = old.leader_epoch.next() else {
            let is_led = self.current_leader(old).is_some();
            return Decision { change: None, wait: (!is_led).then_some(Wait::EpochsExhausted) };
        };
        // The state is lost, and only the replicas can tell who holds the records.
        if old.isr.is_empty() && self.holds_records() == Some(true) {
            return self.first_state_after_restore(next_epoch, Some(old));
        }
        let mut change = self.end_state(old, next_epoch);
        let wait = match change.reason {
            Reason::Leaderless(wait) => Some(wait),
            _ => None,
        };
        let differs = self.forced.is_some() || change.state != *stored;
        // Nobody leads in an epoch that an unheard replica may have used.
        let elected = change.state.unheard().iter().map(|it| it.elected);
        let least = elected.filter(|_| change.state.leader.is_some()).fold(next_epoch, Ord::max);
        change.state.leader_epoch = change.state.leader_epoch.max(least);
        // Only a stored ISR that is empty already can fail the check. It is not written again.
        let change = (differs && change.state.check(self.assignment).is_ok()).then_some(change);
        Decision { change, wait }
    }

    fn first_leader(&self) -> Decision {
        let isr = self.live_replicas();
        let Some(choice) = self.choose(Rule::NewPartition, &isr) else {
            return Decision { change: None, wait: Some(Wait::NoLiveReplica) };
        };
        if self.may_have_been_led && self.holds_records() == Some(true) {
            return self.asking_for_logs_first(isr);
        }
        let isr = self.without_demoted(choice.leader, isr);
        let mut state = LeaderAndIsr::new(Some(choice.leader.id), self.first_epoch(), isr);
        state.min_isr = self.min_isr();
        let change = choice.into_change(state, Reason::Clean(Rule::NewPartition));
        Decision { change: Some(change), wait: None }
    }

    fn first_epoch(&self) -> LeaderEpoch {
        if self.may_have_been_added { self.after_leap(LeaderEpoch(0)) } else { LeaderEpoch(0) }
    }

    /// A first state without a leader, in which any record at all shows that the store has lost one.
    fn asking_for_logs_first(&self, isr: Members) -> Decision {
        let first = self.first_epoch();
        let (unled_from, elected) = (LeaderEpoch(0), self.after_leap(first.leap(1)));
        let entry = |&id| Unheard::new(Some(id), LogEnd::default(), unled_from, elected);
        let mut state = LeaderAndIsr::new(None, first, isr);
        state.min_isr = self.min_isr();
        state.set_unheard(self.assignment.replicas().iter().map(entry).collect());
        let change = StateChange::new(state, Reason::Leaderless(Wait::LogReports));
        Decision { change: Some(change), wait: Some(Wait::LogReports) }
    }

    fn end_state(&self, old: &LeaderAndIsr, next_epoch: LeaderEpoch) -> StateChange {
        if let Some(holder) = old.releasing().filter(|_| self.awaits_release(old)) {
            return self.awaiting_release(old, old.isr.clone(), holder);
        }
        let current = self.current_leader(old);
        let change = self
            .lead_cleanly(old, current, next_epoch)
            .unwrap_or_else(|| self.elect_unclean(old, next_epoch))
            .unwrap_or_else(|wait| self.leaderless(old, wait));
        // A leader whose successor this change adds would only get one more epoch to give up.
        let is_relieved = self.newcomers.iter().any(|id| self.successors.contains(id));
        let stays =
            !is_relieved && current.is_some_and(|leader| change.state.leader == Some(leader.id));
        match old.leader.and_then(|id| old.member(id)) {
            Some(holder) if !stays && self.must_wait_for(holder) => {
                // The election is held again after the release, so it must leave no trace now.
                let keeps_isr = matches!(change.reason, Reason::Unclean { .. } | Reason::Eligible);
                let isr = if keeps_isr { old.isr.clone() } else { change.state.isr };
                self.awaiting_release(old, isr, holder)
            }
            _ => change,
        }
    }

    /// `None` if no live replica is known to hold every committed record.
    fn lead_cleanly(
        &self,
        old: &LeaderAndIsr,
        current: Option<Member>,
        next_epoch: LeaderEpoch,
    ) -> Option<Result<StateChange, Wait>> {
        if self.is_contested(old)
            && let Some(outcome) = self.elect_by_logs(old, next_epoch)
        {
            return Some(outcome);
        }
        let outcome = match current.and_then(|leader| self.keep_or_hand_over(old, leader)) {
            Some(change) => Ok(change),
            None => self.elect_clean(old, current, next_epoch)?,
        };
        Some(outcome.map(|change| self.eligible_instead(&change.state).unwrap_or(change)))
    }

    /// An eligible replica is better than a demoted leader with nobody else in sync. That leader may
    /// have blamed its followers for its own stall, and dropped them.
    fn eligible_instead(&self, state: &LeaderAndIsr) -> Option<StateChange> {
        state.leader.filter(|&leader| self.is_demoted(leader))?;
        let mut eligible = self.with_status(state.eligible(), MemberStatus::Serving);
        eligible.retain(|member| self.is_sound(member.id));
        self.elect_alone(state, Rule::Demotion, &eligible, Reason::Eligible)
    }

    /// The stored leader, if the process that was elected is still registered.
    fn current_leader(&self, old: &LeaderAndIsr) -> Option<Member> {
        let leader = old.member(old.leader?)?;
        (self.registered(leader.id) == Some(leader)).then_some(leader)
    }

    /// `None` if the sitting leader cannot go on whether or not anyone can follow it.
    fn keep_or_hand_over(&self, old: &LeaderAndIsr, leader: Member) -> Option<StateChange> {
        let serving = self.with_status(&old.isr, MemberStatus::Serving);
        match self.status(leader) {
            MemberStatus::Serving
                if self.is_demoted(leader.id)
                    && serving.iter().any(|member| self.is_sound(member.id)) =>
            {
                self.elect(old, Rule::Demotion, &serving, &serving)
            }
            MemberStatus::Serving
                if self.is_in_maintenance(leader.id)
                    && serving.iter().any(|member| self.is_ready_to_lead(member.id)) =>
            {
                self.elect(old, Rule::Maintenance, &serving, &serving)
            }
            MemberStatus::Serving => {
                let preferred = old.member(self.assignment.preferred()).filter(|&preferred| {
                    self.election_type == Some(ElectionType::Preferred)
                        && preferred != leader
                        && serving.contains(&preferred)
                        && self.is_ready_to_lead(preferred.id)
                });
                match preferred {
                    Some(preferred) => self.elect(old, Rule::Preferred, &[preferred], &serving),
                    None => Some(self.keep(old, leader, serving)),
                }
            }
            MemberStatus::Leaving => self
                .elect(old, Rule::ControlledShutdown, &serving, &serving)
                .or_else(|| Some(self.keep(old, leader, smallvec![leader]))),
            MemberStatus::Returned | MemberStatus::Absent | MemberStatus::Lost => None,
        }
    }

    fn keep(&self, old: &LeaderAndIsr, leader: Member, isr: Members) -> StateChange {
        let isr = self.without_demoted(leader, isr);
        let mut state = self.next_state(old, Some(leader.id), isr, self.min_isr());
        if !self.is_contested(old) {
            state.set_unheard(self.still_unheard(state.unheard()));
        }
        let own = if !self.logs.refusals.is_empty() {
            Reason::CutRefused
        } else if state.isr != old.isr {
            Reason::FollowersLeft
        } else if state.unheard().len() < old.unheard().len() {
            Reason::LogShown
        } else {
            Reason::GuaranteesChanged
        };
        StateChange::new(state, self.forced.unwrap_or(own))
    }

    /// Tries each kind of replica that holds every committed record, the readiest first.
    fn elect_clean(
        &self,
        old: &LeaderAndIsr,
        current: Option<Member>,
        next_epoch: LeaderEpoch,
    ) -> Option<Result<StateChange, Wait>> {
        let moved_away = current.is_some_and(|leader| !self.assignment.contains(leader.id));
        let rule = if moved_away { Rule::Reassignment } else { Rule::Offline };
        let in_sync = |status| {
            let members = self.with_status(&old.isr, status);
            self.elect(old, rule, &members, &members)
        };
        let alone = |members: Members, reason| self.elect_alone(old, rule, &members, reason);
        let eligible = |status| alone(self.with_status(old.eligible(), status), Reason::Eligible);
        let staying = if self.holds_records() == Some(true) {
            let running =
                in_sync(MemberStatus::Serving).or_else(|| eligible(MemberStatus::Serving));
            running.map(Ok).or_else(|| self.elect_by_logs(old, next_epoch))
        } else {
            let serving = self.serving_or_succeeding(&old.isr);
            self.elect(old, rule, &serving, &serving)
                .or_else(|| in_sync(MemberStatus::Returned))
                .or_else(|| eligible(MemberStatus::Serving))
                .or_else(|| eligible(MemberStatus::Returned))
                .map(Ok)
        };
        // A broker on its way out is a poor leader, but better than losing records.
        staying.or_else(|| {
            let in_sync =
                alone(self.with_status(&old.isr, MemberStatus::Leaving), Reason::Clean(rule));
            let change = in_sync.or_else(|| eligible(MemberStatus::Leaving))?;
            // It shows no log, so it cannot be measured against a replica that may have more.
            Some(if self.is_contested(old) { Err(Wait::LogReports) } else { Ok(change) })
        })
    }

    fn elect(
        &self,
        old: &LeaderAndIsr,
        rule: Rule,
        candidates: &[Member],
        isr: &[Member],
    ) -> Option<StateChange> {
        let choice = self.choose(rule, candidates)?;
        let isr = self.without_demoted(choice.leader, Members::from_slice(isr));
        let state = self.next_state(old, Some(choice.leader.id), isr, self.min_isr());
        Some(choice.into_change(state, Reason::Clean(rule)))
    }

    fn elect_alone(
        &self,
        old: &LeaderAndIsr,
        rule: Rule,
        candidates: &[Member],
        reason: Reason,
    ) -> Option<StateChange> {
        let choice = self.choose(rule, candidates)?;
        let leader = choice.leader;
        let state = self.next_state(old, Some(leader.id), smallvec![leader], self.min_isr());
        Some(choice.into_change(state, reason))
    }

    /// As in Kafka one member stays in the ISR. The others become eligible.
    fn leaderless(&self, old: &LeaderAndIsr, wait: Wait) -> StateChange {
        let leader_first =
            || old.leader.and_then(|id| old.member(id)).into_iter().chain(old.isr.clone());
        let last = leader_first()
            .find(|&member| self.status(member) != MemberStatus::Lost)
            .or_else(|| leader_first().find(|member| self.assignment.contains(member.id)))
            .or_else(|| leader_first().next());
        let state = self.next_state(old, None, last.into_iter().collect(), self.min_isr());
        StateChange::new(state, Reason::Leaderless(wait))
    }

    /// Whether the former leader that `state` waits for has yet to let go.
    pub fn awaits_release(&self, state: &LeaderAndIsr) -> bool {
        state.releasing().is_some_and(|holder| self.must_wait_for(holder)) && !self.released
    }

    fn must_wait_for(&self, holder: Member) -> bool {
        self.policy.exclusive
            && (self.registered(holder.id) == Some(holder) || self.lingering.contains(&holder))
    }

    fn awaiting_release(
        &self,
        old: &LeaderAndIsr,
        mut isr: Members,
        holder: Member,
    ) -> StateChange {
        if isr.iter().any(|member| self.assignment.contains(member.id)) {
            isr.retain(|member| self.assignment.contains(member.id));
        }
        let mut state = self.next_state(old, None, isr, self.min_isr());
        state.set_releasing(Some(holder));
        StateChange::new(state, Reason::Leaderless(Wait::Release(holder.id)))
    }
}
