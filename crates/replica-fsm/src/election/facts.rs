use serde::{Deserialize, Serialize};

use crate::{
    Assignment, AssignmentOrder, Ballot, Broker, BrokerId, BrokerIds, Brokers, Fitness,
    LeaderAndIsr, LeaderEpoch, LogReport, Member, Members, Offset, Reason, Rule, Selection,
    StateChange, TopicPartition, Unheard,
};

/// All that a decision about one partition depends on, besides its stored state.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Facts<'a> {
    /// The partition.
    pub partition: &'a TopicPartition,
    /// The replicas that it is to have.
    pub assignment: &'a Assignment,
    /// A reason to raise the leader epoch even if leader and ISR stay, such as new replicas.
    pub forced: Option<Reason>,
    /// The registered brokers.
    pub brokers: &'a Brokers,
    /// Registrations that were ended early, and whose processes may still act under them.
    pub lingering: &'a [Member],
    /// Registered brokers that cannot serve this partition, such as those whose disk has failed.
    pub failed: &'a [BrokerId],
    /// A leader that has resigned. In this partition it counts as [demoted](Fitness::Demoted).
    pub resigned: Option<BrokerId>,
    /// Those of the replicas that this very change adds. They cannot be elected with it.
    pub newcomers: &'a [BrokerId],
    /// Replicas that a move brings in to take over a partition without records. With nothing to copy,
    /// they count as in sync as soon as they are live.
    pub successors: &'a [BrokerId],
    /// Brokers that have been, or are being, moved away, and have yet to delete their copies.
    pub retiring: &'a [BrokerId],
    /// The topic's settings.
    pub policy: Policy,
    /// An election that somebody asked for.
    pub election_type: Option<ElectionType>,
    /// What replicas have said about their logs since the partition lost its leader.
    pub logs: LogReports<'a>,
    /// Whether the broker named in [`LeaderAndIsr::releasing`] has said that it let go.
    pub released: bool,
    /// If the topic was restored from a backup, the leader epoch for a partition with no state.
    pub restored_epoch: Option<LeaderEpoch>,
    /// Whether the state was stored before the store was found to have gone back in time.
    pub is_outdated: bool,
    /// Whether brokers may still turn up that were given the partition after the backup.
    pub expects_holders: bool,
    /// Whether a partition without a state may have had one that the store has lost.
    pub may_have_been_led: bool,
    /// Whether the partition may be younger than its topic. If the store has gone back, it may have been
    /// added before, and only a first leader epoch of its own tells the two logs apart.
    pub may_have_been_added: bool,
    /// How far an election leaps when a replica may know epochs that the store does not. Two logs that
    /// share an epoch pass for alike, so each controller should draw its own at random.
    pub leap: u32,
    /// Who chooses among equal candidates.
    pub selection: &'a dyn Selection,
}

/// The settings that bear on elections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// What to do when no live replica is known to hold every committed record.
    pub unclean: Unclean,
    /// `min.insync.replicas`, before it is capped at the replication factor.
    pub min_isr: u16,
    /// Whether a new leader must wait until the old one has let go.
    pub exclusive: bool,
    /// Whether replicas that leave an ISR which cannot commit stay eligible. That rests on brokers
    /// that say when they have lost records.
    pub keeps_eligible: bool,
}

/// Whether a partition may be given a leader that lacks committed records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unclean {
    /// Yes: availability comes first.
    Allow,
    /// Soon, but brokers that may be in sync are still expected.
    HoldBack,
    /// No: wait.
    Forbid,
}

/// An election on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ElectionType {
    /// Let the first replica lead, if it is in sync.
    Preferred,
    /// Give a leaderless partition a leader, even an unclean one.
    Unclean,
}

/// The answers so far to the question of how far each replica's log reaches.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LogReports<'a> {
    /// The answers of brokers that are still under the registration in which they answered.
    pub answers: &'a [(BrokerId, LogReport)],
    /// Replicas that have come back missing or damaged.
    pub lost: &'a [BrokerId],
    /// Followers that refuse to cut their logs back to this offset, as more was committed.
    pub refusals: &'a [(BrokerId, Offset)],
    /// Whether the time for answers has run out.
    pub overdue: bool,
    /// The highest leader epoch that a replica has said is ahead of a restored state's.
    pub later_epoch: Option<LeaderEpoch>,
}

/// What has become of a [`Member`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberStatus {
    /// Still under that registration, and staying.
    Serving,
    /// Registered anew, with its records, and staying.
    Returned,
    /// Alive with its records, but shutting down.
    Leaving,
    /// Not registered, or its disk has failed. It may come back with its records.
    Absent,
    /// It has lost its records, or is no replica any more.
    Lost,
}

impl Default for Policy {
    fn default() -> Self {
        Self { unclean: Unclean::Forbid, min_isr: 1, exclusive: false, keeps_eligible: true }
    }
}

