//! A primary and its standby.

use coord_api::{CommitError, Op, Select, Store, StoreError};
use test_servers::{Postgres, Proxy};

use super::{LONG, assert_unavailable, changed, connect, create, ended, get, next, path, store};

fn pair() -> (Postgres, Postgres) {
    let primary = Postgres::start().unwrap();
    let standby = primary.start_standby().unwrap();
    (primary, standby)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_is_neither_written_nor_read() {
    let (primary, standby) = pair();
    let alone = store(&[standby.address()], "/");
    assert_unavailable(alone.connect(LONG).await, "is a standby");
    assert_unavailable(alone.connect_read_only(LONG).await, "is a standby");

    let silent = Proxy::start(primary.address()).unwrap();
    silent.black_hole();
    let all = store(&[silent.address(), standby.address(), primary.address()], "/");
    all.connect(LONG).await.unwrap().commit(&[create("/a")]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_moves_to_a_standby_that_has_all_that_it_saw() {
    let (mut primary, mut standby) = pair();
    let store = store(&[primary.address(), standby.address()], "/");
    let session = store.connect(LONG).await.unwrap();
    session.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
    let mut watch = session.watch(Select::Node(path("/later"))).await.unwrap();

    standby.await_replay_of(&primary).unwrap();
    primary.kill().unwrap();
    standby.promote().unwrap();
    let later = store.connect(LONG).await.unwrap();
    later.commit(&[create("/later")]).await.unwrap();
    assert_eq!(next(&mut watch).await, changed("/later"));
    assert_eq!(get(&*session, "/own").await.unwrap().stat.owner, Some(session.id()));
    assert_eq!(later.last_rollback(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_that_lagged_ends_the_session_and_reuses_no_revision() {
    let (mut primary, mut standby) = pair();
    let addresses = [primary.address().to_owned(), standby.address().to_owned()];
    let new_store = || store(&[&addresses[0], &addresses[1]], "/");
    let store = new_store();
    let session = store.connect(LONG).await.unwrap();
    standby.await_replay_of(&primary).unwrap();
    standby.stop_following().unwrap();
    session.commit(&[create("/lost")]).await.unwrap();
    let lost = get(&*session, "/lost").await.unwrap().stat.created;

    primary.kill().unwrap();
    standby.promote().unwrap();
    let stranger = new_store().connect(LONG).await.unwrap();
    stranger.commit(&[create("/new")]).await.unwrap();
    let new = get(&*stranger, "/new").await.unwrap().stat.created;
    assert!(new > lost);

    ended(&*session).await;
    let outcome = session.commit(&[create("/late")]).await;
    assert_eq!(outcome, Err(CommitError::NotApplied(StoreError::SessionEnded)));
    let resumed_at = store.connect(LONG).await.unwrap().last_rollback().unwrap();
    assert!(lost < resumed_at && resumed_at <= new);
    assert_eq!(stranger.last_rollback(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_addresses_of_one_primary_are_no_rivals() {
    let primary = Postgres::start().unwrap();
    let proxy = Proxy::start(primary.address()).unwrap();
    store(&[primary.address(), proxy.address()], "/").connect(LONG).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_only_reads_hides_no_rollback() {
    let (mut primary, mut standby) = pair();
    let store = store(&[primary.address(), standby.address()], "/");
    let session = store.connect(LONG).await.unwrap();
    standby.await_replay_of(&primary).unwrap();
    standby.stop_following().unwrap();
    session.commit(&[create("/lost")]).await.unwrap();
    session.close().await;

    primary.kill().unwrap();
    standby.promote().unwrap();
    connect(standby.address()).await.commit(&[create("/new")]).await.unwrap();
    assert!(get(&*store.connect_read_only(LONG).await.unwrap(), "/new").await.is_some());
    assert!(store.connect(LONG).await.unwrap().last_rollback().is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_never_goes_back_to_a_primary_that_was_replaced() {
    let (mut primary, mut standby) = pair();
    let store = store(&[primary.address(), standby.address()], "/");
    primary.kill().unwrap();
    standby.promote().unwrap();
    store.connect(LONG).await.unwrap().commit(&[create("/new")]).await.unwrap();

    primary.restart().unwrap();
    assert!(get(&*store.connect(LONG).await.unwrap(), "/new").await.is_some());
    standby.kill().unwrap();
    assert_unavailable(store.connect(LONG).await, "has since been replaced");
}
