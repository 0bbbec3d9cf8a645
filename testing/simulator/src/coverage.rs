use std::collections::BTreeMap;
use std::fmt;

use controller_core::inspect::Cause;
use controller_core::{
    Answer, AutopilotEvent, Decided, Event, OrderRefusal, ReplicaStatus, RequestError, Resignation,
};
use replica_fsm::{IsrRefusal, PlanStage, Reason, Rule, Wait};

macro_rules! paths {
    ($($name:ident: $text:literal,)+) => {
        /// A path that is rare, and that a long run must reach to be worth anything.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Path {
            $($name,)+
        }

        const PATHS: &[(Path, &str)] = &[$((Path::$name, $text),)+];
    };
}

paths! {
    Acknowledged: "a record was acknowledged",
    ExcusedLoss: "an unclean election lost an acknowledged record",
    Truncated: "a follower truncated its log",
    CutWithinSnapshot: "a follower had to cut what its snapshot stood for",
    SnapshotInstalled: "a follower installed its leader's snapshot",
    ReadConfirmed: "a linearizable read passed its barrier",
    Failover: "a leader's death led to a clean election",
    Preferred: "a preferred replica took over",
    MovedAway: "a move took the leader away",
    HandedOver: "a controlled shutdown handed over",
    Eligible: "an eligible replica was elected",
    Unclean: "an unclean election did not ask for logs",
    LongestLog: "the longest log was elected",
    Restored: "the longest log was elected after a restore",
    Superseded: "a node came back on data that was known to be superseded",
    StoreWasBehind: "a node found that the store had gone back in time",
    WipeRefused: "a running node refused a wiped store",
    ReplicaLost: "a node came back without a replica",
    LogShown: "a replica showed its log before it followed",
    CutRefused: "a follower refused to cut committed records",
    KeptAside: "what an unclean election gave up was kept aside",
    Diverged: "a partition stopped, as its logs had diverged",
    Reclaimed: "a node reclaimed replicas after a restore",
    ForeignOrder: "a node refused an order that was meant for another",
    HeldBack: "an unclean election was held back",
    Braked: "the brake was put on",
    Flapping: "a broker was found to be flapping",
    Release: "an exclusive topic waited for a release",
    Voided: "a refused ISR proposal was voided",
    OutdatedProposal: "an ISR proposal built on an old state",
    FencedProposal: "a deposed leader proposed an ISR",
    WouldLoseRecords: "a move was refused as it would lose records",
    CapReached: "a plan started as many moves as its cap allows",
    PlanFinished: "a plan made all its moves",
    PlanOvertaken: "a plan skipped a move that something had overtaken",
    PlanCancelled: "a plan was cancelled",
    PlanStale: "a plan was refused as stale",
    Drained: "a drained broker was refused a replica",
    Repaired: "a lost broker's replica was made again",
    Balanced: "a partition was moved for balance",
    Abandoned: "an automatic move was taken back, as its target had gone",
    Stuck: "a repair had nowhere to go, or nothing to copy from",
    Forgotten: "a decommissioned broker was forgotten",
    Maintenance: "a node in maintenance handed over",
    StopRefused: "a node was refused permission to stop",
    StoppedSafely: "all the nodes that had permission stopped, and every write went on",
    MadeWhole: "a broker was replaced, and every partition became whole by itself",
    MadeEven: "a broker was replaced, and the brokers became even by themselves",
    StatesDelta: "states were stored in a delta",
    MovesDelta: "moves were stored in a delta",
    DeltaRemoved: "a delta was removed, as the znodes had caught up",
    TopicDeleted: "a topic's deletion ended",
    Fenced: "a controller resigned at a refused fence",
    Unseated: "a controller found itself unseated",
    FenceMoved: "an unknown write made a controller move its fence",
    LateWrite: "a write landed after its writer had given it up",
    Conflict: "a controller's write met a conflict",
    StaleController: "a node refused an old or reordered order",
    StaleRegistration: "a node refused an order for its earlier life",
    EarlyOrder: "an order came before the node knew its registration",
    ReplicaBusy: "a replica was asked again, as it was busy",
    ReplicaFailed: "a replica reported a failed disk",
    WatchMended: "a broken watch was mended",
    Suspected: "a node was suspected of a crash",
    WarmStart: "a standby took over with its copy",
    CopyDistrusted: "a standby had to load afresh",
    InStep: "a node needed nothing from a new controller",
    LackedNodes: "a node had another list of nodes than a new controller expected",
    OutOfStep: "a node was told the difference by a new controller",
    LeaseRanOut: "a node gave up its session by its own clock",
    AcknowledgedInOutage: "a leader without a session acknowledged a record",
    Continued: "a node carried its registration on into a new session",
    SteppedDown: "a leader that had stepped down was elected again",
    Resigned: "a leader resigned",
    Demoted: "a demoted or resigning leader was replaced",
    Capped: "a node that hung was not demoted",
    Deposed: "a controller that hung was deposed",
    OutOfReach: "a demoted node was evicted",
    FoundHealthy: "a cluster was called healthy after its faults, and committed",
    FoundUnhealthy: "a cluster was called unhealthy after its faults",
    Foretold: "a failure did what was foretold",
    ForetoldNoController: "a failure left no controller, as was foretold",
}

