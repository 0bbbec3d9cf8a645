//! Whether this node can reach others at all.
//!
//! A node that answers probes seems sound to its observers, also if none of its own requests gets out.
//! Only it can tell: every peer is silent, yet other nodes are alive enough to probe it.

use std::collections::BTreeMap;
use std::time::Duration;

use replica_fsm::BrokerId;

use super::alarm::{Alarm, Tick};

/// As many as it takes to find a node silent.
const WITNESSES: usize = 2;
/// If it is the peers that nobody reaches, they are found silent first.
const TIMEOUTS: u32 = 2;

#[derive(Clone, Debug, Default)]
pub(super) struct Reach {
    /// How long ago each node that has probed this one lately did so.
    observers: BTreeMap<BrokerId, Duration>,
    pub(super) alarm: Alarm,
}

impl Reach {
    pub(super) fn handle_probe(&mut self, sender: BrokerId) {
        self.observers.insert(sender, Duration::ZERO);
    }

    /// There is progress if any peer has answered.
    pub(super) fn tick(&mut self, mut tick: Tick, timeout: Duration) {
        self.observers.retain(|_, age| {
            *age += tick.counted;
            *age <= timeout
        });
        tick.has_progressed |= self.observers.len() < WITNESSES;
        self.alarm.tick(tick, timeout * TIMEOUTS);
    }
}
