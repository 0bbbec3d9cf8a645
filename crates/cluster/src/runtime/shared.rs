//! The state that a node's driver, its port and its service share.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use controller_core::{EventQueue, Gauges, SessionInfo, Ticket};
use coord_api::{BootInstant, Revision};
use dashmap::DashMap;
use node_core::{LeaderStatus, Output, Probe, Share, Stamps, Turn};
use replica_fsm::Moment;
use tokio::sync::{Notify, broadcast, mpsc, watch};

use super::gauges::{SHARE, STORE};
use super::{LeadershipWatch, Platform, StampFile};
use crate::{
    BrokerId, Endpoint, Error, Event, LeaderEpoch, Metadata, Records, Settings, Transport,
};

const EVENTS_KEPT: usize = 4096;

pub(crate) struct Shared {
    pub(crate) id: BrokerId,
    pub(crate) endpoint: Endpoint,
    pub(crate) transport: Transport,
    pub(crate) runtime: tokio::runtime::Handle,
    pub(crate) holds_no_records: bool,
    pub(crate) controlled_shutdown: bool,
    pub(crate) stall_timeout: Option<Duration>,
    pub(crate) stop: Notify,
    /// Why it is to stop, if nobody has asked it to.
    misuse: OnceLock<Error>,
    pub(crate) stamp_file: Option<StampFile>,
    pub(crate) exclusive_released: Notify,
    /// Wakes the clock when the core's deadline has moved.
    pub(super) rescheduled: Notify,
    pub(crate) broadcasts: Broadcasts,
    core: Mutex<node_core::Node>,
    /// Locked only under `core`.
    gauges: Mutex<(Gauges<Share>, Gauges<Metadata>)>,
    senders: OutputSenders,
    leaderships: DashMap<Turn, Arc<LeadershipWatch>>,
    platform: Platform,
    /// Nanoseconds from boot until which the store keeps the session.
    lease: AtomicU64,
    /// What the store granted last, or else the setting.
    session_timeout: Mutex<Duration>,
    span: tracing::Span,
}

/// Where the node's outputs go.
pub(super) struct OutputSenders {
    pub(super) controller: EventQueue,
    pub(super) driver: mpsc::UnboundedSender<Output>,
    pub(super) stamp_file: mpsc::UnboundedSender<(Ticket, Stamps)>,
    pub(super) probes: mpsc::UnboundedSender<(Ticket, Endpoint, Probe)>,
}

/// The node's status and the controller's events, for any number of subscribers.
#[derive(Clone)]
pub(crate) struct Broadcasts {
    pub(crate) status: watch::Sender<Status>,
    pub(crate) events: broadcast::Sender<Event>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    pub(crate) joined: bool,
    pub(crate) ready: bool,
    pub(crate) has_changes: bool,
    /// How the controlled shutdown went, once it is over.
    pub(crate) handed_over: Option<bool>,
    pub(crate) metadata_version: u64,
    pub(crate) active_controller: Option<BrokerId>,
    pub(crate) stopped: Option<Error>,
}

impl Status {
    /// The fields that follow the core.
    fn of_core(&self) -> (bool, bool, Option<bool>, u64) {
        (self.ready, self.has_changes, self.handed_over, self.metadata_version)
    }
}

impl Broadcasts {
    pub(super) fn new() -> Self {
        Self { status: watch::Sender::default(), events: broadcast::Sender::new(EVENTS_KEPT) }
    }

    pub(super) fn publish(&self, event: Event) {
        if let Event::ActiveController(active) = event {
            self.status.send_modify(|status| status.active_controller = active);
        }
        let _ = self.events.send(event);
    }
}

impl Shared {
    pub(super) fn new(
        config: node_core::Config,
        random: u128,
        settings: &Settings,
        platform: Platform,
        transport: Transport,
        broadcasts: Broadcasts,
        senders: OutputSenders,
    ) -> Self {
        Self {
            id: config.id,
            endpoint: config.registration.endpoint.clone(),
            transport,
            runtime: tokio::runtime::Handle::current(),
            holds_no_records: config.records == Records::None,
            controlled_shutdown: settings.controlled_shutdown,
            stall_timeout: config.hang_timeouts.map(|timeouts| timeouts.stall),
            stop: Notify::new(),
            misuse: OnceLock::new(),
            stamp_file: None,
            exclusive_released: Notify::new(),
            rescheduled: Notify::new(),
            broadcasts,
            gauges: Mutex::new((Gauges::new(config.id, &SHARE), Gauges::new(config.id, &STORE))),
            core: Mutex::new(node_core::Node::new(config, random)),
            senders,
            leaderships: DashMap::new(),
            platform,
            lease: AtomicU64::new(0),
            session_timeout: Mutex::new(settings.session_timeout),
            span: tracing::Span::current(),
        }
    }

    /// Stops a node whose service does what only one with records may. Its roles end at once.
    pub(crate) fn refuse_to_replicate(&self) {
        if self.misuse.set(Error::RecordsUndeclared).is_ok() {
            self.span.in_scope(|| tracing::error!("{}", Error::RecordsUndeclared));
        }
        self.stop.notify_one();
        self.with_core(|core, _| core.session_ended());
    }

    pub(super) fn why_stopped(&self) -> Error {
        self.misuse.get().cloned().unwrap_or(Error::Stopped)
    }

