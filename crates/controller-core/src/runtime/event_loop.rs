//! Handles the entries of the event queue, for the thread or the task that waits for them.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

use controller_proto::{CallId, Input, Outcome, Output, Ticket};
use replica_fsm::Moment;
use tokio::sync::oneshot;

use super::clock::{Clock, unix_millis};
use super::log::Log;
use super::metrics::{Metrics, Queued};
use super::queue::{Entry, EventQueue};
use super::spool::{self, Spool};
use crate::controller::Controller;
use crate::journal::Journal;
use crate::recording::Recorder;

pub(super) struct EventLoop<Sink> {
    controller: Controller,
    recorder: Option<Recorder<Spool>>,
    queue: EventQueue,
    /// That of the last planning which was handed to another thread.
    planned: Option<Ticket>,
    clock: Clock,
    meters: Metrics,
    log: Log,
    journal: Journal,
    callers: BTreeMap<CallId, oneshot::Sender<Vec<Outcome>>>,
    next_call: CallId,
    sink: Sink,
}

impl<Sink: FnMut(Output)> EventLoop<Sink> {
    pub(super) fn new(
        controller: Controller,
        queue: EventQueue,
        clock: Clock,
        sink: Sink,
    ) -> io::Result<Self> {
        Ok(Self {
            meters: Metrics::new(controller.id()),
            recorder: spool::record(&controller)?,
            journal: Journal::new(controller.id()),
            controller,
            queue,
            planned: None,
            clock,
            log: Log::default(),
            callers: BTreeMap::new(),
            next_call: CallId(0),
            sink,
        })
    }

    /// How long to wait for an entry, if not for ever.
    pub(super) fn time_to_deadline(&self) -> Option<Duration> {
        Some(self.controller.deadline()?.since(self.clock.now()))
    }

    /// Handles an entry, or with `None` the deadline.
    pub(super) fn handle(&mut self, entry: Option<(Entry, Queued)>) -> ControlFlow<()> {
        let steps = self.queue.steps.clone();
        let _busy = steps.begin();
        let id = self.next_call;
        self.next_call.0 += 1;
        let arrived = entry.as_ref().map(|(_, queued)| queued.since);
        let (input, _permit) = match entry.map(|(entry, _)| entry) {
            Some(Entry::Input(input, permit)) => (input, permit),
            Some(Entry::Call(requests, caller, permit)) => {
                self.callers.insert(id, caller);
                (Input::Call { id, requests }, Some(Box::new(permit) as _))
            }
            Some(Entry::Ask(ask)) => {
                let now = self.clock.now();
                self.journal.set_time(now, unix_millis());
                ask(now, &self.controller, &self.journal);
                // A queue that questions never let run empty must not keep a timer waiting.
                if self.controller.deadline().is_none_or(|deadline| deadline > now) {
                    return ControlFlow::Continue(());
                }
                (Input::Tick, None)
            }
            Some(Entry::Stop) => return ControlFlow::Break(()),
            None => (Input::Tick, None),
        };
        self.step(input, arrived);
        ControlFlow::Continue(())
    }

    fn step(&mut self, input: Input, arrived: Option<Moment>) {
        let _span = tracing::debug_span!("event", kind = kind(&input)).entered();
        let began = self.clock.now();
        if let Some(arrived) = arrived {
            self.meters.input(began, arrived, &input);
        }
        let outputs = match &mut self.recorder {
            Some(recorder) => recorder.step(&mut self.controller, began, input),
            None => self.controller.step(began, input),
        };
        let now = self.clock.now();
        self.meters.show(&self.controller.stats());
        for output in outputs {
            self.meters.output(now, &output);
            if let Output::Event(event) = &output {
                self.log.write(now, event);
                self.journal.note(began, event);
            }
            match output {
                Output::Reply { id, outcomes } => {
                    // The caller may have stopped waiting.
                    let _ = self.callers.remove(&id).map(|caller| caller.send(outcomes));
                }
                other => (self.sink)(other),
            }
        }
        if let Some(planning) = self.controller.planning(self.planned) {
            self.planned = Some(planning.ticket());
            self.queue.plan(planning);
        }
    }
}

fn kind(input: &Input) -> &'static str {
    match input {
        Input::SessionBegan(_) | Input::SessionEnded | Input::LeaseLow(_) | Input::LeaseRenewed => {
            "session"
        }
        Input::Store { .. } | Input::StoreSpace(_) => "store",
        Input::Answered { .. } | Input::Vanished(_) => "broker",
        Input::Call { .. } => "call",
        Input::AllowUnclean(_) | Input::DefaultMinIsr(_) => "settings",
        Input::Planned(_) => "plan",
        Input::Tick => "tick",
    }
}
