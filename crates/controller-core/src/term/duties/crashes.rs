//! Brokers that seem to have crashed, and registrations that have ended ahead of their sessions.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{SessionId, Stat, Znode};
use replica_fsm::{BrokerEpoch, BrokerId, Member, Moment};
use znodes::{Endpoint, Key};

use crate::suspect::Suspect;
use crate::term::Term;
use crate::term::plan::Plan;
use crate::{Event, Output, Ticket};

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Crashes {
    sessions: BTreeMap<(BrokerId, SessionId), Stat>,
    /// Registrations that are gone, though their sessions are not.
    pub(super) lingering: Vec<Member>,
    /// Whether a node or a session has changed since that list was made.
    pub(super) is_outdated: bool,
    /// Each with the time at which it began.
    monitors: BTreeMap<BrokerId, (Ticket, Moment)>,
    vanished: BTreeSet<BrokerId>,
}

/// A session's znode is written in one transaction with its latest registration.
fn registration(id: BrokerId, session: &Stat) -> Member {
    Member { id, epoch: BrokerEpoch(session.modified.0) }
}

impl Crashes {
    pub(in crate::term) fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.sessions.keys().map(|&(id, session)| Key::Session(id, session))
    }

    pub(in crate::term) fn monitors(&self) -> impl Iterator<Item = Ticket> + '_ {
        self.monitors.values().map(|&(ticket, _)| ticket)
    }

    pub(super) fn lingers(&self, id: BrokerId) -> bool {
        self.lingering.iter().any(|member| member.id == id)
    }
}

impl Term {
    pub(in crate::term) fn absorb_session(
        &mut self,
        id: BrokerId,
        session: SessionId,
        znode: Option<&Znode>,
    ) {
        let crashes = &mut self.duties.crashes;
        let stat = znode.map(|znode| znode.stat).filter(|stat| stat.owner == Some(session));
        let known = match stat {
            Some(stat) => crashes.sessions.insert((id, session), stat),
            None => crashes.sessions.remove(&(id, session)),
        };
        crashes.is_outdated |= known != stat;
    }

    /// Has the partitions looked at that may have been waiting for a session to end.
    pub(in crate::term) fn note_lingering(&mut self) {
        let crashes = &mut self.duties.crashes;
        if !std::mem::take(&mut crashes.is_outdated) {
            return;
        }
        self.agenda.urgent.append(&mut self.duties.elections.awaiting_release);
        let all = crashes.sessions.iter().map(|(&(id, _), stat)| registration(id, stat));
        let present = all.filter(|&member| !self.context.is_registered(member)).collect();
        let before = std::mem::replace(&mut crashes.lingering, present);
        for ended in before.iter().filter(|member| !crashes.lingering.contains(member)) {
            if !self.context.nodes.contains_key(&ended.id) {
                self.duties.brake.session_ended(ended.id, self.now);
            }
            self.context.visit_hosted(ended.id, |key, partition| {
                if partition.leader().is_none() {
                    self.agenda.add(key, true);
                }
            });
        }
    }

    /// Whether the broker is gone ahead of its session, and so may be alive after all.
    pub(super) fn is_only_suspected(&self, id: BrokerId) -> bool {
        self.duties.crashes.lingers(id) && !self.context.brokers.contains_key(&id)
    }

    pub(super) fn monitor(&mut self, id: BrokerId, endpoint: Endpoint) {
        if self.settings.detect_crashes && id != self.id {
            self.duties.crashes.monitors.insert(id, (self.out.monitor(endpoint), self.now));
        }
    }

    pub(super) fn stop_monitoring(&mut self, id: BrokerId) {
        self.duties.crashes.vanished.remove(&id);
        if let Some((ticket, _)) = self.duties.crashes.monitors.remove(&id) {
            self.out.push(Output::Unwatch(ticket));
        }
    }

    pub(crate) fn vanished(&mut self, ticket: Ticket) {
        let crashes = &mut self.duties.crashes;
        if let Some((&id, _)) = crashes.monitors.iter().find(|(_, (own, _))| *own == ticket) {
            crashes.vanished.insert(id);
            self.rounds.plan_again = true;
        }
    }

    /// Says whether it has planned any. Each is tried once, as the session runs out regardless.
    pub(in crate::term) fn plan_evictions(&mut self, plan: &mut Plan) -> bool {
        let vanished = std::mem::take(&mut self.duties.crashes.vanished);
        let suspects: Vec<_> = vanished.into_iter().filter_map(|id| self.suspect(id)).collect();
        for suspect in &suspects {
            self.out.event(Event::Suspected(suspect.id));
            plan.add_chore(suspect.eviction().into(), None);
        }
        !suspects.is_empty()
    }

    /// A broker with no session znode, such as Kafka's, would never register again.
    fn suspect(&self, id: BrokerId) -> Option<Suspect> {
        let Crashes { sessions, monitors, .. } = &self.duties.crashes;
        let mut own = sessions.range((id, SessionId(i64::MIN))..=(id, SessionId(i64::MAX)));
        let (&(_, session), stat) =
            own.find(|(_, stat)| self.context.is_registered(registration(id, stat)))?;
        let suspect = Suspect { id, session, version: stat.version };
        let known_for = self.now.since(monitors.get(&id)?.1);
        (!suspect.is_spared(known_for, self.session.timeout)).then_some(suspect)
    }
}
