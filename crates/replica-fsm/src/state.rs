use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Assignment, Broker, BrokerEpoch, BrokerId, BrokerIds, LeaderEpoch, LogEnd, Offset};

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

impl Member {
    /// Stands for a replica that has come back without its records. No registration is this early.
    pub fn lost(id: BrokerId) -> Self {
        Self { id, epoch: BrokerEpoch(-1) }
    }

    /// Whether it is [`lost`](Self::lost).
    pub fn is_lost(self) -> bool {
        self == Self::lost(self.id)
    }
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
    /// It may be older than the logs, so nobody leads until the replicas have reported their logs.
    pub restored: bool,
    /// On an exclusive topic, the former leader that must let go before another is elected.
    pub releasing: Option<Member>,
    /// The latest unclean election.
    pub last_unclean: Option<UncleanElection>,
    /// Replicas that must show their logs before they follow.
    pub unheard: Box<[Unheard]>,
}

/// A replica that an election went ahead without, with only the winner's report as evidence. It may
/// hold committed records that the winner lacked, and would drop them if it followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unheard {
    /// `None` after a restore, for whichever broker the partition is given to later.
    pub broker: Option<BrokerId>,
    /// Where the winner's log ended.
    pub log_end: LogEnd,
    /// As far as the store knew, nobody had led in this epoch or a later one.
    pub unled_from: LeaderEpoch,
    /// The epoch that the election began.
    pub elected: LeaderEpoch,
    /// The leader for which it has refused to cut its log, for as long as no other has led since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<BrokerId>,
}

impl Unheard {
    /// The entry of a replica that has refused no leader.
    pub fn new(
        broker: Option<BrokerId>,
        log_end: LogEnd,
        unled_from: LeaderEpoch,
        elected: LeaderEpoch,
    ) -> Self {
        Self { broker, log_end, unled_from, elected, refused: None }
    }
}

/// The lasting record of an election that may have lost committed records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UncleanElection {
    /// The leader epoch that it began.
    pub leader_epoch: LeaderEpoch,
    /// Where the winner's log ended, if it was asked. Whatever was committed beyond is lost.
    pub log_end: Option<Offset>,
}

impl UncleanElection {
    /// Whether a log whose last record has this epoch may hold records that the election gave up.
    pub fn came_after(self, last_epoch: Option<LeaderEpoch>) -> bool {
        last_epoch.is_some_and(|epoch| epoch < self.leader_epoch)
    }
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
            unheard: Box::default(),
        }
    }

    /// Whether it is as [`new`](Self::new) makes it, but for its minimum ISR.
    pub fn is_plain(&self) -> bool {
        let Self {
            leader: _,
            leader_epoch: _,
            isr: _,
            min_isr: _,
            eligible,
            recovering,
            restored,
            releasing,
            last_unclean,
            unheard,
        } = self;
        !(*recovering || *restored)
            && (eligible.is_empty() && unheard.is_empty())
            && (releasing.is_none() && last_unclean.is_none())
    }

    /// What is left of the state once it is known to be older than the logs: no leader, and an epoch
    /// that has leapt. The ISR says only who should still hold the partition.
    #[must_use]
    pub fn into_restored(self, leap: u32) -> Self {
        let unheard = self.unheard_in_past_elections();
        let Self { isr, min_isr, last_unclean, .. } = self;
        let blank = Self::new(None, self.leader_epoch.leap(leap), isr);
        Self { min_isr, restored: true, last_unclean, unheard, ..blank }
    }

    /// The unheard replicas, without those that a first state lists ahead of its election.
    pub fn unheard_in_past_elections(&self) -> Box<[Unheard]> {
        self.unheard.iter().copied().filter(|it| it.elected <= self.leader_epoch).collect()
    }

    /// The in-sync and the eligible replicas.
    pub fn holders(&self) -> impl Iterator<Item = Member> + Clone + '_ {
        self.isr.iter().chain(&self.eligible).copied()
    }

    /// Whether it takes broker `id`, now registered so, to hold records from an earlier life.
    pub fn expects_records(&self, id: BrokerId, broker: &Broker) -> bool {
        let earlier = broker.intact_since..broker.epoch;
        self.holders().any(|member| member.id == id && earlier.contains(&member.epoch))
    }

    /// How many of the replicas that `assignment` is adding are known to hold the partition.
    pub fn replacements(&self, assignment: &Assignment) -> usize {
        self.holders().filter(|it| !it.is_lost() && assignment.adding().contains(&it.id)).count()
    }

    /// The entry of `broker`, if it has yet to show its log.
    pub fn unheard_of(&self, broker: BrokerId) -> Option<Unheard> {
        self.unheard.iter().copied().find(|it| it.broker == Some(broker))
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
