//! The schema, as an operator sees it.

use std::time::Duration;

use coord_api::{CommitError, Notice, Op, Select, Store, StoreError, Version, ZPath};
use futures_util::future::join_all;
use test_servers::Postgres;

use super::{
    LONG, ask, assert_denied, assert_unavailable, changed, connect, create, ended, get, next, path,
    store,
};

#[tokio::test]
async fn sessions_that_race_to_make_the_schema_all_open() {
    let server = Postgres::start().unwrap();
    join_all((0..8).map(|_| connect(server.address()))).await;
    assert_eq!(ask(&server, "SELECT version FROM regent.schema_version"), "1");
    assert_eq!(ask(&server, "SELECT count(*) FROM regent.sessions"), "8");
}

#[tokio::test]
async fn a_later_schema_is_refused() {
    let server = Postgres::start().unwrap();
    connect(server.address()).await.close().await;
    ask(&server, "UPDATE regent.schema_version SET version = 2");
    let store = store(&[server.address()], "/");
    assert_denied(store.connect(LONG).await, "has version 2");
    assert_denied(store.connect_read_only(LONG).await, "has version 2");
}

#[tokio::test]
async fn names_that_look_like_sql_stay_names() {
    let server = Postgres::start().unwrap();
    let name = r#"'); DROP SCHEMA regent CASCADE; -- "%_\{,}$1 é"#;
    let session = store(&[server.address()], &format!("/{name}")).connect(LONG).await.unwrap();
    let at = format!("/{name}/{name}");
    let mut watch = session.watch(Select::Tree(path(&format!("/{name}")))).await.unwrap();
    session.commit(&[Op::create(path(&at), name)]).await.unwrap();
    assert_eq!(next(&mut watch).await, changed(&at));
    assert_eq!(get(&*session, &at).await.unwrap().data, name);
    assert_eq!(session.children(&path(&format!("/{name}"))).await.unwrap(), [name]);
}

#[tokio::test]
async fn a_path_that_no_index_can_hold_is_rejected() {
    let server = Postgres::start().unwrap();
    // PostgreSQL compresses a key, so this must not repeat itself.
    let name: String = (0..2000_u64).map(|n| (n.pow(5) % 9973).to_string()).collect();
    let outcome = connect(server.address()).await.commit(&[create(&format!("/{name}"))]).await;
    assert!(
        matches!(outcome, Err(CommitError::NotApplied(StoreError::Rejected(_)))),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn an_edit_by_hand_is_a_write_like_any_other() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    let mut watch = session.watch(Select::Tree(ZPath::root())).await.unwrap();
    let mut edit = async |sql| {
        ask(&server, sql);
        next(&mut watch).await
    };

    let insert = "INSERT INTO regent.znodes (prefix, path, data) VALUES ('/', '/a', 'one')";
    assert_eq!(edit(insert).await, changed("/a"));
    let first = get(&*session, "/a").await.unwrap().stat;
    let twice = "UPDATE regent.znodes SET data = 'two'; UPDATE regent.znodes SET data = 'three'";
    assert_eq!(edit(twice).await, changed("/a"));
    let third = get(&*session, "/a").await.unwrap().stat;
    assert_eq!(
        (first.version, third.version, third.created),
        (Version(0), Version(2), first.created)
    );
    assert!(third.modified > first.modified);

    let both = Notice::Changed([path("/a"), path("/b")].into());
    assert_eq!(edit("UPDATE regent.znodes SET path = '/b'").await, both);
    assert_eq!(edit("DELETE FROM regent.znodes").await, changed("/b"));
    assert_eq!(edit("TRUNCATE regent.znodes").await, Notice::Missed);
}

#[tokio::test]
async fn deleting_its_row_ends_a_session_and_its_ephemerals() {
    let server = Postgres::start().unwrap();
    let (session, other) = (connect(server.address()).await, connect(server.address()).await);
    session.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
    let mut watch = other.watch(Select::Node(path("/own"))).await.unwrap();
    ask(&server, &format!("DELETE FROM regent.sessions WHERE id = {}", session.id().0));
    assert_eq!(next(&mut watch).await, changed("/own"));
    ended(&*session).await;
}

#[tokio::test]
async fn the_server_turns_away_a_writer_whose_session_is_gone() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    // With no ephemeral, nothing tells the session.
    ask(&server, "DELETE FROM regent.sessions");
    assert!(session.commit(&[create("/a")]).await.is_err());
    assert_eq!(ask(&server, "SELECT count(*) FROM regent.znodes"), "0");
    ended(&*session).await;
}

#[tokio::test]
async fn whoever_comes_after_the_last_session_finds_no_ephemerals() {
    let server = Postgres::start().unwrap();
    let store = store(&[server.address()], "/");
    for only_reads in [false, true] {
        let last = store.connect(LONG).await.unwrap();
        last.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
        drop(last);
        ask(&server, "UPDATE regent.sessions SET expires_at = now()");
        let later = if only_reads { store.connect_read_only(LONG) } else { store.connect(LONG) };
        assert_eq!(get(&*later.await.unwrap(), "/own").await, None);
    }
}

