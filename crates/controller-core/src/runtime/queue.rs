use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use metrics::Gauge;
use replica_fsm::BrokerId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::clock::Clock;
use super::inspect::{LOOKS_IN_QUEUE, Look, REHEARSALS_AT_ONCE};
use super::metrics::Queued;
use crate::{Input, Outcome, Request, RequestError};

const CALLS_IN_QUEUE: usize = 256;

/// Where inputs wait for the event thread, first in, first out.
///
/// Pushing never blocks. Answers are bounded by the questions that the controller asks. Notices
/// should be pushed [with a permit](Self::push_holding), which bounds them too.
#[derive(Clone, Debug)]
pub struct EventQueue {
    entries: Sender<(Entry, Queued)>,
    room_for_calls: Arc<Semaphore>,
    pub(super) room_for_looks: Arc<Semaphore>,
    pub(super) room_for_rehearsals: Arc<Semaphore>,
    clock: Clock,
    size: Gauge,
}

pub(super) enum Entry {
    Input(Input, Option<Box<dyn Send>>),
    Call(Vec<Request>, oneshot::Sender<Vec<Outcome>>, OwnedSemaphorePermit),
    Look(Look),
    Stop,
}

impl EventQueue {
    /// A queue for `node`'s controller, and its far end.
    pub(super) fn new(node: BrokerId, clock: Clock) -> (Self, Receiver<(Entry, Queued)>) {
        let (entries, receiver) = crossbeam_channel::unbounded();
        let room = |places| Arc::new(Semaphore::new(places));
        let queue = Self {
            entries,
            room_for_calls: room(CALLS_IN_QUEUE),
            room_for_looks: room(LOOKS_IN_QUEUE),
            room_for_rehearsals: room(REHEARSALS_AT_ONCE),
            clock,
            size: Queued::gauge(node),
        };
        (queue, receiver)
    }

    /// Adds an input. It is dropped if the thread has stopped.
    pub fn push(&self, input: Input) {
        self.send(Entry::Input(input, None));
    }

    /// Adds an input, and drops `permit` once it has been handled.
    pub fn push_holding(&self, input: Input, permit: impl Send + 'static) {
        self.send(Entry::Input(input, Some(Box::new(permit))));
    }

    /// Puts requests to the controller, once the queue has room, and gives an outcome for each.
    pub async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        let count = requests.len();
        let (caller, reply) = oneshot::channel();
        let room = Arc::clone(&self.room_for_calls).acquire_owned().await;
        let _ = room.map(move |permit| self.send(Entry::Call(requests, caller, permit)));
        reply.await.unwrap_or_else(|_| vec![Err(RequestError::NotController); count])
    }

    pub(super) fn send(&self, entry: Entry) {
        let _ = self.entries.send((entry, Queued::new(self.clock.now(), &self.size)));
    }
}
