//! Servers that die or fill up, and networks that break.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use coord_api::{CommitError, Notice, Op, Select, Store, StoreError, Version};
use test_servers::{Etcd, Proxy, eventually};

use crate::{LONG, changed, connect, create, ended, get, path, soon, store};

const SHORT: Duration = Duration::from_secs(4);

fn proxy(etcd: &Etcd) -> Proxy {
    Proxy::start(etcd.address()).unwrap()
}

#[tokio::test]
async fn a_session_and_its_watch_outlive_a_restart() {
    let mut etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    session.commit(&[Op::create_ephemeral(path("/e"), "")]).await.unwrap();
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();

    etcd.restart().unwrap();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    assert_eq!(get(session, "/e").await.unwrap().stat.owner, Some(session.id()));
    session.commit(&[create("/a")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
}

#[tokio::test]
async fn a_deletion_compacted_away_behind_a_broken_watch_is_found() {
    let etcd = Etcd::start().unwrap();
    let proxy = proxy(&etcd);
    let (watcher, writer) =
        (connect(proxy.address(), LONG).await, connect(etcd.address(), LONG).await);
    writer.commit(&[create("/ids/1")]).await.unwrap();
    let mut watch = watcher.watch(Select::children(path("/ids"))).await.unwrap();

    proxy.cut();
    writer.commit(&[Op::delete(path("/ids/1"), Version::CREATED)]).await.unwrap();
    writer.commit(&[create("/later")]).await.unwrap();
    let revision = get(&*writer, "/later").await.unwrap().stat.modified;
    etcd.etcdctl(&["compact", "--physical", &revision.0.to_string()]).unwrap();
    proxy.heal();

    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    assert_eq!(get(&*watcher, "/ids/1").await, None);
    writer.commit(&[create("/ids/2")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/ids/2")));
}

#[tokio::test]
async fn etcd_turns_away_a_commit_whose_lease_is_gone() {
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    etcd.etcdctl(&["lease", "revoke", &format!("{:x}", session.id().0)]).unwrap();
    let outcome = session.commit(&[create("/persistent")]).await;
    // The session may hear of the revocation before it hears the answer.
    let ends =
        [CommitError::NotApplied, CommitError::Unknown].map(|it| Err(it(StoreError::SessionEnded)));
    assert!(ends.contains(&outcome), "{outcome:?}");
    ended(session).await;
    assert_eq!(get(&*connect(etcd.address(), LONG).await, "/persistent").await, None);
}

/// An old etcd revokes by itself the leases that a stalled leader has not seen renewed.
#[tokio::test]
async fn an_idle_session_learns_that_its_lease_is_gone_before_its_next_renewal() {
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), Duration::from_hours(1)).await;
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    etcd.etcdctl(&["lease", "revoke", &format!("{:x}", session.id().0)]).unwrap();
    ended(session).await;
    assert_eq!(soon(watch.next()).await, None);
}

#[tokio::test]
async fn a_session_that_was_cut_off_learns_that_its_lease_is_gone_on_its_return() {
    let etcd = Etcd::start().unwrap();
    let proxy = proxy(&etcd);
    let session = &*connect(proxy.address(), Duration::from_hours(1)).await;
    proxy.cut();
    etcd.etcdctl(&["lease", "revoke", &format!("{:x}", session.id().0)]).unwrap();
    proxy.heal();
    ended(session).await;
}

#[tokio::test]
async fn silence_ends_the_session_and_every_call_that_waits() {
    let etcd = Etcd::start().unwrap();
    let proxy = proxy(&etcd);
    let session = &*connect(proxy.address(), SHORT).await;
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();

    proxy.black_hole();
    let (ops, selects) = ([create("/a")], [Select::Node(path("/a"))]);
    let (commit, read, ()) =
        soon(async { tokio::join!(session.commit(&ops), session.read(&selects), ended(session)) })
            .await;
    assert!(matches!(commit, Err(CommitError::Unknown(_))), "{commit:?}");
    assert!(read.is_err(), "{read:?}");
    assert_eq!(soon(watch.next()).await, None);
    soon(session.close()).await;
}

#[tokio::test]
async fn a_session_moves_from_a_silent_member_to_another() {
    let etcd = Etcd::start().unwrap();
    let (first, second) = (proxy(&etcd), proxy(&etcd));
    second.cut();
    let store = store(&[first.address(), second.address()], "/");
    let session = store.connect(2 * SHORT).await.unwrap();
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();

    second.heal();
    first.black_hole();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    session.commit(&[create("/a")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
}

#[tokio::test]
async fn one_live_endpoint_is_enough_and_none_is_an_error_that_names_each() {
    let etcd = Etcd::start().unwrap();
    let (dead, silent, live) = (proxy(&etcd), proxy(&etcd), proxy(&etcd));
    dead.cut();
    silent.black_hole();
    let addresses = [dead.address(), silent.address(), live.address()];
    let store = store(&addresses, "/");
    store.connect(LONG).await.unwrap().commit(&[create("/a")]).await.unwrap();

    live.cut();
    match store.connect(LONG).await {
        Err(StoreError::Unavailable(why)) if addresses.iter().all(|at| why.contains(at)) => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_member_without_a_quorum_says_so() {
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), 2 * SHORT).await;
    let absent_peer = proxy(&etcd);
    absent_peer.cut();
    let peer_url = format!("--peer-urls=http://{}", absent_peer.address());
    etcd.etcdctl(&["member", "add", "absent", &peer_url]).unwrap();

    ended(session).await;
    match store(&[etcd.address()], "/").connect(LONG).await {
        Err(StoreError::Unavailable(why)) if why.contains("no leader") => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_watch_leaves_a_member_that_still_answers_but_has_no_leader() {
    let (stranded, healthy) = (Etcd::start().unwrap(), Etcd::start().unwrap());
    let (first, second, absent_peer) = (proxy(&stranded), proxy(&healthy), proxy(&healthy));
    second.cut();
    absent_peer.cut();
    let session = store(&[first.address(), second.address()], "/").connect(LONG).await.unwrap();
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    // A second server that knows the lease stands for the majority.
    grant_lease(&healthy, session.id().0);
    let lease = format!("{:016x}", session.id().0);
    healthy.etcdctl(&["put", &format!("//sessions/{lease}"), "", "--lease", &lease]).unwrap();

    second.heal();
    let peer_url = format!("--peer-urls=http://{}", absent_peer.address());
    stranded.etcdctl(&["member", "add", "absent", &peer_url]).unwrap();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    connect(healthy.address(), LONG).await.commit(&[create("/a")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
}

/// `etcdctl` cannot choose a lease's id.
fn grant_lease(etcd: &Etcd, id: impl std::fmt::Display) {
    post(etcd, "lease/grant", &format!(r#"{{"ID":"{id}","TTL":{}}}"#, LONG.as_secs()));
}

fn post(etcd: &Etcd, call: &str, body: &str) {
    let mut http = TcpStream::connect(etcd.address()).unwrap();
    write!(http, "POST /v3/{call} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    let reply = std::io::read_to_string(http).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
}

#[tokio::test]
async fn a_corrupt_store_names_the_remedy_and_applies_nothing() {
    let etcd = Etcd::start().unwrap();
    let session = connect(etcd.address(), LONG).await;
    post(&etcd, "maintenance/alarm", r#"{"action":"ACTIVATE","alarm":"CORRUPT","memberID":"1"}"#);
    match session.commit(&[create("/a")]).await {
        Err(CommitError::NotApplied(StoreError::Rejected(why))) if why.contains("alarm list") => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_unknown_and_is_not_resent() {
    let etcd = Etcd::start().unwrap();
    let (first, second) = (proxy(&etcd), proxy(&etcd));
    second.cut();
    let session = store(&[first.address(), second.address()], "/").connect(LONG).await.unwrap();
    let observer = connect(etcd.address(), LONG).await;
    session.commit(&[create("/a")]).await.unwrap();
    let mut watch = observer.watch(Select::Node(path("/a"))).await.unwrap();

    second.heal();
    first.hold_replies();
    let unconditional = [Op::Set { path: path("/a"), data: "set".into(), version: None }];
    let (outcome, ()) = tokio::join!(session.commit(&unconditional), async {
        assert_eq!(soon(watch.next()).await, Some(changed("/a")));
        first.cut();
    });
    assert!(
        matches!(outcome, Err(CommitError::Unknown(StoreError::Unavailable(_)))),
        "{outcome:?}"
    );
    assert_eq!(get(&*session, "/a").await.unwrap().stat.version, Version(1));
}

#[tokio::test]
async fn a_commit_that_finds_no_member_is_not_applied() {
    let etcd = Etcd::start().unwrap();
    let proxy = proxy(&etcd);
    let session = &*connect(proxy.address(), LONG).await;
    proxy.cut();
    // Until some call has failed, the client cannot know that its connection is dead.
    session.children(&path("/")).await.unwrap_err();
    let outcome = session.commit(&[create("/a")]).await;
    let unsent = matches!(outcome, Err(CommitError::NotApplied(StoreError::Unavailable(_))));
    assert!(unsent, "{outcome:?}");

    proxy.heal();
    assert_eq!(get(session, "/a").await, None);
}

#[tokio::test]
async fn a_full_store_names_the_remedy_and_still_reads_and_deletes() {
    let etcd = Etcd::start_with(&["--quota-backend-bytes=500000"]).unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    session.commit(&[create("/a")]).await.unwrap();
    match session.commit(&[Op::create(path("/big"), vec![0; 900_000])]).await {
        Err(CommitError::Unknown(StoreError::Rejected(why))) if why.contains("alarm disarm") => {}
        other => panic!("{other:?}"),
    }
    let another = store(&[etcd.address()], "/").connect(LONG).await;
    assert!(matches!(another, Err(StoreError::Rejected(_))), "{another:?}");
    session.commit(&[Op::delete(path("/a"), Version::CREATED)]).await.unwrap();
    assert_eq!(get(session, "/a").await, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn dropping_a_watch_frees_it_on_the_server() {
    let etcd = Etcd::start().unwrap();
    let watchers_reach = |count: usize| {
        eventually("etcd's count of watchers", || {
            let (mut socket, mut metrics) = (TcpStream::connect(etcd.address())?, String::new());
            socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            socket.read_to_string(&mut metrics)?;
            anyhow::ensure!(metrics.contains(&format!("mvcc_watcher_total {count}\n")));
            Ok(())
        })
    };
    let session = connect(etcd.address(), LONG).await;
    let watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    // The other is the session's own.
    watchers_reach(2).unwrap();
    drop(watch);
    watchers_reach(1).unwrap();
}
