//! What each operation does.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::support::{
    NOTHING, assert_refused, check, connect, create, delete, delete_tree, ephemeral, get, path,
    paths, populate, sequential, set, tree,
};
use crate::{CommitError, Committed, Op, Refusal, Session, Store, Version, ZPath};

pub async fn a_persistent_znode_keeps_its_bytes_and_outlives_its_session(store: &dyn Store) {
    let every_byte: Vec<u8> = (0..=u8::MAX).collect();
    let writer = connect(store).await;
    let ops = [Op::create(path("/zürich 1"), every_byte.clone()), Op::create(path("/empty"), "")];
    assert_eq!(writer.commit(&ops).await, Ok(Committed::default()));
    writer.close().await;

    let reader = connect(store).await;
    let znode = get(&*reader, "/zürich 1").await.unwrap();
    assert_eq!(znode.data, every_byte);
    assert_eq!(znode.stat.owner, None);
    assert_eq!(get(&*reader, "/empty").await.unwrap().data, "");
}

pub async fn versions_count_writes_and_restart_with_the_znode(store: &dyn Store) {
    let session = &*connect(store).await;
    let steps = [
        (create("/a"), Some((0, "created"))),
        (set("/a", Some(0)), Some((1, "set"))),
        (set("/a", None), Some((2, "set"))),
        (delete("/a", Some(2)), None),
        (create("/a"), Some((0, "created"))),
        (delete("/a", None), None),
    ];
    for (op, expected) in steps {
        session.commit(&[op]).await.unwrap();
        let found = get(session, "/a").await.map(|znode| (znode.stat.version, znode.data));
        assert_eq!(found, expected.map(|(version, data)| (Version(version), data.into())));
    }
}

pub async fn revisions_order_transactions(store: &dyn Store) {
    let session = &*connect(store).await;
    let stat = async |text| get(session, text).await.unwrap().stat;
    session.commit(&[create("/a"), create("/b")]).await.unwrap();
    let first = stat("/a").await;
    assert_eq!(first.created, first.modified);
    assert_eq!(stat("/b").await, first);

    session.commit(&[set("/a", None), create("/c")]).await.unwrap();
    let second = stat("/a").await;
    assert_eq!(second.created, first.created);
    assert!(second.modified > first.modified);
    assert_eq!(stat("/c").await.created, second.modified);
    assert_eq!(stat("/b").await, first);

    session.commit(&[delete("/a", None)]).await.unwrap();
    session.commit(&[create("/a")]).await.unwrap();
    assert!(stat("/a").await.created > second.modified);
}

pub async fn each_condition_has_its_refusal(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a"]).await;
    let table = [
        (create("/a"), Refusal::Exists),
        (ephemeral("/a"), Refusal::Exists),
        (check("/a", 1), Refusal::OtherVersion),
        (set("/a", Some(1)), Refusal::OtherVersion),
        (delete("/a", Some(1)), Refusal::OtherVersion),
        (check("/absent", 0), Refusal::Missing),
        (check("/absent", -1), Refusal::Missing),
        (set("/absent", Some(0)), Refusal::Missing),
        (set("/absent/below", None), Refusal::Missing),
        (delete("/absent", Some(0)), Refusal::Missing),
        (delete("/absent", None), Refusal::Missing),
    ];
    for (op, refusal) in table {
        assert_refused(session, &[op], 0, refusal).await;
    }
}

pub async fn one_of_many_rivals_wins_a_conditional_write(store: &dyn Store) {
    let rivals = join_all((0..4).map(|_| connect(store))).await;
    populate(&*rivals[0], &["/epoch"]).await;
    let claim = [ephemeral("/controller"), set("/epoch", Some(0))];
    let outcomes = join_all(rivals.iter().map(|rival| rival.commit(&claim))).await;

    let owner = get(&*rivals[0], "/controller").await.unwrap().stat.owner;
    let lost =
        CommitError::Refused { index: 0, path: path("/controller"), refusal: Refusal::Exists };
    assert!(rivals.iter().any(|rival| owner == Some(rival.id())));
    for (rival, outcome) in rivals.iter().zip(outcomes) {
        assert_eq!(outcome.err().as_ref(), (owner != Some(rival.id())).then_some(&lost));
    }
}

pub async fn commits_may_be_in_flight_together(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/epoch"]).await;
    let names: Vec<_> = (0..200).map(|n| format!("/shared/parent/{n:03}")).collect();
    let commit = async |name| session.commit(&[check("/epoch", 0), create(name)]).await.unwrap();
    join_all(names.iter().map(String::as_str).map(commit)).await;
    assert_eq!(paths(session, &[tree("/shared")]).await, names);
}

