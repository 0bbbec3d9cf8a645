//! A term's watches, which mark znodes as stale, and how far its first read of the store has come.
//!
//! A term loads its context in one large read. A standby instead keeps a copy up to date, and once
//! elected has only to catch up.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::{Output, StoreCall, Ticket};
use coord_api::{Notice, Op, Select};
use replica_fsm::Moment;
use znodes::{Folder, Key, Spelling};

use super::stale::{StaleZnodes, invalid_name};
use crate::election::fence::ControllerFence;
use crate::env::Env;
use crate::outbox::Outbox;

const KEYS_PER_READ: usize = 4096;
/// A watch that is behind by more than this part of a session is no better than a fresh read.
const BARRIER_WAITS_A_SESSION: u32 = 8;

/// State znodes are not watched: controllers write them, and anyone else's write shows as a
/// conflict or is announced by an ISR notice.
const WATCHED: [Scope; 15] = [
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
            || matches!(
                self,
                Self::Folder(
                    Folder::Brokers | Folder::Sessions | Folder::Leaving | Folder::Suspicions
                )
            )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Watches {
    scopes: BTreeMap<Ticket, Scope>,
    /// Watches that the store has not confirmed yet.
    starting: BTreeSet<Ticket>,
    loading: Loading,
    /// Whether all topics have been read since the election, or since this was last asked.
    has_read_all: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Loading {
    StandingBy,
    /// Elected, and the copy may lack the last controller's last writes. The barrier is written
    /// after those, so once the same watch has reported it, it has reported them.
    CatchingUp {
        barrier: Key,
        write: Ticket,
        until: Moment,
    },
    LastReadDue,
    LastRead,
    Done,
}

impl Watches {
    pub(crate) fn start(env: &Env, stale: &mut StaleZnodes, out: &mut Outbox) -> Self {
        stale.add_unwatched();
        let is_standby = env.epoch.is_none();
        let suspicions = env.settings.detect_hangs.then_some(Scope::Folder(Folder::Suspicions));
        let watch = |scope: Scope| (out.store(StoreCall::Watch(scope.select())), scope);
        let scopes = WATCHED.into_iter().chain(suspicions).chain(is_standby.then_some(Scope::Copy));
        let scopes: BTreeMap<_, _> = scopes.map(watch).collect();
        let loading = if is_standby { Loading::StandingBy } else { Loading::LastReadDue };
        Self { starting: scopes.keys().copied().collect(), scopes, loading, has_read_all: false }
    }

    /// A watch is only a hint: it marks znodes as stale, and the next round reads them. See
    /// [`Term::advance`](crate::term::Term::advance).
    pub(crate) fn handle_notice(
        &mut self,
        ticket: Ticket,
        notice: Notice,
        stale: &mut StaleZnodes,
        out: &mut Outbox,
    ) {
        let Some(scope) = self.scopes.get(&ticket).cloned() else { return };
        if notice == Notice::Missed {
            self.starting.remove(&ticket);
        }
        let keeps_a_copy = matches!(self.loading, Loading::StandingBy | Loading::CatchingUp { .. });
        if keeps_a_copy && !scope.concerns_a_standby() {
            return;
        }
        let Notice::Changed(paths) = notice else { return self.reread(scope, stale, out) };
        for path in paths {
            match Key::parse(&path) {
                // Brokers often die together, and none may be elected on its way out.
                Some(Key::Broker(_) | Key::Session(..)) => stale.add_folder(Folder::Brokers),
                // Observers report together, and only all of them show who is cut off from whom.
                Some(Key::Suspicion(..)) => stale.add_folder(Folder::Suspicions),
                Some(key @ Key::Barrier(..)) => {
                    if matches!(&self.loading, Loading::CatchingUp { barrier, .. } if *barrier == key)
                    {
                        self.stop_copying(stale, out);
                    }
                }
                Some(key) => stale.add(key),
                None => out.warn(invalid_name(&path)),
            }
        }
    }

    /// Nothing is read before this, as a change between the read and the watch would be missed.
    pub(crate) fn are_all_set(&self) -> bool {
        self.starting.is_empty()
    }

    pub(crate) fn end(self, out: &mut Outbox) {
        for ticket in self.scopes.into_keys() {
            out.push(Output::Unwatch(ticket));
        }
    }

    /// The standby has been elected. Writes the barrier, and says which znode that is.
    pub(crate) fn catch_up(&mut self, env: &Env, fence: ControllerFence, out: &mut Outbox) -> Key {
        debug_assert_eq!(self.loading, Loading::StandingBy, "a term is elected once");
        let barrier = Key::Barrier(fence.epoch, env.session.id);
        let mut ops = Vec::from(fence.checks(env.session.id));
        ops.push(Op::create_ephemeral(barrier.path(), ""));
        let write = out.store(StoreCall::Commit(ops));
        let until = env.now + env.session.timeout / BARRIER_WAITS_A_SESSION;
        self.loading = Loading::CatchingUp { barrier: barrier.clone(), write, until };
        self.has_read_all = false;
        barrier
    }

    pub(crate) fn handle_failed_commit(
        &mut self,
        ticket: Ticket,
        stale: &mut StaleZnodes,
        out: &mut Outbox,
    ) {
        if matches!(self.loading, Loading::CatchingUp { write, .. } if write == ticket) {
            self.reread(Scope::Copy, stale, out);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        if let Loading::CatchingUp { until, .. } = self.loading { Some(until) } else { None }
    }

    pub(crate) fn handle_timeout(
        &mut self,
        now: Moment,
        stale: &mut StaleZnodes,
        out: &mut Outbox,
    ) {
        if self.deadline().is_some_and(|until| until <= now) {
            self.reread(Scope::Copy, stale, out);
        }
    }

    /// What to read next. The read that ends the loading must leave nothing stale.
    pub(crate) fn next_read(&mut self, stale: &mut StaleZnodes) -> StaleZnodes {
        if self.loading == Loading::LastReadDue {
            self.loading = Loading::LastRead;
            std::mem::take(stale)
        } else {
            stale.take(KEYS_PER_READ)
        }
    }

    /// Whether the read under way also brings the states of topics that the context already has.
    pub(crate) fn is_last_read(&self) -> bool {
        self.loading == Loading::LastRead
    }

    /// A read has been taken in. Says whether it has completed the loading.
    pub(crate) fn finish_read(&mut self, had_all_topics: bool, stale: &StaleZnodes) -> bool {
        self.has_read_all |= had_all_topics;
        if !self.is_last_read() {
            return false;
        }
        self.loading = if stale.has_all_topics() { Loading::LastReadDue } else { Loading::Done };
        self.loading == Loading::Done
    }

    pub(crate) fn take_has_read_all(&mut self) -> bool {
        std::mem::take(&mut self.has_read_all)
    }

    fn reread(&mut self, scope: Scope, stale: &mut StaleZnodes, out: &mut Outbox) {
        match scope {
            Scope::Folder(folder) => stale.add_folder(folder),
            Scope::Single(key) => stale.add(key),
            Scope::Copy => {
                stale.add_folder(Folder::Topics);
                if self.loading != Loading::StandingBy {
                    self.stop_copying(stale, out);
                }
            }
        }
    }

    /// Turns a standby's watches into a controller's.
    fn stop_copying(&mut self, stale: &mut StaleZnodes, out: &mut Outbox) {
        self.loading = Loading::LastReadDue;
        for (ticket, _) in self.scopes.extract_if(.., |_, scope| *scope == Scope::Copy) {
            self.starting.remove(&ticket);
            out.push(Output::Unwatch(ticket));
        }
        let small = self.scopes.values().filter(|scope| !scope.is_large());
        for scope in small.cloned().collect::<Vec<_>>() {
            self.reread(scope, stale, out);
        }
        stale.add_unwatched();
    }
}
