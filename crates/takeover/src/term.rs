//! One term as controller, from seizing `/controller` to handing it back.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use cluster::driver::{ControllerDriver, ControllerIo};
use controller_core::{
    Answer, Controller, Envelope, Event, EventQueue, EventThread, Input, NodeInfo, Output,
    Resignation, session_info,
};
use coord_api::{Select, Session, SessionState, StoreError, Znode};
use futures_util::FutureExt;
use kafka_api::Server;
use replica_fsm::BrokerId;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use wire::messages::{ApiVersionsResponse, UpdateMetadataBroker};
use znodes::Endpoint;

use crate::broker_settings::BrokerSettings;
use crate::channel::BrokerChannel;
use crate::claim::ControllerClaim;
use crate::dial::Address;
use crate::host::ControllerHost;
use crate::registrations::{self, Registrations};
use crate::relay::{self, PortRelay};
use crate::security::Security;
use crate::takeover_ids::TakeoverIds;
use crate::throttle::Throttles;
use crate::view::View;
use crate::{Blocker, Error, Prepared, handback, recheck};

/// What a term's tasks share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) id: BrokerId,
    pub(crate) claim: ControllerClaim,
    pub(crate) core: EventQueue,
    /// Updated before the core sees a read, so it knows every broker that an order can name.
    pub(crate) registrations: watch::Sender<Registrations>,
    /// What each broker said when it last registered.
    pub(crate) broker_settings: watch::Sender<BTreeMap<BrokerId, BrokerSettings>>,
    pub(crate) takeover_ids: TakeoverIds,
    pub(crate) throttles: Throttles,
    pub(crate) view: View,
    pub(crate) control_listener: String,
    pub(crate) advertised: BTreeMap<String, Address>,
    pub(crate) security: Security,
    pub(crate) apis: ApiVersionsResponse,
    /// Whether a deletion was under way, which a broker may not have heard of.
    pub(crate) inherits_deletions: bool,
    /// Whether earlier takeovers may have left their ids in assignments.
    inherits_ids: bool,
    leading: watch::Sender<bool>,
    rack: Option<String>,
}

/// Each task returns the reasons that it has found to hand control back, if any.
type Tasks = JoinSet<Vec<Blocker>>;

pub(crate) async fn run(prepared: Prepared, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let Prepared {
        id,
        rack,
        session,
        facts,
        mut settings,
        sockets,
        advertised,
        security,
        leading,
        observer,
    } = prepared;
    let seed = getrandom::u64().map_err(|cause| Error::System(cause.to_string()))?;
    let (reused, unused): (Vec<_>, Vec<_>) =
        facts.predecessors.iter().partition(|id| facts.brokers.contains_key(id));
    let mut takeover_ids = TakeoverIds(unused.into_iter().collect());
    let inherits_ids = !takeover_ids.0.is_empty();
    takeover_ids.0.insert(id);

    let claim = ControllerClaim::seize(session, id, &reused).await?;
    tracing::info!("seized /controller at epoch {}", claim.epoch);
    settings.non_brokers.clone_from(&takeover_ids.0);
    // A plan that was handed back goes on at once, and must not do so at full speed.
    let throttles = Throttles::default();
    throttles.reconcile(&claim).await?;
    // It is bounded by the core, which has few calls under way at a time.
    let (sender, outputs) = mpsc::unbounded_channel();
    let controller =
        Controller::new(id, settings, seed).having_claimed(claim.epoch, claim.first_fence);
    let thread = EventThread::spawn(controller, move |output| drop(sender.send(output)))
        .map_err(|cause| Error::System(cause.to_string()))?;
    thread.queue().push(Input::SessionBegan(session_info(&*claim.session)));

    let first = facts.answers().next().cloned().unwrap_or_default();
    let broker_settings =
        facts.brokers.into_iter().filter_map(|(id, it)| Some((id, it.ok()?.settings)));
    let shared = Arc::new(Shared {
        id,
        claim,
        core: thread.queue().clone(),
        registrations: watch::Sender::new(facts.registrations),
        broker_settings: watch::Sender::new(broker_settings.collect()),
        takeover_ids,
        throttles,
        view: View::default(),
        control_listener: first.settings.control_listener(),
        advertised,
        security,
        apis: relay::offer(first.apis),
        inherits_deletions: facts.has_deletions,
        inherits_ids,
        leading,
        rack,
    });
    observer.attach(&shared);
    let session = Arc::clone(&shared.claim.session);
    let mut driver = ControllerDriver::new(Arc::clone(&shared), session, shared.core.clone());
    let mut tasks = Tasks::new();
    spawn(&mut tasks, recheck::follow_defaults(Arc::clone(&shared)));
    let term = Arc::clone(&shared);
    spawn(&mut tasks, async move { term.throttles.follow_plan(&term.claim).await });
    // Brokers keep a controller's address until it hangs up, so the ports close with the term.
    let mut ports = serve(&shared, sockets);

    let ending = drive(&shared, &mut driver, &mut tasks, outputs, stop).await;
    shared.leading.send_replace(false);
    drop(thread);
    tokio::join!(tasks.shutdown(), driver.shutdown());
    if !matches!(ending, Err(Error::Deposed(_))) {
        handback::run(&shared).await?;
    }
    ports.shutdown().await;
    ending
}

