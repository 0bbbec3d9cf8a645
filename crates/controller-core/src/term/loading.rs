//! How a term comes by its context: in one large read, or by keeping a copy as a standby.
//!
//! Until it is loaded a term believes whatever it reads, and writes and tells nothing. It sorts out
//! the partitions that are as they should be, so that taking over costs only what the others need.

use coord_api::{Op, Znode};
use replica_fsm::{Moment, TopicName};
use znodes::{Folder, Key, TopicZnode};

use super::Term;
use super::agenda::Agenda;
use super::context::{PartitionKey, TopicKey};
use super::reads::Stale;
use crate::candidate::Mandate;
use crate::{Event, StoreCall, Ticket, Trigger};

const KEYS_PER_READ: usize = 4096;
/// Short enough that a standby is never slow to hear of the controller's death.
const REVIEWS_PER_STEP: usize = 8192;
/// A watch that is behind by more than this part of a session is no better than a fresh read.
const BARRIER_WAITS_A_SESSION: u32 = 8;

#[derive(Clone, Debug)]
pub(super) struct Loading {
    stage: Stage,
    /// The partitions that will need a look as soon as the term is loaded.
    unsettled: Agenda,
    /// Whether all topics have been read since the election, or since a standby last said so.
    has_read_all: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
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
}

impl Loading {
    pub(super) fn new(is_standby: bool) -> Self {
        let stage = if is_standby { Stage::StandingBy } else { Stage::LastReadDue };
        Self { stage, unsettled: Agenda::default(), has_read_all: false }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        if let Stage::CatchingUp { until, .. } = self.stage { Some(until) } else { None }
    }
}

impl Term {
    pub(super) fn is_loaded(&self) -> bool {
        self.loading.is_none()
    }

    pub(super) fn keeps_a_copy(&self) -> bool {
        matches!(self.stage(), Some(Stage::StandingBy | Stage::CatchingUp { .. }))
    }

    /// The standby has been elected.
    pub(crate) fn take_over(&mut self, mandate: Mandate) {
        let Some(loading) = &mut self.loading else { return };
        self.mandate = Some(mandate);
        let barrier = Key::Barrier(mandate.epoch, self.session.id);
        let mut ops = Vec::from(mandate.checks(self.session.id));
        ops.push(Op::create_ephemeral(barrier.path(), ""));
        let write = self.out.store(StoreCall::Commit(ops));
        let until = self.now + self.session.timeout / BARRIER_WAITS_A_SESSION;
        self.duties.notices.sweep(barrier.clone());
        loading.stage = Stage::CatchingUp { barrier, write, until };
        loading.has_read_all = false;
    }

    pub(super) fn barrier_written(&mut self, ticket: Ticket, has_landed: bool) {
        if matches!(self.stage(), Some(Stage::CatchingUp { write, .. }) if *write == ticket && !has_landed)
        {
            self.load_afresh();
        }
    }

    pub(super) fn barrier_seen(&mut self, key: &Key) {
        if matches!(self.stage(), Some(Stage::CatchingUp { barrier, .. }) if barrier == key) {
            self.stop_catching_up();
        }
    }

    pub(super) fn fire_loading_timer(&mut self) {
        if self.loading.as_ref().and_then(Loading::deadline).is_some_and(|until| until <= self.now)
        {
            self.load_afresh();
        }
    }

    /// The copy cannot be trusted.
    pub(super) fn load_afresh(&mut self) {
        self.stale.add_folder(Folder::Topics);
        if self.mandate.is_some() {
            self.stop_catching_up();
        }
    }

    /// What to read next. The read that ends the loading must leave nothing stale.
    pub(super) fn next_read(&mut self) -> Stale {
        match self.loading.as_mut().filter(|loading| loading.stage == Stage::LastReadDue) {
            Some(loading) => {
                loading.stage = Stage::LastRead;
                std::mem::take(&mut self.stale)
            }
            None => self.stale.take(KEYS_PER_READ),
        }
    }

