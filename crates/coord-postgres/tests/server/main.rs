//! The store against a real PostgreSQL.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod failover;
mod faults;
mod logins;
mod pooler;
mod tables;
mod tls;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use coord_api::{
    Notice, Op, Select, Session, SessionState, Store, StoreError, Watch, ZPath, Znode,
};
use coord_postgres::PostgresStore;
use test_servers::{PATIENCE, Postgres, eventually};

/// A session timeout that no test waits for.
const LONG: Duration = Duration::from_mins(10);

/// All cases share one database, so they also show that its trees do not touch each other.
mod conformance {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::{Postgres, store};

    static SERVER: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());
    static CASES: AtomicUsize = AtomicUsize::new(1);

    coord_api::conformance_tests!(async {
        let prefix = "/t".repeat(CASES.fetch_add(1, Ordering::Relaxed));
        (store(&[SERVER.address()], &prefix), ())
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

async fn next(watch: &mut Watch) -> Notice {
    soon(watch.next()).await.expect("the watch has ended")
}

fn store(addresses: &[&str], prefix: &str) -> PostgresStore {
    let addresses = addresses.iter().map(ToString::to_string).collect();
    PostgresStore::new(addresses, Postgres::DATABASE, path(prefix)).unwrap()
}

async fn connect(address: &str) -> Arc<dyn Session> {
    store(&[address], "/").connect(LONG).await.unwrap()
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

#[track_caller]
fn assert_unavailable<T: Debug>(outcome: Result<T, StoreError>, words: &str) {
    match outcome {
        Err(StoreError::Unavailable(why)) if why.contains(words) => {}
        other => panic!("{other:?} is no outage that says {words:?}"),
    }
}

/// Turns a hang into a failure.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the test hangs")
}

fn ask(server: &Postgres, sql: &str) -> String {
    server.psql(sql).unwrap().trim().to_owned()
}

/// This blocks, so whatever is to bring `answer` about must run on another thread.
fn await_answer(server: &Postgres, sql: &str, answer: &str) {
    eventually(sql, || {
        let found = ask(server, sql);
        anyhow::ensure!(found == answer, "it is {found}");
        Ok(())
    })
    .unwrap();
}

/// Returns once the server has taken the setting.
fn reconfigure(server: &Postgres, name: &str, value: &str) {
    let mut psql = server.psql_command().unwrap();
    psql.args(["-c", "SET default_transaction_read_only = off", "-c"]);
    psql.args([&format!("ALTER SYSTEM SET {name} = '{value}'"), "-c", "SELECT pg_reload_conf()"]);
    test_servers::stdout_of(&mut psql).unwrap();
    await_answer(server, &format!("SELECT current_setting('{name}') = '{value}'"), "t");
}
