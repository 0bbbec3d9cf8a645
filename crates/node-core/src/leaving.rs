//! The node's side of a controlled shutdown.

use controller_core::Ticket;
use controller_core::internal::Backoff;
use replica_fsm::{Moment, TopicPartition};

use crate::{Node, Output};

#[derive(Clone, Debug)]
pub(crate) struct Departure {
    stage: Stage,
    backoff: Backoff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    AskAt(Moment),
    Asking(Ticket),
    Over,
}

impl Departure {
    pub(crate) fn start_over(&mut self) {
        if self.stage != Stage::Over {
            self.stage = Stage::AskAt(Moment::START);
        }
    }
}

impl Node {
    /// Begins a controlled shutdown, which ends in [`Output::HandedOver`] or [`Output::GaveUp`].
    /// The driver sets the limit.
    pub fn leave(&mut self, now: Moment) {
        self.departure
            .get_or_insert(Departure { stage: Stage::AskAt(now), backoff: Backoff::default() });
        self.advance(now);
    }

    /// Takes the answer to an [`Output::AskToLeave`]: the partitions still led, or `None` for any
    /// failure.
    pub fn shutdown_answered(
        &mut self,
        now: Moment,
        ticket: Ticket,
        still_led: Option<&[TopicPartition]>,
    ) {
        let worth_waiting = still_led.is_none_or(|led| led.iter().any(|it| self.has_successor(it)));
        let Some(departure) =
            self.departure.as_mut().filter(|it| it.stage == Stage::Asking(ticket))
        else {
            return;
        };
        if worth_waiting {
            departure.stage = Stage::AskAt(departure.backoff.retry_at(now));
        } else {
            departure.stage = Stage::Over;
            self.out.push(Output::HandedOver);
        }
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.departure.is_some()
    }

    pub(crate) fn departure_deadline(&self) -> Option<Moment> {
        match self.departure.as_ref()?.stage {
            Stage::Over => None,
            _ if self.registration().is_none() => Some(Moment::START),
            Stage::AskAt(at) => Some(at),
            Stage::Asking(_) => None,
        }
    }

    pub(crate) fn advance_departure(&mut self, now: Moment) {
        if self.departure_deadline().is_none_or(|due| due > now) {
            return;
        }
        let (sender, to) = (self.member(), self.controller_endpoint());
        let Some(departure) = &mut self.departure else { return };
        departure.stage = match (sender, to) {
            (None, _) => {
                self.out.push(Output::GaveUp);
                Stage::Over
            }
            (Some(_), None) => Stage::AskAt(departure.backoff.retry_at(now)),
            (Some(sender), Some(to)) => {
                let ticket = self.out.tickets.take();
                self.out.push(Output::AskToLeave { ticket, to, sender });
                Stage::Asking(ticket)
            }
        };
    }

    /// Whether another replica is alive and staying, and so may yet catch up.
    fn has_successor(&self, partition: &TopicPartition) -> bool {
        self.metadata.partition(partition).is_some_and(|info| {
            let others = info
                .assignment
                .replicas()
                .iter()
                .filter(|&id| *id != self.config.id && !info.failed.contains(id));
            others
                .filter_map(|&id| self.metadata.node(id))
                .any(|node| node.holds_replicas && !node.leaving)
        })
    }
}