/// How often each rare path was reached, and how much work that took.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The messages and timers handled.
    pub steps: u64,
    /// The faults injected, each lost, late or doubled message among them.
    pub faults: u64,
    reached: BTreeMap<Path, u64>,
}

impl Coverage {
    /// Adds another run's counts.
    pub fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.faults += other.faults;
        for (&path, count) in &other.reached {
            *self.reached.entry(path).or_default() += count;
        }
    }

    /// The paths that were never reached.
    pub fn missed(&self) -> Vec<&'static str> {
        PATHS
            .iter()
            .filter(|(path, _)| !self.reached.contains_key(path))
            .map(|&(_, text)| text)
            .collect()
    }

    pub(crate) fn reach(&mut self, path: Path) {
        *self.reached.entry(path).or_default() += 1;
    }

    pub(crate) fn event(&mut self, event: &Event) {
        self.reach(match event {
            Event::TopicDeleted(_) => Path::TopicDeleted,
            Event::Braked { .. } => Path::Braked,
            Event::Flapping { .. } => Path::Flapping,
            Event::Plan(plan) => match plan.stage {
                PlanStage::Finished if plan.skipped > 0 => Path::PlanOvertaken,
                PlanStage::Finished if plan.done > 0 => Path::PlanFinished,
                PlanStage::Cancelled => Path::PlanCancelled,
                _ => return,
            },
            Event::Suspected(_) => Path::Suspected,
            Event::Hung(_, hang) if !hang.demoted => Path::Capped,
            Event::Deposing(..) => Path::Deposed,
            Event::OutOfReach(_) => Path::OutOfReach,
            Event::Loaded { warm: true, .. } => Path::WarmStart,
            Event::Resigned(Resignation::Fenced) => Path::Fenced,
            Event::Resigned(Resignation::Unseated) => Path::Unseated,
            Event::Autopilot(event) => match **event {
                AutopilotEvent::Abandoned(..) => Path::Abandoned,
                AutopilotEvent::Stuck { .. } => Path::Stuck,
                AutopilotEvent::Forgotten(_) => Path::Forgotten,
                _ => return,
            },
            Event::Decided(Decided { cause: Cause::Repair(_), .. }) => Path::Repaired,
            Event::Decided(Decided { cause: Cause::Balancing, .. }) => Path::Balanced,
            Event::Decided(decided) => match decided.reason {
                Reason::Clean(Rule::Offline) => Path::Failover,
                Reason::Clean(Rule::Preferred) => Path::Preferred,
                Reason::Clean(Rule::Reassignment) => Path::MovedAway,
                Reason::Clean(Rule::ControlledShutdown) => Path::HandedOver,
                Reason::Clean(Rule::Demotion) => Path::Demoted,
                Reason::Clean(Rule::Maintenance) => Path::Maintenance,
                Reason::SteppedDown => Path::SteppedDown,
                Reason::Eligible => Path::Eligible,
                Reason::Unclean { log_end: None } => Path::Unclean,
                Reason::Unclean { log_end: Some(_) } => Path::LongestLog,
                Reason::Restored { .. } => Path::Restored,
                Reason::Leaderless(Wait::UncleanHeldBack) => Path::HeldBack,
                Reason::Leaderless(Wait::Release(_)) => Path::Release,
                Reason::LogShown => Path::LogShown,
                Reason::ProposalVoided => Path::Voided,
                _ => return,
            },
            _ => return,
        });
    }

    pub(crate) fn refusal(&mut self, error: &RequestError) {
        self.reach(match error {
            RequestError::Isr(IsrRefusal::Outdated) => Path::OutdatedProposal,
            RequestError::Isr(IsrRefusal::Fenced) => Path::FencedProposal,
            RequestError::CannotStop { .. } => Path::StopRefused,
            RequestError::PlanStale(_) => Path::PlanStale,
            RequestError::BrokerDrained { .. } => Path::Drained,
            RequestError::WouldLoseRecords(_) => Path::WouldLoseRecords,
            _ => return,
        });
    }

    pub(crate) fn answer(&mut self, answer: &Answer) {
        self.reach(match answer {
            Answer::InStep => Path::InStep,
            Answer::LacksNodes => Path::LackedNodes,
            Answer::Holds { is_consistent: true, .. } => Path::OutOfStep,
            Answer::Refused(OrderRefusal::StaleControllerEpoch) => Path::StaleController,
            Answer::Refused(OrderRefusal::StaleBrokerEpoch) => Path::StaleRegistration,
            Answer::Refused(OrderRefusal::NotRegistered) => Path::EarlyOrder,
            Answer::Refused(OrderRefusal::WrongNode) => Path::ForeignOrder,
            Answer::Reclaims(replicas) if !replicas.is_empty() => Path::Reclaimed,
            Answer::Done(notes) if notes.iter().any(|(_, note)| *note == ReplicaStatus::Lost) => {
                Path::ReplicaLost
            }
            Answer::Done(notes) if notes.iter().any(|(_, note)| *note == ReplicaStatus::Failed) => {
                Path::ReplicaFailed
            }
            Answer::Done(notes) if notes.iter().any(|(_, note)| *note == ReplicaStatus::Busy) => {
                Path::ReplicaBusy
            }
            _ => return,
        });
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PATHS.iter().try_for_each(|(path, text)| {
            writeln!(f, "{:>12}  {text}", self.reached.get(path).unwrap_or(&0))
        })
    }
}
