//! The event queue. Questions wait in it like any input, but only borrow the controller.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{io, thread};

use controller_proto::inspect::{
    Concerns, Explanation, Failure, Finding, Forecast, Preview, Question, StoreWrites,
};
use controller_proto::{Input, Outcome, Request, RequestError};
use coord_api::Session;
use crossbeam_channel::{Receiver, Sender};
use metrics::Gauge;
use replica_fsm::{BrokerId, Moment, TopicPartition};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use super::clock::Clock;
use super::metrics::Queued;
use super::store_check::StoreCheck;
use crate::controller::Controller;
use crate::duties::autopilot::planning::Planning;
use crate::explain::without_store_writes;
use crate::journal::Journal;
use crate::snapshot::Snapshot;

const CALLS_IN_QUEUE: usize = 256;

/// Each takes a core, and memory for a copy of the partitions that it touches.
const WHAT_IFS_AT_ONCE: usize = 2;

/// However many ask, a failure waits behind this many questions at most.
const QUESTIONS_IN_QUEUE: usize = 4;

pub(super) type Ask = Box<dyn FnOnce(Moment, &Controller, &Journal) + Send>;

/// Where inputs wait for the event thread, first in, first out.
///
/// Pushing never blocks. Answers are bounded by the questions that the controller asks. Notices
/// should be pushed [with a permit](Self::push_holding), which bounds them too.
#[derive(Clone, Debug)]
pub struct EventQueue {
    entries: Sender<(Entry, Queued)>,
    /// Wakes the task that reads the queue, where no thread does.
    task: Option<Arc<Notify>>,
    room_for_calls: Arc<Semaphore>,
    room_for_questions: Arc<Semaphore>,
    room_for_what_ifs: Arc<Semaphore>,
    store_check: Arc<StoreCheck>,
    clock: Clock,
    size: Gauge,
    pub(super) steps: Steps,
}

/// Rises as the thread takes an entry, and again once it has handled it. So it is odd while it is busy.
#[derive(Clone, Debug, Default)]
pub(super) struct Steps(Arc<AtomicU64>);

/// One entry is being handled until this is dropped.
pub(super) struct Step<'a>(&'a Steps);

impl Steps {
    pub(super) fn begin(&self) -> Step<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Step(self)
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) enum Entry {
    Input(Input, Option<Box<dyn Send>>),
    Call(Vec<Request>, oneshot::Sender<Vec<Outcome>>, OwnedSemaphorePermit),
    Ask(Ask),
    Stop,
}

