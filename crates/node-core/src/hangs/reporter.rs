//! Keeps one session's znodes below `/regent/suspicions` equal to what the node now suspects.
//!
//! They go through the store, and not to the controller, as that may be the node that hangs.

use std::collections::BTreeMap;

use controller_proto::{StoreAnswer, StoreCall, Ticket};
use coord_api::{Notice, Op, SessionId, Version, ZPath, Znode};
use replica_fsm::{Backoff, BrokerId, Moment};
use znodes::{Folder, Key, Suspicion};

use crate::output::Outbox;

/// So many fit into a transaction of any store. The watch then brings the rest.
const MOST_WRITES: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Reporter {
    id: BrokerId,
    session: SessionId,
    wanted: BTreeMap<BrokerId, Suspicion>,
    /// Whether the store may differ from that.
    is_stale: bool,
    call: Option<Ticket>,
    /// Begun with the first suspicion. A write that was given up may land after it has been withdrawn.
    watch: Option<Ticket>,
    not_before: Moment,
    backoff: Backoff,
}

impl Reporter {
    pub(super) fn new(id: BrokerId, session: SessionId) -> Self {
        let (wanted, is_stale, call, watch, not_before, backoff) = Default::default();
        Self { id, session, wanted, is_stale, call, watch, not_before, backoff }
    }

    pub(super) fn owns(&self, ticket: Ticket) -> bool {
        [self.call, self.watch].contains(&Some(ticket))
    }

    pub(super) fn set_wanted(&mut self, wanted: BTreeMap<BrokerId, Suspicion>) {
        self.is_stale |= wanted != self.wanted;
        self.wanted = wanted;
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        (self.is_stale && self.call.is_none()).then_some(self.not_before)
    }

    pub(super) fn advance(&mut self, now: Moment, out: &mut Outbox) {
        if self.deadline().is_some_and(|due| due <= now) {
            let all = Folder::Suspicions.children();
            self.is_stale = false;
            self.call = Some(out.store(StoreCall::Read(vec![all.clone()])));
            self.watch.get_or_insert_with(|| out.store(StoreCall::Watch(all)));
        }
    }

    pub(super) fn handle_answer(
        &mut self,
        now: Moment,
        answer: StoreAnswer,
        may_write: bool,
        out: &mut Outbox,
    ) {
        match answer {
            StoreAnswer::Notice(Notice::Changed(paths)) => {
                self.is_stale |= paths.iter().any(|path| self.suspect_at(path).is_some());
            }
            StoreAnswer::Notice(_) => self.is_stale = true,
            StoreAnswer::Read(Ok(stored)) if may_write => {
                let mut ops = self.ops_to_match(&stored);
                ops.truncate(MOST_WRITES);
                // An eviction removes the node's suspicions, and it must not put them back.
                if ops.iter().any(|op| !matches!(op, Op::DeleteTree { .. })) {
                    ops.push(Op::check(Key::Broker(self.id).path(), Version::CREATED));
                }
                self.call = (!ops.is_empty()).then(|| out.store(StoreCall::Commit(ops)));
            }
            StoreAnswer::Commit(Ok(_)) => {
                self.call = None;
                self.backoff.reset();
            }
            StoreAnswer::Read(_) | StoreAnswer::Commit(Err(_)) => {
                (self.call, self.is_stale) = (None, true);
                self.not_before = self.backoff.retry_at(now);
            }
        }
    }

    fn ops_to_match(&self, stored: &[Znode]) -> Vec<Op> {
        let (mut missing, mut ops) = (self.wanted.clone(), Vec::new());
        for Znode { path, data, stat } in stored {
            let Some(suspect) = self.suspect_at(path) else { continue };
            match missing.remove(&suspect).filter(|_| stat.owner == Some(self.session)) {
                Some(wanted) if Suspicion::parse(data) == Ok(wanted) => {}
                Some(wanted) => {
                    ops.push(Op::put(path.clone(), wanted.encode(), Some(stat.version)));
                }
                None => ops.push(Op::DeleteTree { path: path.clone() }),
            }
        }
        for (suspect, wanted) in missing {
            let path = Key::Suspicion(suspect, self.session).path();
            ops.push(Op::create_ephemeral(path, wanted.encode()));
        }
        ops
    }

    /// Whom the znode at `path` is about, if it is one of this session's.
    fn suspect_at(&self, path: &ZPath) -> Option<BrokerId> {
        match Key::parse(path)? {
            Key::Suspicion(suspect, session) if session == self.session => Some(suspect),
            _ => None,
        }
    }
}
