use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Assignment, BrokerEpoch, BrokerId, BrokerIds, LeaderEpoch, Offset};

/// A broker, under the registration in which it was known to hold every committed record.
///
/// Because the registration is stored with the ISR, any controller can tell that a member has
/// restarted, even if that happened while there was no controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    /// The broker.
    pub id: BrokerId,
    /// The registration.
    pub epoch: BrokerEpoch,
}

/// A short list of members, which usually needs no allocation.
pub type Members = SmallVec<[Member; 3]>;

/// The stored state of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LeaderAndIsr {
    /// The leader, if there is one.
    pub leader: Option<BrokerId>,
    /// Rises with every change that a controller makes of its own accord.
    pub leader_epoch: LeaderEpoch,
    /// The in-sync replicas, which hold every committed record.
    pub isr: Members,
    /// Replicas that left an ISR which has committed nothing since, so they hold it all too.
    pub eligible: Vec<Member>,
    /// The least ISR that may commit. It travels with the ISR, so leader and controller agree.
    pub min_isr: u16,
    /// The leader was elected uncleanly and has yet to say that it has recovered.
    pub recovering: bool,
    /// It comes from a backup, so nobody leads until the replicas have reported their logs.
    pub restored: bool,
    /// On an exclusive topic, the former leader that must let go before another is elected.
    pub releasing: Option<Member>,
    /// The latest unclean election.
    pub last_unclean: Option<UncleanElection>,
}

/// The lasting record of an election that may have lost committed records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UncleanElection {
    /// The leader epoch that it began.
    pub leader_epoch: LeaderEpoch,
    /// Where the winner's log ended, if it was asked. Whatever was committed beyond is lost.
    pub log_end: Option<Offset>,
}

/// An invariant that a new state would break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// Nobody would be known to hold the committed records.
    #[error("the ISR is empty")]
    EmptyIsr,
    /// The leader would not count towards its own ISR.
    #[error("the leader is not in the ISR")]
    LeaderOutsideIsr,
    /// A led partition's ISR would name a broker that is no replica, or one twice.
    #[error("the ISR names broker {0} twice, or though it is no replica")]
    StrayMember(BrokerId),
}

impl LeaderAndIsr {
    /// A state as Kafka has it: a minimum of one, and nothing else to note.
    pub fn new(leader: Option<BrokerId>, leader_epoch: LeaderEpoch, isr: Members) -> Self {
        Self {
            leader,
            leader_epoch,
            isr,
            eligible: Vec::new(),
            min_isr: 1,
            recovering: false,
            restored: false,
            releasing: None,
            last_unclean: None,
        }
    }

    /// The brokers in the ISR, in order.
    pub fn isr_ids(&self) -> BrokerIds {
        self.isr.iter().map(|member| member.id).collect()
    }

    /// The ISR's entry for `broker`.
    pub fn member(&self, broker: BrokerId) -> Option<Member> {
        self.isr.iter().copied().find(|member| member.id == broker)
    }

    /// Checks what must hold of every state that is written.
    pub fn check(&self, assignment: &Assignment) -> Result<(), Violation> {
        if self.isr.is_empty() {
            return Err(Violation::EmptyIsr);
        }
        // With no leader the ISR only remembers who holds the records. After a hand edit of the
        // assignment that may be a broker outside it, and forgetting it would be worse.
        let Some(leader) = self.leader else { return Ok(()) };
        self.member(leader).ok_or(Violation::LeaderOutsideIsr)?;
        for (position, member) in self.isr.iter().enumerate() {
            let repeated = self.isr[..position].iter().any(|earlier| earlier.id == member.id);
            if repeated || !assignment.contains(member.id) {
                return Err(Violation::StrayMember(member.id));
            }
        }
        Ok(())
    }
}
