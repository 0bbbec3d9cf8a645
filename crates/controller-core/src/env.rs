//! What every part of a term may read, and only the term itself changes.

use controller_proto::{Capabilities, RequestError, SessionInfo};
use coord_api::{Revision, Stat};
use replica_fsm::{BrokerId, ControllerEpoch, Moment, TopicName};
use znodes::ClusterId;

use crate::settings::Settings;

/// A term's environment: who it is, what time it is, and how it is set up.
#[derive(Clone, Debug)]
pub(crate) struct Env {
    pub(crate) id: BrokerId,
    pub(crate) now: Moment,
    pub(crate) session: SessionInfo,
    pub(crate) settings: Settings,
    /// `None` in a standby, which has not been elected yet.
    pub(crate) epoch: Option<ControllerEpoch>,
    /// Whether the term is elected and has read the whole store. Until then it believes whatever
    /// it reads, writes nothing and sends nothing.
    pub(crate) is_loaded: bool,
    /// This term's [`Facts::leap`](replica_fsm::Facts::leap).
    pub(crate) leap: u32,
    pub(crate) cluster_id: Option<ClusterId>,
    /// When the store was restored, or found to have gone back in time.
    pub(crate) restored_at: Option<Revision>,
}

impl Env {
    /// What the cluster's brokers can do.
    pub(crate) fn capabilities(&self) -> Capabilities {
        self.settings.brokers.capabilities()
    }

    /// Whether a znode was last written before [`Self::restored_at`].
    pub(crate) fn predates_restore(&self, stat: Stat) -> bool {
        self.restored_at.is_some_and(|at| stat.modified < at)
    }

    /// The error for a topic whose znode the store would not take.
    pub(crate) fn too_large(&self, topic: &TopicName) -> RequestError {
        RequestError::TooLarge { topic: topic.clone(), limit: self.session.limits.bytes }
    }
}
