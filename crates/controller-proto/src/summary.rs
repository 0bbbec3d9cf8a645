use std::fmt;
use std::time::Duration;

use derive_more::Display;
use replica_fsm::{BrokerId, Reason, Rule};
use serde::{Deserialize, Serialize};

use crate::Decided;
use crate::words::counted;

const TRIGGERS_SHOWN: usize = 5;

/// A burst of [decisions](Decided) in numbers. Each decision is counted once, in one summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// What set it off, in order. Requests are not listed.
    pub triggers: Vec<Trigger>,
    /// From the first trigger, or else the first decision, until the last decision was stored.
    pub took: Duration,
    /// From the first trigger until the last leader was replaced, if there were both.
    pub elections_took: Option<Duration>,
    /// Its decisions, by kind.
    pub tally: Tally,
    /// How many partitions of the whole cluster were offline at its end.
    pub offline: usize,
}

/// A count of decisions by their kind. The log and the timeline use the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tally {
    /// Partitions that got their first leader.
    pub created: usize,
    /// Leaders that were replaced with no loss of records.
    pub elected: usize,
    /// Leaderships that went back to the preferred replica.
    pub returned: usize,
    /// Unclean elections.
    pub unclean: usize,
    /// Partitions that were left without a leader, if only for a moment.
    pub leaderless: usize,
    /// ISRs that changed under the same leader.
    pub isr_changes: usize,
    /// Any other decision.
    pub others: usize,
}

/// Something that makes the controller look at many partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[non_exhaustive]
pub enum Trigger {
    /// The term began.
    #[display("the controller took over")]
    TookOver,
    /// A broker registered.
    #[display("broker {_0} came")]
    Came(BrokerId),
    /// A broker asked for a controlled shutdown.
    #[display("broker {_0} asked to leave")]
    Leaving(BrokerId),
    /// A broker's registration ended.
    #[display("broker {_0} went")]
    Went(BrokerId),
    /// A hold on unclean elections ended.
    #[display("a hold ended")]
    HoldEnded,
    /// A broker seemed to hang.
    #[display("broker {_0} was demoted")]
    Demoted(BrokerId),
}

impl Summary {
    /// Its line without the counts by kind, for a log that has those as fields.
    pub fn headline(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{}", counted(self.tally.decisions(), "decision"))?;
            for (position, trigger) in self.triggers.iter().take(TRIGGERS_SHOWN).enumerate() {
                write!(f, "{} {trigger}", if position == 0 { " after" } else { "," })?;
            }
            match self.triggers.len().saturating_sub(TRIGGERS_SHOWN) {
                0 => Ok(()),
                more => write!(f, " and {more} more"),
            }
        })
    }
}

impl Tally {
    /// The number of decisions.
    pub fn decisions(&self) -> usize {
        self.kinds().iter().map(|(count, _)| count).sum()
    }

    /// Counts one more decision.
    pub fn count(&mut self, decided: &Decided) {
        *match decided.reason {
            Reason::Clean(Rule::NewPartition) => &mut self.created,
            Reason::Clean(Rule::Preferred) => &mut self.returned,
            Reason::Clean(_) | Reason::Eligible | Reason::Restored { .. } => &mut self.elected,
            Reason::Unclean { .. } => &mut self.unclean,
            Reason::Leaderless(_) if decided.former_leader.is_some() => &mut self.leaderless,
            Reason::FollowersLeft | Reason::LeaderAsked => &mut self.isr_changes,
            _ => &mut self.others,
        } += 1;
    }

    fn kinds(&self) -> [(usize, &'static str); 7] {
        [
            (self.unclean, "unclean election"),
            (self.elected, "clean election"),
            (self.returned, "preferred election"),
            (self.created, "first leader"),
            (self.leaderless, "lost leader"),
            (self.isr_changes, "ISR change"),
            (self.others, "other change"),
        ]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.headline())?;
        let kinds = self.tally.kinds().into_iter().filter(|&(count, _)| count > 0);
        for (position, (count, noun)) in kinds.enumerate() {
            write!(f, "{} {}", if position == 0 { ':' } else { ',' }, counted(count, noun))?;
        }
        match self.offline {
            0 => Ok(()),
            offline => write!(f, "; {} offline", counted(offline, "partition")),
        }
    }
}