fn serve(shared: &Arc<Shared>, sockets: BTreeMap<String, TcpListener>) -> JoinSet<Infallible> {
    let mut ports = JoinSet::new();
    let mut limits = wire::Limits::default();
    // The ports share the descriptors, and a relayed connection takes two.
    limits.max_connections /= 2 * sockets.len().max(1);
    for (listener, socket) in sockets {
        let transport = shared.advertised[&listener].transport(&shared.security.transport);
        let socket = transport.secure(socket);
        let host = ControllerHost { shared: Arc::clone(shared), listener: listener.clone() };
        let server = Server::new(host).with_access(shared.security.access.clone());
        let relay = PortRelay { shared: Arc::clone(shared), server, listener, transport };
        ports.spawn(wire::relay(socket, relay, limits));
    }
    ports
}

/// Runs the term until `stop`, or until it cannot go on.
async fn drive(
    shared: &Arc<Shared>,
    driver: &mut ControllerDriver<Shared>,
    tasks: &mut Tasks,
    mut outputs: mpsc::UnboundedReceiver<Output>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut stop = std::pin::pin!(stop);
    let mut session = shared.claim.session.state();
    let panicked = || Error::System("a part of it has panicked".to_owned());
    loop {
        tokio::select! {
            biased;
            _ = session.wait_for(|state| *state == SessionState::Ended) => {
                return Err(Error::Deposed(Resignation::SessionEnded));
            }
            () = &mut stop => return Ok(()),
            Some(ended) = tasks.join_next() => match ended {
                Ok(blockers) if !blockers.is_empty() => return Err(Error::BecameUnsafe(blockers)),
                Err(error) if error.is_panic() => return Err(panicked()),
                _ => {}
            },
            stepped = driver.step(&mut outputs) => {
                if let Some(event) = stepped.map_err(|_| panicked())? {
                    handle_event(Arc::clone(shared), tasks, &event)?;
                }
            }
        }
    }
}

fn handle_event(shared: Arc<Shared>, tasks: &mut Tasks, event: &Event) -> Result<(), Error> {
    let newcomers = match *event {
        Event::Resigned(why) => return Err(Error::Deposed(why)),
        Event::ActiveController(Some(other)) if other != shared.id => {
            return Err(Error::Deposed(Resignation::Unseated));
        }
        Event::Loaded { .. } => {
            shared.leading.send_replace(true);
            let (live, checked) = (shared.registrations.borrow(), shared.broker_settings.borrow());
            live.0.keys().copied().filter(|id| !checked.contains_key(id)).collect()
        }
        Event::BrokerCame(broker) => vec![broker],
        _ => return Ok(()),
    };
    for broker in newcomers {
        tasks.spawn(recheck::check_new_broker(Arc::clone(&shared), broker));
    }
    if shared.inherits_ids {
        let live = shared.registrations.borrow().clone();
        spawn(tasks, async move { shared.takeover_ids.move_replicas(&shared.core, &live).await });
    }
    Ok(())
}

fn spawn(tasks: &mut Tasks, task: impl Future<Output = ()> + Send + 'static) {
    tasks.spawn(task.map(|()| Vec::new()));
}

impl Shared {
    /// The registered `nodes` and this one, as UpdateMetadata lists them.
    pub(crate) fn live_brokers(&self, nodes: &[NodeInfo]) -> Vec<UpdateMetadataBroker> {
        let registrations = self.registrations.borrow();
        // Brokers create no topic unless all of them have a rack, or none has.
        let theirs = registrations.racks().find_map(|(_, rack)| rack);
        let rack = theirs.map(|theirs| self.rack.as_deref().unwrap_or(theirs).to_owned());
        let others =
            nodes.iter().filter(|it| it.id != self.id).filter_map(|it| registrations.entry(it.id));
        others.chain([registrations::entry(self.id, self.advertised.clone(), rack)]).collect()
    }
}

impl ControllerIo for Shared {
    type Channel = BrokerChannel;

    async fn send(
        &self,
        channel: &mut BrokerChannel,
        to: BrokerId,
        _: Endpoint,
        envelope: &Envelope,
    ) -> Answer {
        channel.deliver(self, to, envelope).await.unwrap_or_else(Answer::Unreachable)
    }

    /// Repairs new topics first, so the core never starts one with a replica on a takeover's id.
    async fn read(
        &self,
        session: &dyn Session,
        selects: &[Select],
    ) -> Result<Vec<Znode>, StoreError> {
        let mut znodes = session.read(selects).await?;
        let repaired = self.takeover_ids.repair_read(&self.claim, &mut znodes).await;
        repaired.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        self.registrations.send_modify(|registrations| registrations.apply_read(selects, &znodes));
        Ok(znodes)
    }
}
