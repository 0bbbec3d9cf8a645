//! Users, roles and tokens.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use coord_api::{
    CommitError, Notice, Op, Security, Select, Session, SessionState, Store, StoreError,
};
use coord_etcd::EtcdStore;
use test_servers::{Etcd, Proxy, Scratch};

use crate::{LONG, assert_denied, changed, create, ended, get, path, soon, started, store};

const PASSWORD: &str = "hunter2";
const SHORT: Duration = Duration::from_secs(4);

/// The user `regent` may use `/p`, and nothing else.
fn guarded_etcd(flags: &[&str]) -> Etcd {
    let mut etcd = Etcd::start_with(flags).unwrap();
    etcd.add_user("regent", PASSWORD, "/p").unwrap();
    etcd.enable_auth().unwrap();
    etcd
}

fn store_as(address: &str, user: &str, password: &str, prefix: &str) -> EtcdStore {
    store(&[address], prefix).secured(Security::default().login(user, password)).unwrap()
}

async fn log_in(address: &str, timeout: Duration) -> Arc<dyn Session> {
    store_as(address, "regent", PASSWORD, "/p").connect(timeout).await.unwrap()
}

fn logins(etcd: &Etcd) -> u64 {
    started(etcd, "Auth", "Authenticate")
}

/// Each kind of call is in turn the first to meet a token that `spoil` has made useless.
async fn every_call_renews_the_token(etcd: &Etcd, spoil: impl AsyncFn()) {
    let session = &*log_in(etcd.address(), LONG).await;
    let mut old_watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    let spoiled = async || {
        spoil().await;
        logins(etcd)
    };

    let before = spoiled().await;
    let mut new_watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    assert_eq!(logins(etcd), before + 1);

    let before = spoiled().await;
    session.commit(&[Op::create_ephemeral(path("/a"), "")]).await.unwrap();
    assert_eq!(logins(etcd), before + 1);
    for watch in [&mut old_watch, &mut new_watch] {
        assert_eq!(soon(watch.next()).await, Some(changed("/a")));
    }

    let before = spoiled().await;
    let (one, other) = tokio::join!(get(session, "/a"), get(session, "/a"));
    assert!(one.is_some() && one == other);
    assert_eq!(logins(etcd), before + 1, "calls that wait together share one login");

    spoiled().await;
    session.close().await;
    assert_eq!(etcd.etcdctl(&["get", "/p/a"]).unwrap(), "");
}

#[tokio::test]
async fn a_simple_token_is_renewed_once_etcd_has_dropped_it() {
    let etcd = guarded_etcd(&[]);
    let change = async || etcd.set_password("regent", PASSWORD).unwrap();
    every_call_renews_the_token(&etcd, change).await;
}

#[tokio::test]
async fn a_jwt_is_renewed_after_a_change_to_any_role() {
    let (etcd, _keys) = etcd_with_jwts();
    let change = async || etcd.grant("regent", "read", "/elsewhere").unwrap();
    every_call_renews_the_token(&etcd, change).await;
}