impl<'a> Facts<'a> {
    /// The plain case: default settings, Kafka's selection, and nothing asked for or reported.
    pub fn new(
        partition: &'a TopicPartition,
        assignment: &'a Assignment,
        brokers: &'a Brokers,
    ) -> Self {
        Self {
            partition,
            assignment,
            forced: None,
            brokers,
            lingering: &[],
            failed: &[],
            resigned: None,
            newcomers: &[],
            successors: &[],
            retiring: &[],
            policy: Policy::default(),
            election_type: None,
            logs: LogReports::default(),
            released: false,
            restored_epoch: None,
            is_outdated: false,
            expects_holders: false,
            may_have_been_led: false,
            may_have_been_added: false,
            leap: 0,
            selection: &AssignmentOrder,
        }
    }

    /// Whether `broker` is in the ISR under its present registration, is staying and is sound.
    pub fn is_in_sync(&self, state: &LeaderAndIsr, broker: BrokerId) -> bool {
        let is_serving = |member| self.status(member) == MemberStatus::Serving;
        (state.member(broker).is_some_and(is_serving) || self.is_live_successor(broker))
            && !(state.restored || self.is_outdated)
            && self.is_sound(broker)
    }

    /// The members of `isr` that are serving, and the live [successors](Self::successors).
    pub(crate) fn serving_or_succeeding(&self, isr: &[Member]) -> Members {
        let mut members = self.with_status(isr, MemberStatus::Serving);
        for &id in self.successors.iter().filter(|&&id| self.is_live_successor(id)) {
            if members.iter().all(|member| member.id != id) {
                members.extend(self.registered(id));
            }
        }
        members
    }

    fn is_live_successor(&self, id: BrokerId) -> bool {
        self.successors.contains(&id) && self.assignment.contains(id) && self.live(id).is_some()
    }

    /// Whether every replica that held all committed records has since lost some.
    pub fn has_lost_all_holders(&self, state: &LeaderAndIsr) -> bool {
        self.holds_records() == Some(true)
            && state.holders().all(|member| self.status(member) == MemberStatus::Lost)
    }

    pub(crate) fn status(&self, member: Member) -> MemberStatus {
        if !self.assignment.contains(member.id) || member.is_lost() {
            return MemberStatus::Lost;
        }
        match self.brokers.get(&member.id) {
            None => MemberStatus::Absent,
            Some(broker) if member.epoch < broker.intact_since => MemberStatus::Lost,
            Some(_) if self.is_out_of_service(member.id) => MemberStatus::Absent,
            // It would have to show its log, and a broker on its way out is not asked.
            Some(broker)
                if broker.leaving && broker.reports_logs && broker.epoch != member.epoch =>
            {
                MemberStatus::Absent
            }
            Some(broker) if broker.leaving => MemberStatus::Leaving,
            Some(broker) if broker.epoch == member.epoch => MemberStatus::Serving,
            Some(_) => MemberStatus::Returned,
        }
    }

    /// Those of `members` that have this status, under their present registrations.
    pub(crate) fn with_status(&self, members: &[Member], status: MemberStatus) -> Members {
        let mut found = Members::from_slice(members);
        found.retain(|member| self.status(*member) == status);
        if status != MemberStatus::Serving {
            for member in &mut found {
                *member = self.registered(member.id).unwrap_or(*member);
            }
        }
        found
    }

    pub(crate) fn registered(&self, id: BrokerId) -> Option<Member> {
        self.brokers.get(&id).map(|broker| Member { id, epoch: broker.epoch })
    }