    /// Runs `act` on the node's core, and passes on all that follows from it. A leadership that
    /// the core ends is seen to be over before the lock is released.
    pub(crate) fn with_core<T>(&self, act: impl FnOnce(&mut node_core::Node, Moment) -> T) -> T {
        let mut core = self.core.lock().unwrap_or_else(PoisonError::into_inner);
        let (deadline, version) = (core.deadline(), core.metadata().version);
        let result = act(&mut core, self.platform.now());
        if core.deadline() != deadline {
            self.rescheduled.notify_one();
        }
        if core.metadata().version != version {
            let (share, store) = &mut *self.gauges.lock().unwrap_or_else(PoisonError::into_inner);
            share.show(&core.share());
            store.show(core.metadata());
        }
        self.broadcasts.status.send_if_modified(|status| {
            let before = status.of_core();
            // Under the status's lock, so that nobody who is woken by an output reads the old status.
            for output in core.drain_outputs() {
                self.route_output(output, status);
            }
            status.ready = core.is_ready();
            status.has_changes = core.has_changes();
            status.metadata_version = core.metadata().version;
            before != status.of_core()
        });
        result
    }

    /// A cheaper [`with_core`](Self::with_core), for the calls made with every read and write, which
    /// need no clock and change nothing but a leadership's status.
    pub(crate) fn with_leadership<T>(&self, act: impl FnOnce(&mut node_core::Node) -> T) -> T {
        let mut core = self.core.lock().unwrap_or_else(PoisonError::into_inner);
        let result = act(&mut core);
        for output in core.drain_outputs() {
            match output {
                Output::Leadership(turn, latest) => self.update_leadership(&turn, latest),
                other => self.broadcasts.status.send_modify(|it| self.route_output(other, it)),
            }
        }
        result
    }

    fn route_output(&self, output: Output, status: &mut Status) {
        match output {
            Output::Leadership(turn, latest) => self.update_leadership(&turn, latest),
            Output::HandedOver => status.handed_over = Some(true),
            Output::GaveUp => status.handed_over = Some(false),
            Output::Warning(text) => self.span.in_scope(|| tracing::warn!("{text}")),
            Output::SaveStamps { ticket, stamps } => {
                drop(self.senders.stamp_file.send((ticket, stamps)));
            }
            Output::Probe { ticket, to, probe } => {
                drop(self.senders.probes.send((ticket, to, probe)));
            }
            other => drop(self.senders.driver.send(other)),
        }
    }

    fn update_leadership(&self, turn: &Turn, latest: Option<LeaderStatus>) {
        if let Some(latest) = latest {
            if let Some(watch) = self.leaderships.get(turn) {
                watch.update(latest);
            }
        } else if let Some((_, watch)) = self.leaderships.remove(turn) {
            watch.end();
        }
    }

    pub(crate) fn register_leadership(
        &self,
        turn: Turn,
        leader_epoch: LeaderEpoch,
    ) -> Arc<LeadershipWatch> {
        let watch = Arc::new(LeadershipWatch::new(leader_epoch));
        self.leaderships.insert(turn, Arc::clone(&watch));
        watch
    }

    pub(super) fn queue(&self) -> &EventQueue {
        &self.senders.controller
    }

    pub(crate) fn session_timeout(&self) -> Duration {
        *self.session_timeout.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn metadata(&self) -> Arc<Metadata> {
        Arc::clone(self.core.lock().unwrap_or_else(PoisonError::into_inner).metadata())
    }

    /// How long the store is sure to keep the session. A paused process or a suspended machine
    /// finds zero on waking, before any task has noticed.
    pub(crate) fn lease_left(&self) -> Duration {
        Duration::from_nanos(self.lease.load(Ordering::SeqCst))
            .saturating_sub(self.platform.lease_clock().since_boot())
    }

    /// If the lease has run out, has the core end what depends on it before this returns.
    pub(crate) fn check_lease(&self) {
        self.with_core(|core, now| {
            if self.lease_left().is_zero() {
                core.session_lapsed(now);
            }
        });
    }

    pub(super) fn begin_session(
        &self,
        session: SessionInfo,
        until: BootInstant,
        last_rollback: Option<Revision>,
    ) {
        *self.session_timeout.lock().unwrap_or_else(PoisonError::into_inner) = session.timeout;
        self.with_core(|core, now| {
            self.set_lease(until);
            if let Some(resumed_at) = last_rollback {
                core.store_went_back(resumed_at);
            }
            core.session_began(now, session);
        });
    }

    /// A lease that has run out stays so, as the core may have acted on that.
    pub(super) fn extend_lease(&self, until: BootInstant) {
        self.with_core(|_, _| {
            if !self.lease_left().is_zero() {
                self.set_lease(until);
            }
        });
    }

    fn set_lease(&self, until: BootInstant) {
        let nanos = until.since_boot().as_nanos();
        self.lease.store(u64::try_from(nanos).unwrap_or(u64::MAX), Ordering::SeqCst);
    }

    pub(crate) async fn exclusive_work_ended(&self) {
        loop {
            let exclusive_released = self.exclusive_released.notified();
            if !self.with_core(|core, _| core.holds_exclusive_work()) {
                return;
            }
            exclusive_released.await;
        }
    }

    /// Ends the node's roles, and stops writing its stamp file so that a restarted node can use the
    /// data.
    pub(crate) fn halt(&self) {
        self.platform.halt();
        self.with_core(|core, _| core.session_ended());
        if let Some(file) = &self.stamp_file {
            file.close();
        }
    }

    pub(super) fn mark_stopped(&self, why: Error) {
        self.halt();
        self.broadcasts.status.send_modify(|status| {
            status.active_controller = None;
            status.stopped = Some(why);
        });
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} at {}", self.id, self.endpoint)
    }
}
