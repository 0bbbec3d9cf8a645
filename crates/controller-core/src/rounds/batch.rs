//! Packs writes into fenced transactions.

use std::array;
use std::ops::Range;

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
    /// One for each effect.
    spans: Vec<Span>,
}

/// Where one write stands among a transaction's operations.
#[derive(Clone, Debug)]
struct Span {
    guard: Option<usize>,
    ops: Range<usize>,
}

impl Transaction {
    /// Whether it holds several writes, which need not land together.
    pub(super) fn is_divisible(&self) -> bool {
        self.spans.len() > 1
    }

    /// Two transactions with half of its writes each.
    pub(super) fn into_halves(self) -> impl Iterator<Item = Self> {
        let Self { ops, effects, is_deferred, spans } = self;
        let fence = array::from_fn(|index| ops[index].clone());
        let unlimited = Limits { ops: usize::MAX, bytes: usize::MAX };
        let mut halves = [fence.clone(), fence].map(|it| Batch::new(it, unlimited, is_deferred));
        let count = spans.len();
        for (index, (span, effect)) in spans.into_iter().zip(effects).enumerate() {
            let guard = span.guard.map(|at| ops[at].clone());
            halves[2 * index / count].push(guard, ops[span.ops].to_vec(), effect);
        }
        halves.into_iter().flat_map(Batch::into_transactions)
    }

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
    /// Where its latest guard stands.
    last_guard: Option<usize>,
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
            let room = self.last_ops().len();
            self.transactions.push(Transaction {
                ops: Vec::with_capacity(room),
                effects: Vec::with_capacity(room),
                is_deferred: self.is_deferred,
                spans: Vec::with_capacity(room),
            });
            (self.left, self.last_guard) = (self.limits, None);
            for check in self.fence.clone() {
                self.append(check);
            }
        }
        let guard = guard.map(|guard| self.share_guard(guard));
        let start = self.last_ops().len();
        for op in ops {
            self.append(op);
        }
        if let Some(last) = self.transactions.last_mut() {
            last.effects.push(effect);
            last.spans.push(Span { guard, ops: start..last.ops.len() });
        }
    }

    pub(super) fn into_transactions(self) -> Vec<Transaction> {
        self.transactions
    }

    /// Appends `guard` unless it is the latest already, and says where it stands.
    fn share_guard(&mut self, guard: Op) -> usize {
        if let Some(at) = self.last_guard.filter(|&at| self.last_ops()[at] == guard) {
            return at;
        }
        let at = self.last_ops().len();
        self.append(guard);
        *self.last_guard.insert(at)
    }

    fn last_ops(&self) -> &[Op] {
        self.transactions.last().map_or(&[], |last| &last.ops)
    }

    fn append(&mut self, op: Op) {
        self.left.ops = self.left.ops.saturating_sub(op.slots());
        self.left.bytes = self.left.bytes.saturating_sub(op.size());
        if let Some(last) = self.transactions.last_mut() {
            last.ops.push(op);
        }
    }
}
