//! Checking a tree against the invariants, and a running cluster's health.
//!
//! A read is no snapshot, and a controller may be just about to act. So a finding counts only once a
//! later read has it too, from znodes that have not changed in between and so did stand together.

mod checks;
mod fault;
mod health;
mod tree;

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::health::ReportedCounts;
use controller_proto::inspect::StoreWrites;
use coord_api::{CommitError, Revision, Session, Store, StoreError, ZPath, Znode};
use replica_fsm::BrokerId;
use serde::Serialize;

pub use self::fault::FaultKind;

const EXAMPLES: usize = 10;
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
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
    /// The number of topics, without those that are being deleted or cannot be used.
    pub topics: usize,
    /// The number of their partitions.
    pub partitions: usize,
    /// How many of those are in each condition. None is known while no node runs.
    #[serde(flatten)]
    pub counts: ReportedCounts,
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
    /// Examines a store as [`make`](Self::make) does, and also whether it takes writes. It works on a
    /// store that is full, and changes no znode.
    pub async fn of_store(store: &dyn Store) -> Result<Self, StoreError> {
        let session = store.connect_read_only(SESSION_TIMEOUT).await?;
        let diagnosis = Self::make(&*session).await;
        session.close().await;
        let mut diagnosis = diagnosis?;
        if let StoreWrites::Failing(detail) = try_write(store).await {
            let mut fault = Fault::new(FaultKind::NoWrites);
            fault.add(&ZPath::root(), detail);
            diagnosis.faults.insert(0, fault);
            diagnosis.healthy = false;
            diagnosis.counts.doubt_stalled();
        }
        Ok(diagnosis)
    }

    /// Examines a tree, whose cluster may be running. A sound one is read once.
    pub async fn make(session: &dyn Session) -> Result<Self, StoreError> {
        let selects = tree::selects();
        let mut latest = Examination::of(session.read(&selects).await?);
        for _ in 1..MOST_READS {
            if latest.findings.values().all(Finding::is_certain) {
                break;
            }
            if latest.counts.nodes > 0 {
                tokio::time::sleep(PAUSE).await;
            }
            latest = Examination::of(session.read(&selects).await?).after(&latest);
        }
        latest.findings.retain(|_, finding| finding.is_certain());
        Ok(latest.into_diagnosis())
    }

    /// Examines a tree as it was at one moment.
    pub fn of(tree: &[Znode]) -> Self {
        Examination::of(tree.to_vec()).into_diagnosis()
    }
}

/// A login that may only read shows nothing of what the nodes may do.
async fn try_write(store: &dyn Store) -> StoreWrites {
    let trial = async {
        let session = store.connect(SESSION_TIMEOUT).await.map_err(CommitError::NotApplied)?;
        let outcome = session.commit(&[StoreWrites::trial()]).await;
        session.close().await;
        outcome
    };
    match trial.await {
        Err(CommitError::NotApplied(StoreError::Denied(_))) => StoreWrites::Unknown,
        outcome => StoreWrites::after(outcome),
    }
}

impl Fault {
    fn new(kind: FaultKind) -> Self {
        Self {
            kind,
            summary: kind.summary(),
            remedy: kind.remedy(),
            count: 0,
            examples: Vec::new(),
        }
    }

    fn add(&mut self, path: &ZPath, detail: String) {
        self.count += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(Example { path: path.to_string(), detail });
        }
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
            faults.entry(kind).or_insert_with(|| Fault::new(kind)).add(&path, detail);
        }
        let healthy = faults.is_empty();
        Diagnosis { healthy, faults: faults.into_values().collect(), ..self.counts }
    }
}
