//! Giving an account: the grounds of each decision, what a partition waits for, and what a failure
//! would do. Nothing is decided by any of it.

mod explain;
mod forecast;
mod grounds;
mod rehearsal;
mod waits;

use replica_fsm::ControllerEpoch;

pub(super) use self::grounds::{Grounds, Reasons};
pub use self::rehearsal::WhatIf;
use crate::term::Term;
use crate::term::context::{Partition, Topic};
use crate::topic_config::MinIsr;
use crate::{BrokerKind, RequestError};

impl Term {
    /// The epoch, if there is a cluster to give an account of.
    fn in_office(&self) -> Result<ControllerEpoch, RequestError> {
        let epoch = self.epoch().ok_or(RequestError::NotController)?;
        if self.is_loaded() { Ok(epoch) } else { Err(RequestError::Loading) }
    }

    /// The least ISR that may commit. Kafka's brokers keep their own, which no state holds.
    fn least_isr(&self, topic: &Topic, partition: &Partition) -> u16 {
        let factor = partition.assignment.replication_factor();
        let setting = match (partition.state(), topic.overrides.min_isr) {
            (Some(state), _) if self.settings.brokers != BrokerKind::Kafka => return state.min_isr,
            (_, MinIsr::Set(least)) => least,
            (_, MinIsr::Unset | MinIsr::Unreadable) => {
                self.settings.least_isr(self.context.holds_records(), factor)
            }
        };
        setting.min(factor.try_into().unwrap_or(u16::MAX))
    }

    fn is_under_min_isr(&self, topic: &Topic, partition: &Partition) -> bool {
        let least = usize::from(self.least_isr(topic, partition));
        partition.state().is_some_and(|state| state.leader.is_some() && state.isr.len() < least)
    }
}
