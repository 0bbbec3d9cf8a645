//! TLS, and certificates as logins.

use std::fs::read_to_string;

use coord_api::{Security, Store, StoreError};
use test_servers::{Authority, Certificate, Postgres, Proxy};

use super::{LONG, ask, assert_denied, create, store};

fn trusting(authority: &Authority) -> Security {
    Security::default().tls(read_to_string(authority.certificate()).unwrap())
}

fn showing(authority: &Authority, own: &Certificate) -> Security {
    let [authority, certificate, key] =
        [authority.certificate(), &own.certificate, &own.key].map(|it| read_to_string(it).unwrap());
    Security::default().mutual_tls(authority, certificate, key).login("orders", "")
}

async fn write(address: &str, security: Security) -> Result<(), StoreError> {
    let session = store(&[address], "/").secured(security).unwrap().connect(LONG).await?;
    session.commit(&[create("/confidential")]).await.unwrap();
    Ok(())
}

#[tokio::test]
async fn only_a_trusted_server_is_spoken_to_and_nothing_is_in_the_clear() {
    let authority = Authority::new().unwrap();
    let server = Postgres::start_with_tls(&authority.issue("db").unwrap(), None).unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    proxy.record();
    let stranger = trusting(&Authority::new().unwrap());
    assert_denied(write(proxy.address(), stranger).await, "trust the authority");

    server.add_user("orders", "secret").unwrap();
    ask(&server, "CREATE SCHEMA regent AUTHORIZATION orders");
    write(proxy.address(), trusting(&authority).login("orders", "secret")).await.unwrap();
    assert!(proxy.connections() > 0 && !proxy.has_recorded("confidential"));
}

#[tokio::test]
async fn a_server_with_another_name_or_without_tls_is_refused() {
    let authority = Authority::new().unwrap();
    let misnamed = authority.issue_for("db", &["db.example"]).unwrap();
    let server = Postgres::start_with_tls(&misnamed, None).unwrap();
    assert_denied(write(server.address(), trusting(&authority)).await, "a name that it bears");
    let plain = Postgres::start().unwrap();
    assert_denied(write(plain.address(), trusting(&authority)).await, "ssl = on");
}

#[tokio::test]
async fn a_certificate_stands_for_a_password() {
    let authority = Authority::new().unwrap();
    let server =
        Postgres::start_with_tls(&authority.issue("db").unwrap(), Some(&authority)).unwrap();
    server.add_user("orders", "secret").unwrap();
    ask(&server, "CREATE SCHEMA regent AUTHORIZATION orders");

    let other = showing(&authority, &authority.issue("other").unwrap());
    assert_denied(write(server.address(), other).await, "certificate authentication failed");
    write(server.address(), showing(&authority, &authority.issue("orders").unwrap()))
        .await
        .unwrap();
}
