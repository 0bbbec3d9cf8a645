//! Opens one store session after another, and carries out what the two cores ask for in each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use controller_core::{EventThread, Input, StoreCall, Ticket};
use controller_core::{perform, session_info};
use coord_api::{Session, SessionState, Store, StoreError};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use super::Shared;
use super::monitor::monitor;
use super::peers::{Line, Peers};
use crate::Error;

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// A store that is being set up, or is busy with other logins, may deny one by mistake.
const MOST_DENIALS: usize = 3;
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);

pub(super) struct Driver {
    shared: Arc<Shared>,
    store: Arc<dyn Store>,
    session_timeout: Duration,
    _thread: EventThread,
    from_node: mpsc::UnboundedReceiver<node_core::Output>,
    from_controller: mpsc::UnboundedReceiver<controller_core::Output>,
}

/// All that is under way in one session. Dropping it cancels the lot.
struct Work {
    shared: Arc<Shared>,
    session: Arc<dyn Session>,
    tasks: JoinSet<()>,
    watches: BTreeMap<Ticket, AbortHandle>,
    lines: BTreeMap<Line, AbortHandle>,
    peers: Peers,
    stands_for_election: bool,
}

impl Driver {
    pub(super) fn new(
        shared: Arc<Shared>,
        store: Arc<dyn Store>,
        session_timeout: Duration,
        thread: EventThread,
        from_node: mpsc::UnboundedReceiver<node_core::Output>,
        from_controller: mpsc::UnboundedReceiver<controller_core::Output>,
    ) -> Self {
        Self { shared, store, session_timeout, _thread: thread, from_node, from_controller }
    }

    /// Runs until the node is to stop, and says why.
    pub(super) async fn run(&mut self) -> Error {
        loop {
            let session = tokio::select! {
                session = self.connect() => match session {
                    Ok(session) => session,
                    Err(denial) => return denial.into(),
                },
                () = self.shared.stop.notified() => return self.shared.why_stopped(),
            };
            let ending = self.serve(&session).await;
            let holds_exclusive_work = self.shared.with_core(|core, _| {
                core.session_ended();
                core.holds_exclusive_work()
            });
            if let Err(why) = ending {
                if !holds_exclusive_work {
                    session.close().await;
                }
                return why;
            }
            tracing::warn!(
                "the store session has ended; giving up all roles, and registering again"
            );
            self.discard_old_work().await;
        }
    }