    /// The broker, if it may take on work for this partition.
    pub(crate) fn live(&self, id: BrokerId) -> Option<&'a Broker> {
        self.brokers.get(&id).filter(|broker| !broker.leaving && !self.is_out_of_service(id))
    }

    pub(crate) fn fitness(&self, id: BrokerId) -> Fitness {
        if self.resigned == Some(id) {
            return Fitness::Demoted;
        }
        self.brokers.get(&id).map_or(Fitness::Sound, |broker| broker.fitness)
    }

    pub(crate) fn is_sound(&self, id: BrokerId) -> bool {
        self.fitness(id) == Fitness::Sound
    }

    pub(crate) fn is_in_maintenance(&self, id: BrokerId) -> bool {
        self.brokers.get(&id).is_some_and(|broker| broker.in_maintenance)
    }

    /// Whether a working leader may be made to give way to it.
    pub(crate) fn is_ready_to_lead(&self, id: BrokerId) -> bool {
        self.is_sound(id) && !self.is_in_maintenance(id)
    }

    pub(crate) fn is_demoted(&self, id: BrokerId) -> bool {
        self.fitness(id) == Fitness::Demoted
    }

    /// `isr` without its demoted members, provided that `leader` is sound and enough others are.
    pub(crate) fn without_demoted(&self, leader: Member, mut isr: Members) -> Members {
        let sound = isr.iter().filter(|member| self.is_sound(member.id)).count();
        if self.is_sound(leader.id) && sound >= usize::from(self.min_isr()) {
            isr.retain(|member| !self.is_demoted(member.id));
        }
        isr
    }

    fn is_out_of_service(&self, id: BrokerId) -> bool {
        self.failed.contains(&id) || self.newcomers.contains(&id)
    }

    /// Whether the replicas hold records that they can be asked about. `None` if none is registered.
    pub fn holds_records(&self) -> Option<bool> {
        let brokers = self.assignment.replicas().iter().filter_map(|id| self.brokers.get(id));
        brokers.map(|broker| broker.reports_logs).max()
    }

    /// What the broker has said of its log, if it could be elected on that.
    pub(crate) fn report_of(&self, broker: BrokerId) -> Option<LogReport> {
        self.live(broker)?;
        self.logs.answers.iter().find(|(id, _)| *id == broker).map(|&(_, report)| report)
    }

    pub(crate) fn are_all_live(&self) -> bool {
        self.assignment.replicas().iter().all(|&id| self.live(id).is_some())
    }

    pub(crate) fn live_replicas(&self) -> Members {
        let member = |&id| self.live(id).map(|broker| Member { id, epoch: broker.epoch });
        self.assignment.replicas().iter().filter_map(member).collect()
    }

    /// The minimum ISR in force: the setting, capped at the replication factor.
    pub fn min_isr(&self) -> u16 {
        let factor = u16::try_from(self.assignment.replication_factor()).unwrap_or(u16::MAX);
        self.policy.min_isr.clamp(1, factor)
    }

    /// Raises `epoch` past those that a log may hold and the store has lost. High epochs leap less,
    /// so that they do not run out.
    pub(crate) fn after_leap(&self, epoch: LeaderEpoch) -> LeaderEpoch {
        if self.holds_records() == Some(false) {
            return epoch;
        }
        epoch.leap(if epoch.0 < i32::MAX / 2 { self.leap } else { self.leap % 100 })
    }

    /// Lets the selection choose among the fittest of `members`. `None` if there are none.
    pub(crate) fn choose(&self, rule: Rule, members: &[Member]) -> Option<Choice> {
        let find = |id: BrokerId| members.iter().copied().find(|member| member.id == id);
        let mut candidates = BrokerIds::from_slice(self.assignment.replicas());
        candidates.retain(|id| find(*id).is_some());
        let rank = |id| (self.fitness(id), self.is_in_maintenance(id));
        let best = candidates.iter().map(|&id| rank(id)).min()?;
        candidates.retain(|id| rank(*id) == best);
        if self.election_type == Some(ElectionType::Preferred)
            && candidates.first() == Some(&self.assignment.preferred())
        {
            candidates.truncate(1);
        }
        let first = find(*candidates.first()?)?;
        let Self { partition, assignment, .. } = *self;
        let answer =
            self.selection.select(&Ballot { partition, assignment, rule, candidates: &candidates });
        Some(match find(answer).filter(|_| candidates.contains(&answer)) {
            Some(leader) => Choice { leader, overruled: None },
            None => Choice { leader: first, overruled: Some(answer) },
        })
    }

    /// `old` with another leader and ISR, and with the eligible replicas that follow from them.
    pub(crate) fn next_state(
        &self,
        old: &LeaderAndIsr,
        leader: Option<BrokerId>,
        isr: Members,
        min_isr: u16,
    ) -> LeaderAndIsr {
        let mut eligible: Vec<Member> = Vec::new();
        let can_commit = leader.is_some() && isr.len() >= usize::from(min_isr);
        if !can_commit && self.policy.keeps_eligible {
            for &member in old.eligible().iter().chain(&old.isr) {
                let known = isr.iter().chain(&eligible).any(|other| other.id == member.id);
                if !known && self.status(member) != MemberStatus::Lost {
                    eligible.push(member);
                }
            }
        }
        let is_in_sync = |id| leader.is_some() && isr.iter().any(|member| member.id == id);
        let is_due =
            |id| (self.assignment.contains(id) && !is_in_sync(id)) || self.retiring.contains(&id);
        // A refused leader that follows another takes on that one's records.
        let is_last_leader = |id: &BrokerId| leader.is_none_or(|leader| leader == *id);
        let unheard = old.unheard().iter().filter(|it| it.broker.is_none_or(is_due));
        let unheard = unheard
            .map(|&it| Unheard { refused: it.refused.filter(is_last_leader), ..it })
            .collect();
        let mut state = LeaderAndIsr::new(leader, old.leader_epoch, isr);
        (state.min_isr, state.recovering, state.restored) = (min_isr, old.recovering, old.restored);
        state.set_eligible(eligible);
        state.set_last_unclean(old.last_unclean());
        state.set_unheard(unheard);
        state
    }
}

/// The leader that the [`Selection`] chose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub(crate) leader: Member,
    overruled: Option<BrokerId>,
}

impl Choice {
    pub(crate) fn into_change(self, state: LeaderAndIsr, reason: Reason) -> StateChange {
        StateChange { state, reason, overruled: self.overruled }
    }
}
