//! What keeps a deposed controller's writes out of the store.

use coord_api::{Op, SessionId, Version};
use replica_fsm::ControllerEpoch;
use serde::{Deserialize, Serialize};
use znodes::Key;

/// The right to write as controller. The next election changes `/controller_epoch`, and from then on
/// the store refuses every transaction that begins with these [checks](Self::checks).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ControllerFence {
    pub(crate) epoch: ControllerEpoch,
    /// Of the znode `/controller_epoch`, as this term wrote it.
    pub(crate) version: Version,
}

impl ControllerFence {
    /// The version would come round again if someone deleted `/controller_epoch`. So the term's own
    /// znode is checked too, which never does.
    pub(crate) fn checks(self, session: SessionId) -> [Op; 2] {
        let term = Key::Term(self.epoch, session);
        [
            Op::check(Key::ControllerEpoch.path(), self.version),
            Op::check(term.path(), Version::CREATED),
        ]
    }
}