pub async fn parents_are_implied(store: &dyn Store) {
    let session = &*connect(store).await;
    let ops = [create("/a/b/c"), create("/a/b/d"), ephemeral("/e/f/g"), sequential("/h/i/j")];
    let numbered = session.commit(&ops).await.unwrap().sequential;
    let expected = ["/a/b/c", "/a/b/d", "/e/f/g", numbered[0].as_str()];
    assert_eq!(paths(session, &[tree("/")]).await, expected);
    if let Some(parent) = get(session, "/e/f").await {
        assert_eq!((parent.data.len(), parent.stat.owner), (0, None));
    }
}

pub async fn deleting_a_parent_never_takes_its_children(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a", "/a/b"]).await;
    let outcome = session.commit(&[delete("/a", None)]).await;
    let left = paths(session, &[tree("/a")]).await;
    match outcome {
        Ok(_) => assert_eq!(left, ["/a/b"]),
        Err(CommitError::Refused { index: 0, refusal: Refusal::NotEmpty, .. }) => {
            assert_eq!(left, ["/a", "/a/b"]);
        }
        Err(error) => panic!("{error}"),
    }
}

pub async fn deleting_a_tree_spares_its_siblings(store: &dyn Store) {
    let session = &*connect(store).await;
    let siblings = ["/t/a-b", "/t/a.b/c", "/t/a0", "/t/ab"];
    populate(session, &["/t/a", "/t/a/b", "/t/a/c/d", "/t/implied/x"]).await;
    populate(session, &siblings).await;
    let ops = [delete_tree("/t/a"), delete_tree("/t/implied"), delete_tree("/t/absent")];
    session.commit(&ops).await.unwrap();
    assert_eq!(paths(session, &[tree("/")]).await, siblings);
    assert_eq!(session.children(&path("/t")).await.unwrap(), ["a-b", "a.b", "a0", "ab"]);
}

pub async fn deleting_a_tree_is_not_bound_by_the_limits(store: &dyn Store) {
    let session = &*connect(store).await;
    let states: Vec<_> = (0..=session.limits().ops).map(|n| format!("/t/{n}/state")).collect();
    populate(session, &["/epoch", "/t"]).await;
    populate(session, &states).await;
    session.commit(&[check("/epoch", 0), check("/t", 0), delete_tree("/t")]).await.unwrap();
    assert_eq!(session.read(&[tree("/t")]).await.unwrap(), []);
}

pub async fn sequence_numbers_rise_under_one_parent(store: &dyn Store) {
    let session = &*connect(store).await;
    let ops = [sequential("/q/b_"), create("/plain"), sequential("/q/a_"), sequential("/q/b_")];
    let mut made = session.commit(&ops).await.unwrap().sequential;
    let mut names: Vec<_> = made.iter().map(ZPath::name).collect();
    names.sort_unstable();
    assert_eq!(session.children(&path("/q")).await.unwrap(), names);
    assert_eq!(session.children(&ZPath::root()).await.unwrap(), ["plain", "q"]);
    assert_eq!(get(session, made[0].as_str()).await.unwrap().stat.owner, None);

    // A number is not handed out again once its znode has gone.
    let deletes: Vec<_> = made.iter().map(|path| delete(path.as_str(), Some(0))).collect();
    session.commit(&deletes).await.unwrap();
    assert_eq!(paths(session, &[tree("/q")]).await, NOTHING);
    made.extend(session.commit(&[sequential("/q/a_")]).await.unwrap().sequential);

    let prefixes = ["/q/b_", "/q/a_", "/q/b_", "/q/a_"];
    assert_eq!(made.len(), prefixes.len());
    let numbers: Vec<_> = made.iter().zip(prefixes).map(|(path, at)| number(path, at)).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b), "{made:?}");
}

pub async fn rivals_get_distinct_sequence_numbers(store: &dyn Store) {
    let rivals = join_all((0..4).map(|_| connect(store))).await;
    let draw = async |rival: &dyn Session| rival.commit(&[sequential("/q/n")]).await.unwrap();
    let drawn = join_all(rivals.iter().cycle().take(40).map(|rival| draw(&**rival))).await;
    let distinct: BTreeSet<_> = drawn.iter().map(|it| it.sequential[0].to_string()).collect();
    assert_eq!(distinct.len(), 40);
    assert_eq!(paths(&*rivals[0], &[tree("/q")]).await, Vec::from_iter(distinct));
}

fn number(path: &ZPath, prefix: &str) -> u64 {
    let digits = path.as_str().strip_prefix(prefix).unwrap();
    assert_eq!(digits.len(), 10, "{path}");
    digits.parse().unwrap()
}
