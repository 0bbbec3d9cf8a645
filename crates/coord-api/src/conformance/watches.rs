//! What a watch reports. A case shows silence by making a last change that must come alone.

use std::collections::BTreeSet;

use futures_util::FutureExt;

use super::support::{
    assert_notified, check, connect, create, delete, delete_tree, ephemeral, node, path, populate,
    sequential, set, tree,
};
use crate::{Notice, Select, Store};

pub async fn a_watch_reports_creation_writing_and_deletion(store: &dyn Store) {
    let (writer, watcher) = (connect(store).await, connect(store).await);
    let mut watch = watcher.watch(node("/absent/a")).await.unwrap();
    let at = "/absent/a";
    for op in [create(at), set(at, None), set(at, None), delete(at, None), create(at)] {
        writer.commit(&[op]).await.unwrap();
        assert_notified(&mut watch, &[at]).await;
    }
}

pub async fn a_watch_reports_only_what_it_selects(store: &dyn Store) {
    let session = &*connect(store).await;
    let states = Select::matching(path("/t"), ["*/p/*/state"]);
    let mut of_node = session.watch(node("/t/a")).await.unwrap();
    let mut of_tree = session.watch(tree("/t/a")).await.unwrap();
    let mut of_children = session.watch(Select::children(path("/t"))).await.unwrap();
    let mut of_states = session.watch(states).await.unwrap();

    populate(session, &["/t", "/t-2/a", "/t/a-b", "/t/a", "/t/a/p/0", "/t/a/p/0/state"]).await;
    assert_notified(&mut of_node, &["/t/a"]).await;
    assert_notified(&mut of_tree, &["/t/a", "/t/a/p/0", "/t/a/p/0/state"]).await;
    assert_notified(&mut of_children, &["/t/a", "/t/a-b"]).await;
    assert_notified(&mut of_states, &["/t/a/p/0/state"]).await;

    session.commit(&[set("/t/a/p/0/state", None), create("/t/a/p/1/state")]).await.unwrap();
    session.commit(&[set("/t/a-b", None)]).await.unwrap();
    assert_notified(&mut of_states, &["/t/a/p/0/state", "/t/a/p/1/state"]).await;
    assert_notified(&mut of_children, &["/t/a-b"]).await;
    session.commit(&[set("/t/a", None)]).await.unwrap();
    assert_notified(&mut of_node, &["/t/a"]).await;
}

pub async fn a_watch_reports_changes_in_order_across_folders(store: &dyn Store) {
    let (writer, watcher) = (connect(store).await, connect(store).await);
    let mut watch =
        watcher.watch(Select::matching(path("/"), ["t/*/state", "marks/*"])).await.unwrap();
    for round in 0..10 {
        let states: Vec<_> = (0..200).map(|index| format!("/t/{round}-{index}/state")).collect();
        let mark = format!("/marks/{round}");
        let write = async {
            populate(&*writer, &states).await;
            watcher.commit(&[create(&mark)]).await.unwrap();
        };
        let read_up_to_the_mark = async {
            let mut seen = BTreeSet::new();
            while !seen.contains(&path(&mark)) {
                let Some(Notice::Changed(paths)) = watch.next().await else {
                    panic!("the watch broke")
                };
                seen.extend(paths);
            }
            seen
        };
        let ((), seen) = futures_util::future::join(write, read_up_to_the_mark).await;
        assert_eq!(states.iter().find(|state| !seen.contains(&path(state))), None);
    }
}

pub async fn a_tree_watch_reports_each_deleted_znode(store: &dyn Store) {
    let session = &*connect(store).await;
    let all = ["/t", "/t/a", "/t/b/c"];
    populate(session, &all).await;
    let mut watch = session.watch(tree("/")).await.unwrap();
    session.commit(&[delete_tree("/t")]).await.unwrap();
    assert_notified(&mut watch, &all).await;
}

pub async fn a_watch_reports_sequential_names(store: &dyn Store) {
    let session = &*connect(store).await;
    let mut watch = session.watch(tree("/")).await.unwrap();
    let numbered = session.commit(&[sequential("/q/n")]).await.unwrap().sequential;
    assert_notified(&mut watch, &[numbered[0].as_str()]).await;
}

pub async fn a_watch_is_silent_on_what_changed_nothing(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/t/earlier"]).await;
    let mut watch = session.watch(tree("/t")).await.unwrap();
    session.commit(&[check("/t/earlier", 0), delete_tree("/t/absent")]).await.unwrap();
    session.commit(&[create("/t/refused"), check("/t/earlier", 1)]).await.unwrap_err();
    populate(session, &["/t/last"]).await;
    assert_notified(&mut watch, &["/t/last"]).await;
}

pub async fn a_watch_reports_the_end_of_an_ephemeral(store: &dyn Store) {
    let (owner, watcher) = (connect(store).await, connect(store).await);
    owner.commit(&[ephemeral("/ids/1"), ephemeral("/ids/2")]).await.unwrap();
    let mut watch = watcher.watch(Select::children(path("/ids"))).await.unwrap();
    owner.close().await;
    assert_notified(&mut watch, &["/ids/1", "/ids/2"]).await;
}

pub async fn an_unread_watch_loses_nothing(store: &dyn Store) {
    let session = &*connect(store).await;
    let mut watch = session.watch(Select::children(path("/t"))).await.unwrap();
    assert_eq!(watch.next().now_or_never(), None);
    let many: Vec<_> = (0..1_000).map(|n| format!("/t/{n}")).collect();
    populate(session, &many).await;
    assert_notified(&mut watch, &many).await;
}

pub async fn dropping_a_watch_leaves_its_twin(store: &dyn Store) {
    let session = &*connect(store).await;
    let dropped = session.watch(tree("/t")).await.unwrap();
    let mut kept = session.watch(tree("/t")).await.unwrap();
    drop(dropped);
    for at in ["/t/a", "/t/b"] {
        populate(session, &[at]).await;
        assert_notified(&mut kept, &[at]).await;
    }
}
