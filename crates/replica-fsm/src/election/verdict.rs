//! Why each replica leads or does not, read from the facts that the decision itself rests on.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::MemberStatus;
use crate::{BrokerId, ElectionType, Facts, Fitness, LeaderAndIsr, Reason, StateChange};

/// Why a replica leads, or does not. It prints as words that follow "broker 1:".
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is the leader.
    #[display("the leader")]
    Leads,
    /// It is in the ISR, and could lead.
    #[display("in sync")]
    InSync,
    /// It is outside the ISR, but holds every committed record.
    #[display("outside the ISR, though it holds every committed record")]
    Eligible,
    /// It may lack committed records.
    #[display("out of sync")]
    OutOfSync,
    /// Its broker is not registered.
    #[display("not registered")]
    Gone,
    /// Its broker has said that it has failed.
    #[display("its replica has failed")]
    Failed,
    /// Its broker is shutting down.
    #[display("shutting down")]
    Leaving,
    /// Its broker has registered anew since it was known to be in sync.
    #[display("restarted since it was last in sync")]
    Restarted,
    /// Its broker has lost records since it was known to be in sync.
    #[display("back without its records")]
    LostRecords,
    /// The state may be older than the logs, so only its log can tell what it holds.
    #[display("after a restore, only its log can tell what it holds")]
    Unproven,
    /// It is no replica any more.
    #[display("moved away")]
    MovedAway,
    /// It led an exclusive partition, and has yet to let go.
    #[display("the former leader, which has yet to let go")]
    LettingGo,
    /// It was as fit as the winner, whom the [`Selection`](crate::Selection) chose.
    #[display("as fit as the winner, but not the selection's first choice")]
    NotChosen,
    /// It was as fit as the winner, who is the preferred replica and was asked to lead.
    #[display("as fit as the winner, but not the preferred replica")]
    NotPreferred,
    /// It could lead, and is left to others as it has permission to stop.
    #[display("in maintenance")]
    InMaintenance,
    /// Its log was shorter than the winner's.
    #[display("its log is shorter than the winner's")]
    ShorterLog,
    /// It had not said how far its log reaches, and the winner had.
    #[display("it did not report its log in time")]
    NoLogReport,
    /// Its broker seems to hang, and the winner's does not.
    #[display("it seems to hang")]
    Hung,
    /// Its broker seems to hang, and is demoted.
    #[display("demoted, as it seems to hang")]
    Demoted,
    /// It led, and has resigned.
    #[display("it resigned")]
    Resigned,
}

