use std::sync::Arc;

use node_core::{Work, WorkId};

use crate::runtime::Shared;

/// Some work that is under way, until this is dropped.
///
/// If it makes no progress for `hang.detection.stall.timeout.ms`, the node is demoted until it does.
#[derive(Debug)]
#[must_use = "the work counts as ended once this is dropped"]
pub struct Progress {
    shared: Arc<Shared>,
    work: Work,
    id: WorkId,
}

impl Progress {
    pub(crate) fn begin(shared: Arc<Shared>, work: Work) -> Self {
        let id = shared.with_core(|core, _| core.work_began(work));
        Self { shared, work, id }
    }

    /// Says that long work has got further, which starts its time afresh.
    pub fn advance(&mut self) {
        *self = Self::begin(Arc::clone(&self.shared), self.work);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.shared.with_core(|core, _| core.work_ended(self.id));
    }
}
