//! The controller's side of an ISR change.

use serde::{Deserialize, Serialize};

use crate::election::MemberStatus;
use crate::{
    BrokerEpoch, BrokerId, Facts, LeaderAndIsr, LeaderEpoch, Member, Members, PartitionEpoch,
    Reason, StateChange, Violation,
};

/// A leader's request for another ISR.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IsrProposal {
    /// The leader epoch that the leader knows.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch of the state to replace.
    pub partition_epoch: PartitionEpoch,
    /// The new ISR, with the registration under which each was seen to catch up, if it is known.
    pub isr: Vec<(BrokerId, Option<BrokerEpoch>)>,
    /// Whether the leader is still recovering from an unclean election.
    pub recovering: bool,
}

/// Why an [`IsrProposal`] is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsrRefusal {
    /// The leader has heard from a later controller, and should ask that one.
    #[error("the leader knows of a newer state than this controller does")]
    Ahead,
    /// The sender does not lead in the present leader epoch.
    #[error("the sender no longer leads")]
    Fenced,
    /// The state has been written since the one that the proposal builds on.
    #[error("the proposal builds on an old state")]
    Outdated,
    /// The proposal would break an invariant.
    #[error(transparent)]
    Invalid(#[from] Violation),
    /// A leader may recover only alone, and only once.
    #[error("a leader may recover only alone, and only straight after its election")]
    BadRecovery,
    /// A member is dead, leaving, demoted, or has restarted since it was seen to catch up.
    #[error("broker {0} is dead, leaving, demoted or restarted")]
    Ineligible(BrokerId),
}

impl Facts<'_> {
    /// Judges `sender`'s proposal. `Ok(None)` means that the state is as asked already.
    pub fn judge(
        &self,
        stored: &LeaderAndIsr,
        partition_epoch: PartitionEpoch,
        sender: Member,
        proposal: &IsrProposal,
    ) -> Result<Option<StateChange>, IsrRefusal> {
        if proposal.leader_epoch > stored.leader_epoch || proposal.partition_epoch > partition_epoch
        {
            return Err(IsrRefusal::Ahead);
        }
        let leads = stored.leader == Some(sender.id) && stored.member(sender.id) == Some(sender);
        if proposal.leader_epoch < stored.leader_epoch || !leads {
            return Err(IsrRefusal::Fenced);
        }
        let same_isr = proposal.isr.iter().map(|&(id, _)| id).eq(stored.isr_ids());
        if same_isr && proposal.recovering == stored.recovering {
            return Ok(None);
        }
        if proposal.partition_epoch < partition_epoch {
            return Err(IsrRefusal::Outdated);
        }
        if proposal.recovering && (proposal.isr.len() > 1 || !stored.recovering) {
            return Err(IsrRefusal::BadRecovery);
        }
        let admit = |&(id, epoch): &(BrokerId, Option<BrokerEpoch>)| {
            if id == sender.id { Ok(sender) } else { self.admit(stored, id, epoch) }
        };
        let isr: Members = proposal.isr.iter().map(admit).collect::<Result<_, _>>()?;
        // The minimum stays as the leader knows it: only a new leader epoch may change it.
        let mut state = self.next_state(stored, stored.leader, isr, stored.min_isr);
        state.recovering = proposal.recovering;
        state.check(self.assignment)?;
        Ok(Some(StateChange::new(state, Reason::LeaderAsked)))
    }

    fn admit(
        &self,
        stored: &LeaderAndIsr,
        id: BrokerId,
        named: Option<BrokerEpoch>,
    ) -> Result<Member, IsrRefusal> {
        if !self.assignment.contains(id) {
            return Err(Violation::StrayMember(id).into());
        }
        let member = match (named, stored.member(id)) {
            (Some(epoch), _) => Some(Member { id, epoch }),
            (None, Some(member)) => Some(member),
            (None, None) => self.registered(id),
        };
        let is_needed = stored.member(id).is_some() || stored.isr.len() < stored.min_isr.into();
        member
            .filter(|&member| self.status(member) == MemberStatus::Serving)
            .filter(|_| is_needed || !self.is_demoted(id))
            .ok_or(IsrRefusal::Ineligible(id))
    }
}

impl IsrProposal {
    /// The write that must come before this proposal's `refusal`, if it needs one.
    ///
    /// A refusal for the state of the brokers is not final by itself: a delayed copy could reach a
    /// controller that sees them otherwise. Storing the same state again uses up the partition
    /// epoch that every copy names. Kafka's brokers, which name no registrations, would not learn
    /// of the new epoch, so theirs are refused as Kafka refuses them.
    pub fn void(&self, stored: &LeaderAndIsr, refusal: IsrRefusal) -> Option<StateChange> {
        let names_registrations = self.isr.iter().any(|(_, epoch)| epoch.is_some());
        (matches!(refusal, IsrRefusal::Ineligible(_)) && names_registrations)
            .then(|| StateChange::new(stored.clone(), Reason::ProposalVoided))
    }
}
