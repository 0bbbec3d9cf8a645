//! A mistake gets an error that names it.

use std::net::TcpListener;

use cluster::{Cluster, Error, NewTopic, SettingError, Settings, StoreSecurity};
use coord_api::{Op, Store};
use znodes::Key;

use crate::support::{Lab, PATIENCE, TOPIC, join, soon};

#[tokio::test]
async fn a_bad_store_url_is_named() {
    for url in [
        "",
        "memory",
        "2181",
        "etcd:/127.0.0.1:1",
        "127.0.0.1:",
        "redis://127.0.0.1:1",
        "memory://more",
        "etcd://",
        "etcd://127.0.0.1",
        "etcd://,",
        "zk://127.0.0.1:65536",
        "zk://127.0.0.1:1/a//b",
    ] {
        let error = Cluster::connect(url).await.unwrap_err();
        assert!(matches!(&error, Error::Url { url: named, .. } if named == url), "{error}");
    }
}

#[tokio::test]
async fn a_password_in_a_store_url_is_refused_and_not_repeated() {
    for url in [
        "etcd://me:hunter2@127.0.0.1:1",
        "etcd://me:1/hunter2@127.0.0.1:1",
        "zk://127.0.0.1:1/a?password=hunter2",
        "https://me:hunter2@127.0.0.1:1",
        "me:hunter2@127.0.0.1:1",
    ] {
        let error = Cluster::connect(url).await.unwrap_err();
        let said = format!("{error} {error:?}");
        assert!(said.contains("given apart") && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn the_store_in_memory_is_not_passed_off_as_secured() {
    let login = StoreSecurity::default().login("me", "hunter2");
    let error = Cluster::connect_with("memory://", login).await.unwrap_err();
    assert!(matches!(error, Error::StoreSecurity(_)), "{error}");
}

#[tokio::test]
async fn a_stored_setting_that_is_too_long_to_send_is_named() {
    const NAME: &str = "leader.replication.throttled.replicas";
    let lab = Lab::new().await;
    let _broker = join(lab.broker(1)).await;
    let config = format!(r#"{{"version":1,"config":{{"{NAME}":"{}0:1"}}}}"#, "0:1,".repeat(9000));
    lab.admin.create_topic(NewTopic::explicit(TOPIC, [[1]]).config(NAME, "*")).await.unwrap();
    let path = Key::TopicConfig(TOPIC.parse().unwrap()).path();
    let session = lab.store.connect(PATIENCE).await.unwrap();
    session.commit(&[Op::put(path, config, Some(coord_api::Version::CREATED))]).await.unwrap();
    // The next controller reads it.
    session.commit(&[Op::DeleteTree { path: Key::Controller.path() }]).await.unwrap();
    soon(lab.metadata_where(|it| it.controller_epoch == cluster::ControllerEpoch(2))).await;
    let error = lab.admin.topic_config(TOPIC).await.unwrap_err().to_string();
    assert!(error.contains(&format!("{NAME} is over 32767 bytes")), "{error}");
}

#[tokio::test]
async fn a_bad_id_or_address_is_named() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    for (builder, named) in [
        (cluster.node(-1), "-1 is negative"),
        (cluster.node(1).listen("9092"), "\"9092\" is no address"),
        (cluster.node(1).listen("0.0.0.0:0"), "advertise an address"),
        (cluster.node(1).advertise_listener("a b:1"), "\"a b:1\" is no address"),
        (cluster.node(1).rack("r".repeat(2_000)), "a rack or address is over"),
        (cluster.node(1).advertise("app", "a".repeat(2_000)), "a rack or address is over"),
    ] {
        let error = builder.start().unwrap_err();
        assert!(matches!(&error, Error::Invalid(cause) if cause.contains(named)), "{error}");
    }
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = occupant.local_addr().unwrap().to_string();
    let error = cluster.node(1).listen(&taken).start().unwrap_err();
    assert!(matches!(&error, Error::Listen { address, .. } if *address == taken), "{error}");
}

#[tokio::test]
async fn clients_of_an_empty_cluster_are_told_to_start_a_node() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    assert_eq!(cluster.admin().await.err(), Some(Error::NoNodes));
    assert_eq!(cluster.router().await.err(), Some(Error::NoNodes));
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    let mut settings = Settings::default();
    assert_eq!(settings.set("min.isr", "2"), Err(SettingError::Unknown("min.isr".to_owned())));
    let too_small = [("min.insync.replicas", "0"), ("session.timeout.ms", "99")];
    let nonsense = |name| ["", "maybe", "-1", "1.5", "99999999999999999999"].map(|it| (name, it));
    // Any of those could be a folder's name.
    let typed = Settings::names().filter(|&name| name != "controller.recording.dir");
    for (name, value) in typed.flat_map(nonsense).chain(too_small) {
        let message = settings.set(name, value).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{name} cannot be {value:?}; give ")), "{message}");
    }
    assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::default()));
}
