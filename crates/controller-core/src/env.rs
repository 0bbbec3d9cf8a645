//! What every part of a term may read, and only the term itself changes.

use std::time::Duration;

use controller_proto::{Capabilities, RequestError, SessionInfo};
use coord_api::{Revision, Stat, Version};
use replica_fsm::{BrokerId, ControllerEpoch, Moment, TopicName};
use znodes::{ClusterId, FORMAT_WITH_DELTAS};

use crate::settings::{DeltaThresholds, Settings};

/// A term's environment: who it is, what time it is, and how it is set up.
#[derive(Clone, Debug)]
pub(crate) struct Env {
    pub(crate) id: BrokerId,
    pub(crate) now: Moment,
    pub(crate) session: SessionInfo,
    pub(crate) session_began: Moment,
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
    /// The tree's format, and the version of the znode that says so.
    pub(crate) format: Option<(u32, Version)>,
}

impl Env {
    /// That of a term which has yet to read anything.
    pub(crate) fn new(
        id: BrokerId,
        now: Moment,
        session: SessionInfo,
        session_began: Moment,
        settings: Settings,
    ) -> Self {
        let (epoch, is_loaded, leap, cluster_id, restored_at, format) = Default::default();
        Self {
            id,
            now,
            session,
            session_began,
            settings,
            epoch,
            is_loaded,
            leap,
            cluster_id,
            restored_at,
            format,
        }
    }

    /// What the cluster's brokers can do.
    pub(crate) fn capabilities(&self) -> Capabilities {
        self.settings.brokers.capabilities()
    }

    /// The wall clock, for times that a successor must be able to read.
    pub(crate) fn unix_millis(&self) -> u64 {
        self.session.unix_millis_after(self.now.since(self.session_began))
    }

    /// When the wall clock reads `unix_millis`, or the session's start if it had by then.
    pub(crate) fn moment_of(&self, unix_millis: u64) -> Moment {
        self.session_began
            + Duration::from_millis(unix_millis.saturating_sub(self.session.unix_millis))
    }

    /// When deltas are wanted, whatever the tree's format.
    pub(crate) fn delta_thresholds(&self) -> Option<DeltaThresholds> {
        self.settings.deltas.filter(|_| self.capabilities().allows_deltas)
    }

    /// Whether the tree's format keeps out every release that would overlook a delta.
    pub(crate) fn may_have_deltas(&self) -> bool {
        self.format.is_some_and(|(format, _)| format >= FORMAT_WITH_DELTAS)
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
