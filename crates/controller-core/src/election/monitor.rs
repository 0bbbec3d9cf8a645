//! A candidate's watch over the controller. It removes `/controller` without waiting for the session
//! in two cases:
//!
//! - Its connection to the controller breaks, and a new one is refused. That is most likely a crash, so
//!   the registration goes too.
//! - The store holds enough [suspicions](controller_proto::suspicions) that the controller hangs.

use controller_proto::suspicions::unfit_to_control;
use controller_proto::{Event, Output, SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{Notice, Op, Znode};
use replica_fsm::{Backoff, BrokerId, Moment};
use znodes::{Folder, Key, Registration, parse_controller_epoch};

use super::candidate::Incumbent;
use super::suspect::Suspect;
use crate::outbox::Outbox;
use crate::settings::Settings;

/// Lasts for one [`Incumbent`]. It reads the store once for the address, and again at each alarm.
#[derive(Clone, Debug)]
pub(crate) struct ControllerMonitor {
    id: BrokerId,
    pub(crate) incumbent: Incumbent,
    began: Moment,
    session: SessionInfo,
    port: Port,
    /// The watch of the suspicions, unless hang detection is off.
    watch: Option<Ticket>,
    read: Option<Ticket>,
    read_at: Option<Moment>,
    deposing: Option<Ticket>,
    backoff: Backoff,
    pub(crate) out: Outbox,
}

/// The connection to the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Port {
    /// Crash detection is off.
    Ignored,
    /// Its address has yet to be read.
    Unknown,
    Monitored(Ticket),
    Refused(Ticket),
}

impl ControllerMonitor {
    pub(crate) fn new(
        now: Moment,
        id: BrokerId,
        incumbent: Incumbent,
        settings: &Settings,
        session: SessionInfo,
        mut out: Outbox,
    ) -> Self {
        let watch = StoreCall::Watch(Folder::Suspicions.children());
        Self {
            id,
            incumbent,
            began: now,
            session,
            port: if settings.detect_crashes { Port::Unknown } else { Port::Ignored },
            watch: settings.detect_hangs.then(|| out.store(watch)),
            read: None,
            read_at: Some(now),
            deposing: None,
            backoff: Backoff::default(),
            out,
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.read_at.filter(|_| self.read.is_none() && self.deposing.is_none())
    }

    pub(crate) fn advance(&mut self, now: Moment) {
        if self.deadline().is_some_and(|due| due <= now) {
            let mut selects: Vec<_> = self.keys().iter().map(Key::select).collect();
            if self.watch.is_some() {
                let own = Key::Session(self.id, self.session.id);
                selects.extend([own.select(), Folder::Suspicions.children()]);
            }
            (self.read, self.read_at) = (Some(self.out.store(StoreCall::Read(selects))), None);
        }
    }

    pub(crate) fn handle_vanished(&mut self, now: Moment, ticket: Ticket) {
        if self.port == Port::Monitored(ticket) {
            (self.port, self.read_at) = (Port::Refused(ticket), Some(now));
        }
    }

    pub(crate) fn handle_store_answer(&mut self, now: Moment, ticket: Ticket, answer: StoreAnswer) {
        match answer {
            StoreAnswer::Notice(notice) if self.may_matter(&notice) => self.read_at = Some(now),
            StoreAnswer::Read(result) if self.read == Some(ticket) => {
                self.read = None;
                match result {
                    Ok(znodes) => self.handle_read(now, &znodes),
                    Err(_) => self.read_at = Some(self.backoff.retry_at(now)),
                }
            }
            StoreAnswer::Commit(result) if self.deposing == Some(ticket) => {
                self.deposing = None;
                self.read_at = result.is_err().then(|| self.backoff.retry_at(now));
            }
            // An eviction is tried once: `/controller` is watched, and the session still runs out.
            _ => {}
        }
    }

    pub(crate) fn end(self, outputs: &mut Vec<Output>) {
        if let Port::Monitored(ticket) | Port::Refused(ticket) = self.port {
            outputs.push(Output::Unwatch(ticket));
        }
        outputs.extend(self.watch.map(Output::Unwatch));
    }

    fn keys(&self) -> [Key; 3] {
        let Incumbent { id, session, .. } = self.incumbent;
        [Key::ControllerEpoch, Key::Session(id, session), Key::Broker(id)]
    }

    /// In a large cluster most suspicions concern neither node, and need no read by every candidate.
    fn may_matter(&self, notice: &Notice) -> bool {
        let Notice::Changed(paths) = notice else { return true };
        let ids = [self.incumbent.id, self.id];
        let mut keys = paths.iter().filter_map(Key::parse);
        keys.any(|key| matches!(key, Key::Suspicion(suspect, _) if ids.contains(&suspect)))
    }

    fn handle_read(&mut self, now: Moment, znodes: &[Znode]) {
        let Incumbent { id, session, epoch } = self.incumbent;
        let found = self.keys().map(|key| key.find(znodes));
        let [Some(epoch_znode), Some(in_session), registration] = found else { return };
        if parse_controller_epoch(&epoch_znode.data) != Ok(epoch) {
            return;
        }
        let mut ops = vec![
            Op::check(epoch_znode.path.clone(), epoch_znode.stat.version),
            Op::DeleteTree { path: Key::Controller.path() },
        ];
        match self.port {
            Port::Unknown => match registration.and_then(|it| Registration::parse(&it.data).ok()) {
                Some(it) => self.port = Port::Monitored(self.out.monitor(it.endpoint)),
                // It was elected between two registrations.
                None => self.read_at = Some(self.backoff.retry_at(now)),
            },
            Port::Refused(ticket) => {
                self.port = Port::Monitored(ticket);
                let suspect = Suspect { id, session, version: in_session.stat.version };
                if !suspect.is_spared(now.since(self.began), self.session.timeout) {
                    ops.extend(suspect.eviction());
                    self.out.store(StoreCall::Commit(ops));
                    return self.out.event(Event::Suspected(id));
                }
            }
            Port::Ignored | Port::Monitored(_) => {}
        }
        if let Some(hang) = unfit_to_control(znodes, id, session)
            && unfit_to_control(znodes, self.id, self.session.id).is_none()
        {
            self.deposing = Some(self.out.store(StoreCall::Commit(ops)));
            if !self.backoff.is_failing() {
                self.out.event(Event::Deposing(id, hang));
            }
        }
    }
}
