//! A process's store session: opening it, renewing it, and giving it up by the local clock.

use std::time::Duration;

use controller_core::{Input, SessionInfo};
use coord_api::SessionId;
use replica_fsm::{BrokerId, Moment};

use super::host::{Host, Mail};
use super::network::Party;
use super::store::StoreMail;
use super::{Happening, World};
use crate::coverage::Path;

const UNIX_MILLIS: u64 = 1_700_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Session {
    pub(super) id: SessionId,
    /// By the process's own clock.
    pub(super) lease: Moment,
    /// What the controller was last told.
    is_low: bool,
}

impl World {
    /// The store ends the node's sessions early. The node learns of it at its next renewal.
    pub(super) fn expire(&mut self, id: BrokerId) {
        let owned = self.store.sessions.iter().filter(|(_, (owner, _))| *owner == id);
        for session in owned.map(|(&session, _)| session).collect::<Vec<_>>() {
            self.history.cut_short.insert(session);
            self.end_session(session);
        }
    }

    pub(super) fn keep_session(&mut self, id: BrokerId, mail: &Mail) {
        let (now, timeout) = (self.now, self.setup.session_timeout);
        let info = self.session_info(SessionId(0));
        let Some(process) = self.process(id) else { return };
        let (address, clock) = (process.address, process.clock(now));
        match (mail, &mut process.session) {
            (&Mail::Connected(session, sent), None) => {
                process.session =
                    Some(Session { id: session, lease: sent + timeout, is_low: false });
                process.node.session_began(clock, SessionInfo { id: session, ..info });
            }
            (&Mail::Renewed(id, Some(sent)), Some(session))
                if session.id == id && session.lease > clock =>
            {
                session.lease = session.lease.max(sent + timeout);
            }
            (&Mail::Renewed(ended, None), Some(session)) if session.id == ended => {
                process.node.session_ended();
                self.lose_session(id);
            }
            (Mail::KeepSession, session) => {
                let request = session.map_or(StoreMail::Connect(address, clock), |it| {
                    StoreMail::Renew(address, it.id, clock)
                });
                self.transmit(address.party(), Party::Store, Happening::Store(request), None);
                self.after(timeout / 4, address.mail(Mail::KeepSession));
            }
            _ => {}
        }
        self.report_lease(id, info.low_lease());
    }

    /// It looks four times in each timeout, and so finds a lease low before an outage has ended another.
    fn report_lease(&mut self, id: BrokerId, low_lease: Duration) {
        let now = self.now;
        let Some(process) = self.process(id) else { return };
        let clock = process.clock(now);
        let Some(session) = &mut process.session else { return };
        let left = session.lease.since(clock);
        let is_low = left <= low_lease;
        if std::mem::replace(&mut session.is_low, is_low) != is_low {
            self.control(id, if is_low { Input::LeaseLow(left) } else { Input::LeaseRenewed });
        }
    }

    /// The session has run out by the process's own clock.
    pub(super) fn lapse_session(&mut self, id: BrokerId) {
        let now = self.now;
        let Some(process) = self.process(id) else { return };
        process.node.session_lapsed(process.clock(now));
        self.coverage.reach(Path::LeaseRanOut);
        self.lose_session(id);
    }

    fn lose_session(&mut self, id: BrokerId) {
        let now = self.now;
        let Some(process) = self.process(id) else { return };
        let (address, clock) = (process.address, process.clock(now));
        process.session = None;
        process.monitors.clear();
        // The real driver opens no session until its event thread has worked its queue off.
        process.node.note_controller_step(None);
        for input in process.stuck.take().into_iter().flatten() {
            self.control(id, input);
        }
        self.store.watches.retain(|caller, _| caller.address.id != id);
        self.say(format_args!("node {id} has lost its session"));
        self.control(id, Input::SessionEnded);
        let connect = Happening::Store(StoreMail::Connect(address, clock));
        self.transmit(address.party(), Party::Store, connect, None);
    }

    pub(super) fn registered(&mut self, id: BrokerId) {
        if let Some(Host { disk, process: Some(process), .. }) = self.hosts.get_mut(&id) {
            disk.may_have_lost = false;
            disk.cluster.clone_from(&process.node.metadata().cluster_id);
        }
    }

    pub(super) fn stand(&mut self, id: BrokerId, session: Session) {
        self.control(id, Input::SessionBegan(self.session_info(session.id)));
    }

    fn session_info(&self, id: SessionId) -> SessionInfo {
        let (timeout, limits) = (self.setup.session_timeout, self.store.tree.limits());
        let at_start = SessionInfo { id, timeout, limits, unix_millis: UNIX_MILLIS };
        SessionInfo {
            unix_millis: at_start.unix_millis_after(self.now.since(Moment::START)),
            ..at_start
        }
    }
}
