//! What an operator gives the program: settings, a store's URL, and plans.

// A program has no API to call, so its parsers are compiled here too.
#[path = "../../regent/src/input/encoding.rs"]
mod encoding;
#[path = "../../regent/src/plan/format.rs"]
mod plan;
#[path = "../../regent/src/settings/properties.rs"]
mod properties;

use std::fmt::Write;

use cluster::{Cluster, Endpoint, Error, Settings};
use futures_util::FutureExt;
use znodes::{ListEntry, PartitionList};

/// A properties file. Each property survives escaping, and a refused setting changes nothing.
pub(crate) fn check_settings(data: &[u8]) {
    let Ok(found) = properties::parse(&encoding::decode(data)) else { return };
    let mut settings = Settings::default();
    for properties::Property { key, value, .. } in found {
        let before = settings.clone();
        if settings.set(&key, &value).is_err() {
            assert_eq!(format!("{settings:?}"), format!("{before:?}"));
        }
        let again = properties::parse(&format!("{}={}", escaped(&key), escaped(&value)));
        assert_eq!(again, Ok(vec![properties::Property { line: 1, key, value }]));
    }
}

fn escaped(text: &str) -> String {
    text.encode_utf16().fold(String::new(), |mut escaped, unit| {
        _ = write!(escaped, "\\u{unit:04x}");
        escaped
    })
}

pub(crate) fn settings() -> Vec<Vec<u8>> {
    let syntax = "# a\r\n! b\n num.partitions : \\\n  3\rdelete.topic.enable true\nk\\=\\u00e9=\\t";
    let utf16 = "\u{feff}a=é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let each = Settings::names().map(|name| format!("{name}=100").into_bytes());
    each.chain([syntax.into(), utf16]).collect()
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

pub(crate) const URLS: &[&str] =
    &["memory://", "etcd://localhost:1,127.0.0.1:2/a/b/", "zk://[::1]:1, localhost:2/a", "[::1]:1"];

/// A plan file. It is taken whole, and means the same once it is written as a request.
pub(crate) fn check_plan(data: &[u8]) {
    let text = encoding::decode(data);
    let partitions = plan::parse_partitions(&text);
    let Ok(moves) = plan::parse_moves(&text) else { return };
    assert_eq!(partitions, Ok(moves.keys().cloned().collect()));
    assert_eq!(PartitionList::parse(text.as_bytes()).map(|it| it.entries.len()), Ok(moves.len()));

    let entries = moves.iter().map(|(partition, to)| ListEntry::moving(partition, to.replicas()));
    let request = entries.collect::<PartitionList>().encode();
    assert_eq!(plan::parse_moves(&encoding::decode(&request)), Ok(moves));
}

pub(crate) const PLANS: &[&str] = &[
    r#"{"partitions":[{"topic":"t","partition":0}]}"#,
    r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,2]},
        {"topic":"t","partition":1,"replicas":[3],"log_dirs":["any"]}]}"#,
];