    /// A read has been taken in.
    pub(super) fn continue_loading(&mut self, has_read_all: bool) {
        let Some(loading) = &mut self.loading else { return };
        loading.has_read_all |= has_read_all;
        if loading.stage == Stage::LastRead && self.stale.has_all_topics() {
            loading.stage = Stage::LastReadDue;
        } else if loading.stage == Stage::LastRead {
            self.review(usize::MAX);
            self.finish_loading();
        }
    }

    /// A standby's work between reads.
    pub(super) fn review_some(&mut self) {
        self.review(REVIEWS_PER_STEP);
        if let Some(loading) = &mut self.loading
            && self.mandate.is_none()
            && self.agenda.is_empty()
            && std::mem::take(&mut loading.has_read_all)
        {
            self.out.event(Event::StandingBy { partitions: self.context.partition_count });
        }
    }

    /// Whether the read under way brings the states of topics that the context already has.
    pub(super) fn rereads_states(&self) -> bool {
        self.stage() == Some(&Stage::LastRead)
    }

    /// A topic's znode was written by the last controller, and so is no edit to be undone.
    pub(super) fn copy_topic(&mut self, name: &TopicName, znode: Option<&Znode>, has_states: bool) {
        let Some(&key) = self.context.by_name.get(name) else {
            return self.absorb_topic(name, znode);
        };
        if !has_states && znode.is_some_and(|znode| self.follow_move(key, znode)) {
            return;
        }
        self.context.remove_topic(key);
        self.loading.iter_mut().for_each(|loading| loading.unsettled.remove_topic(key));
        if has_states {
            self.absorb_topic(name, znode);
        } else if znode.is_some() {
            self.stale.add(Key::Topic(name.clone()));
        }
    }

    /// A move rewrites its topic again and again, and must not have all its states read each time.
    fn follow_move(&mut self, key: TopicKey, znode: &Znode) -> bool {
        let (Some(topic), Ok(read)) =
            (self.context.topics.get_mut(&key), TopicZnode::parse(&znode.data))
        else {
            return false;
        };
        let is_same = (znode.stat.created, read.id, read.partitions.len(), read.deleting)
            == (topic.created, Some(topic.id), topic.partitions.len(), topic.deleting);
        if is_same {
            topic.version = znode.stat.version;
            self.adopt(key, &read);
        }
        is_same
    }

    fn stage(&self) -> Option<&Stage> {
        self.loading.as_ref().map(|loading| &loading.stage)
    }

    fn stop_catching_up(&mut self) {
        self.loading.iter_mut().for_each(|loading| loading.stage = Stage::LastReadDue);
        self.stop_copying();
        self.stale.add_origins();
    }

    fn review(&mut self, most: usize) {
        for _ in 0..most {
            let next = self.agenda.urgent.pop_first().or_else(|| self.agenda.routine.pop_first());
            let Some(key) = next else { return };
            self.review_one(key);
        }
    }

    fn review_one(&mut self, key: PartitionKey) {
        let is_settled = self.settle_unheard(key);
        let (Some(loading), Some((_, partition))) = (&mut self.loading, self.context.get(key))
        else {
            return;
        };
        loading.unsettled.remove(key);
        if !is_settled {
            loading.unsettled.add(key, !self.context.is_led(partition));
        }
        self.context.update_digest(key);
    }

    fn finish_loading(&mut self) {
        let Some(Loading { unsettled, has_read_all, .. }) = self.loading.take() else { return };
        self.triggered(Trigger::TookOver);
        self.agenda = unsettled;
        let (nodes, partitions) = (self.context.nodes.len(), self.context.partition_count);
        self.out.event(Event::Loaded { nodes, partitions, warm: !has_read_all });
        let digest = self.context.digest();
        for id in self.context.nodes.keys().copied().collect::<Vec<_>>() {
            self.welcome(id);
            self.greet(id, digest);
        }
        self.start_timers();
    }
}