#[tokio::test]
async fn churn_leaves_no_rows_behind() {
    let server = Postgres::start().unwrap();
    let store = store(&[server.address()], "/");
    for round in 0..10 {
        let session = store.connect(Duration::from_mins(1)).await.unwrap();
        let under = |name| path(&format!("/{round}/{name}"));
        let ops = [Op::create_sequential(under("n"), ""), Op::create_ephemeral(under("e"), "")];
        let numbered = session.commit(&ops).await.unwrap().sequential.remove(0);
        session.commit(&[Op::Delete { path: numbered, version: None }]).await.unwrap();
        session.close().await;
    }
    let counts = ["znodes", "sessions", "trees", "runs"]
        .map(|table| ask(&server, &format!("SELECT count(*) FROM regent.{table}")));
    assert_eq!(counts, ["0", "0", "1", "1"]);
}

#[tokio::test]
async fn a_tree_of_many_pages_is_read_whole_and_its_deletion_is_not_missed_quietly() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    let all: Vec<_> = (0..20_000).map(|n| format!("/t/{}/{n:05}", n / 8192)).collect();
    for batch in all.chunks(session.limits().ops) {
        session.commit(&batch.iter().map(|it| create(it)).collect::<Vec<_>>()).await.unwrap();
    }
    let by_parent = [0, 1, 2].map(|n| Select::children(path(&format!("/t/{n}"))));
    for selects in [&by_parent[..], &[Select::Tree(path("/t"))]] {
        let found = session.read(selects).await.unwrap();
        assert!(found.iter().map(|znode| znode.path.as_str()).eq(&all));
    }

    let mut watch = session.watch(Select::Node(path(&all[0]))).await.unwrap();
    session.commit(&[Op::DeleteTree { path: path("/t") }]).await.unwrap();
    assert_eq!(next(&mut watch).await, Notice::Missed);
}

#[tokio::test]
async fn a_large_edit_by_hand_takes_few_changes() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    let mut watch = session.watch(Select::Node(path("/900"))).await.unwrap();
    ask(&server, "INSERT INTO regent.znodes SELECT '/', '/' || generate_series(1, 900)");
    assert_eq!(next(&mut watch).await, Notice::Missed);
    assert_eq!(ask(&server, "SELECT last_change FROM regent.trees"), "65");
}

#[tokio::test]
async fn rows_that_are_put_back_under_an_open_connection_are_a_rollback() {
    let server = Postgres::start().unwrap();
    let store = store(&[server.address()], "/");
    let session = store.connect(LONG).await.unwrap();
    let tables = ["trees", "runs", "sessions", "changes", "znodes"];
    let for_each = |sql: &str| tables.map(|table| sql.replace("NAME", table)).concat();
    ask(&server, &for_each("CREATE TABLE public.NAME AS TABLE regent.NAME;"));
    session.commit(&[create("/lost")]).await.unwrap();

    // As in `pg_restore`, no trigger fires.
    let put_back = for_each("DELETE FROM regent.NAME; INSERT INTO regent.NAME TABLE public.NAME;");
    ask(&server, &format!("SET session_replication_role = replica; {put_back}"));
    assert!(session.commit(&[create("/late")]).await.is_err());
    ended(&*session).await;
    let later = store.connect(LONG).await.unwrap();
    assert!(later.last_rollback().is_some());
    assert_eq!(later.children(&ZPath::root()).await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn all_who_saw_more_than_the_server_has_agree_on_where_it_resumed() {
    let server = Postgres::start().unwrap();
    let stores = [(); 2].map(|()| store(&[server.address()], "/"));
    for (store, name) in stores.iter().zip(["/a", "/b"]) {
        let session = store.connect(LONG).await.unwrap();
        session.commit(&[create(name)]).await.unwrap();
        session.close().await;
    }
    // As when a virtual machine is put back, nothing else shows it.
    ask(&server, "UPDATE regent.trees SET revision = revision - 2");
    let first = stores[0].connect(LONG).await.unwrap();
    first.commit(&[create("/c")]).await.unwrap();
    assert!(first.last_rollback().is_some());
    assert_eq!(stores[1].connect(LONG).await.unwrap().last_rollback(), first.last_rollback());
}

#[tokio::test]
async fn a_restore_that_is_under_way_is_waited_for() {
    let server = Postgres::start().unwrap();
    let running = store(&[server.address()], "/");
    running.connect(LONG).await.unwrap().close().await;
    for step in ["DELETE FROM regent.schema_version", "DROP TABLE regent.schema_version"] {
        ask(&server, step);
        assert_unavailable(store(&[server.address()], "/").connect(LONG).await, "any restore");
    }
    ask(&server, "DROP SCHEMA regent CASCADE");
    assert_unavailable(running.connect(LONG).await, "any restore");
    assert_eq!(ask(&server, "SELECT to_regnamespace('regent') IS NULL"), "t");
}
