//! What an operator gives the program: settings, a store's URL, and plans.

use std::fmt::Write;

use cluster::{Assignment, Cluster, Endpoint, Error, Settings};
use futures_util::FutureExt;
use regent_formats::config::Config;
use regent_formats::plan::{self, PlanJson};
use regent_formats::properties::{self, Property};
use regent_formats::{names, text};
use znodes::PartitionList;

/// A properties file. Each property survives escaping, a refused setting changes nothing, and no
/// line that comes after the file's is lost or given away.
pub(crate) fn check_settings(data: &[u8]) {
    let text = text::decode(data);
    for Property { key, value, .. } in properties::parse(&text).unwrap_or_default() {
        let again = properties::parse(&format!("{}={}", escaped(&key), escaped(&value)));
        assert!(names::flag(&key).is_none_or(|_| names::meaning(&key) == names::Meaning::Read));
        assert_eq!(again, Ok(vec![Property { line: 1, key, value }]));
    }
    let [said, said_again] = ["one", "other"].map(|password| {
        let more = format!("ssl.key.password={password}\nsecurity.inter.broker.protocol=SSL");
        Config::parse(&format!("{text}\n\n{more}")).map(use_up).map_err(|error| error.to_string())
    });
    assert_eq!(said, said_again, "what is said depends on a password");
}

/// Takes all that a node or a takeover would, and returns all that it might say.
fn use_up(mut config: Config) -> String {
    assert!(config.check_tls(false).is_err() && config.check_tls(true).is_ok());
    let mut settings = Settings::default();
    config.leave_to_brokers(&["min.insync.replicas"]);
    for Property { key, value, .. } in config.take_settings() {
        assert_ne!(key, "min.insync.replicas");
        let before = settings.clone();
        if settings.set(&key, &value).is_err() {
            assert_eq!(format!("{settings:?}"), format!("{before:?}"));
        }
    }
    let place = (config.take_id(), config.take_store(), config.take_rack(), config.take_roles());
    let rest = (config.take_log_dir(), config.take_listener(), config.take_advertised());
    format!("{place:?} {rest:?} {:?}", config.warnings())
}

fn escaped(text: &str) -> String {
    text.encode_utf16().fold(String::new(), |mut escaped, unit| {
        _ = write!(escaped, "\\u{unit:04x}");
        escaped
    })
}

pub(crate) fn settings() -> Vec<Vec<u8>> {
    let syntax = "# a\r\n! b\n num.partitions : \\\n  3\rdelete.topic.enable true\nk\\=\\u00e9=\\t";
    let utf16 = "\u{feff}a.b=é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let each = Settings::names().map(|name| format!("{name}=100").into_bytes());
    let broker = "node.id=1\nprocess.roles=broker, controller\nlog.dirs=/a\nbroker.rack=r\n\
        zookeeper.connect=h:1/a\nlog.retention.ms=1\nzookeeper.set.acl=false\nplug.in=1";
    let listeners = "listeners=A://:1, B://[::1]:2\nadvertised.listeners=A://h:1\n\
        listener.security.protocol.map=A:SSL,B:PLAINTEXT\ninter.broker.listener.name=A\n\
        controller.listener.names=B";
    each.chain([syntax.into(), utf16, broker.into(), listeners.into()]).collect()
}

/// A store's URL, or an address. Opening a store contacts nothing, and here it has no runtime to.
pub(crate) fn check_url(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Err(error) = Cluster::connect(&text).now_or_never().expect("it does no I/O") {
        assert!(matches!(error, Error::Url { .. }), "{error}");
    }
    if let Ok(endpoint) = text.parse::<Endpoint>() {
        assert_eq!(endpoint.to_string().parse(), Ok(endpoint));
    }
}

pub(crate) const URLS: &[&str] = &[
    "memory://",
    "etcd://localhost:1,127.0.0.1:2/a/b/",
    "zk://[::1]:1, localhost:2/a",
    "[::1]:1",
    "postgres://localhost,127.0.0.1:2/a/b",
];

/// A plan file. It is taken whole, is never one of two, and means the same once it is written, also
/// to the controller.
pub(crate) fn check_plan(data: &[u8]) {
    let text = text::decode(data);
    let listed = plan::parse::<()>(&text);
    let Ok(found) = plan::parse::<Assignment>(&text) else { return };
    let (listed, moves): (_, plan::Moves) = (listed.expect("it has partitions"), found.partitions);
    assert!(listed.partitions.keys().eq(moves.keys()));
    assert_eq!(listed.names_folders, found.names_folders);
    if let Ok(list) = PartitionList::parse(text.as_bytes()) {
        assert_eq!(list.entries.len(), moves.len());
    }

    let written: PlanJson = moves.iter().map(|(partition, to)| (partition, to.clone())).collect();
    let written = written.to_string();
    assert!(plan::parse::<()>(&format!("{text}\n{written}")).is_err());
    let entries = PartitionList::parse(written.as_bytes()).expect("it is a request").entries;
    let requested = entries.iter().map(|entry| Ok((entry.partition()?, entry.replicas()?)));
    assert_eq!(requested.collect::<Result<_, znodes::Unreadable>>().as_ref(), Ok(&moves));
    assert_eq!(plan::parse(&written).map(|plan| plan.partitions), Ok(moves));
}

pub(crate) const PLANS: &[&str] = &[
    r#"{"partitions":[{"topic":"t","partition":0}]}"#,
    r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,2]},
        {"topic":"t","partition":1,"replicas":[3],"log_dirs":["any"]}]}"#,
    "Current partition replica assignment\r\n\r\n\
     {\"partitions\":[{\"topic\":\"t\",\"partition\":0,\"replicas\":[1]}]}\r\n\r\nSave this\r\n",
];
