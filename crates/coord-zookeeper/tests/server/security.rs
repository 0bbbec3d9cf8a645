//! TLS, logins and ACLs.

use std::fmt::Debug;
use std::fs;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use coord_api::{CommitError, Notice, Op, Security, Select, Session, Store, StoreError, ZPath};
use coord_zookeeper::{ZooKeeperSession, ZooKeeperStore};
use test_servers::{Authority, Certificate, Proxy, ZooKeeper};

use crate::support::{LONG, Site, create, path, shared_address, soon, store_at};

const PASSWORD: &str = "hunter2";

static SECURED: LazyLock<Secured> = LazyLock::new(|| Secured::start().expect("a ZooKeeper"));

/// The whole suite, with all that a secured Kafka cluster has: mutual TLS, SASL and ACLs.
mod conformance {
    use super::{PASSWORD, SECURED, Site, showing, store};

    coord_api::conformance_tests!(async {
        let security = showing(&SECURED.client).login("kafka", PASSWORD).set_acls();
        (store(&SECURED.tls_address, &Site::new(), security), ())
    });
}

struct Secured {
    server: ZooKeeper,
    tls_address: String,
    authority: Authority,
    client: Certificate,
}

impl Secured {
    fn start() -> Result<Self> {
        let (authority, users) = (Authority::new()?, [("kafka", PASSWORD), ("other", PASSWORD)]);
        let (server, tls_address) =
            ZooKeeper::start_secured(&users, &authority.issue("zookeeper")?, &authority)?;
        // Or the first case would close the parent of every chroot to the rest.
        let parent = store_at(server.address(), path("/cases"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let opening = std::thread::spawn(move || runtime.block_on(parent.connect(LONG)).map(drop));
        opening.join().expect("it does not panic")?;
        Ok(Self { server, tls_address, client: authority.issue("client")?, authority })
    }
}

fn text(file: &std::path::Path) -> String {
    fs::read_to_string(file).expect("a PEM file")
}

fn showing(own: &Certificate) -> Security {
    let trusted = text(SECURED.authority.certificate());
    Security::default().mutual_tls(trusted, text(&own.certificate), text(&own.key))
}

fn sasl(user: &str) -> Security {
    Security::default().login(user, PASSWORD)
}

fn digest(password: &str) -> Security {
    Security::default().digest_login("kafka", password)
}

fn store(address: &str, site: &Site, security: Security) -> ZooKeeperStore {
    store_at(address, site.chroot.clone()).secured(security).expect("usable security")
}

async fn connect(site: &Site, security: Security) -> Result<Arc<dyn Session>, StoreError> {
    let address =
        if security.tls.is_some() { &SECURED.tls_address } else { SECURED.server.address() };
    soon(store(address, site, security).connect(LONG)).await
}

#[track_caller]
fn assert_denied<T: Debug>(outcome: Result<T, StoreError>, words: &str) {
    match outcome {
        Err(StoreError::Denied(why)) if why.contains(words) && !why.contains("hunter") => {}
        other => panic!("{other:?} is no denial that says {words:?}"),
    }
}

async fn write(session: &dyn Session, op: Op) -> Result<(), StoreError> {
    match session.commit(&[op]).await {
        Ok(_) => Ok(()),
        Err(CommitError::NotApplied(error)) => Err(error),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn acls_let_others_read_all_but_secrets_and_write_nothing() -> Result<()> {
    let stranger = SECURED.authority.issue("stranger")?;
    for (owner, intruder) in [
        (sasl("kafka"), sasl("other")),
        (sasl("kafka"), Security::default()),
        (digest(PASSWORD), digest("hunter3")),
        (showing(&SECURED.client), showing(&stranger)),
    ] {
        let site = Site::new();
        let maker = connect(&site, owner.clone().set_acls()).await?;
        let ops = ["/a/b", "/config/users/me", "/config/brokers/1", "/consumers"].map(create);
        maker.commit(&ops).await?;

        let intruder = &*connect(&site, intruder).await?;
        assert_eq!(intruder.read(&[Select::Tree(path("/a"))]).await?.len(), 2);
        for secret in ["/config/users/me", "/config/brokers"] {
            assert_denied(intruder.read(&[Select::Node(path(secret))]).await, secret);
        }
        let set = |text| Op::Set { path: path(text), data: "set".into(), version: None };
        let delete = Op::Delete { path: path("/a/b"), version: None };
        for op in [set("/a"), set("/a/b"), create("/a/c"), create("/c"), delete] {
            let named = format!("cannot write {}", op.path());
            assert_denied(write(intruder, op).await, &named);
        }
        write(intruder, create("/consumers/old")).await?;
        write(&*connect(&site, owner).await?, set("/config/users/me")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_session_tells_its_own_acls_from_any_other() -> Result<()> {
    let (stranger, open) = (SECURED.authority.issue("stranger")?, Security::default());
    let kafka_showing = |own| showing(own).login("kafka", PASSWORD).set_acls();
    for (maker, judge, is_other) in [
        (open.clone(), open.clone(), false),
        (open.clone(), sasl("kafka"), false),
        (open.clone(), sasl("kafka").set_acls(), true),
        (sasl("kafka").set_acls(), open, true),
        (sasl("kafka").set_acls(), sasl("kafka"), true),
        (sasl("kafka").set_acls(), sasl("kafka").set_acls(), false),
        (sasl("kafka").set_acls(), sasl("other").set_acls(), true),
        (digest(PASSWORD).set_acls(), digest(PASSWORD).set_acls(), false),
        (digest(PASSWORD).set_acls(), digest("hunter3").set_acls(), true),
        (kafka_showing(&stranger), kafka_showing(&SECURED.client), false),
        (showing(&stranger).set_acls(), showing(&stranger).set_acls(), false),
        (showing(&stranger).set_acls(), showing(&SECURED.client).set_acls(), true),
    ] {
        let (site, case) = (Site::new(), format!("{:?} judges {:?}", judge.login, maker.login));
        connect(&site, maker).await?.commit(&[create("/a")]).await?;
        let judge = connect(&site, judge).await?;
        let judge = ZooKeeperSession::of(&*judge).unwrap();
        assert_eq!(judge.has_other_acl(&path("/a")).await?, is_other, "{case}");
        assert!(!judge.has_other_acl(&path("/absent")).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_session_logs_in_again_to_reconnect_and_to_close() -> Result<()> {
    for security in [showing(&SECURED.client).login("kafka", PASSWORD), digest(PASSWORD)] {
        let site = Site::new();
        let proxy = Proxy::start(match security.tls {
            Some(_) => &SECURED.tls_address,
            None => SECURED.server.address(),
        })?;
        let session = store(proxy.address(), &site, security.set_acls()).connect(LONG).await?;
        let mut watch = session.watch(Select::Node(path("/unused"))).await?;
        proxy.cut();
        proxy.heal();
        assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
        session.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
        session.close().await;
        let onlooker = connect(&site, Security::default()).await?;
        assert_eq!(onlooker.children(&ZPath::root()).await?, [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_login_or_certificate_is_denied_and_named() -> Result<()> {
    let (ours, other) = (&SECURED.authority, Authority::new()?);
    let trusting = |authority: &Authority| Security::default().tls(text(authority.certificate()));
    for (security, words) in [
        (Security::default().login("kafka", "hunter3"), "give a user and a password"),
        (Security::default().login("nobody", "hunter3"), "give a user and a password"),
        (trusting(&other), "invalid peer certificate"),
        (trusting(ours), "give a client certificate"),
        (showing(&other.issue("client")?), "give a client certificate"),
        (showing(&ours.issue_expired("client")?), "give a client certificate"),
    ] {
        assert_denied(connect(&Site::new(), security).await, words);
    }
    Ok(())
}

#[tokio::test]
async fn a_chroot_that_may_not_be_made_is_denied() -> Result<()> {
    let site = Site::new();
    connect(&site, sasl("kafka").set_acls()).await?;
    let below = Site { chroot: site.chroot.join("below")? };
    assert_denied(connect(&below, sasl("other")).await, below.chroot.as_str());
    Ok(())
}

#[tokio::test]
async fn a_server_without_sasl_makes_no_open_znode_in_place_of_a_closed_one() {
    let store = store(shared_address(), &Site::new(), sasl("kafka").set_acls());
    assert_denied(soon(store.connect(LONG)).await, "knows no identity");
}

#[tokio::test]
async fn the_wrong_kind_of_port_gets_a_word_about_tls() {
    let with_tls = (SECURED.server.address(), showing(&SECURED.client));
    for (address, security) in [with_tls, (&SECURED.tls_address, Security::default())] {
        let error = soon(store(address, &Site::new(), security).connect(LONG)).await.unwrap_err();
        assert!(error.to_string().contains("TLS"), "{error}");
    }
}

#[test]
fn unusable_security_is_refused_at_once() -> Result<()> {
    let trusted = text(Authority::new()?.certificate());
    for (address, security, words) in [
        ("127.0.0.1:1", Security::default().set_acls(), "nobody to name"),
        ("127.0.0.1:1", Security::default().tls("no PEM"), "unreadable"),
        ("a..b:1", Security::default().tls(trusted), "no certificate can name a..b:1"),
    ] {
        let error = store_at(address, ZPath::root()).secured(security).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let store = store_at("127.0.0.1:1", ZPath::root()).secured(sasl("kafka"))?;
    assert!(!format!("{store:?}").contains(PASSWORD));
    Ok(())
}
