//! Certificates, good and bad.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use coord_api::{Security, Store, StoreError};
use coord_etcd::EtcdStore;
use test_servers::{Authority, Certificate, Etcd, Proxy};

use crate::{LONG, assert_denied, create, soon, store};

/// The whole suite, over mutual TLS and under a role that has nothing but each case's prefix.
mod conformance {
    coord_api::conformance_tests!(async { (super::Shared::fresh_store(), ()) });
}

struct Shared {
    address: String,
    security: Security,
    _etcd: Etcd,
    /// etcd reads its certificate again for each connection.
    _authority: Authority,
}

impl Shared {
    /// Granted beforehand, as each grant makes the tokens of the running cases stale.
    const PREFIXES: usize = 48;

    fn start() -> Self {
        let authority = Authority::new().unwrap();
        let (mut etcd, address) = mutual_etcd(&authority);
        etcd.add_user("regent", "hunter2", "/0/cluster").unwrap();
        for case in 1..Self::PREFIXES {
            etcd.grant("regent", "readwrite", &format!("/{case}/cluster")).unwrap();
        }
        etcd.enable_auth().unwrap();
        // The login must win over the certificate, whose name is no user's.
        let security = showing(&authority, &authority.issue("stranger").unwrap());
        Self {
            address,
            security: security.login("regent", "hunter2"),
            _etcd: etcd,
            _authority: authority,
        }
    }

    fn fresh_store() -> EtcdStore {
        static SHARED: LazyLock<Shared> = LazyLock::new(Shared::start);
        static CASES: AtomicUsize = AtomicUsize::new(0);
        let case = CASES.fetch_add(1, Ordering::Relaxed);
        assert!(case < Self::PREFIXES, "grant more prefixes");
        let store = store(&[&SHARED.address], &format!("/{case}/cluster"));
        store.secured(SHARED.security.clone()).unwrap()
    }
}

fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

fn trusting(authority: &Authority) -> Security {
    Security::default().tls(text(authority.certificate()))
}

fn showing(trusted: &Authority, own: &Certificate) -> Security {
    let trusted = text(trusted.certificate());
    Security::default().mutual_tls(trusted, text(&own.certificate), text(&own.key))
}

fn mutual_etcd(authority: &Authority) -> (Etcd, String) {
    Etcd::start_with_tls(&authority.issue("etcd").unwrap(), Some(authority)).unwrap()
}

async fn write(addresses: &[&str], security: Security) -> Result<(), StoreError> {
    let session = soon(store(addresses, "/p").secured(security).unwrap().connect(LONG)).await?;
    session.commit(&[create("/a")]).await.unwrap();
    Ok(())
}

#[tokio::test]
async fn only_a_server_with_a_good_certificate_is_trusted() {
    let (ours, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    for (certificate, flaw) in [
        (ours.issue("etcd"), None),
        (other.issue("etcd"), Some("invalid peer certificate")),
        (ours.issue_for("etcd", &["elsewhere.test"]), Some("not valid for name")),
        (ours.issue_expired("etcd"), Some("expired")),
    ] {
        let (_etcd, address) = Etcd::start_with_tls(&certificate.unwrap(), None).unwrap();
        let outcome = write(&[&address], trusting(&ours)).await;
        match flaw {
            Some(flaw) => assert_denied(outcome, flaw),
            None => outcome.unwrap(),
        }
    }
}

#[tokio::test]
async fn only_a_client_with_a_good_certificate_is_let_in_and_it_names_the_user() {
    let (ours, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let (mut etcd, address) = mutual_etcd(&ours);
    etcd.add_user("regent", "unused", "/p").unwrap();
    etcd.enable_auth().unwrap();
    for (security, words) in [
        (trusting(&ours), "give a client certificate"),
        (showing(&ours, &other.issue("regent").unwrap()), "give a client certificate"),
        (showing(&ours, &ours.issue_expired("regent").unwrap()), "give a client certificate"),
        (showing(&ours, &ours.issue("stranger").unwrap()), "permission denied"),
    ] {
        assert_denied(write(&[&address], security).await, words);
    }
    write(&[&address], showing(&ours, &ours.issue("regent").unwrap())).await.unwrap();
}

#[tokio::test]
async fn a_member_that_is_down_is_no_denial_and_a_bad_one_spoils_no_good_one() {
    let (ours, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let (_good, good) = Etcd::start_with_tls(&ours.issue("etcd").unwrap(), None).unwrap();
    let (_bad, bad) = Etcd::start_with_tls(&other.issue("etcd").unwrap(), None).unwrap();
    let down = Proxy::start(&good).unwrap();
    down.cut();
    let outcome = write(&[down.address()], trusting(&ours)).await;
    assert!(matches!(outcome, Err(StoreError::Unavailable(_))), "{outcome:?}");
    write(&[&bad, down.address(), &good], trusting(&ours)).await.unwrap();
}

#[tokio::test]
async fn the_wrong_kind_of_port_gets_a_word_about_tls_and_no_password() {
    let authority = Authority::new().unwrap();
    let (etcd, address) = mutual_etcd(&authority);
    let plain = Proxy::start(etcd.address()).unwrap();
    plain.record();
    let with_tls = trusting(&authority).login("regent", "hunter2");
    for (address, security) in [(plain.address(), with_tls), (&address, Security::default())] {
        let error = write(&[address], security).await.unwrap_err();
        assert!(error.to_string().contains("TLS"), "{error}");
    }
    assert!(!plain.has_recorded("hunter2"));
}

#[test]
fn unusable_pem_is_refused_at_once_and_no_key_is_shown() {
    let authority = Authority::new().unwrap();
    let (one, other) = (authority.issue("one").unwrap(), authority.issue("other").unwrap());
    let [trusted, chain, key] = [authority.certificate(), &one.certificate, &one.key].map(text);
    let secret = key.lines().nth(1).unwrap();
    let mutual = |trusted: &str, chain: &str, key: &str| {
        store(&["127.0.0.1:1"], "/").secured(Security::default().mutual_tls(trusted, chain, key))
    };
    for (outcome, words) in [
        (mutual("", &chain, &key), "the authority's certificate is unreadable"),
        (mutual(&trusted, &key, &key), "the client's certificate is unreadable"),
        (mutual(&trusted, &chain, &key.replace('\n', " ")), "the client's key is unreadable"),
        (mutual(&trusted, &chain, &text(&other.key)), "with its own key"),
    ] {
        let said = outcome.unwrap_err().to_string();
        assert!(said.contains(words) && !said.contains(secret), "{said}");
    }
    assert!(!format!("{:?}", mutual(&trusted, &chain, &key).unwrap()).contains(secret));
}