#[tokio::test]
async fn a_token_that_has_expired_unused_is_renewed() {
    let etcd = guarded_etcd(&["--auth-token-ttl=2"]);
    let (idle, crashed) = (log_in(etcd.address(), LONG).await, log_in(etcd.address(), SHORT).await);
    let mut watch = idle.watch(Select::Node(path("/e"))).await.unwrap();
    crashed.commit(&[Op::create_ephemeral(path("/e"), "")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/e")));
    renewal(&*crashed).await;
    drop(crashed);

    // The lease outlasts the token by etcd's own clock.
    assert_eq!(soon(watch.next()).await, Some(changed("/e")));
    let before = logins(&etcd);
    idle.commit(&[create("/a")]).await.unwrap();
    assert_eq!(logins(&etcd), before + 1);
}

#[tokio::test]
async fn a_lease_is_renewed_though_its_token_is_stale() {
    let (etcd, _keys) = etcd_with_jwts();
    let session = &*log_in(etcd.address(), SHORT).await;
    etcd.grant("regent", "read", "/elsewhere").unwrap();
    renewal(session).await;
    renewal(session).await;
    session.commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn a_new_connection_needs_no_new_login_unless_etcd_has_restarted() {
    let mut etcd = guarded_etcd(&[]);
    let proxy = Proxy::start(etcd.address()).unwrap();
    let session = &*log_in(proxy.address(), LONG).await;
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();

    let before = logins(&etcd);
    proxy.cut();
    proxy.heal();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    assert_eq!(logins(&etcd), before);

    etcd.restart().unwrap();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    session.commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn a_session_goes_on_while_authentication_is_turned_on_and_off() {
    let mut etcd = Etcd::start().unwrap();
    etcd.add_user("regent", PASSWORD, "/p").unwrap();
    let session = log_in(etcd.address(), LONG).await;
    session.commit(&[create("/before")]).await.unwrap();
    etcd.enable_auth().unwrap();
    session.commit(&[create("/during")]).await.unwrap();
    etcd.etcdctl(&["auth", "disable"]).unwrap();
    session.commit(&[create("/after")]).await.unwrap();
}

#[tokio::test]
async fn a_wrong_login_or_prefix_is_denied_and_named() {
    let etcd = guarded_etcd(&[]);
    etcd.etcdctl(&["user", "add", "keyless", "--no-password"]).unwrap();
    etcd.grant("regent", "read", "/readable").unwrap();
    etcd.grant("regent", "write", "/writable").unwrap();
    let at = etcd.address();
    for (store, words) in [
        (store(&[at], "/p"), "give a user and a password"),
        (store_as(at, "regent", "hunter3", "/p"), "check the user and the password"),
        (store_as(at, "nobody", PASSWORD, "/p"), "check the user and the password"),
        (store_as(at, "keyless", PASSWORD, "/p"), "check the user and the password"),
        (store_as(at, "regent", PASSWORD, "/"), "readwrite on the whole prefix"),
        (store_as(at, "regent", PASSWORD, "/p2"), "readwrite on the whole prefix"),
        (store_as(at, "regent", PASSWORD, "/readable"), "readwrite on the whole prefix"),
        (store_as(at, "regent", PASSWORD, "/writable"), "readwrite on the whole prefix"),
    ] {
        let outcome = soon(store.connect(LONG)).await;
        assert!(!format!("{store:?} {outcome:?}").contains("hunter"));
        assert_denied(outcome, words);
    }
}

#[tokio::test]
async fn a_session_whose_password_has_changed_is_denied_and_ends() {
    let etcd = guarded_etcd(&[]);
    let session = &*log_in(etcd.address(), 2 * SHORT).await;
    assert!(!format!("{session:?}").contains(PASSWORD));
    etcd.set_password("regent", "another").unwrap();
    let outcome = session.commit(&[create("/a")]).await;
    // Where renewals need a token too, one may have found out first.
    let is_denied = matches!(
        outcome,
        Err(CommitError::NotApplied(StoreError::Denied(_) | StoreError::SessionEnded))
    );
    assert!(is_denied, "{outcome:?}");
    ended(session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_outlives_a_denial_that_is_lifted_before_its_lease_runs_out() {
    let etcd = guarded_etcd(&[]);
    let session = &*log_in(etcd.address(), 4 * SHORT).await;
    etcd.grant("regent", "write", "/p").unwrap();
    assert_denied(session.read(&[Select::Node(path("/a"))]).await, "readwrite");

    // Only the renewal reads a single key. Its second try shows that the first was no use.
    let before = started(&etcd, "KV", "Range");
    while started(&etcd, "KV", "Range") < before + 2 {
        assert_ne!(*session.state().borrow(), SessionState::Ended);
    }
    etcd.grant("regent", "readwrite", "/p").unwrap();
    renewal(session).await;
    session.commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn a_denied_write_costs_neither_the_connection_nor_a_login() {
    let etcd = guarded_etcd(&[]);
    let session = &*log_in(etcd.address(), LONG).await;
    let mut watch = session.watch(Select::Node(path("/a"))).await.unwrap();
    etcd.grant("regent", "read", "/p").unwrap();
    let before = logins(&etcd);
    let outcome = session.commit(&[create("/a")]).await;
    assert!(matches!(outcome, Err(CommitError::NotApplied(StoreError::Denied(_)))), "{outcome:?}");
    let after = logins(&etcd);

    etcd.grant("regent", "readwrite", "/p").unwrap();
    session.commit(&[create("/a")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
    assert_eq!(after, before);
}

#[test]
fn what_only_zookeeper_has_is_refused() {
    for (security, words) in [
        (Security::default().login("a", "b").set_acls(), "no ACLs"),
        (Security::default().digest_login("a", "b"), "no digest"),
    ] {
        let error = store(&["127.0.0.1:1"], "/").secured(security).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

fn etcd_with_jwts() -> (Etcd, Scratch) {
    let keys = Scratch::new().unwrap();
    let key = keys.path().join("key");
    fs::write(&key, "what etcd signs with").unwrap();
    let flag = format!("--auth-token=jwt,sign-method=HS256,priv-key={}", key.display());
    (guarded_etcd(&[&flag]), keys)
}

async fn renewal(session: &dyn Session) {
    let mut state = session.state();
    soon(state.changed()).await.unwrap();
    assert_ne!(*state.borrow(), SessionState::Ended);
}
