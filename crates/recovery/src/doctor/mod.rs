//! Checking a tree against the invariants.
//!
//! A read is no snapshot, and a controller may be just about to act. So a finding counts only once a
//! later read has it too, from znodes that have not changed in between and so did stand together.

mod checks;
mod fault;

use std::collections::BTreeMap;
use std::time::Duration;

use coord_api::{Revision, Session, StoreError, ZPath, Znode};
use replica_fsm::BrokerId;
use serde::Serialize;

pub use self::fault::FaultKind;

const EXAMPLES: usize = 10;
const MOST_READS: usize = 4;
const PAUSE: Duration = Duration::from_secs(1);
/// A finding in so many reads in a row counts even if its znodes keep changing.
const SIGHTINGS: usize = 3;

/// What a tree holds, and what is wrong with it. Its size does not grow with the tree's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Whether there is no fault.
    pub healthy: bool,
    /// The node that `/controller` elects.
    pub controller: Option<BrokerId>,
    /// The number of registered nodes. With none, nobody is expected to lead.
    pub nodes: usize,
    /// The number of topics.
    pub topics: usize,
    /// The number of partitions in the readable ones.
    pub partitions: usize,
    /// One for each kind that was found.
    pub faults: Vec<Fault>,
}

/// All faults of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// The kind.
    pub kind: FaultKind,
    /// Its [summary](FaultKind::summary).
    pub summary: &'static str,
    /// Its [remedy](FaultKind::remedy).
    pub remedy: &'static str,
    /// How many there are in all.
    pub count: usize,
    /// The first ten, by path.
    pub examples: Vec<Example>,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// The znode that is wrong or missing.
    pub path: String,
    /// What was found.
    pub detail: String,
}

/// What one read shows.
#[derive(Debug, Default)]
struct Examination {
    counts: Diagnosis,
    findings: BTreeMap<(FaultKind, ZPath), Finding>,
}

#[derive(Debug)]
struct Finding {
    detail: String,
    /// The latest write among the znodes that show it.
    evidence: Option<Revision>,
    sightings: usize,
}

impl Diagnosis {
    /// Examines a store, whose cluster may be running. A sound tree is read once.
    pub async fn make(session: &dyn Session) -> Result<Self, StoreError> {
        let selects = checks::selects();
        let mut latest = Examination::of(&session.read(&selects).await?);
        for _ in 1..MOST_READS {
            if latest.findings.values().all(Finding::is_certain) {
                break;
            }
            if latest.counts.nodes > 0 {
                tokio::time::sleep(PAUSE).await;
            }
            latest = Examination::of(&session.read(&selects).await?).after(&latest);
        }
        latest.findings.retain(|_, finding| finding.is_certain());
        Ok(latest.into_diagnosis())
    }

    /// Examines a tree as it was at one moment.
    pub fn of(tree: &[Znode]) -> Self {
        Examination::of(tree).into_diagnosis()
    }
}

impl Finding {
    fn is_certain(&self) -> bool {
        self.sightings >= SIGHTINGS
    }
}

impl Examination {
    fn note(&mut self, kind: FaultKind, path: &ZPath, evidence: &[&Znode], detail: String) {
        let evidence = evidence.iter().map(|znode| znode.stat.modified).max();
        self.findings.insert((kind, path.clone()), Finding { detail, evidence, sightings: 1 });
    }

    fn after(mut self, earlier: &Self) -> Self {
        for (key, finding) in &mut self.findings {
            finding.sightings += match earlier.findings.get(key) {
                Some(known) if known.evidence == finding.evidence => SIGHTINGS,
                Some(known) => known.sightings,
                None => 0,
            };
        }
        self
    }

    fn into_diagnosis(self) -> Diagnosis {
        let mut faults = BTreeMap::new();
        for ((kind, path), Finding { detail, .. }) in self.findings {
            let fault = faults.entry(kind).or_insert_with(|| Fault {
                kind,
                summary: kind.summary(),
                remedy: kind.remedy(),
                count: 0,
                examples: Vec::new(),
            });
            fault.count += 1;
            if fault.examples.len() < EXAMPLES {
                fault.examples.push(Example { path: path.to_string(), detail });
            }
        }
        let healthy = faults.is_empty();
        Diagnosis { healthy, faults: faults.into_values().collect(), ..self.counts }
    }
}
