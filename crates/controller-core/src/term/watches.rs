//! A term's watches, and what their notices make stale.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Notice, Select, ZPath};
use znodes::{Folder, Key, Spelling};

use super::Term;
use crate::outbox::Outbox;
use crate::{Output, StoreCall, Ticket};

/// State znodes are not watched: controllers write them, and anyone else's write shows as a
/// conflict or is announced by an ISR notice.
const SCOPES: [Scope; 15] = [
    Scope::Folder(Folder::Brokers),
    Scope::Folder(Folder::Sessions),
    Scope::Folder(Folder::Leaving),
    Scope::Folder(Folder::TopicConfigs),
    Scope::Folder(Folder::Topics),
    Scope::Folder(Folder::DeleteTopics),
    Scope::Folder(Folder::IsrChanges(Spelling::Kafka)),
    Scope::Folder(Folder::IsrChanges(Spelling::Described)),
    Scope::Folder(Folder::DiskFailures),
    Scope::Folder(Folder::ConfigChanges),
    Scope::Folder(Folder::Drained),
    Scope::Single(Key::Plan),
    Scope::Single(Key::Reassign),
    Scope::Single(Key::PreferredElection(Spelling::Kafka)),
    Scope::Single(Key::PreferredElection(Spelling::Described)),
];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Scope {
    Folder(Folder),
    Single(Key),
    /// A standby's: all that a controller writes about topics, in the order of writing.
    Copy,
}

#[derive(Clone, Debug)]
pub(super) struct Watches {
    scopes: BTreeMap<Ticket, Scope>,
    not_yet_standing: BTreeSet<Ticket>,
}

impl Scope {
    fn select(&self) -> Select {
        match self {
            Self::Folder(folder) => folder.children(),
            Self::Single(key) => key.select(),
            Self::Copy => Key::topics_and_barriers(),
        }
    }

    /// Whether it grows with the topics, and so is too large to read during a failover.
    fn is_large(&self) -> bool {
        matches!(self, Self::Copy | Self::Folder(Folder::Topics | Folder::TopicConfigs))
    }

    /// Requests are left to whoever is controller.
    fn concerns_a_standby(&self) -> bool {
        self.is_large()
            || matches!(self, Self::Folder(Folder::Brokers | Folder::Sessions | Folder::Leaving))
    }
}

impl Watches {
    pub(super) fn start(out: &mut Outbox, is_standby: bool) -> Self {
        let watch = |scope: Scope| (out.store(StoreCall::Watch(scope.select())), scope);
        let scopes = SCOPES.into_iter().chain(is_standby.then_some(Scope::Copy));
        let scopes: BTreeMap<_, _> = scopes.map(watch).collect();
        Self { not_yet_standing: scopes.keys().copied().collect(), scopes }
    }

    pub(super) fn all_stand(&self) -> bool {
        self.not_yet_standing.is_empty()
    }

    pub(super) fn tickets(&self) -> impl Iterator<Item = Ticket> + '_ {
        self.scopes.keys().copied()
    }
}

impl Term {
    pub(super) fn noticed(&mut self, ticket: Ticket, notice: Notice) {
        let Some(scope) = self.watches.scopes.get(&ticket).cloned() else { return };
        if notice == Notice::Missed {
            self.watches.not_yet_standing.remove(&ticket);
        }
        match notice {
            _ if self.keeps_a_copy() && !scope.concerns_a_standby() => {}
            Notice::Changed(paths) => self.changed(paths),
            Notice::Missed => self.missed(scope),
        }
    }

    /// Turns a standby's watches into a controller's.
    pub(super) fn stop_copying(&mut self) {
        for (ticket, _) in self.watches.scopes.extract_if(.., |_, scope| *scope == Scope::Copy) {
            self.watches.not_yet_standing.remove(&ticket);
            self.out.push(Output::Unwatch(ticket));
        }
        SCOPES.into_iter().filter(|scope| !scope.is_large()).for_each(|scope| self.missed(scope));
    }

    fn changed(&mut self, paths: BTreeSet<ZPath>) {
        for path in paths {
            match Key::parse(&path) {
                // Brokers often die together, and none may be elected on its way out.
                Some(Key::Broker(_) | Key::Session(..)) => self.stale.add_folder(Folder::Brokers),
                Some(key @ Key::Barrier(..)) => self.barrier_seen(&key),
                Some(key) => self.stale.add(key),
                None => self.ignore(&path),
            }
        }
    }

    fn missed(&mut self, scope: Scope) {
        match scope {
            Scope::Folder(folder) => self.stale.add_folder(folder),
            Scope::Single(key) => self.stale.add(key),
            Scope::Copy => self.load_afresh(),
        }
    }
}
