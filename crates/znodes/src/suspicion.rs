use derive_more::Display;
use replica_fsm::{BrokerEpoch, BrokerId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Unreadable;
use crate::json::{bytes, object};

/// One node's word that another, or it itself, seems to hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Suspicion {
    /// The suspect's registration. The suspicion says nothing about a later one.
    pub broker_epoch: BrokerEpoch,
    /// Who has observed it.
    pub observer: BrokerId,
    /// What it has observed.
    pub symptom: Symptom,
    /// Whether no second observer can agree: there is none, or the node speaks of itself.
    pub is_alone: bool,
}

/// How a node hangs, the gravest first. It prints as words that follow "node 1".
#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Symptom {
    /// No probe at its address is answered.
    #[display("answers no probes")]
    Silent,
    /// None of its own probes is answered, though those of others reach it.
    #[display("cannot reach other nodes")]
    CutOff,
    /// Its event thread does not get past one input.
    #[display("has a stuck event thread")]
    EventThread,
    /// A read or a write of its disk does not end.
    #[display("has a stalled disk")]
    Disk,
    /// Its service takes no changes, or some work of the service makes no progress.
    #[display("has a stuck service")]
    Service,
}

impl Suspicion {
    /// Reads one.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// Writes one.
    pub fn encode(self) -> Vec<u8> {
        let Self { broker_epoch, observer, symptom, is_alone } = self;
        bytes(&json!({
            "version": 1,
            "broker_epoch": broker_epoch,
            "observer": observer,
            "symptom": symptom,
            "is_alone": is_alone,
        }))
    }
}
