//! Ending the registration of a node that seems to have crashed.
//!
//! Proxies refuse connections too, so this is a suspicion. It leaves the node's [`Key::Session`] in
//! place, and whatever is safe only once the node has stopped waits for that to go.

use std::time::Duration;

use coord_api::{Op, SessionId, Version};
use replica_fsm::BrokerId;
use znodes::Key;

const MOST_DOUBLINGS: i32 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Suspect {
    pub(crate) id: BrokerId,
    pub(crate) session: SessionId,
    /// Of its session's znode, which is written again each time that it has to register again.
    pub(crate) version: Version,
}

impl Suspect {
    /// Each false alarm doubles the time for which the node's next registration is left alone.
    pub(crate) fn is_spared(self, known_for: Duration, session_timeout: Duration) -> bool {
        let false_alarms = self.version.0.clamp(0, MOST_DOUBLINGS);
        false_alarms > 0 && known_for < session_timeout.saturating_mul(1 << false_alarms)
    }

    /// The check keeps a late write from ending a later registration.
    pub(crate) fn eviction(self) -> [Op; 2] {
        let unchanged = Op::check(Key::Session(self.id, self.session).path(), self.version);
        [unchanged, Op::DeleteTree { path: Key::Broker(self.id).path() }]
    }
}
