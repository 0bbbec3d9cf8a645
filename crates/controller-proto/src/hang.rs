use std::fmt;

use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};
pub use znodes::Symptom;

use crate::words::series;

/// What enough observers agree on about one node. It prints as words that follow "node 1".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hang {
    /// How the node hangs.
    pub symptom: Symptom,
    /// Who says so, by rising id. Of all but silence only the node itself can tell.
    pub observers: Vec<BrokerId>,
    /// Whether other replicas take over from it. Only one node or rack is demoted at a time.
    pub demoted: bool,
}

impl Hang {
    /// Whether the node cannot serve as controller, which needs no disk and no service.
    pub fn is_unfit_to_control(&self) -> bool {
        matches!(self.symptom, Symptom::Silent | Symptom::CutOff | Symptom::EventThread)
    }
}

impl fmt::Display for Hang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.observers.iter().map(BrokerId::to_string).collect();
        match (self.symptom, &ids[..]) {
            (Symptom::Silent, [only]) => write!(f, "answers no probes from node {only}"),
            (Symptom::Silent, all) => {
                write!(f, "answers no probes from nodes {}", series(all, "and"))
            }
            (stall, _) => write!(f, "{stall}, by its own report"),
        }
    }
}
