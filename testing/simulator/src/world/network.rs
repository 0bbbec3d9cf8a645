//! What becomes of a message on its way.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use replica_fsm::BrokerId;

use super::{Happening, World};

/// How long a driver waits for any answer.
pub(super) const TIMEOUT: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Store,
    Host(BrokerId),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    /// Each is cut in one direction.
    pub(super) cuts: BTreeSet<(Party, Party)>,
    /// Nodes whose ports no other reaches, though their own requests get through.
    pub(super) unreachable: BTreeSet<BrokerId>,
    /// Nodes whose own requests reach no other, though they answer those that they get.
    pub(super) confined: BTreeSet<BrokerId>,
    /// In thousandths, the share of messages that is lost, and again of those late or doubled.
    pub(super) trouble: u32,
    /// The most that a healthy message takes beyond its millisecond.
    pub(super) jitter: Duration,
    pub(super) sent: u64,
    /// By the value of `sent` at which each applies.
    fates: BTreeMap<u64, Fate>,
}

/// What a script has in store for one message.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    Lost,
    /// It arrives after its sender has given it up.
    Late,
    /// It arrives in time, but after all that was under way with it.
    Overtaken,
}

impl FromStr for Fate {
    type Err = anyhow::Error;

    fn from_str(word: &str) -> anyhow::Result<Self> {
        Ok(match word {
            "lost" => Self::Lost,
            "late" => Self::Late,
            "overtaken" => Self::Overtaken,
            _ => anyhow::bail!("a message is lost, late or overtaken, and not `{word}`"),
        })
    }
}

impl Network {
    pub(super) fn doom(&mut self, skipped: u64, fate: Fate) {
        self.fates.insert(self.sent + skipped, fate);
    }
}

impl World {
    /// How long one message takes, or `None` if it is lost.
    pub(super) fn travel(&mut self, from: Party, to: Party) -> Option<Duration> {
        let fate = self.network.fates.remove(&self.network.sent);
        self.network.sent += 1;
        match fate {
            Some(Fate::Lost) => return None,
            Some(Fate::Late) => return Some(2 * TIMEOUT),
            Some(Fate::Overtaken) => return Some(TIMEOUT / 20),
            None => {}
        }
        let is_local = from == to;
        let is_down = self.store.outage.is_some() && [from, to].contains(&Party::Store);
        if is_down || self.network.cuts.contains(&(from, to)) || (!is_local && self.is_unlucky()) {
            return None;
        }
        let most = if self.is_unlucky() { 4 * TIMEOUT } else { self.network.jitter };
        Some(Duration::from_millis(1) + self.up_to(most))
    }

    /// Sends a request or its answer. If it is lost or late, the caller gets its `timeout`, and a
    /// late one still arrives.
    pub(super) fn transmit(
        &mut self,
        from: Party,
        to: Party,
        message: Happening,
        timeout: Option<Happening>,
    ) {
        let delay = self.travel(from, to);
        if let Some(timeout) = timeout.filter(|_| delay.is_none_or(|delay| delay > TIMEOUT)) {
            self.after(TIMEOUT, timeout);
        }
        if let Some(delay) = delay {
            // A store's client never sends a call twice. Between nodes, anything goes.
            if to != Party::Store && from != Party::Store && self.is_unlucky() {
                let later = delay + self.up_to(4 * TIMEOUT);
                self.after(later, message.clone());
            }
            self.after(delay, message);
        }
    }

    pub(super) fn up_to(&mut self, most: Duration) -> Duration {
        if most.is_zero() {
            return most;
        }
        Duration::from_micros(
            self.random.u64(..=u64::try_from(most.as_micros()).unwrap_or(u64::MAX)),
        )
    }

    fn is_unlucky(&mut self) -> bool {
        let unlucky = self.network.trouble > 0 && self.random.u32(..1000) < self.network.trouble;
        self.coverage.faults += u64::from(unlucky);
        unlucky
    }
}
