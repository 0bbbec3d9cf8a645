//! Opens one store session after another, and carries out what the two cores ask for in each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use controller_core::{EventThread, Input, perform, session_info};
use coord_api::{Session, SessionState, Store, StoreError};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use super::Shared;
use super::peers::Peers;
use crate::Error;
use crate::driver::ControllerDriver;

pub(crate) const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// A store that is being set up, or is busy with other logins, may deny one by mistake.
const MOST_DENIALS: usize = 3;
const WARN_EVERY: Duration = Duration::from_secs(30);

pub(super) struct SessionLoop {
    pub(super) shared: Arc<Shared>,
    pub(super) store: Arc<dyn Store>,
    pub(super) session_timeout: Duration,
    pub(super) _thread: EventThread,
    pub(super) from_node: mpsc::UnboundedReceiver<node_core::Output>,
    pub(super) from_controller: mpsc::UnboundedReceiver<controller_core::Output>,
}

/// Runs what the node's core asks for during one session. Dropping it cancels all of that.
struct NodeDriver {
    shared: Arc<Shared>,
    session: Arc<dyn Session>,
    tasks: JoinSet<()>,
    peers: Arc<Peers>,
    isr_request: Option<AbortHandle>,
    shutdown_request: Option<AbortHandle>,
}

impl SessionLoop {
    /// Runs until the node is to stop, and says why.
    pub(super) async fn run(&mut self) -> Error {
        loop {
            let session = tokio::select! {
                session = connect(&*self.store, self.session_timeout) => match session {
                    Ok(session) => session,
                    Err(denial) => return denial.into(),
                },
                () = self.shared.stop.notified() => return self.shared.why_stopped(),
            };
            let outcome = self.serve(&session).await;
            if let Err(why) = outcome {
                let holds_exclusive_work = self.shared.with_core(|core, _| {
                    core.session_ended();
                    core.holds_exclusive_work()
                });
                if !holds_exclusive_work {
                    session.close().await;
                }
                return why;
            }
            if self.shared.lease_left().is_zero() {
                self.shared.check_lease();
                tracing::warn!(
                    "the store session has ended, as the store is out of reach; keeping the roles \
                     that are safe without it, and registering again"
                );
            } else {
                self.shared.with_core(|core, _| core.session_ended());
                tracing::warn!(
                    "the store session has ended; giving up all roles, and registering again"
                );
            }
            self.discard_old_work().await;
        }
    }

    /// Returns `Ok` when the session is over, and an error if the node is.
    async fn serve(&mut self, session: &Arc<dyn Session>) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let peers = Arc::new(Peers::new(shared.transport.clone()));
        let mut controller =
            ControllerDriver::new(Arc::clone(&peers), Arc::clone(session), shared.queue().clone());
        let mut node = NodeDriver {
            shared: Arc::clone(&shared),
            session: Arc::clone(session),
            tasks: JoinSet::new(),
            peers,
            isr_request: None,
            shutdown_request: None,
        };
        let mut state = session.state();
        let SessionState::Live { until } = *state.borrow_and_update() else { return Ok(()) };
        let (info, mut is_low) = (session_info(&**session), false);
        shared.begin_session(info, until, session.last_rollback());
        loop {
            // The node's own clock ends its roles, whatever the store's client has noticed.
            let lease = shared.lease_left();
            if lease.is_zero() {
                return Ok(());
            }
            let margin = lease.saturating_sub(info.low_lease());
            if is_low != margin.is_zero() {
                is_low = margin.is_zero();
                if is_low {
                    tracing::warn!(
                        "the store has yet to renew the session, which ends in {lease:.1?}"
                    );
                }
                shared.queue().push(if is_low {
                    Input::LeaseLow(lease)
                } else {
                    Input::LeaseRenewed
                });
            }
            tokio::select! {
                biased;
                () = shared.stop.notified() => return Err(shared.why_stopped()),
                renewed = state.changed() => {
                    let renewal = renewed.map(|()| *state.borrow_and_update());
                    let Ok(SessionState::Live { until }) = renewal else { return Ok(()) };
                    shared.extend_lease(until);
                }
                // What a task was to answer would be awaited for ever.
                Some(ended) = node.tasks.join_next() => if ended.is_err_and(|it| it.is_panic()) {
                    return Err(super::system("its driver has panicked"));
                },
                Some(output) = self.from_node.recv() => node.handle_output(output)?,
                step = controller.step(&mut self.from_controller) => if step.is_err() {
                    return Err(super::system("its controller has panicked"));
                },
                () = tokio::time::sleep(if is_low { lease } else { margin }) => {}
            }
        }
    }

    /// Nothing that was asked for in one session may be done in the next.
    async fn discard_old_work(&mut self) {
        let (permit, handled) = oneshot::channel::<()>();
        self.shared.queue().push_holding(Input::SessionEnded, permit);
        let _ = handled.await;
        while self.from_controller.try_recv().is_ok() || self.from_node.try_recv().is_ok() {}
    }
}

