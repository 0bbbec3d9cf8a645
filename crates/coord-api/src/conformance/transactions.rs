//! How operations combine.

use super::support::{
    assert_refused, assert_rejected, check, connect, create, delete, delete_tree, ephemeral, get,
    path, paths, populate, sequential, set, tree, znodes,
};
use crate::{Committed, Op, Refusal, Store};

const BEFORE: [&str; 4] = ["/checked", "/deleted", "/set", "/tree"];

/// Applies to a store that holds [`BEFORE`].
fn every_kind_of_operation() -> Vec<Op> {
    vec![
        check("/checked", 0),
        create("/created/below"),
        ephemeral("/ephemeral"),
        sequential("/numbered"),
        set("/set", Some(0)),
        delete("/deleted", Some(0)),
        delete_tree("/tree"),
    ]
}

pub async fn a_transaction_applies_every_kind_of_operation(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &BEFORE).await;
    let numbered = session.commit(&every_kind_of_operation()).await.unwrap().sequential;
    let expected = ["/checked", "/created/below", "/ephemeral", numbered[0].as_str(), "/set"];
    assert_eq!(paths(session, &[tree("/")]).await, expected);
    assert_eq!(get(session, "/set").await.unwrap().data, "set");
}

pub async fn a_refused_transaction_changes_nothing(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &BEFORE).await;
    let before = znodes(session, &[tree("/")]).await;
    for index in 0..=every_kind_of_operation().len() {
        let mut ops = every_kind_of_operation();
        ops.insert(index, set("/absent", None));
        assert_refused(session, &ops, index, Refusal::Missing).await;
        assert_eq!(znodes(session, &[tree("/")]).await, before);
    }
}

pub async fn a_refusal_names_the_first_failed_operation(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a", "/b"]).await;
    let ops = [create("/x/y/z"), create("/a"), set("/b", Some(7)), delete("/c", None)];
    assert_refused(session, &ops, 1, Refusal::Exists).await;
    let ops = [check("/a", 0), check("/b", 7), create("/a")];
    assert_refused(session, &ops, 1, Refusal::OtherVersion).await;
}

pub async fn conditions_see_the_tree_as_it_was(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a"]).await;
    session.commit(&[set("/a", None), check("/a", 0)]).await.unwrap();
    assert_refused(session, &[set("/a", None), check("/a", 2)], 1, Refusal::OtherVersion).await;
    assert_refused(session, &[create("/b"), check("/b", 0)], 1, Refusal::Missing).await;
    session.commit(&[delete("/a", None), check("/a", 1)]).await.unwrap();
}

pub async fn checks_alone_change_nothing(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a"]).await;
    let before = get(session, "/a").await;
    assert_eq!(session.commit(&[]).await, Ok(Committed::default()));
    assert_eq!(session.commit(&[check("/a", 0), check("/a", 0)]).await, Ok(Committed::default()));
    assert_eq!(get(session, "/a").await, before);
}

pub async fn a_failed_check_protects_a_whole_tree(store: &dyn Store) {
    let session = &*connect(store).await;
    let all = ["/epoch", "/t", "/t/a", "/t/a/b"];
    populate(session, &all).await;
    assert_refused(session, &[delete_tree("/t"), check("/epoch", 1)], 1, Refusal::OtherVersion)
        .await;
    assert_eq!(paths(session, &[tree("/")]).await, all);
}

pub async fn writing_a_path_twice_is_rejected(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a"]).await;
    assert_rejected(session, &[create("/b"), create("/b")]).await;
    assert_rejected(session, &[create("/b"), create("/c"), set("/b", None)]).await;
    assert_rejected(session, &[set("/a", None), set("/a", None)]).await;
    assert_rejected(session, &[delete("/a", None), create("/a")]).await;
    assert_rejected(session, &[delete("/a", None), delete("/a", None)]).await;
    assert_rejected(session, &[set("/a", None), delete_tree("/a")]).await;
}

pub async fn writing_below_a_deleted_tree_is_rejected(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/t", "/t/a"]).await;
    for write in [create("/t/b/c"), sequential("/t/n"), set("/t/a", None), delete("/t/a", None)] {
        assert_rejected(session, &[delete_tree("/t"), write.clone()]).await;
        assert_rejected(session, &[write, delete_tree("/t")]).await;
    }
    session.commit(&[delete_tree("/t"), create("/t-2")]).await.unwrap();
}

pub async fn the_operation_limit_is_exact(store: &dyn Store) {
    let session = &*connect(store).await;
    let limit = session.limits().ops;
    let kinds: [fn(&str) -> Op; 4] = [create, |text| set(text, Some(0)), sequential, delete_tree];
    for kind in kinds {
        let fitting = limit / kind("/a").slots();
        let ops: Vec<_> = (0..=fitting).map(|n| kind(&format!("/{n}/a"))).collect();
        assert_rejected(session, &ops).await;
        session.commit(&ops[..fitting]).await.unwrap();
    }
}

pub async fn the_byte_limit_is_exact(store: &dyn Store) {
    let session = &*connect(store).await;
    let filled = |length| Op::create(path("/big"), vec![b'x'; length]);
    let room = session.limits().bytes - filled(0).size();
    assert_rejected(session, &[filled(room + 1)]).await;
    session.commit(&[filled(room)]).await.unwrap();
    assert_eq!(get(session, "/big").await.unwrap().data.len(), room);
}
