//! The FIFO event queue, and the one thread that reads it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use std::{io, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use replica_fsm::{Moment, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{CallId, Controller, Decided, Event, Input, Outcome, Output, Request, RequestError};

const CALLS_IN_QUEUE: usize = 256;

/// The monotonic clock that a driver reads on behalf of pure code.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Clock {
    /// A clock that reads [`Moment::START`] now.
    #[expect(clippy::disallowed_methods, reason = "this is the driver")]
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The present moment.
    pub fn now(self) -> Moment {
        Moment::START + self.0.elapsed()
    }
}

/// Where inputs wait for the event thread, first in, first out.
///
/// Pushing never blocks. Answers are bounded by the questions that the controller asks. Notices
/// should be pushed [with a permit](Self::push_holding), which bounds them too.
#[derive(Clone, Debug)]
pub struct EventQueue {
    entries: Sender<Entry>,
    room_for_calls: Arc<Semaphore>,
}

enum Entry {
    Input(Input, Option<Box<dyn Send>>),
    Call(Vec<Request>, oneshot::Sender<Vec<Outcome>>, OwnedSemaphorePermit),
    Stop,
}

impl EventQueue {
    /// Adds an input. It is dropped if the thread has stopped.
    pub fn push(&self, input: Input) {
        let _ = self.entries.send(Entry::Input(input, None));
    }

    /// Adds an input, and drops `permit` once it has been handled.
    pub fn push_holding(&self, input: Input, permit: impl Send + 'static) {
        let _ = self.entries.send(Entry::Input(input, Some(Box::new(permit))));
    }

    /// Puts requests to the controller, once the queue has room, and gives an outcome for each.
    pub async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        let count = requests.len();
        let (caller, reply) = oneshot::channel();
        let room = Arc::clone(&self.room_for_calls).acquire_owned().await;
        let _ = room
            .map(move |permit| self.entries.send(Entry::Call(requests, caller, permit)).is_ok());
        reply.await.unwrap_or_else(|_| vec![Err(RequestError::NotController); count])
    }
}

/// The thread that owns a [`Controller`], which therefore needs no lock. Dropping this stops it.
#[derive(Debug)]
pub struct EventThread {
    queue: EventQueue,
}

impl EventThread {
    /// Starts the thread. It logs each [`Event`], answers each [call](EventQueue::call), and hands
    /// every output but those replies to `sink`, in order.
    ///
    /// `sink` must not block. It is dropped when the thread ends, also by a panic.
    pub fn spawn(
        controller: Controller,
        sink: impl FnMut(Output) + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let span = tracing::Span::current();
        thread::Builder::new()
            .name("controller-event".to_owned())
            .spawn(move || span.in_scope(|| run(controller, &receiver, sink)))?;
        let room_for_calls = Arc::new(Semaphore::new(CALLS_IN_QUEUE));
        Ok(Self { queue: EventQueue { entries: sender, room_for_calls } })
    }

    /// The thread's queue.
    pub fn queue(&self) -> &EventQueue {
        &self.queue
    }
}

impl Drop for EventThread {
    fn drop(&mut self) {
        let _ = self.queue.entries.send(Entry::Stop);
    }
}

fn run(mut controller: Controller, queue: &Receiver<Entry>, mut sink: impl FnMut(Output)) {
    let clock = Clock::start();
    let mut callers = BTreeMap::new();
    for id in (0..).map(CallId) {
        let entry = match controller.deadline() {
            Some(deadline) => queue.recv_timeout(deadline.since(clock.now())),
            None => queue.recv().map_err(RecvTimeoutError::from),
        };
        let (input, _permit) = match entry {
            Ok(Entry::Input(input, permit)) => (input, permit),
            Ok(Entry::Call(requests, caller, permit)) => {
                callers.insert(id, caller);
                (Input::Call { id, requests }, Some(Box::new(permit) as _))
            }
            Err(RecvTimeoutError::Timeout) => (Input::Tick, None),
            Ok(Entry::Stop) | Err(RecvTimeoutError::Disconnected) => return,
        };
        let _span = tracing::debug_span!("event", kind = kind(&input)).entered();
        for output in controller.step(clock.now(), input) {
            if let Output::Event(event) = &output {
                log(event);
            }
            match output {
                Output::Reply { id, outcomes } => {
                    // The caller may have stopped waiting.
                    let _ = callers.remove(&id).map(|caller| caller.send(outcomes));
                }
                other => sink(other),
            }
        }
    }
}

fn kind(input: &Input) -> &'static str {
    match input {
        Input::SessionBegan(_) | Input::SessionEnded => "session",
        Input::Store { .. } => "store",
        Input::Answered { .. } | Input::Vanished(_) => "broker",
        Input::Call { .. } => "call",
        Input::AllowUnclean(_) => "settings",
        Input::Tick => "tick",
    }
}

fn log(event: &Event) {
    match event {
        Event::Decided(Decided { reason: Reason::Unclean { .. }, .. }) => {
            tracing::warn!(target: "state_change", "{event}");
        }
        Event::Decided(_) => tracing::debug!(target: "state_change", "{event}"),
        Event::Warning(_) => tracing::warn!(target: "controller", "{event}"),
        _ => tracing::info!(target: "controller", "{event}"),
    }
}
