//! The node's side of a controlled shutdown.

use controller_proto::{PartitionInfo, Ticket};
use coord_api::{Op, Znode};
use replica_fsm::{Backoff, BrokerEpoch, BrokerId, Moment, TopicPartition};
use znodes::{Key, Leaving};

use crate::admission::put;
use crate::{Node, Output};

#[derive(Clone, Debug)]
pub(crate) struct Shutdown {
    stage: Stage,
    backoff: Backoff,
    /// Whether the controller could not be asked, and so has stored no mark.
    controller_unreachable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    AskAt(Moment),
    Asking(Ticket),
    /// All is handed over, and the last stamp is on its way.
    Stamping,
    Over,
}

impl Shutdown {
    pub(crate) fn resend(&mut self) {
        if matches!(self.stage, Stage::AskAt(_) | Stage::Asking(_)) {
            self.stage = Stage::AskAt(Moment::START);
        }
    }
}

impl Node {
    /// Begins a controlled shutdown, which ends in [`Output::HandedOver`] or [`Output::GaveUp`].
    /// The driver sets the limit.
    pub fn leave(&mut self, now: Moment) {
        if self.shutdown.is_none() {
            let (stage, backoff) = (Stage::AskAt(now), Backoff::default());
            self.shutdown = Some(Shutdown { stage, backoff, controller_unreachable: false });
            if self.holds_records() {
                self.stamper.renew_at(now);
            }
        }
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
        let Some(shutdown) = self.shutdown.as_mut().filter(|it| it.stage == Stage::Asking(ticket))
        else {
            return;
        };
        shutdown.stage = if worth_waiting {
            Stage::AskAt(shutdown.backoff.retry_at(now))
        } else {
            Stage::Stamping
        };
        if still_led.is_none() {
            self.handle_controller_unreachable();
        }
        self.advance(now);
    }

    /// Whether it leads a partition that another live replica could take over, once in sync.
    pub fn has_more_to_hand_over(&self) -> bool {
        let mut led = self.metadata.partitions().filter(|info| info.leader == Some(self.config.id));
        self.registration().is_some() && led.any(|info| self.has_successor(&info.partition))
    }

    /// A partition that has other replicas, and would commit nothing without this node.
    pub fn partition_under_min_isr_without_it(&self) -> Option<&PartitionInfo> {
        self.metadata.partitions().find(|info| {
            let replicas = info.assignment.replicas();
            // Without records a live replica is caught up, whether or not the ISR says so yet.
            let is_in_sync = |id| !self.holds_records() || info.isr.contains(&id);
            let left = self.staying_replicas(info).filter(|&id| is_in_sync(id));
            replicas.len() > 1
                && replicas.contains(&self.config.id)
                && left.count() < info.min_isr.into()
        })
    }

    /// Writes `/regent/leaving/<id>` if no controller could, so that its partitions wait for it.
    pub(crate) fn leaving_mark(&self, znodes: &[Znode], epoch: BrokerEpoch) -> Option<Op> {
        let (key, mark) = (Key::Leaving(self.config.id), Leaving::new(epoch));
        let is_stored = key.find(znodes).is_some_and(|it| Leaving::parse(&it.data) == Ok(mark));
        let is_due =
            self.holds_records() && self.shutdown.as_ref()?.controller_unreachable && !is_stored;
        is_due.then(|| put(&key, mark.encode(), znodes))
    }

    fn handle_controller_unreachable(&mut self) {
        if let Some(shutdown) = &mut self.shutdown
            && !shutdown.controller_unreachable
        {
            shutdown.controller_unreachable = true;
            self.read_again();
        }
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.shutdown.is_some()
    }

    pub(crate) fn shutdown_deadline(&self) -> Option<Moment> {
        match self.shutdown.as_ref()?.stage {
            Stage::Over => None,
            _ if self.registration().is_none() => Some(Moment::START),
            Stage::AskAt(at) => Some(at),
            Stage::Asking(_) => None,
            Stage::Stamping => self.stamper.is_idle().then_some(Moment::START),
        }
    }

    pub(crate) fn advance_shutdown(&mut self, now: Moment) {
        if self.shutdown_deadline().is_none_or(|due| due > now) {
            return;
        }
        let (sender, to) = (self.member(), self.controller_endpoint());
        if to.is_none() {
            self.handle_controller_unreachable();
        }
        let Some(shutdown) = &mut self.shutdown else { return };
        shutdown.stage = match (sender, to) {
            _ if shutdown.stage == Stage::Stamping => {
                self.out.push(Output::HandedOver);
                Stage::Over
            }
            (None, _) => {
                self.out.push(Output::GaveUp);
                Stage::Over
            }
            (Some(_), None) => Stage::AskAt(shutdown.backoff.retry_at(now)),
            (Some(sender), Some(to)) => {
                let ticket = self.out.tickets.take();
                self.out.push(Output::AskToLeave { ticket, to, sender });
                Stage::Asking(ticket)
            }
        };
    }

    /// Whether another replica is alive and staying, and so may yet catch up.
    fn has_successor(&self, partition: &TopicPartition) -> bool {
        let info = self.metadata.partition(partition);
        info.is_some_and(|info| self.staying_replicas(info).next().is_some())
    }

    /// The partition's other replicas that are alive, and are not leaving.
    fn staying_replicas(&self, info: &PartitionInfo) -> impl Iterator<Item = BrokerId> {
        info.assignment.replicas().iter().copied().filter(|&id| {
            let is_staying =
                self.metadata.node(id).is_some_and(|node| node.holds_replicas && !node.leaving);
            id != self.config.id && is_staying && !info.failed.contains(&id)
        })
    }
}
