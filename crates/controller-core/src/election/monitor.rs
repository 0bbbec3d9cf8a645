//! A candidate keeps a connection to the controller. If that breaks and a new one is refused, the
//! controller has most likely crashed, and `/controller` is removed without waiting for its session.

use std::time::Duration;

use controller_proto::{Event, Output, StoreAnswer, StoreCall, Ticket};
use coord_api::{Op, Znode};
use replica_fsm::{Backoff, Moment};
use znodes::{Key, Registration, parse_controller_epoch};

use super::candidate::Incumbent;
use super::suspect::Suspect;
use crate::outbox::Outbox;

/// Lasts for one [`Incumbent`]. It reads the store once for the address, and again at each alarm.
#[derive(Clone, Debug)]
pub(crate) struct ControllerMonitor {
    pub(crate) incumbent: Incumbent,
    began: Moment,
    session_timeout: Duration,
    monitor: Option<Ticket>,
    read: Option<Ticket>,
    read_at: Option<Moment>,
    backoff: Backoff,
    pub(crate) out: Outbox,
}

impl ControllerMonitor {
    pub(crate) fn new(
        now: Moment,
        incumbent: Incumbent,
        session_timeout: Duration,
        out: Outbox,
    ) -> Self {
        Self {
            incumbent,
            began: now,
            session_timeout,
            monitor: None,
            read: None,
            read_at: Some(now),
            backoff: Backoff::default(),
            out,
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.read_at
    }

    pub(crate) fn advance(&mut self, now: Moment) {
        if self.read_at.take_if(|at| *at <= now).is_some() {
            let read = StoreCall::Read(self.keys().iter().map(Key::select).collect());
            self.read = Some(self.out.store(read));
        }
    }

    pub(crate) fn handle_vanished(&mut self, now: Moment, ticket: Ticket) {
        if self.monitor == Some(ticket) && self.read.is_none() {
            self.read_at = Some(now);
        }
    }

    /// A commit's outcome is of no interest: `/controller` is watched, and the session still runs out.
    pub(crate) fn handle_store_answer(&mut self, now: Moment, ticket: Ticket, answer: StoreAnswer) {
        match (self.read.take_if(|awaited| *awaited == ticket), answer) {
            (Some(_), StoreAnswer::Read(Ok(znodes))) => self.handle_read(now, &znodes),
            (Some(_), _) => self.read_at = Some(self.backoff.retry_at(now)),
            (None, _) => {}
        }
    }

    pub(crate) fn end(self, outputs: &mut Vec<Output>) {
        if let Some(ticket) = self.monitor {
            outputs.push(Output::Unwatch(ticket));
        }
    }

    fn keys(&self) -> [Key; 3] {
        let Incumbent { id, session, .. } = self.incumbent;
        [Key::ControllerEpoch, Key::Session(id, session), Key::Broker(id)]
    }

    fn handle_read(&mut self, now: Moment, znodes: &[Znode]) {
        let Incumbent { id, session, epoch } = self.incumbent;
        let found = self.keys().map(|key| znodes.iter().find(|znode| znode.path == key.path()));
        let [Some(epoch_znode), Some(in_session), registration] = found else { return };
        if parse_controller_epoch(&epoch_znode.data) != Ok(epoch) {
            return;
        }
        let suspect = Suspect { id, session, version: in_session.stat.version };
        if self.monitor.is_none() {
            match registration.and_then(|znode| Registration::parse(&znode.data).ok()) {
                Some(registration) => self.monitor = Some(self.out.monitor(registration.endpoint)),
                // It was elected between two registrations.
                None => self.read_at = Some(self.backoff.retry_at(now)),
            }
        } else if !suspect.is_spared(now.since(self.began), self.session_timeout) {
            let no_election_since = Op::check(epoch_znode.path.clone(), epoch_znode.stat.version);
            let depose = Op::DeleteTree { path: Key::Controller.path() };
            let ops = [no_election_since, depose].into_iter().chain(suspect.eviction());
            self.out.store(StoreCall::Commit(ops.collect()));
            self.out.event(Event::Suspected(id));
        }
    }
}
