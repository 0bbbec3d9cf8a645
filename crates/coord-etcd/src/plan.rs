//! Turns operations into one etcd transaction, and its failure back into a cause. No I/O.

use std::collections::BTreeMap;

use bytes::Bytes;
use coord_api::{Committed, CreateMode, Limits, Op, Refusal, SessionId, Version, ZPath};

use crate::keys::{Keys, key_version};
use crate::proto::{Action, Compare, Put, Range, Span, Txn};

/// A default etcd takes 128 compares, of which the session needs one, and 1.5 MiB, which leaves
/// room for the prefix on every key.
pub(crate) const LIMITS: Limits = Limits { ops: 127, bytes: 1_000_000 };

/// Sequence numbers have ten digits.
const NUMBERS: u64 = 10_000_000_000;

/// A parent's sequence counter, as it was read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counter {
    pub(crate) next: u64,
    pub(crate) key_version: i64,
}

#[derive(Debug, Default)]
pub(crate) struct TxnPlan {
    pub(crate) txn: Txn,
    pub(crate) committed: Committed,
    /// What each of the transaction's compares stands for.
    guards: Vec<Guard>,
}

#[derive(Clone, Copy, Debug)]
enum Guard {
    Session,
    Op(usize),
    Counter,
    NumberedName,
}

/// Why a transaction's compares failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    SessionGone,
    Refused(usize, Refusal),
    CounterMoved,
    NameTaken,
}

/// The parent whose counter `op` draws on, if it is a sequential create.
pub(crate) fn numbered_under(op: &Op) -> Option<ZPath> {
    matches!(op, Op::Create { mode: CreateMode::Sequential, .. })
        .then(|| op.path().parent().unwrap_or_else(ZPath::root))
}

impl TxnPlan {
    pub(crate) fn new(
        keys: &Keys,
        session: SessionId,
        ops: &[Op],
        mut counters: BTreeMap<ZPath, Counter>,
    ) -> Self {
        let mut plan = Self::default();
        plan.require(Guard::Session, exists(keys.session(session), None));
        for (index, op) in ops.iter().enumerate() {
            let (guard, key) = (Guard::Op(index), keys.key(op.path()));
            match op {
                Op::Check { version, .. } => plan.require(guard, exists(key, Some(*version))),
                Op::Create { data, mode: CreateMode::Persistent, .. } => {
                    plan.create(guard, key, data, 0);
                }
                Op::Create { data, mode: CreateMode::Ephemeral, .. } => {
                    plan.create(guard, key, data, session.0);
                }
                Op::Create { path, data, mode: CreateMode::Sequential } => {
                    let parent = path.parent().unwrap_or_else(ZPath::root);
                    let path = counters.entry(parent).or_default().draw(path, ops);
                    plan.create(Guard::NumberedName, keys.key(&path), data, 0);
                    plan.committed.sequential.push(path);
                }
                Op::Set { data, version, .. } => {
                    plan.require(guard, exists(key.clone(), *version));
                    plan.put(Put { key, value: data.clone(), lease: 0, keep_lease: true });
                }
                Op::Delete { path, version } => {
                    plan.require(guard, exists(key, *version));
                    plan.delete(keys.node(path));
                }
                Op::DeleteTree { path } => {
                    for span in keys.tree(path) {
                        plan.delete(span);
                    }
                }
            }
        }
        for (parent, counter) in counters {
            let key = keys.counter(&parent);
            plan.require(Guard::Counter, at_version(key.clone(), counter.key_version));
            plan.put(Put { key, value: counter.next.to_string().into(), ..Put::default() });
        }
        plan
    }

    /// Judges each compare again on the versions that the failure branch read. `None` if they all hold.
    pub(crate) fn conflict(&self, versions: &[i64]) -> Option<Conflict> {
        let compares = self.guards.iter().zip(&self.txn.compares).zip(versions);
        let conflicts = compares.filter_map(|((guard, compare), &version)| {
            let refusal = refusal(compare, version)?;
            Some(match guard {
                Guard::Session => Conflict::SessionGone,
                Guard::Op(index) => Conflict::Refused(*index, refusal),
                Guard::Counter => Conflict::CounterMoved,
                Guard::NumberedName => Conflict::NameTaken,
            })
        });
        // A final cause outranks one that other numbers would cure; among equals the first wins.
        conflicts.min_by_key(|conflict| match conflict {
            Conflict::SessionGone | Conflict::Refused(..) => 0,
            Conflict::CounterMoved => 1,
            Conflict::NameTaken => 2,
        })
    }

    /// etcd does not say which compare failed, so the failure branch reads each compared key.
    fn require(&mut self, guard: Guard, compare: Compare) {
        let read = Range { key: compare.key.clone(), keys_only: true, ..Range::default() };
        self.txn.failure.push(Action::Range(read).into());
        self.txn.compares.push(compare);
        self.guards.push(guard);
    }

    fn create(&mut self, guard: Guard, key: Vec<u8>, data: &Bytes, lease: i64) {
        self.require(guard, at_version(key.clone(), 0));
        self.put(Put { key, value: data.clone(), lease, keep_lease: false });
    }

    fn put(&mut self, put: Put) {
        self.txn.success.push(Action::Put(put).into());
    }

    fn delete(&mut self, span: Span) {
        self.txn.success.push(Action::Delete(span).into());
    }
}

impl Counter {
    /// Appends the next number to `prefix`, passing over names that `ops` use.
    fn draw(&mut self, prefix: &ZPath, ops: &[Op]) -> ZPath {
        loop {
            let number = self.next % NUMBERS;
            self.next = number + 1;
            let path = ZPath::new(format!("{prefix}{number:010}"))
                .expect("a path stays valid when digits are appended");
            if ops.iter().all(|op| op.path() != &path) {
                return path;
            }
        }
    }
}

fn exists(key: Vec<u8>, version: Option<Version>) -> Compare {
    match version {
        Some(version) => at_version(key, key_version(version)),
        None => Compare { key, greater: true, version: 0 },
    }
}

fn at_version(key: Vec<u8>, version: i64) -> Compare {
    Compare { key, greater: false, version }
}

fn refusal(compare: &Compare, found: i64) -> Option<Refusal> {
    let holds = if compare.greater { found > compare.version } else { found == compare.version };
    (!holds).then_some(match (found, compare.version) {
        (0, _) => Refusal::Missing,
        (_, 0) => Refusal::Exists,
        _ => Refusal::OtherVersion,
    })
}
