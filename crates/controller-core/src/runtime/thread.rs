//! The one thread that owns the controller, and reads its queue.

use std::collections::BTreeMap;
use std::{io, thread};

use controller_proto::{CallId, Input, Output};
use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::clock::{Clock, unix_millis};
use super::log::Log;
use super::metrics::{Metrics, Queued};
use super::queue::{Entry, EventQueue, Steps};
use super::spool::{self, Spool};
use crate::controller::Controller;
use crate::journal::Journal;
use crate::recording::Recorder;

/// The thread that owns a [`Controller`], which therefore needs no lock. Dropping this stops it.
#[derive(Debug)]
pub struct EventThread {
    queue: EventQueue,
}

impl EventThread {
    /// Starts the thread. It logs each [`Event`](crate::Event), answers each
    /// [call](EventQueue::call), and hands every output but those replies to `sink`, in order. Its
    /// metrics go to the recorder that is installed at this moment.
    ///
    /// `sink` must not block. It is dropped when the thread ends, also by a panic.
    pub fn spawn(
        controller: Controller,
        sink: impl FnMut(Output) + Send + 'static,
    ) -> io::Result<Self> {
        let span = tracing::Span::current();
        let (clock, id) = (Clock::start(), controller.id());
        let meters = Metrics::new(id);
        let (queue, receiver) = EventQueue::new(id, clock);
        let recorder = spool::record(&controller)?;
        let steps = queue.steps.clone();
        thread::Builder::new().name("controller-event".to_owned()).spawn(move || {
            span.in_scope(|| run(controller, recorder, &receiver, &steps, clock, meters, sink));
        })?;
        Ok(Self { queue })
    }

    /// The thread's queue.
    pub fn queue(&self) -> &EventQueue {
        &self.queue
    }
}

impl Drop for EventThread {
    fn drop(&mut self) {
        self.queue.send(Entry::Stop);
    }
}

fn run(
    mut controller: Controller,
    mut recorder: Option<Recorder<Spool>>,
    queue: &Receiver<(Entry, Queued)>,
    steps: &Steps,
    clock: Clock,
    mut meters: Metrics,
    mut sink: impl FnMut(Output),
) {
    let mut log = Log::default();
    let mut journal = Journal::new(controller.id());
    let mut callers = BTreeMap::new();
    for id in (0..).map(CallId) {
        let entry = match controller.deadline() {
            Some(deadline) => queue.recv_timeout(deadline.since(clock.now())),
            None => queue.recv().map_err(RecvTimeoutError::from),
        };
        let _busy = steps.begin();
        let arrived = entry.as_ref().ok().map(|(_, queued)| queued.since);
        let (input, _permit) = match entry.map(|(entry, _)| entry) {
            Ok(Entry::Input(input, permit)) => (input, permit),
            Ok(Entry::Call(requests, caller, permit)) => {
                callers.insert(id, caller);
                (Input::Call { id, requests }, Some(Box::new(permit) as _))
            }
            Ok(Entry::Ask(ask)) => {
                let now = clock.now();
                journal.set_time(now, unix_millis());
                ask(now, &controller, &journal);
                // A queue that questions never let run empty must not keep a timer waiting.
                if controller.deadline().is_none_or(|deadline| deadline > now) {
                    continue;
                }
                (Input::Tick, None)
            }
            Err(RecvTimeoutError::Timeout) => (Input::Tick, None),
            Ok(Entry::Stop) | Err(RecvTimeoutError::Disconnected) => return,
        };
        let _span = tracing::debug_span!("event", kind = kind(&input)).entered();
        let began = clock.now();
        if let Some(arrived) = arrived {
            meters.input(began, arrived, &input);
        }
        let outputs = match &mut recorder {
            Some(recorder) => recorder.step(&mut controller, began, input),
            None => controller.step(began, input),
        };
        let now = clock.now();
        meters.show(&controller.stats());
        for output in outputs {
            meters.output(now, &output);
            if let Output::Event(event) = &output {
                log.write(now, event);
                journal.note(began, event);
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
        Input::SessionBegan(_) | Input::SessionEnded | Input::LeaseLow(_) | Input::LeaseRenewed => {
            "session"
        }
        Input::Store { .. } => "store",
        Input::Answered { .. } | Input::Vanished(_) => "broker",
        Input::Call { .. } => "call",
        Input::AllowUnclean(_) | Input::DefaultMinIsr(_) => "settings",
        Input::Tick => "tick",
    }
}
