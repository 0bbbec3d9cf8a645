//! Packs writes into fenced transactions.

use coord_api::{CreateMode, Limits, Op, Version, Znode};
use znodes::Key;

use super::effect::Effect;

/// How many operations each transaction begins with, to show that the term has not ended.
pub(super) const FENCE_OPS: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct Transaction {
    /// The fence comes first.
    pub(super) ops: Vec<Op>,
    pub(super) effects: Vec<Effect>,
    /// Whether its effects wait for the end of the round.
    pub(super) is_deferred: bool,
}

impl Transaction {
    /// The znodes whose versions it relies on.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.ops
            .iter()
            .skip(FENCE_OPS)
            .filter(|op| !is_sequential(op))
            .filter_map(|op| Key::parse(op.path()))
    }

    /// Whether a later read, sorted by path, proves that it was applied.
    pub(super) fn shows_in(&self, znodes: &[Znode]) -> bool {
        let written = self.ops.iter().filter(|op| !is_sequential(op)).filter_map(|op| match op {
            Op::Create { path, data, .. } => Some((path, data, Some(Version::CREATED))),
            Op::Set { path, data, version } => Some((path, data, version.map(Version::next))),
            Op::Check { .. } | Op::Delete { .. } | Op::DeleteTree { .. } => None,
        });
        let mut written = written.peekable();
        written.peek().is_some()
            && written.all(|(path, data, version)| {
                let found = znodes.binary_search_by(|znode| znode.path.cmp(path));
                found.is_ok_and(|at| {
                    znodes[at].data == data && Some(znodes[at].stat.version) == version
                })
            })
    }
}

fn is_sequential(op: &Op) -> bool {
    matches!(op, Op::Create { mode: CreateMode::Sequential, .. })
}

/// A run of transactions, each under the store's limits and each with the fence.
#[derive(Debug)]
pub(super) struct Batch {
    fence: [Op; FENCE_OPS],
    limits: Limits,
    is_deferred: bool,
    /// What the last transaction still has room for.
    left: Limits,
    last_guard: Option<Op>,
    transactions: Vec<Transaction>,
}

impl Batch {
    pub(super) fn new(fence: [Op; FENCE_OPS], limits: Limits, is_deferred: bool) -> Self {
        let left = Limits { ops: 0, bytes: 0 };
        Self { fence, limits, is_deferred, left, last_guard: None, transactions: Vec::new() }
    }

    /// Whether `ops` fit into one transaction, with `spare` bytes left over.
    pub(super) fn admits(&self, ops: &[Op], spare: usize) -> bool {
        let fence: usize = self.fence.iter().map(Op::size).sum();
        let bytes = self.limits.bytes.saturating_sub(fence + spare);
        Limits { ops: self.limits.ops.saturating_sub(FENCE_OPS), bytes }.admit(ops)
    }

    /// Adds `ops`, which land together. Neighbours with the same `guard` share one copy of it.
    pub(super) fn push<Ops>(&mut self, guard: Option<Op>, ops: Ops, effect: Effect)
    where
        Ops: AsRef<[Op]> + IntoIterator<Item = Op>,
    {
        let needed = || guard.iter().chain(ops.as_ref());
        let (slots, bytes) = (needed().map(Op::slots).sum(), needed().map(Op::size).sum());
        if self.left.ops < slots || self.left.bytes < bytes {
            // One that follows a full one is likely to fill up too.
            let room = self.transactions.last().map_or(0, |last| last.ops.len());
            let (ops, effects) = (Vec::with_capacity(room), Vec::with_capacity(room));
            self.transactions.push(Transaction { ops, effects, is_deferred: self.is_deferred });
            (self.left, self.last_guard) = (self.limits, None);
            for check in self.fence.clone() {
                self.append(check);
            }
        }
        if let Some(guard) = guard.filter(|guard| self.last_guard.as_ref() != Some(guard)) {
            self.last_guard = Some(guard.clone());
            self.append(guard);
        }
        for op in ops {
            self.append(op);
        }
        if let Some(last) = self.transactions.last_mut() {
            last.effects.push(effect);
        }
    }

    pub(super) fn into_transactions(self) -> Vec<Transaction> {
        self.transactions
    }

    fn append(&mut self, op: Op) {
        self.left.ops = self.left.ops.saturating_sub(op.slots());
        self.left.bytes = self.left.bytes.saturating_sub(op.size());
        if let Some(last) = self.transactions.last_mut() {
            last.ops.push(op);
        }
    }
}
