//! The znodes and their owners, as a plain value.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bytes::Bytes;
use coord_api::{
    CommitError, Committed, CreateMode, Limits, Op, Revision, Select, SessionId, Stat, StoreError,
    Version, ZPath, Znode,
};

/// A tree of znodes with no clock: a session lasts until the caller ends it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tree {
    limits: Limits,
    revision: Revision,
    nodes: BTreeMap<ZPath, Node>,
    /// Every open session, with the znodes that die with it.
    ephemerals: BTreeMap<SessionId, BTreeSet<ZPath>>,
    last_session: SessionId,
    /// The next sequence number under each parent.
    counters: BTreeMap<Option<ZPath>, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Node {
    data: Bytes,
    stat: Stat,
}

/// What a transaction did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Applied {
    /// The answer for the writer.
    pub committed: Committed,
    /// Each znode that was created, written or deleted, for the watchers.
    pub changed: Vec<ZPath>,
}

impl Default for Tree {
    fn default() -> Self {
        Self::new()
    }
}

impl Tree {
    /// An empty tree that takes transactions of 128 operations and 1 MB.
    pub fn new() -> Self {
        Self::with_limits(Limits { ops: 128, bytes: 1_000_000 })
    }

    /// An empty tree that takes transactions up to `limits`.
    pub fn with_limits(limits: Limits) -> Self {
        Self {
            limits,
            revision: Revision(0),
            nodes: BTreeMap::new(),
            ephemerals: BTreeMap::new(),
            last_session: SessionId(0),
            counters: BTreeMap::new(),
        }
    }

    /// The largest transaction that [`commit`](Self::commit) takes.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The revision of the last change.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Opens a session. Ids count from 1 and are never reused.
    pub fn open_session(&mut self) -> SessionId {
        self.last_session.0 += 1;
        self.ephemerals.insert(self.last_session, BTreeSet::new());
        self.last_session
    }

    /// Whether `session` has been opened and not yet ended.
    pub fn is_open(&self, session: SessionId) -> bool {
        self.ephemerals.contains_key(&session)
    }

    /// Ends a session, if it is open, and returns the ephemerals that went with it.
    pub fn end_session(&mut self, session: SessionId) -> Vec<ZPath> {
        let owned = self.ephemerals.remove(&session).unwrap_or_default();
        for path in &owned {
            self.nodes.remove(path);
        }
        if !owned.is_empty() {
            self.revision = self.next_revision();
        }
        owned.into_iter().collect()
    }

    /// The znode at `path`.
    pub fn get(&self, path: &ZPath) -> Option<Znode> {
        self.nodes.get_key_value(path).map(znode)
    }

    /// The znodes of each selection in turn, each in path order.
    pub fn read(&self, selects: &[Select]) -> Vec<Znode> {
        let mut found = Vec::new();
        for select in selects {
            match select {
                Select::Node(path) => found.extend(self.get(path)),
                Select::Tree(top) => found.extend(self.at_or_below(top).map(znode)),
                Select::Matching { root, .. } => {
                    let matching = self.below(root).filter(|(path, _)| select.covers(path));
                    found.extend(matching.map(znode));
                }
            }
        }
        found
    }

    /// The sorted names directly below `parent`, implied parents included.
    pub fn children(&self, parent: &ZPath) -> Vec<String> {
        let names: BTreeSet<_> = self
            .below(parent)
            .filter_map(|(path, _)| path.below(parent)?.split('/').next())
            .collect();
        names.into_iter().map(str::to_owned).collect()
    }

    /// Applies all of `ops` or none. The outcome is never [`CommitError::Unknown`].
    pub fn commit(&mut self, session: SessionId, ops: &[Op]) -> Result<Applied, CommitError> {
        if !self.is_open(session) {
            return Err(CommitError::NotApplied(StoreError::SessionEnded));
        }
        self.limits.validate(ops).map_err(CommitError::NotApplied)?;
        for (index, op) in ops.iter().enumerate() {
            let found = self.nodes.get(op.path()).map(|node| node.stat.version);
            if let Some(refusal) = op.refusal(found) {
                return Err(CommitError::Refused { index, path: op.path().clone(), refusal });
            }
        }

        let mut applied = Applied::default();
        for op in ops {
            match op {
                Op::Check { .. } => {}
                Op::Create { path, data, mode } => {
                    let mut path = path.clone();
                    if *mode == CreateMode::Sequential {
                        path = self.number(&path, ops);
                        applied.committed.sequential.push(path.clone());
                    }
                    self.create(&path, data, (*mode == CreateMode::Ephemeral).then_some(session));
                    applied.changed.push(path);
                }
                Op::Set { path, data, .. } => {
                    self.set(path, data);
                    applied.changed.push(path.clone());
                }
                Op::Delete { path, .. } => {
                    self.delete(path);
                    applied.changed.push(path.clone());
                }
                Op::DeleteTree { path } => applied.changed.extend(self.delete_tree(path)),
            }
        }
        if !applied.changed.is_empty() {
            self.revision = self.next_revision();
        }
        Ok(applied)
    }