    /// Waits out any failure but denials, which only an operator can mend.
    async fn connect(&self) -> Result<Arc<dyn Session>, StoreError> {
        let mut last_complaint: Option<Instant> = None;
        let mut denials = 0;
        loop {
            match self.store.connect(self.session_timeout).await {
                Ok(session) => return Ok(session),
                Err(denial @ StoreError::Denied(_)) => {
                    denials += 1;
                    if denials == MOST_DENIALS {
                        return Err(denial);
                    }
                }
                Err(error) if last_complaint.is_none_or(|at| at.elapsed() >= COMPLAIN_EVERY) => {
                    tracing::warn!("cannot reach the store, and keep trying: {error}");
                    last_complaint = Some(Instant::now());
                }
                Err(_) => {}
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Returns `Ok` when the session is over, and an error if the node is.
    async fn serve(&mut self, session: &Arc<dyn Session>) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let mut work = Work {
            shared: Arc::clone(&shared),
            session: Arc::clone(session),
            tasks: JoinSet::new(),
            watches: BTreeMap::new(),
            lines: BTreeMap::new(),
            peers: Peers::new(shared.transport.clone()),
            stands_for_election: false,
        };
        let mut state = session.state();
        shared.with_core(|core, now| core.session_began(now, session_info(&**session)));
        loop {
            match *state.borrow_and_update() {
                SessionState::Live { until } => shared.extend_lease(until),
                SessionState::Ended => return Ok(()),
            }
            let pause = shared.with_core(|core, now| {
                core.advance(now);
                core.deadline().map(|deadline| deadline.since(now))
            });
            // The node's own clock ends its roles, whatever the store's client has noticed.
            let lease = shared.lease_left();
            if lease.is_zero() {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = shared.stop.notified() => return Err(shared.why_stopped()),
                renewed = state.changed() => if renewed.is_err() { return Ok(()) },
                Some(_) = work.tasks.join_next() => {}
                Some(output) = self.from_node.recv() => work.for_node(output)?,
                output = self.from_controller.recv() => {
                    work.for_controller(output.ok_or(super::system("its controller has panicked"))?);
                }
                () = shared.rescheduled.notified() => {}
                () = tokio::time::sleep(pause.map_or(lease, |pause| pause.min(lease))) => {}
            }
        }
    }

    /// Nothing that was asked for in one session may be done in the next.
    async fn discard_old_work(&mut self) {
        let (permit, handled) = oneshot::channel::<()>();
        self.shared.queue.push_holding(Input::SessionEnded, permit);
        let _ = handled.await;
        while self.from_controller.try_recv().is_ok() || self.from_node.try_recv().is_ok() {}
    }
}

impl Work {
    fn for_node(&mut self, output: node_core::Output) -> Result<(), Error> {
        use node_core::Output;
        let (shared, peers) = (Arc::clone(&self.shared), self.peers.clone());
        match output {
            Output::Store { ticket, call } => {
                self.spawn(perform(call, Arc::clone(&self.session), move |answer, _| {
                    shared.with_core(|core, now| core.store_answered(now, ticket, answer));
                }));
            }
            Output::Registered(epoch) => {
                tracing::info!("registered at {} with broker epoch {epoch}", shared.endpoint);
                if !std::mem::replace(&mut self.stands_for_election, true) {
                    shared.queue.push(Input::SessionBegan(session_info(&*self.session)));
                }
                shared.board.status.send_modify(|status| status.joined = true);
            }
            Output::Refused(refusal) => return Err(refusal.into()),
            Output::AlterIsr { ticket, to, sender, proposals } => {
                self.use_line(Line::IsrChanges, async move {
                    let answers = peers.alter_isr(to, sender, &proposals).await.unwrap_or_default();
                    shared.with_core(|core, now| core.isr_answered(now, ticket, answers));
                });
            }
            Output::AskToLeave { ticket, to, sender } => {
                let cluster = shared.metadata().cluster_id.clone();
                self.use_line(Line::Shutdown, async move {
                    let still_led = peers.ask_to_leave(&to, cluster.as_ref(), sender).await;
                    shared.with_core(|core, now| {
                        core.shutdown_answered(now, ticket, still_led.as_deref());
                    });
                });
            }
            Output::HandedOver
            | Output::GaveUp
            | Output::Leadership(..)
            | Output::SaveStamps { .. }
            | Output::Warning(_) => {}
        }
        Ok(())
    }

    fn for_controller(&mut self, output: controller_core::Output) {
        use controller_core::Output;
        let (queue, peers) = (self.shared.queue.clone(), self.peers.clone());
        match output {
            Output::Store { ticket, call } => {
                let is_watch = matches!(call, StoreCall::Watch(_));
                let task =
                    self.spawn(perform(call, Arc::clone(&self.session), move |answer, permit| {
                        queue.push_holding(Input::Store { ticket, answer }, permit);
                    }));
                self.watches.extend(is_watch.then_some((ticket, task)));
            }
            Output::Monitor { ticket, endpoint } => {
                let vanished = move || queue.push(Input::Vanished(ticket));
                let task = self.spawn(monitor(self.shared.transport.clone(), endpoint, vanished));
                self.watches.insert(ticket, task);
            }
            Output::Unwatch(ticket) => {
                self.watches.remove(&ticket).iter().for_each(AbortHandle::abort);
            }
            Output::Send { ticket, to, endpoint, envelope } => {
                self.use_line(Line::Orders(to), async move {
                    let answer = peers.send_order(to, endpoint, &envelope).await;
                    queue.push(Input::Answered { ticket, answer });
                });
            }
            Output::Disconnect(broker) => {
                self.lines.remove(&Line::Orders(broker)).iter().for_each(AbortHandle::abort);
                peers.hang_up(Line::Orders(broker));
            }
            Output::Reply { .. } | Output::Event(_) => {}
        }
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.tasks.spawn(task.in_current_span())
    }

    /// Starts a request, and gives up the line's last one if that is still under way.
    fn use_line(&mut self, line: Line, request: impl Future<Output = ()> + Send + 'static) {
        let task = self.spawn(request);
        self.lines.insert(line, task).iter().for_each(AbortHandle::abort);
    }
}
