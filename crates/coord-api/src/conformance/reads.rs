//! What each selection returns.

use std::collections::BTreeSet;

use futures_util::future::join;

use super::support::{NOTHING, connect, node, path, paths, populate, set, tree};
use crate::{SNAPSHOT_NODES, Select, Store, ZPath};

pub async fn an_empty_store_reads_as_nothing(store: &dyn Store) {
    let session = &*connect(store).await;
    let selects = [node("/a"), tree("/a"), Select::children(path("/a"))];
    assert_eq!(session.read(&selects).await.unwrap(), []);
    assert_eq!(session.read(&[]).await.unwrap(), []);
    assert_eq!(paths(session, &[tree("/")]).await, NOTHING);
    assert_eq!(session.children(&path("/a")).await.unwrap(), NOTHING);
    assert_eq!(session.children(&ZPath::root()).await.unwrap(), NOTHING);
}

pub async fn children_are_sorted_and_include_implied_parents(store: &dyn Store) {
    let session = &*connect(store).await;
    // As whole paths, `a-b` and `a.b` sort between `a` and `a/x`, and `b-c` before `b/x`.
    let all = ["/t/a", "/t/a-b", "/t/a.b/x", "/t/a/x", "/t/b-c", "/t/b/x/y", "/t-2/z", "/t0"];
    populate(session, &all).await;
    let children = async |text| session.children(&path(text)).await.unwrap();
    assert_eq!(children("/t").await, ["a", "a-b", "a.b", "b", "b-c"]);
    assert_eq!(children("/t/b").await, ["x"]);
    assert_eq!(children("/t/a-b").await, NOTHING);
    assert_eq!(children("/").await, ["t", "t-2", "t0"]);
}

pub async fn a_tree_leaves_out_its_siblings(store: &dyn Store) {
    let session = &*connect(store).await;
    let all = ["/a", "/a-b", "/a.b/x", "/a/x", "/a/y/z", "/a0", "/ab"];
    populate(session, &all).await;
    assert_eq!(paths(session, &[tree("/a")]).await, ["/a", "/a/x", "/a/y/z"]);
    assert_eq!(paths(session, &[tree("/a.b"), node("/a")]).await, ["/a", "/a.b/x"]);
    assert_eq!(paths(session, &[tree("/")]).await, all);
}

pub async fn patterns_pick_by_name_and_depth(store: &dyn Store) {
    let session = &*connect(store).await;
    let all = [
        "/t",
        "/t/a",
        "/t/a/p/0",
        "/t/a/p/0/state",
        "/t/a/p/0/state/deeper",
        "/t/a/p/1/other",
        "/t/a/q/0/state",
        "/t/a-b",
        "/t/b/p/0/state",
        "/t-2/a",
    ];
    populate(session, &all).await;
    let matching = async |root, patterns: &[&'static str]| {
        paths(session, &[Select::matching(path(root), patterns.iter().copied())]).await
    };
    assert_eq!(matching("/t", &["*"]).await, ["/t/a", "/t/a-b"]);
    assert_eq!(
        matching("/t", &["*", "*/p/*/state"]).await,
        ["/t/a", "/t/a-b", "/t/a/p/0/state", "/t/b/p/0/state"]
    );
    assert_eq!(
        matching("/t", &["a", "a-b", "a/*/0/state", "absent/*"]).await,
        ["/t/a", "/t/a-b", "/t/a/p/0/state", "/t/a/q/0/state"]
    );
    assert_eq!(matching("/", &["*", "*/a"]).await, ["/t", "/t-2/a", "/t/a"]);
    assert_eq!(matching("/t", &["a*"]).await, NOTHING);
    assert_eq!(matching("/t", &[]).await, NOTHING);
}

pub async fn one_read_takes_thousands_of_selections(store: &dyn Store) {
    let session = &*connect(store).await;
    let state = |n: usize| format!("/t/{:02}/p/{:03}/state", n / 200, n % 200);
    let even: Vec<_> = (0..5_000).step_by(2).map(state).collect();
    populate(session, &even).await;

    let each: Vec<_> = (0..5_000).map(|n| node(&state(n))).collect();
    assert_eq!(paths(session, &each).await, even);
    let by_topic = |topic| Select::matching(path(&format!("/t/{topic:02}")), ["p/*/state"]);
    let topics: Vec<_> = (0..200).map(by_topic).collect();
    assert_eq!(paths(session, &topics).await, even);
    assert_eq!(paths(session, &[Select::matching(path("/t"), ["*/p/*/state"])]).await, even);
}

pub async fn a_small_read_is_a_snapshot(store: &dyn Store) {
    const ROUNDS: i32 = 100;
    let (writer, reader) = join(connect(store), connect(store)).await;
    let names: Vec<_> = (0..SNAPSHOT_NODES).map(|n| format!("/{n}")).collect();
    populate(&*writer, &names).await;

    let write_all_at_once = async {
        for round in 0..ROUNDS {
            let ops: Vec<_> = names.iter().map(|name| set(name, Some(round))).collect();
            writer.commit(&ops).await.unwrap();
        }
    };
    let read_meanwhile = async {
        let selects: Vec<_> = names.iter().map(|name| node(name)).collect();
        for _ in 0..ROUNDS {
            let found = reader.read(&selects).await.unwrap();
            let versions: BTreeSet<_> = found.iter().map(|znode| znode.stat.version).collect();
            assert_eq!((found.len(), versions.len()), (SNAPSHOT_NODES, 1), "{found:?}");
        }
    };
    join(write_all_at_once, read_meanwhile).await;
}
