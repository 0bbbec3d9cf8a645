//! Behind PgBouncer.

use coord_api::{Select, Store};
use test_servers::Postgres;

use super::{LONG, assert_denied, changed, connect, create, next, path, store};

#[tokio::test]
async fn session_mode_works() {
    let server = Postgres::start().unwrap();
    let (_pooler, address) = server.start_pgbouncer("session").unwrap();
    let (watcher, writer) = (connect(&address).await, connect(&address).await);
    let mut watch = watcher.watch(Select::Node(path("/a"))).await.unwrap();
    writer.commit(&[create("/a")]).await.unwrap();
    assert_eq!(next(&mut watch).await, changed("/a"));
}

#[tokio::test]
async fn other_modes_are_refused_by_name() {
    let server = Postgres::start().unwrap();
    for mode in ["transaction", "statement"] {
        let (_pooler, address) = server.start_pgbouncer(mode).unwrap();
        for _ in 0..10 {
            let outcome = store(&[&address], "/").connect(LONG).await;
            assert_denied(outcome, "PgBouncer in transaction mode");
        }
    }
}
