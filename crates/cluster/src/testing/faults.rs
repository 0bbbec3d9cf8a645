//! Which nodes are running, paused and cut off, and what that means for their traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Context;

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use crate::BrokerId;
use crate::runtime::wait_for;

/// One run of a node, from its start until it is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Life {
    id: BrokerId,
    serial: u64,
}

/// One end of some traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Party {
    Client,
    Store,
    Node(Life),
}

#[derive(Debug, Default)]
pub(super) struct State {
    starts: u64,
    /// The latest life of each node that has ever run.
    latest: BTreeMap<BrokerId, Life>,
    running: BTreeSet<Life>,
    paused: BTreeSet<Life>,
    cut_off: BTreeSet<BrokerId>,
}

/// The shared [`State`], whose changes can be waited for.
#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
}

/// Follows the [`Faults`] for code that polls.
#[derive(Debug)]
pub(super) struct FaultWatch {
    faults: Faults,
    change: Pin<Box<OwnedNotified>>,
}

impl State {
    pub(super) fn is_dead(&self, party: Party) -> bool {
        matches!(party, Party::Node(life) if !self.running.contains(&life))
    }

    pub(super) fn is_paused(&self, party: Party) -> bool {
        matches!(party, Party::Node(life) if self.paused.contains(&life))
    }

    /// Whether the network between the two is broken.
    pub(super) fn is_cut(&self, near: Party, far: Party) -> bool {
        match (near, far) {
            (Party::Node(near), Party::Node(far)) => {
                near.id != far.id && [near.id, far.id].iter().any(|id| self.cut_off.contains(id))
            }
            (Party::Node(node), Party::Store) | (Party::Store, Party::Node(node)) => {
                self.cut_off.contains(&node.id)
            }
            _ => false,
        }
    }

    /// Whether traffic between the two has to wait.
    pub(super) fn is_held(&self, near: Party, far: Party) -> bool {
        self.is_paused(near) || self.is_paused(far) || self.is_cut(near, far)
    }
}

impl Faults {
    /// `None` if the node is running.
    pub(super) fn start(&self, id: BrokerId) -> Option<Life> {
        self.change(|state| {
            if state.latest.get(&id).is_some_and(|life| state.running.contains(life)) {
                return None;
            }
            state.starts += 1;
            let life = Life { id, serial: state.starts };
            state.latest.insert(id, life);
            state.running.insert(life);
            Some(life)
        })
    }

    pub(super) fn kill(&self, life: Life) {
        self.change(|state| {
            state.running.remove(&life);
            state.paused.remove(&life);
        });
    }

    pub(super) fn set_paused(&self, id: BrokerId, is_paused: bool) {
        self.change(|state| {
            if let Some(&life) = state.latest.get(&id).filter(|it| state.running.contains(it)) {
                set_member(&mut state.paused, life, is_paused);
            }
        });
    }

    pub(super) fn set_cut_off(&self, id: BrokerId, is_cut_off: bool) {
        self.change(|state| set_member(&mut state.cut_off, id, is_cut_off));
    }

    pub(super) fn now(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn until(&self, test: impl Fn(&State) -> bool) {
        wait_for(&self.changed, || test(&self.now()).then_some(())).await;
    }

    pub(super) fn watch(&self) -> FaultWatch {
        let change = Box::pin(Arc::clone(&self.changed).notified_owned());
        FaultWatch { faults: self.clone(), change }
    }

    fn change<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let result = act(&mut self.now());
        self.changed.notify_waiters();
        result
    }
}

impl FaultWatch {
    /// Looks at the state, and has the task woken when that next changes.
    pub(super) fn look<T>(&mut self, cx: &mut Context<'_>, look: impl FnOnce(&State) -> T) -> T {
        while self.change.as_mut().poll(cx).is_ready() {
            self.change.set(Arc::clone(&self.faults.changed).notified_owned());
        }
        look(&self.faults.now())
    }
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