    fn next_revision(&self) -> Revision {
        Revision(self.revision.0 + 1)
    }

    fn create(&mut self, path: &ZPath, data: &Bytes, owner: Option<SessionId>) {
        let revision = self.next_revision();
        let stat = Stat { version: Version::CREATED, created: revision, modified: revision, owner };
        self.nodes.insert(path.clone(), Node { data: data.clone(), stat });
        if let Some(owned) = owner.and_then(|owner| self.ephemerals.get_mut(&owner)) {
            owned.insert(path.clone());
        }
    }

    fn set(&mut self, path: &ZPath, data: &Bytes) {
        let modified = self.next_revision();
        if let Some(node) = self.nodes.get_mut(path) {
            node.data = data.clone();
            node.stat = Stat { version: node.stat.version.next(), modified, ..node.stat };
        }
    }

    fn delete(&mut self, path: &ZPath) {
        let owner = self.nodes.remove(path).and_then(|node| node.stat.owner);
        if let Some(owned) = owner.and_then(|owner| self.ephemerals.get_mut(&owner)) {
            owned.remove(path);
        }
    }

    fn delete_tree(&mut self, top: &ZPath) -> Vec<ZPath> {
        let doomed: Vec<_> = self.at_or_below(top).map(|(path, _)| path.clone()).collect();
        for path in &doomed {
            self.delete(path);
        }
        doomed
    }

    /// Appends the next number to `prefix`, passing over names that the tree or `ops` have taken.
    fn number(&mut self, prefix: &ZPath, ops: &[Op]) -> ZPath {
        let counter = self.counters.entry(prefix.parent()).or_default();
        loop {
            let path = ZPath::new(format!("{prefix}{counter:010}"))
                .expect("a path stays valid when digits are appended");
            *counter += 1;
            if !self.nodes.contains_key(&path) && ops.iter().all(|op| op.path() != &path) {
                return path;
            }
        }
    }

    fn at_or_below(&self, top: &ZPath) -> impl Iterator<Item = (&ZPath, &Node)> {
        self.nodes.get_key_value(top).into_iter().chain(self.below(top))
    }

    fn below(&self, top: &ZPath) -> impl Iterator<Item = (&ZPath, &Node)> {
        // `0` is the character after `/`, so this range leaves out siblings such as `top-2`.
        let stem = top.stem();
        let (start, end) = (format!("{stem}/"), format!("{stem}0"));
        self.nodes.range::<str, _>((Bound::Excluded(start.as_str()), Bound::Excluded(end.as_str())))
    }
}

fn znode((path, node): (&ZPath, &Node)) -> Znode {
    Znode { path: path.clone(), data: node.data.clone(), stat: node.stat }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> ZPath {
        ZPath::new(text).unwrap()
    }

    #[test]
    fn a_commit_lists_what_it_changed() {
        let mut tree = Tree::new();
        let session = tree.open_session();
        let creates = ["/a", "/a/b", "/a-b"].map(|text| Op::create(path(text), ""));
        tree.commit(session, &creates).unwrap();

        let ops = [
            Op::check(path("/a-b"), Version::CREATED),
            Op::DeleteTree { path: path("/a") },
            Op::create_sequential(path("/n"), ""),
        ];
        let changed = tree.commit(session, &ops).unwrap().changed;
        assert_eq!(changed, ["/a", "/a/b", "/n0000000000"].map(path));
    }

    #[test]
    fn a_commit_that_changes_nothing_leaves_an_equal_tree() {
        let mut tree = Tree::with_limits(Limits { ops: 3, bytes: 1_000 });
        let session = tree.open_session();
        let before = tree.clone();
        let numbered = Op::create_sequential(path("/n"), "");

        tree.commit(session, &[Op::DeleteTree { path: path("/a") }]).unwrap();
        let refused = tree.commit(session, &[numbered.clone(), Op::check(path("/a"), Version(0))]);
        assert!(matches!(refused, Err(CommitError::Refused { index: 1, .. })));
        let too_long = tree.commit(session, &[numbered.clone(), numbered]);
        assert!(matches!(too_long, Err(CommitError::NotApplied(StoreError::Rejected(_)))));
        assert_eq!(tree, before);
    }

    #[test]
    fn a_sequence_passes_over_names_that_are_taken() {
        let mut tree = Tree::new();
        let session = tree.open_session();
        tree.commit(session, &[Op::create(path("/n0000000000"), "")]).unwrap();
        let ops = [Op::create_sequential(path("/n"), ""), Op::create(path("/n0000000001"), "")];
        let applied = tree.commit(session, &ops).unwrap();
        assert_eq!(applied.committed.sequential, [path("/n0000000002")]);
    }
}
