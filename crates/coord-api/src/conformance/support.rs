//! Shorthand for the cases. Each function panics where the store fails it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    CommitError, Notice, Op, Refusal, Select, Session, Store, StoreError, Version, Watch, ZPath,
    Znode,
};

pub(super) const NOTHING: [&str; 0] = [];

/// A session that will not expire, however busy the machine.
pub(super) async fn connect(store: &dyn Store) -> Arc<dyn Session> {
    store.connect(Duration::from_secs(30)).await.unwrap()
}

pub(super) fn path(text: &str) -> ZPath {
    ZPath::new(text).unwrap()
}

pub(super) fn node(text: &str) -> Select {
    Select::Node(path(text))
}

pub(super) fn tree(text: &str) -> Select {
    Select::Tree(path(text))
}

pub(super) fn check(text: &str, version: i32) -> Op {
    Op::check(path(text), Version(version))
}

/// Creates a znode that is not empty, and so cannot be taken for an implied parent.
pub(super) fn create(text: &str) -> Op {
    Op::create(path(text), "created")
}

pub(super) fn ephemeral(text: &str) -> Op {
    Op::create_ephemeral(path(text), "created")
}

pub(super) fn sequential(prefix: &str) -> Op {
    Op::create_sequential(path(prefix), "created")
}

pub(super) fn set(text: &str, version: Option<i32>) -> Op {
    Op::Set { path: path(text), data: "set".into(), version: version.map(Version) }
}

pub(super) fn delete(text: &str, version: Option<i32>) -> Op {
    Op::Delete { path: path(text), version: version.map(Version) }
}

pub(super) fn delete_tree(text: &str) -> Op {
    Op::DeleteTree { path: path(text) }
}

/// Creates znodes in order, in as many transactions as it takes.
pub(super) async fn populate(session: &dyn Session, paths: &[impl AsRef<str>]) {
    for batch in paths.chunks(session.limits().ops.min(100)) {
        let ops: Vec<_> = batch.iter().map(|text| create(text.as_ref())).collect();
        session.commit(&ops).await.unwrap();
    }
}

pub(super) async fn get(session: &dyn Session, text: &str) -> Option<Znode> {
    let mut found = session.read(&[node(text)]).await.unwrap();
    assert!(found.len() <= 1 && found.iter().all(|znode| znode.path == path(text)), "{found:?}");
    found.pop()
}

/// The selected znodes in path order, without implied parents.
pub(super) async fn znodes(session: &dyn Session, selects: &[Select]) -> Vec<Znode> {
    let mut found = session.read(selects).await.unwrap();
    found.retain(|znode| !znode.data.is_empty());
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found
}

/// The sorted paths of the selected znodes, without implied parents.
pub(super) async fn paths(session: &dyn Session, selects: &[Select]) -> Vec<String> {
    znodes(session, selects).await.iter().map(|znode| znode.path.to_string()).collect()
}

pub(super) async fn assert_refused(
    session: &dyn Session,
    ops: &[Op],
    index: usize,
    refusal: Refusal,
) {
    let expected = CommitError::Refused { index, path: ops[index].path().clone(), refusal };
    assert_eq!(session.commit(ops).await, Err(expected), "{ops:?}");
}

/// Also asserts that the tree is unchanged, and that the session still works.
pub(super) async fn assert_rejected(session: &dyn Session, ops: &[Op]) {
    let before = znodes(session, &[tree("/")]).await;
    let outcome = session.commit(ops).await;
    let rejected = matches!(outcome, Err(CommitError::NotApplied(StoreError::Rejected(_))));
    assert!(rejected, "{outcome:?} for {:?}", ops.iter().map(Op::path).collect::<Vec<_>>());
    assert_eq!(znodes(session, &[tree("/")]).await, before);
}

/// Reads notices until all of `expected` have come. Only their parents may come with them.
pub(super) async fn assert_notified(watch: &mut Watch, expected: &[impl AsRef<str>]) {
    let expected: BTreeSet<_> = expected.iter().map(|text| path(text.as_ref())).collect();
    let mut seen = BTreeSet::new();
    while !expected.is_subset(&seen) {
        match watch.next().await {
            Some(Notice::Changed(paths)) => seen.extend(paths),
            other => panic!("an unbroken watch gave {other:?}"),
        }
    }
    for extra in seen.difference(&expected) {
        let is_parent = expected.iter().any(|path| path.below(extra).is_some());
        assert!(is_parent, "the watch reported {extra}");
    }
}
