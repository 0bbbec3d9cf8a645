//! One term as controller: the core's driver, from the seizure to the hand-back.

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster::driver::{ControllerDriver, ControllerIo};
use controller_core::{
    Answer, Controller, Envelope, Event, EventQueue, EventThread, Input, NodeInfo, Output,
    Resignation, session_info,
};
use coord_api::{Select, Session, SessionState, StoreError, Znode};
use kafka_api::Server;
use replica_fsm::BrokerId;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use wire::messages::{ApiVersionsResponse, UpdateMetadataBroker};
use znodes::Endpoint;

use crate::broker_settings::BrokerSettings;
use crate::courier::Courier;
use crate::dial::Address;
use crate::front::{self, Front};
use crate::ghosts::Ghosts;
use crate::host::ControllerHost;
use crate::roster::{self, Roster};
use crate::seat::Seat;
use crate::security::Security;
use crate::{Error, Hazard, Prepared, handback, lookout};

/// What a term's tasks share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) id: BrokerId,
    pub(crate) seat: Seat,
    pub(crate) core: EventQueue,
    /// It is brought up to date before the core sees a read, so it is never behind an order.
    pub(crate) roster: watch::Sender<Roster>,
    /// What each broker said when it last registered.
    pub(crate) vetted: watch::Sender<BTreeMap<BrokerId, BrokerSettings>>,
    pub(crate) ghosts: Ghosts,
    pub(crate) control_listener: String,
    pub(crate) advertised: BTreeMap<String, Address>,
    pub(crate) security: Security,
    pub(crate) sets_acls: bool,
    pub(crate) apis: ApiVersionsResponse,
    /// Whether a deletion was under way, which a broker may not have heard of.
    pub(crate) inherits_deletions: bool,
    rack: Option<String>,
}

/// All that is under way. Dropping it cancels the lot.
struct Work {
    shared: Arc<Shared>,
    /// A task ends with what it has found to speak against going on.
    tasks: JoinSet<Vec<Hazard>>,
    driver: ControllerDriver<Shared>,
    inherits_ghosts: bool,
    leading: watch::Sender<bool>,
}

pub(crate) async fn run(prepared: Prepared, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let Prepared { id, rack, session, survey, settings, sockets, advertised, security, leading } =
        prepared;
    let seed = getrandom::u64().map_err(|cause| Error::System(cause.to_string()))?;
    let (reused, unused): (Vec<_>, Vec<_>) =
        survey.predecessors.iter().partition(|id| survey.interviews.contains_key(id));
    let mut ghosts = Ghosts(unused.into_iter().collect());
    let inherits_ghosts = !ghosts.0.is_empty();
    ghosts.0.insert(id);

    let seat = Seat::seize(session, id, &reused).await?;
    tracing::info!("seized /controller at epoch {}", seat.epoch);
    if inherits_ghosts && survey.has_deletions {
        ghosts.repair_all(&seat).await?;
    }
    // It is bounded by the core, which has few calls under way at a time.
    let (sender, outputs) = mpsc::unbounded_channel();
    let controller =
        Controller::new(id, settings, seed).having_claimed(seat.epoch, seat.first_fence);
    let thread = EventThread::spawn(controller, move |output| drop(sender.send(output)))
        .map_err(|cause| Error::System(cause.to_string()))?;
    thread.queue().push(Input::SessionBegan(session_info(&*seat.session)));

    let first = survey.answers().next().cloned().unwrap_or_default();
    let vetted = survey.interviews.into_iter().filter_map(|(id, it)| Some((id, it.ok()?.settings)));
    let shared = Arc::new(Shared {
        id,
        seat,
        core: thread.queue().clone(),
        roster: watch::Sender::new(survey.roster),
        vetted: watch::Sender::new(vetted.collect()),
        ghosts,
        control_listener: first.settings.control_listener(),
        advertised,
        security,
        sets_acls: survey.sets_acls,
        apis: front::offer(first.apis),
        inherits_deletions: survey.has_deletions,
        rack,
    });
    let session = Arc::clone(&shared.seat.session);
    let driver = ControllerDriver::new(Arc::clone(&shared), session, shared.core.clone());
    let mut work = Work {
        shared: Arc::clone(&shared),
        tasks: JoinSet::new(),
        driver,
        inherits_ghosts,
        leading,
    };
    work.spawn(lookout::follow_unclean_setting(Arc::clone(&shared)));

    // Brokers keep a controller's address until it hangs up, so the ports close with the term.
    let mut ports = JoinSet::new();
    let server = Server::new(ControllerHost(Arc::clone(&shared)));
    let server = Arc::new(server.with_access(shared.security.access.clone()));
    let mut limits = wire::Limits::default();
    // The ports share the descriptors, and a relayed connection takes two.
    limits.max_connections /= 2 * sockets.len().max(1);
    for (listener, socket) in sockets {
        let transport = shared.advertised[&listener].transport(&shared.security.transport);
        let (socket, server) = (transport.secure(socket), Arc::clone(&server));
        let front = Front { shared: Arc::clone(&shared), server, listener, transport };
        ports.spawn(wire::relay(socket, front, limits));
    }

    let ending = work.drive(outputs, stop).await;
    work.leading.send_replace(false);
    drop(thread);
    tokio::join!(work.tasks.shutdown(), work.driver.shutdown());
    if !matches!(ending, Err(Error::Deposed(_))) {
        handback::run(&shared).await?;
    }
    ports.shutdown().await;
    ending
}

