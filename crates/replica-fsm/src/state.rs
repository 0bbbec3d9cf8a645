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
pub struct LeaderAndIsr {
    /// The leader, if there is one.
    pub leader: Option<BrokerId>,
    /// Rises with every change that a controller makes of its own accord.
    pub leader_epoch: LeaderEpoch,
    /// The in-sync replicas, which hold every committed record.
    pub isr: Members,
    /// The least ISR that may commit. It travels with the ISR, so leader and controller agree.
    pub min_isr: u16,
    /// The leader was elected uncleanly and has yet to say that it has recovered.
    pub recovering: bool,
    /// It may be older than the logs, so nobody leads until the replicas have reported their logs.
    pub restored: bool,
    /// `None` if it would be empty, so that equal states compare equal.
    rare: Option<Box<Rare>>,
}

/// What few states have. A controller keeps a million of them, and this would double their size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Rare {
    eligible: Vec<Member>,
    releasing: Option<Member>,
    last_unclean: Option<UncleanElection>,
    unheard: Vec<Unheard>,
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
            min_isr: 1,
            recovering: false,
            restored: false,
            rare: None,
        }
    }

    /// Whether it is as [`new`](Self::new) makes it, but for its minimum ISR.
    pub fn is_plain(&self) -> bool {
        let Self { leader: _, leader_epoch: _, isr: _, min_isr: _, recovering, restored, rare } =
            self;
        !(*recovering || *restored) && rare.is_none()
    }

    /// Replicas that left an ISR which has committed nothing since, so they hold it all too.
    pub fn eligible(&self) -> &[Member] {
        self.rare.as_ref().map_or(&[], |rare| &rare.eligible)
    }

    /// On an exclusive topic, the former leader that must let go before another is elected.
    pub fn releasing(&self) -> Option<Member> {
        self.rare.as_ref()?.releasing
    }

    /// The latest unclean election.
    pub fn last_unclean(&self) -> Option<UncleanElection> {
        self.rare.as_ref()?.last_unclean
    }

    /// Replicas that must show their logs before they follow.
    pub fn unheard(&self) -> &[Unheard] {
        self.rare.as_ref().map_or(&[], |rare| &rare.unheard)
    }

    /// Replaces the [`eligible`](Self::eligible) replicas.
    pub fn set_eligible(&mut self, eligible: Vec<Member>) {
        self.edit(|rare| rare.eligible = eligible);
    }

    /// Replaces the leader that is [`releasing`](Self::releasing) the partition.
    pub fn set_releasing(&mut self, holder: Option<Member>) {
        self.edit(|rare| rare.releasing = holder);
    }

    /// Replaces the [`last_unclean`](Self::last_unclean) election.
    pub fn set_last_unclean(&mut self, election: Option<UncleanElection>) {
        self.edit(|rare| rare.last_unclean = election);
    }

    /// Replaces the [`unheard`](Self::unheard) replicas.
    pub fn set_unheard(&mut self, unheard: Vec<Unheard>) {
        self.edit(|rare| rare.unheard = unheard);
    }

    fn edit(&mut self, change: impl FnOnce(&mut Rare)) {
        let mut rare = self.rare.take().map_or_else(Rare::default, |rare| *rare);
        change(&mut rare);
        if rare != Rare::default() {
            self.rare = Some(Box::new(rare));
        }
    }

    /// What is left of the state once it is known to be older than the logs: no leader, and an epoch
    /// that has leapt. The ISR says only who should still hold the partition.
    #[must_use]
    pub fn into_restored(self, leap: u32) -> Self {
        let (unheard, last_unclean) = (self.unheard_in_past_elections(), self.last_unclean());
        let mut state = Self::new(None, self.leader_epoch.leap(leap), self.isr);
        (state.min_isr, state.restored) = (self.min_isr, true);
        state.set_last_unclean(last_unclean);
        state.set_unheard(unheard);
        state
    }

    /// The unheard replicas, without those that a first state lists ahead of its election.
    pub fn unheard_in_past_elections(&self) -> Vec<Unheard> {
        self.unheard().iter().copied().filter(|it| it.elected <= self.leader_epoch).collect()
    }

    /// The in-sync and the eligible replicas.
    pub fn holders(&self) -> impl Iterator<Item = Member> + Clone + '_ {
        self.isr.iter().chain(self.eligible()).copied()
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
        self.unheard().iter().copied().find(|it| it.broker == Some(broker))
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
