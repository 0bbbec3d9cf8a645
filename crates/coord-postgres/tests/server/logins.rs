//! Roles, passwords and rights.

use coord_api::{Security, Store};
use coord_postgres::PostgresStore;
use test_servers::Postgres;

use super::{LONG, ask, assert_denied, assert_unavailable, connect, create, path, store};

fn as_user(server: &Postgres, user: &str, password: &str) -> PostgresStore {
    store(&[server.address()], "/").secured(Security::default().login(user, password)).unwrap()
}

#[tokio::test]
async fn a_refused_login_gives_the_cause_and_the_remedy() {
    let server = Postgres::start().unwrap();
    server.add_user("orders", "secret").unwrap();
    let outcome = as_user(&server, "orders", "hunter2").connect(LONG).await;
    assert!(!format!("{outcome:?}").contains("hunter2"));
    assert_denied(outcome, "check the store's user and password");
    assert_denied(as_user(&server, "orders", "").connect(LONG).await, "give the store's user and");

    let elsewhere = PostgresStore::new(vec![server.address().to_owned()], "absent", path("/"));
    assert_denied(elsewhere.unwrap().connect(LONG).await, "create the database");
    ask(&server, "REVOKE CONNECT ON DATABASE regent FROM PUBLIC");
    assert_denied(as_user(&server, "orders", "secret").connect(LONG).await, "CONNECT on the");
}

#[tokio::test]
async fn an_empty_schema_of_its_own_is_all_that_a_role_needs() {
    let server = Postgres::start().unwrap();
    server.add_user("orders", "secret").unwrap();
    let store = as_user(&server, "orders", "secret");
    assert_denied(store.connect(LONG).await, "CREATE SCHEMA regent AUTHORIZATION");

    ask(&server, "CREATE SCHEMA regent AUTHORIZATION orders");
    store.connect(LONG).await.unwrap().commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn another_role_needs_to_be_granted_the_owner() {
    let server = Postgres::start().unwrap();
    connect(server.address()).await;
    server.add_user("orders", "secret").unwrap();
    let store = as_user(&server, "orders", "secret");
    assert_denied(store.connect(LONG).await, "GRANT owner TO role");
    assert_denied(store.connect_read_only(LONG).await, "GRANT owner TO role");

    ask(&server, &format!(r#"GRANT "{}" TO orders"#, Postgres::owner().unwrap()));
    store.connect(LONG).await.unwrap().commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn an_administrator_who_comes_first_locks_nobody_out() {
    let server = Postgres::start().unwrap();
    let administrator = as_user(&server, Postgres::superuser().unwrap(), "");
    assert_unavailable(administrator.connect_read_only(LONG).await, "has no tables");
    assert_eq!(ask(&server, "SELECT to_regnamespace('regent') IS NULL"), "t");

    administrator.connect(LONG).await.unwrap();
    connect(server.address()).await.commit(&[create("/a")]).await.unwrap();
}

#[tokio::test]
async fn a_server_that_hides_its_timeline_works() {
    let server = Postgres::start().unwrap();
    ask(&server, "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC");
    connect(server.address()).await.commit(&[create("/a")]).await.unwrap();
}
