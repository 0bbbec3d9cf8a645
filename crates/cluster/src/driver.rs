//! Carries out a controller's [`Output`]s, and queues the results as its [`Input`]s.
//!
//! A [`Node`](crate::Node) does this by itself. The module is public for programs that run
//! `controller-core` for another kind of broker, as the `takeover` crate does for Kafka's.

use std::collections::BTreeMap;
use std::sync::Arc;

use controller_core::{
    Answer, Envelope, EventQueue, Input, Output, StoreAnswer, StoreCall, Ticket, perform,
};
use coord_api::{Select, Session, Znode};
use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use crate::{BrokerId, Endpoint, Event, StoreError};

/// The part of a controller's I/O that depends on the kind of broker.
pub trait ControllerIo: Send + Sync + 'static {
    /// What is kept between orders to one broker, such as the connection. It starts as the default,
    /// and is dropped when the controller disconnects from that broker.
    type Channel: Default + Send;

    /// Makes one attempt to deliver an order. It may be cancelled at any point.
    fn send(
        &self,
        channel: &mut Self::Channel,
        to: BrokerId,
        endpoint: Endpoint,
        envelope: &Envelope,
    ) -> impl Future<Output = Answer> + Send;

    /// Reads from the store. The controller sees only what this returns.
    fn read(
        &self,
        session: &dyn Session,
        selects: &[Select],
    ) -> impl Future<Output = Result<Vec<Znode>, StoreError>> + Send {
        async move { session.read(selects).await }
    }

    /// Calls `vanished` whenever the process at `endpoint` is found gone. By default it never does,
    /// so a crash is noticed only when the broker's store session expires.
    fn monitor(
        &self,
        _endpoint: Endpoint,
        _vanished: impl Fn() + Send + Sync,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Runs a controller's store calls, orders and monitors during one store session, each as a task.
/// Dropping it cancels them all.
#[derive(Debug)]
pub struct ControllerDriver<Io: ControllerIo> {
    io: Arc<Io>,
    session: Arc<dyn Session>,
    queue: EventQueue,
    tasks: JoinSet<()>,
    /// The watches and monitors.
    watches: BTreeMap<Ticket, AbortHandle>,
    channels: BTreeMap<BrokerId, OpenChannel<Io::Channel>>,
    /// Runs while this node is the controller.
    space_poll: Option<AbortHandle>,
}

/// A broker's channel, and the latest send on it.
type OpenChannel<C> = (Arc<Mutex<C>>, AbortHandle);

/// What has panicked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panicked {
    /// The event thread, so no more outputs will come.
    Controller,
    /// One of the driver's tasks. The others go on.
    Task,
}

impl<Io: ControllerIo> ControllerDriver<Io> {
    /// A driver that puts its results in `queue`. It must be made on a tokio runtime.
    pub fn new(io: Arc<Io>, session: Arc<dyn Session>, queue: EventQueue) -> Self {
        let (tasks, watches, channels) = Default::default();
        let (checked, asked) = (Arc::clone(&session), queue.clone());
        let mut driver = Self { io, session, queue, tasks, watches, channels, space_poll: None };
        driver.spawn(async move { match asked.check_store(&*checked).await {} });
        driver
    }

    /// Starts on the next of `outputs`, or reaps one finished task. An event is returned for the
    /// caller to handle. Call this in a loop; it is cancel safe.
    ///
    /// The store's quota is heeded only if `outputs` has [`Event::Elected`] and [`Event::Resigned`].
    pub async fn step(
        &mut self,
        outputs: &mut mpsc::UnboundedReceiver<Output>,
    ) -> Result<Option<Event>, Panicked> {
        tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next() => match ended {
                Err(error) if error.is_panic() => Err(Panicked::Task),
                _ => Ok(None),
            },
            output = outputs.recv() => Ok(self.handle_output(output.ok_or(Panicked::Controller)?)),
        }
    }

    /// Cancels every task, and waits until they have stopped.
    pub async fn shutdown(mut self) {
        self.tasks.shutdown().await;
    }

    fn handle_output(&mut self, output: Output) -> Option<Event> {
        let (io, session, queue) =
            (Arc::clone(&self.io), Arc::clone(&self.session), self.queue.clone());
        match output {
            Output::Store { ticket, call: StoreCall::Read(selects) } => {
                self.spawn(async move {
                    let answer = StoreAnswer::Read(io.read(&*session, &selects).await);
                    queue.push(Input::Store { ticket, answer });
                });
            }
            Output::Store { ticket, call } => {
                let is_watch = matches!(call, StoreCall::Watch(_));
                let task = self.spawn(perform(call, session, move |answer, permit| {
                    queue.push_holding(Input::Store { ticket, answer }, permit);
                }));
                if is_watch {
                    self.watches.insert(ticket, task);
                }
            }
            Output::Monitor { ticket, endpoint } => {
                let vanished = move || queue.push(Input::Vanished(ticket));
                let task = self.spawn(async move { io.monitor(endpoint, vanished).await });
                self.watches.insert(ticket, task);
            }
            Output::Unwatch(ticket) => {
                if let Some(task) = self.watches.remove(&ticket) {
                    task.abort();
                }
            }
            Output::Send { ticket, to, endpoint, envelope } => {
                let channel = self.take_channel(to).unwrap_or_default();
                let in_use = Arc::clone(&channel);
                let task = self.spawn(async move {
                    let answer = io.send(&mut *in_use.lock().await, to, endpoint, &envelope).await;
                    queue.push(Input::Answered { ticket, answer });
                });
                self.channels.insert(to, (channel, task));
            }
            Output::Disconnect(broker) => drop(self.take_channel(broker)),
            Output::Event(event) => {
                if let Event::Elected(_) | Event::Resigned(_) = event
                    && let Some(task) = self.space_poll.take()
                {
                    task.abort();
                }
                if let Event::Elected(_) = event {
                    let poll = async move { queue.poll_space(&*session).await };
                    self.space_poll = Some(self.spawn(poll));
                }
                return Some(event);
            }
            // The event thread answers callers itself.
            Output::Reply { .. } => {}
        }
        None
    }

    /// Removes a broker's channel, and cancels any send that is still under way on it.
    fn take_channel(&mut self, broker: BrokerId) -> Option<Arc<Mutex<Io::Channel>>> {
        let (channel, send) = self.channels.remove(&broker)?;
        send.abort();
        Some(channel)
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.tasks.spawn(task.in_current_span())
    }
}
