use replica_fsm::{BrokerId, ControllerEpoch, LeaderEpoch, Reason, Rule, TopicPartition, Verdict};
use serde::{Deserialize, Serialize};

use super::Cause;
use crate::health::Conditions;

/// Why a partition is as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// The partition. In JSON its `topic` and `partition` stand at the top.
    #[serde(flatten)]
    pub partition: TopicPartition,
    /// The controller that answered.
    pub controller: BrokerId,
    /// Its epoch.
    pub controller_epoch: ControllerEpoch,
    /// When it answered.
    pub now_ms: u64,
    /// The state in a word.
    pub health: Health,
    /// The state in a sentence.
    pub text: String,
    /// The leader, if there is one.
    pub leader: Option<BrokerId>,
    /// `None` if the partition has never been led.
    pub leader_epoch: Option<LeaderEpoch>,
    /// The in-sync replicas.
    pub isr: Vec<BrokerId>,
    /// Replicas outside the ISR that hold every committed record.
    pub eligible: Vec<BrokerId>,
    /// The least ISR that may commit.
    pub min_isr: u16,
    /// How each replica stands now, in order of preference.
    pub replicas: Vec<ReplicaVerdict>,
    /// Who placed its replicas, and the reason for its latest automatic move, as sentences.
    #[serde(default)]
    pub placement_text: String,
    /// What the partition waits for, the gravest first.
    pub pending: Vec<Pending>,
    /// Its recent decisions, the latest first.
    pub decisions: Vec<PastDecision>,
    /// From this time on, no election is missing from `decisions`.
    pub history_since_ms: u64,
    /// Why the history starts there, and what else it may lack.
    pub history_text: String,
}

/// A partition's state in a word: the gravest of its [`Conditions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It has a leader, and every replica that a move is not adding is in sync.
    Healthy,
    /// It commits, but a replica is out of sync.
    UnderReplicated,
    /// It has a leader, but too few in-sync replicas to commit.
    UnderMinIsr,
    /// It has a leader, but commits nothing while a member of its ISR hangs or is absent.
    Stalled,
    /// It may be stalled, as one node gets no answer from a member of its ISR, or the store takes no writes.
    Unknown,
    /// It has no leader.
    Offline,
    /// Its topic is being deleted.
    Deleting,
}

impl From<Conditions> for Health {
    fn from(conditions: Conditions) -> Self {
        match conditions {
            Conditions { offline: true, .. } => Self::Offline,
            Conditions { under_min_isr: true, .. } => Self::UnderMinIsr,
            Conditions { stalled: Some(true), .. } => Self::Stalled,
            Conditions { stalled: None, .. } => Self::Unknown,
            Conditions { under_replicated: true, .. } => Self::UnderReplicated,
            Conditions { .. } => Self::Healthy,
        }
    }
}

/// One replica, and why it leads or does not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaVerdict {
    /// Its broker.
    pub broker: BrokerId,
    /// Why.
    pub verdict: Verdict,
    /// The verdict in words that follow "broker 1:".
    pub text: String,
}

/// Something that a partition waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// What kind of wait it is.
    pub kind: PendingKind,
    /// The brokers that it waits for.
    pub brokers: Vec<BrokerId>,
    /// What it waits for, as a sentence.
    pub text: String,
    /// What would free it, as a sentence.
    pub remedy: String,
    /// Since when.
    pub since_ms: u64,
    /// Whether it may have begun before `since_ms`, where the history does not reach.
    pub or_earlier: bool,
    /// When it ends by itself, if that is known.
    pub until_ms: Option<u64>,
}

/// The kinds of [`Pending`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingKind {
    /// No replica that may lead is alive.
    Leader,
    /// An unclean election is held back.
    Hold,
    /// The live replicas are asked how far their logs reach.
    LogReports,
    /// The former leader of an exclusive partition has yet to let go.
    Release,
    /// The leader or an in-sync follower seems to hang, and nothing can take its place.
    Hang,
    /// A decision is due, and the store has yet to take it.
    Store,
    /// An uncleanly elected leader has yet to say that it has recovered.
    Recovery,
    /// Replicas are out of sync.
    Replication,
    /// A move is under way, or waits for its turn.
    Move,
    /// Replicas have yet to be deleted, after a move or with their topic.
    Deletion,
    /// The preferred replica is in sync, and does not lead.
    PreferredLeader,
    /// A replica on an absent broker has yet to be made again elsewhere.
    Repair,
}

/// A stored change to a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastDecision {
    /// When it was stored. `None` for an unclean election that only the stored state remembers.
    pub at_ms: Option<u64>,
    /// What kind of change it was.
    pub kind: DecisionKind,
    /// What changed, such as "leader 1 -> 2, ISR 2,3".
    pub text: String,
    /// The event that led to it, if that is known.
    pub cause: Option<Cause>,
    /// The cause in words that follow "because".
    pub cause_text: Option<String>,
    /// The rule that was applied, in words.
    pub rule: String,
    /// The leader before, if there was one and it is known.
    pub former_leader: Option<BrokerId>,
    /// The leader after, if there was one and it is known.
    pub leader: Option<BrokerId>,
    /// The leader epoch after.
    pub leader_epoch: LeaderEpoch,
    /// The ISR after, in order of preference; empty if it is not known.
    pub isr: Vec<BrokerId>,
    /// In an election, each replica that did not win. Otherwise, each that is not in the ISR.
    pub passed_over: Vec<ReplicaVerdict>,
}

/// The kinds of [`PastDecision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionKind {
    /// The partition got its first leader.
    FirstLeader,
    /// A replica that holds every committed record was elected.
    CleanElection,
    /// A replica that may lack committed records was elected.
    UncleanElection,
    /// The partition was left without a leader.
    Leaderless,
    /// The leader stayed, and the assignment changed.
    ReplicasChanged,
    /// The leader stayed, and the ISR or what goes with it was written.
    IsrChanged,
}

impl ReplicaVerdict {
    /// Puts the verdict in words too.
    pub fn new(broker: BrokerId, verdict: Verdict) -> Self {
        Self { broker, verdict, text: verdict.to_string() }
    }
}

impl DecisionKind {
    /// The kind of a decision that was made for this reason.
    pub fn of(reason: Reason) -> Self {
        match reason {
            Reason::Clean(Rule::NewPartition) => Self::FirstLeader,
            Reason::Clean(_) | Reason::Eligible | Reason::Restored { .. } => Self::CleanElection,
            Reason::Unclean { .. } => Self::UncleanElection,
            Reason::Leaderless(_) => Self::Leaderless,
            Reason::ReplicasChanged | Reason::Reclaimed => Self::ReplicasChanged,
            _ => Self::IsrChanged,
        }
    }

    /// Whether a leader was sought, so that every other replica was passed over.
    pub fn is_election(self) -> bool {
        !matches!(self, Self::ReplicasChanged | Self::IsrChanged)
    }
}
