//! Znodes as `etcdctl` sees them, and keys as a session sees them.

use coord_api::{CommitError, Op, Select, Store, StoreError, Version, ZPath};
use test_servers::Etcd;

use crate::{LONG, all_keys, changed, connect, create, get, path, soon, store};

#[tokio::test]
async fn edits_by_hand_are_znode_changes() {
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    session.commit(&[Op::create_ephemeral(path("/controller"), "{}")]).await.unwrap();
    assert_eq!(etcd.etcdctl(&["get", "/controller"]).unwrap().trim(), "/controller\n{}");
    let mut watch = session.watch(Select::Tree(ZPath::root())).await.unwrap();

    etcd.etcdctl(&["put", "/controller", "edited"]).unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/controller")));
    let edited = get(session, "/controller").await.unwrap();
    assert_eq!(edited.data, "edited");
    assert_eq!((edited.stat.version, edited.stat.owner), (Version(1), None));

    etcd.etcdctl(&["del", "/controller"]).unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/controller")));
    etcd.etcdctl(&["put", "/admin/delete_topics/orders", ""]).unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/admin/delete_topics/orders")));
    assert_eq!(session.children(&ZPath::root()).await.unwrap(), ["admin"]);
}

#[tokio::test]
async fn keys_that_are_no_paths_are_skipped() {
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    let mut watch = session.watch(Select::Tree(path("/t"))).await.unwrap();
    for key in ["/t/", "/t/a/", "/t//b", "/t/../c", "/t/d\u{1}", "t/e", "/t/valid"] {
        etcd.etcdctl(&["put", key, "x"]).unwrap();
    }
    assert_eq!(soon(watch.next()).await, Some(changed("/t/valid")));
    assert_eq!(session.children(&path("/t")).await.unwrap(), ["valid"]);
    assert_eq!(session.read(&[Select::Tree(ZPath::root())]).await.unwrap().len(), 1);
}

#[tokio::test]
async fn nothing_outside_the_prefix_is_touched() {
    let etcd = Etcd::start().unwrap();
    let neighbours = ["/a", "/p", "/p-2/a", "/p0", "/pp/a"];
    for key in neighbours {
        etcd.etcdctl(&["put", key, "theirs"]).unwrap();
    }
    let outside = |keys: Vec<String>| keys.into_iter().filter(|key| !key.starts_with("/p/"));
    let session = store(&[etcd.address()], "/p").connect(LONG).await.unwrap();
    let everything = [Select::Tree(ZPath::root())];
    let ops = [create("/"), create("/-"), create("/a"), Op::create_sequential(path("/"), "")];
    session.commit(&ops).await.unwrap();
    assert_eq!(session.read(&everything).await.unwrap().len(), ops.len());
    assert!(outside(all_keys(&etcd)).eq(neighbours));

    session.commit(&[Op::DeleteTree { path: ZPath::root() }]).await.unwrap();
    assert_eq!(session.read(&everything).await.unwrap(), []);
    session.commit(&[create("/kept")]).await.unwrap();
    session.close().await;
    let left = ["/a", "/p", "/p-2/a", "/p//sequences/", "/p/kept", "/p0", "/pp/a"];
    assert_eq!(all_keys(&etcd), left);
}

#[tokio::test]
async fn the_longest_prefix_leaves_room_for_the_largest_transaction() {
    let etcd = Etcd::start().unwrap();
    let session = store(&[etcd.address()], &"/x".repeat(512)).connect(LONG).await.unwrap();
    let limits = session.limits();
    let data = vec![0; limits.bytes / limits.ops - Op::create(path("/000"), "").size()];
    let ops: Vec<_> =
        (0..limits.ops).map(|n| Op::create(path(&format!("/{n:03}")), data.clone())).collect();
    session.commit(&ops).await.unwrap();
    assert_eq!(session.children(&ZPath::root()).await.unwrap().len(), limits.ops);
}

#[tokio::test]
async fn a_sequence_passes_over_restored_names_and_a_spoiled_counter() {
    let etcd = Etcd::start().unwrap();
    let session = connect(etcd.address(), LONG).await;
    let restored: Vec<_> = (0..100).map(|n| create(&format!("/q/n{n:010}"))).collect();
    session.commit(&restored).await.unwrap();
    etcd.etcdctl(&["put", "//sequences/q", "no number"]).unwrap();
    let made = session.commit(&[Op::create_sequential(path("/q/n"), "")]).await.unwrap();
    assert!(made.sequential[0] > path("/q/n0000000099"), "{made:?}");
}

#[tokio::test]
async fn a_server_with_lower_limits_says_which_flag_to_raise() {
    let etcd = Etcd::start_with(&["--max-txn-ops=4", "--max-request-bytes=1000"]).unwrap();
    let session = connect(etcd.address(), LONG).await;
    let table = [
        (["/a", "/b", "/c", "/d"].map(create).to_vec(), "--max-txn-ops"),
        (vec![Op::create(path("/a"), vec![0; 2_000])], "--max-request-bytes"),
        (vec![Op::create(path("/a"), vec![0; 900_000])], "--max-request-bytes"),
    ];
    for (ops, flag) in table {
        match session.commit(&ops).await {
            Err(CommitError::NotApplied(StoreError::Rejected(why))) if why.contains(flag) => {}
            other => panic!("{other:?} does not name {flag}"),
        }
    }
}