impl Facts<'_> {
    /// How `broker` stands towards the `stored` state.
    pub fn verdict(&self, stored: Option<&LeaderAndIsr>, broker: BrokerId) -> Verdict {
        if !self.assignment.contains(broker) {
            return Verdict::MovedAway;
        }
        let Some(registered) = self.brokers.get(&broker) else { return Verdict::Gone };
        match self.tier(stored, broker) {
            Some((_, MemberStatus::Lost)) => Verdict::LostRecords,
            _ if self.failed.contains(&broker) => Verdict::Failed,
            _ if self.newcomers.contains(&broker) => Verdict::OutOfSync,
            _ if registered.leaving => Verdict::Leaving,
            _ if registered.fitness == Fitness::Demoted => Verdict::Demoted,
            _ if self.resigned == Some(broker) => Verdict::Resigned,
            _ if stored.is_some_and(|it| it.restored) => Verdict::Unproven,
            None => Verdict::OutOfSync,
            Some((List::Eligible, _)) => Verdict::Eligible,
            Some((List::Isr, MemberStatus::Returned)) => Verdict::Restarted,
            Some(_) if stored.is_some_and(|it| it.leader == Some(broker)) => Verdict::Leads,
            Some(_) => Verdict::InSync,
        }
    }

    /// How `broker` fared in `change`, which these facts made of the `stored` state.
    pub fn verdict_in(
        &self,
        stored: Option<&LeaderAndIsr>,
        change: &StateChange,
        broker: BrokerId,
    ) -> Verdict {
        let new = &change.state;
        let Some(winner) = new.leader else {
            let lets_go = new.releasing().is_some_and(|it| self.registered(broker) == Some(it));
            return if lets_go {
                Verdict::LettingGo
            } else {
                self.verdict(stored.or(Some(new)), broker)
            };
        };
        if winner == broker {
            return Verdict::Leads;
        }
        match change.reason {
            Reason::Unclean { .. } | Reason::Restored { .. } if self.live(broker).is_some() => {
                self.by_log(winner, broker)
            }
            Reason::Unclean { .. } => self.verdict(stored, broker),
            Reason::Clean(_) | Reason::Eligible if self.has_compared(stored, winner, broker) => {
                self.by_log(winner, broker)
            }
            Reason::Clean(_) | Reason::Eligible => self.by_tier(stored, winner, broker),
            _ if new.member(broker).is_some() => Verdict::InSync,
            _ => match self.verdict(stored, broker) {
                Verdict::InSync | Verdict::Eligible => self.verdict(Some(new), broker),
                other => other,
            },
        }
    }

    fn has_compared(
        &self,
        stored: Option<&LeaderAndIsr>,
        winner: BrokerId,
        broker: BrokerId,
    ) -> bool {
        let Some((stored, best)) = stored.zip(self.report_of(winner)) else { return false };
        let has_running =
            stored.holders().any(|member| self.status(member) == MemberStatus::Serving);
        let status = self.tier(Some(stored), broker).map(|(_, status)| status);
        let took_part = matches!(status, Some(MemberStatus::Serving | MemberStatus::Returned))
            || self.report_of(broker).is_some_and(|report| report.end == best.end);
        self.holds_records() == Some(true)
            && (!has_running || self.is_contested(stored))
            && took_part
    }

    fn by_log(&self, winner: BrokerId, broker: BrokerId) -> Verdict {
        let end = |id| self.report_of(id).map(|report| report.end);
        match end(broker) {
            own if own == end(winner) => self.tie_lost_to(winner, broker),
            Some(_) => Verdict::ShorterLog,
            None => Verdict::NoLogReport,
        }
    }

    fn by_tier(
        &self,
        stored: Option<&LeaderAndIsr>,
        winner: BrokerId,
        broker: BrokerId,
    ) -> Verdict {
        let is_equal = match (stored, self.tier(stored, broker), self.tier(stored, winner)) {
            (None, ..) => self.live(broker).is_some(),
            (
                _,
                Some((List::Eligible, MemberStatus::Returned)),
                Some((List::Eligible, MemberStatus::Serving)),
            ) => {
                return Verdict::Restarted;
            }
            (_, own, its) => own == its,
        };
        if is_equal { self.tie_lost_to(winner, broker) } else { self.verdict(stored, broker) }
    }

    fn tie_lost_to(&self, winner: BrokerId, broker: BrokerId) -> Verdict {
        if self.fitness(broker) > self.fitness(winner) {
            match self.fitness(broker) {
                _ if self.resigned == Some(broker) => Verdict::Resigned,
                Fitness::Demoted => Verdict::Demoted,
                Fitness::Sound | Fitness::Hung => Verdict::Hung,
            }
        } else if self.is_in_maintenance(broker) && !self.is_in_maintenance(winner) {
            Verdict::InMaintenance
        } else if self.election_type == Some(ElectionType::Preferred)
            && winner == self.assignment.preferred()
        {
            Verdict::NotPreferred
        } else {
            Verdict::NotChosen
        }
    }

    /// A clean election takes all its candidates from one tier.
    fn tier(
        &self,
        stored: Option<&LeaderAndIsr>,
        broker: BrokerId,
    ) -> Option<(List, MemberStatus)> {
        let stored = stored?;
        let eligible = || stored.eligible().iter().find(|member| member.id == broker);
        match stored.member(broker) {
            Some(member) => Some((List::Isr, self.status(member))),
            None => eligible().map(|&member| (List::Eligible, self.status(member))),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Isr,
    Eligible,
}
