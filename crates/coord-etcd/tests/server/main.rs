//! The store against a real etcd.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod faults;
mod grpc_proxy;
mod keys;
mod logins;
mod quorum;
mod scale;
mod slow_link;
mod tls;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use coord_api::{Notice, Op, Select, Session, SessionState, Store, StoreError, ZPath, Znode};
use coord_etcd::EtcdStore;
use test_servers::{Etcd, PATIENCE};

/// A session timeout that no test waits for.
const LONG: Duration = Duration::from_mins(2);

mod conformance {
    use super::{Etcd, store};

    coord_api::conformance_tests!(async {
        let etcd = Etcd::start().unwrap();
        (store(&[etcd.address()], "/some/prefix"), etcd)
    });
}

fn path(text: &str) -> ZPath {
    ZPath::new(text).unwrap()
}

fn create(text: &str) -> Op {
    Op::create(path(text), "created")
}

fn changed(text: &str) -> Notice {
    Notice::Changed([path(text)].into())
}

fn store(addresses: &[&str], prefix: &str) -> EtcdStore {
    EtcdStore::new(addresses.iter().map(ToString::to_string).collect(), path(prefix)).unwrap()
}

async fn connect(address: &str, timeout: Duration) -> Arc<dyn Session> {
    store(&[address], "/").connect(timeout).await.unwrap()
}

async fn get(session: &dyn Session, text: &str) -> Option<Znode> {
    session.read(&[Select::Node(path(text))]).await.unwrap().pop()
}

async fn ended(session: &dyn Session) {
    soon(session.state().wait_for(|state| *state == SessionState::Ended)).await.unwrap();
}

#[track_caller]
fn assert_denied<T: Debug>(outcome: Result<T, StoreError>, words: &str) {
    match outcome {
        Err(StoreError::Denied(why)) if why.contains(words) => {}
        other => panic!("{other:?} is no denial that says {words:?}"),
    }
}

/// Turns a hang into a failure.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the test hangs")
}

fn all_keys(etcd: &Etcd) -> Vec<String> {
    let listing = etcd.etcdctl(&["get", "", "--from-key", "--keys-only"]).unwrap();
    listing.split_whitespace().map(str::to_owned).collect()
}

/// How many calls of a unary `method` have reached this server.
fn started(etcd: &Etcd, service: &str, method: &str) -> u64 {
    let labels = format!(
        r#"grpc_method="{method}",grpc_service="etcdserverpb.{service}",grpc_type="unary""#
    );
    etcd.metric(&format!("grpc_server_started_total{{{labels}}}")).unwrap()
}