impl NodeDriver {
    fn handle_output(&mut self, output: node_core::Output) -> Result<(), Error> {
        use node_core::Output;
        let (shared, peers) = (Arc::clone(&self.shared), Arc::clone(&self.peers));
        match output {
            Output::Store { ticket, call } => {
                self.spawn(perform(call, Arc::clone(&self.session), move |answer, _| {
                    shared.with_core(|core, now| core.store_answered(now, ticket, answer));
                }));
            }
            Output::Registered(epoch) => {
                tracing::info!("registered at {} with broker epoch {epoch}", shared.endpoint);
                shared.broadcasts.status.send_modify(|status| status.joined = true);
            }
            Output::Stand => shared.queue().push(Input::SessionBegan(session_info(&*self.session))),
            Output::Refused(refusal) => return Err(refusal.into()),
            Output::AlterIsr { ticket, to, sender, proposals } => {
                let request = self.spawn(async move {
                    let answers = peers.alter_isr(to, sender, &proposals).await.unwrap_or_default();
                    shared.with_core(|core, now| core.isr_answered(now, ticket, answers));
                });
                replace_request(&mut self.isr_request, request);
            }
            Output::AskToLeave { ticket, to, sender } => {
                let cluster = shared.metadata().cluster_id.clone();
                let request = self.spawn(async move {
                    let still_led = peers.ask_to_leave(&to, cluster.as_ref(), sender).await;
                    shared.with_core(|core, now| {
                        core.shutdown_answered(now, ticket, still_led.as_deref());
                    });
                });
                replace_request(&mut self.shutdown_request, request);
            }
            Output::HandedOver
            | Output::GaveUp
            | Output::Leadership(..)
            | Output::Probe { .. }
            | Output::SaveStamps { .. }
            | Output::Warning(_) => {}
        }
        Ok(())
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.tasks.spawn(task.in_current_span())
    }
}

/// Retries every failure but repeated denials, which only an operator can fix.
pub(crate) async fn connect(
    store: &dyn Store,
    timeout: Duration,
) -> Result<Arc<dyn Session>, StoreError> {
    let mut last_warning: Option<Instant> = None;
    let mut denials = 0;
    loop {
        match store.connect(timeout).await {
            Ok(session) => return Ok(session),
            Err(denial @ StoreError::Denied(_)) => {
                denials += 1;
                if denials == MOST_DENIALS {
                    return Err(denial);
                }
            }
            Err(error) if last_warning.is_none_or(|at| at.elapsed() >= WARN_EVERY) => {
                tracing::warn!("cannot reach the store, and keep trying: {error}");
                last_warning = Some(Instant::now());
            }
            Err(_) => {}
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

/// Records a request, and cancels the previous one of its kind if that is still under way.
fn replace_request(slot: &mut Option<AbortHandle>, request: AbortHandle) {
    if let Some(previous) = slot.replace(request) {
        previous.abort();
    }
}
