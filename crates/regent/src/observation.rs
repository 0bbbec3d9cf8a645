//! What the cluster's health is worked out from, for the dashboard and the metrics: a node's metadata,
//! and the controller's word that it is there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::inspect::Concerns;
use cluster::{BrokerEpoch, BrokerId, ClusterHealth, ControllerEpoch, Metadata};
use tokio::sync::Mutex;

use crate::hosted::{Hosted, View};

/// A controller that takes longer is not vouched for. It does not wait this long for its store.
const TIMEOUT: Duration = Duration::from_millis(1250);

/// However often it is used, it asks the controller one question at a time, and reuses the answer.
#[derive(Debug)]
pub(crate) struct Observer {
    hosted: Hosted,
    reuses_for: Duration,
    last: Mutex<Option<Asked>>,
}

#[derive(Debug)]
struct Asked {
    term: ControllerEpoch,
    ended: Instant,
    answer: Answer,
}

#[derive(Clone, Debug)]
enum Answer {
    Silence,
    /// A controller of an earlier release has none.
    Concerns(Option<Arc<Concerns>>),
}

/// All but the metadata, so that it can be kept to tell whether anything has changed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observation {
    pub(crate) node: BrokerId,
    /// Why the cluster may have moved on.
    pub(crate) stale: Option<&'static str>,
    controller: Option<BrokerId>,
    pub(crate) concerns: Option<Arc<Concerns>>,
    /// A node that is started again counts its versions anew.
    registration: Option<BrokerEpoch>,
    version: u64,
}

impl Observer {
    pub(crate) fn new(hosted: Hosted, reuses_for: Duration) -> Self {
        Self { hosted, reuses_for, last: Mutex::default() }
    }

    /// `None` while the process is starting.
    pub(crate) async fn observe(&self) -> Option<(Observation, Arc<Metadata>)> {
        let answer = self.ask().await?;
        let View { node, metadata, mut controller, mut stale, .. } = self.hosted.view().await?;
        let concerns = match answer {
            Answer::Concerns(concerns)
                if concerns.as_ref().is_none_or(|it| Some(it.controller) == controller) =>
            {
                concerns
            }
            _ => {
                (controller, stale) = (None, stale.or(Some("it cannot reach the controller")));
                None
            }
        };
        let (registration, version) = (metadata.node(node).map(|it| it.epoch), metadata.version);
        Some((Observation { node, stale, controller, concerns, registration, version }, metadata))
    }

    async fn ask(&self) -> Option<Answer> {
        let mut last = self.last.lock().await;
        let View { metadata, controller, admin, .. } = self.hosted.view().await?;
        let term = metadata.controller_epoch;
        drop(metadata);
        if controller.is_none() {
            return Some(Answer::Silence);
        }
        if let Some(recent) =
            last.as_ref().filter(|it| it.term == term && it.ended.elapsed() < self.reuses_for)
        {
            return Some(recent.answer.clone());
        }
        let concerns = admin.with_timeout(TIMEOUT).concerns().await;
        let answer = concerns.map_or(Answer::Silence, |it| Answer::Concerns(it.map(Arc::new)));
        *last = Some(Asked { term, ended: Instant::now(), answer: answer.clone() });
        Some(answer)
    }
}

impl Observation {
    /// It goes through every partition.
    pub(crate) fn health(&self, metadata: &Metadata) -> ClusterHealth {
        ClusterHealth::of(metadata, self.controller, self.concerns.as_deref())
    }
}