impl Work {
    async fn drive(
        &mut self,
        mut outputs: mpsc::UnboundedReceiver<Output>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let mut stop = std::pin::pin!(stop);
        let mut state = self.shared.seat.session.state();
        let panicked = || Error::System("a part of it has panicked".to_owned());
        loop {
            tokio::select! {
                biased;
                _ = state.wait_for(|state| *state == SessionState::Ended) => {
                    return Err(Error::Deposed(Resignation::SessionEnded));
                }
                () = &mut stop => return Ok(()),
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(hazards) if !hazards.is_empty() => return Err(Error::BecameUnsafe(hazards)),
                    Err(error) if error.is_panic() => return Err(panicked()),
                    _ => {}
                },
                step = self.driver.step(&mut outputs) => {
                    if let Some(event) = step.map_err(|_| panicked())? {
                        self.heed(&event)?;
                    }
                }
            }
        }
    }

    fn heed(&mut self, event: &Event) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let newcomers = match *event {
            Event::Resigned(why) => return Err(Error::Deposed(why)),
            Event::ActiveController(Some(other)) if other != shared.id => {
                return Err(Error::Deposed(Resignation::Unseated));
            }
            Event::Loaded { .. } => {
                self.leading.send_replace(true);
                let (roster, vetted) = (shared.roster.borrow(), shared.vetted.borrow());
                roster.0.keys().copied().filter(|id| !vetted.contains_key(id)).collect()
            }
            Event::BrokerCame(broker) => vec![broker],
            _ => return Ok(()),
        };
        for broker in newcomers {
            self.tasks.spawn(lookout::vet(Arc::clone(&shared), broker));
        }
        if self.inherits_ghosts {
            let roster = shared.roster.borrow().clone();
            self.spawn(async move { shared.ghosts.move_replicas(&shared.core, &roster).await });
        }
        Ok(())
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(async {
            task.await;
            Vec::new()
        });
    }
}

impl Shared {
    /// The registered `nodes` and this one, as UpdateMetadata lists them.
    pub(crate) fn live_brokers(&self, nodes: &[NodeInfo]) -> Vec<UpdateMetadataBroker> {
        let roster = self.roster.borrow();
        // Brokers create no topic unless all of them have a rack, or none has.
        let theirs = roster.racks().find_map(|(_, rack)| rack);
        let rack = theirs.map(|theirs| self.rack.as_deref().unwrap_or(theirs).to_owned());
        let others =
            nodes.iter().filter(|it| it.id != self.id).filter_map(|it| roster.entry(it.id));
        others.chain([roster::entry(self.id, self.advertised.clone(), rack)]).collect()
    }
}

impl ControllerIo for Shared {
    type Channel = Courier;

    async fn send(
        &self,
        channel: &mut Courier,
        to: BrokerId,
        _: Endpoint,
        envelope: &Envelope,
    ) -> Answer {
        channel.deliver(self, to, envelope).await.unwrap_or_else(Answer::Unreachable)
    }

    /// The core never sees a new topic with a ghost, and so never starts one.
    async fn read(
        &self,
        session: &dyn Session,
        selects: &[Select],
    ) -> Result<Vec<Znode>, StoreError> {
        let mut znodes = session.read(selects).await?;
        let screened = self.ghosts.screen(&self.seat, &mut znodes).await;
        screened.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        self.roster.send_modify(|roster| roster.absorb(selects, &znodes));
        Ok(znodes)
    }
}