impl EventQueue {
    /// A queue for `node`'s controller, and its far end.
    pub(super) fn new(
        node: BrokerId,
        clock: Clock,
        task: Option<Arc<Notify>>,
    ) -> (Self, Receiver<(Entry, Queued)>) {
        let (entries, receiver) = crossbeam_channel::unbounded();
        let room = |places| Arc::new(Semaphore::new(places));
        let queue = Self {
            entries,
            task,
            room_for_calls: room(CALLS_IN_QUEUE),
            room_for_questions: room(QUESTIONS_IN_QUEUE),
            room_for_what_ifs: room(WHAT_IFS_AT_ONCE),
            store_check: Arc::new(StoreCheck::new(clock)),
            clock,
            size: Queued::gauge(node),
            steps: Steps::default(),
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

    /// A number for what the thread is handling, if anything. If that stays the same, it is stuck.
    pub fn step_under_way(&self) -> Option<u64> {
        Some(self.steps.0.load(Ordering::Relaxed)).filter(|steps| steps % 2 == 1)
    }

    /// Puts requests to the controller, once the queue has room, and gives an outcome for each.
    pub async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        let count = requests.len();
        let (caller, reply) = oneshot::channel();
        let room = Arc::clone(&self.room_for_calls).acquire_owned().await;
        let _ = room.map(move |permit| self.send(Entry::Call(requests, caller, permit)));
        reply.await.unwrap_or_else(|_| vec![Err(RequestError::NotController); count])
    }

    /// Asks the controller about itself. It answers also while the store holds it up.
    ///
    /// For [`Question::WhatIf`] the event thread only takes a copy, and another thread plays the
    /// failure. Two may do so at once, and further questions wait their turn.
    pub async fn inspect(&self, question: Question) -> Result<Finding, RequestError> {
        match question {
            Question::Explain(partition) => self.explain(partition).await.map(Finding::Explanation),
            Question::WhatIf(failure) => self.what_if(failure).await.map(Finding::Forecast),
            Question::Timeline(after) => self
                .ask(move |now, _, journal| {
                    journal.timeline(now, after).ok_or(RequestError::NotController)
                })
                .await
                .map(Finding::Timeline),
            Question::Concerns => self.concerns().await.map(Finding::Concerns),
            Question::FreshConcerns { wait_ms } => {
                self.fresh_concerns(Duration::from_millis(wait_ms)).await.map(Finding::Concerns)
            }
            Question::Autopilot => self
                .ask(|now, controller, _| controller.autopilot(now))
                .await
                .map(Finding::Autopilot),
            Question::Preview => self.preview().await.map(Finding::Preview),
        }
    }

    /// Checks the store in `session` whenever a question needs that, for as long as this is polled.
    /// Without it, whether the store takes writes stays unknown.
    pub async fn check_store(&self, session: &dyn Session) -> Infallible {
        self.store_check.serve(session).await
    }

    /// The whole cluster as the controller has it now.
    pub async fn snapshot(&self) -> Result<Snapshot, RequestError> {
        self.ask(|_, controller, _| controller.snapshot()).await
    }

    async fn explain(&self, partition: TopicPartition) -> Result<Explanation, RequestError> {
        let mut explanation = self
            .ask(move |now, controller, journal| controller.explain(now, journal, &partition))
            .await?;
        if let StoreWrites::Failing(_) = self.store_check.recent_findings().await.writes {
            without_store_writes(&mut explanation);
        }
        Ok(explanation)
    }

    async fn concerns(&self) -> Result<Concerns, RequestError> {
        let concerns = self.ask(|_, controller, _| controller.concerns()).await?;
        Ok(self.store_check.recent_findings().await.add_to(concerns))
    }

    async fn fresh_concerns(&self, wait: Duration) -> Result<Concerns, RequestError> {
        self.require_office().await?;
        let found = self.store_check.fresh_findings(wait).await;
        Ok(found.add_to(self.ask(|_, controller, _| controller.concerns()).await?))
    }

    /// Comes before a wait for the store. The answer itself is taken afterwards, as the cluster may
    /// change meanwhile, and this node may lose its office.
    async fn require_office(&self) -> Result<(), RequestError> {
        self.ask(|_, controller, _| controller.concerns().map(drop)).await
    }

    async fn what_if(&self, failure: Failure) -> Result<Forecast, RequestError> {
        self.require_office().await?;
        let is_store_failing = self.store_check.is_failing().await;
        let turn = Arc::clone(&self.room_for_what_ifs).acquire_owned().await;
        let mut what_if =
            self.ask(move |now, controller, _| controller.what_if(now, &failure)).await?;
        if is_store_failing {
            what_if = what_if.without_store_writes();
        }
        self.play(turn, move || what_if.run()).await
    }

    async fn preview(&self) -> Result<Preview, RequestError> {
        let turn = Arc::clone(&self.room_for_what_ifs).acquire_owned().await;
        let planning = self.ask(|_, controller, _| controller.preview()).await?;
        self.play(turn, move || planning.preview()).await
    }

    /// The `turn` lasts as long as the work, also if the caller stops waiting.
    async fn play<T: Send + 'static>(
        &self,
        turn: impl Send + 'static,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let (sender, result) = oneshot::channel();
        self.run_aside("controller-what-if", move || drop((sender.send(work()), turn)))
            .map_err(|cause| RequestError::WhatIfFailed(cause.to_string()))?;
        result.await.map_err(|_| RequestError::WhatIfFailed("it panicked".to_owned()))
    }

    /// Has another thread plan, and queues the result. If none comes, the controller asks again.
    pub(super) fn plan(&self, planning: Planning) {
        let queue = self.clone();
        let work = move || queue.push(Input::Planned(Box::new(planning.run())));
        if let Err(cause) = self.run_aside("controller-planner", work) {
            tracing::warn!(target: "controller", "cannot start a thread to plan moves: {cause}");
        }
    }

    fn run_aside(&self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        if self.task.is_some() {
            // A paused clock waits for tokio's own threads, and would run ahead of any other.
            tokio::task::spawn_blocking(work);
        } else {
            thread::Builder::new().name(name.to_owned()).spawn(work)?;
        }
        Ok(())
    }

    pub(super) async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Moment, &Controller, &Journal) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let (sender, seen) = oneshot::channel();
        let turn = Arc::clone(&self.room_for_questions).acquire_owned().await;
        self.send(Entry::Ask(Box::new(move |now, controller, journal| {
            drop((sender.send(ask(now, controller, journal)), turn));
        })));
        seen.await.unwrap_or(Err(RequestError::NotController))
    }

    pub(super) fn send(&self, entry: Entry) {
        let _ = self.entries.send((entry, Queued::new(self.clock.now(), &self.size)));
        if let Some(task) = &self.task {
            task.notify_one();
        }
    }
}
