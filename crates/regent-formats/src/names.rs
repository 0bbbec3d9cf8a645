//! Telling Regent's settings from Kafka's, and both from a misspelling.

use cluster::Settings;

use crate::listeners::{self, ADVERTISED, LISTENERS};

/// The broker's other settings in Kafka 3.9 and 4.4, and a few that older files have, one a line.
const KAFKAS: &str = include_str!("kafka_settings.txt");
/// Any of Kafka's settings for one listener alone.
const PER_LISTENER: &str = "listener.name.";
/// A name passes for a misspelling if at most this many of its letters in ten are wrong.
const MOST_WRONG_IN_TEN: usize = 3;

pub(crate) const ID: &str = "broker.id";
pub(crate) const STORE: &str = "zookeeper.connect";
pub(crate) const RACK: &str = "broker.rack";
pub(crate) const ROLES: &str = "process.roles";
pub(crate) const LOG_DIRS: &str = "log.dirs";

/// Kafka's settings that are flags here.
const FLAGS: [(&str, &str); 7] = [
    (ID, "--id"),
    (STORE, "--store"),
    (LISTENERS, "--listen"),
    (ADVERTISED, "--advertise"),
    (RACK, "--rack"),
    (ROLES, "--roles"),
    (LOG_DIRS, "--log-dir"),
];

/// Each synonym, with the canonical name.
const SYNONYMS: [(&str, &str); 3] = [
    ("log.dir", LOG_DIRS),
    ("node.id", ID),
    ("zookeeper.session.timeout.ms", "session.timeout.ms"),
];

/// Kafka's safeguards that no file can turn on here, each with the flag that takes its place.
pub(crate) const SAFEGUARDS: [(&str, &str); 3] = [
    ("authorizer.class.name", "--tls-admin"),
    ("zookeeper.set.acl", "--store-set-acl"),
    ("zookeeper.ssl.client.enable", "--store-ca"),
];

/// What a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Regent reads it.
    Read,
    /// It is Kafka's, and does not apply.
    Kafkas,
    /// It is nearly this name, which Regent reads.
    NearlyRead(&'static str),
    /// It is nearly this name of Kafka's.
    NearlyKafkas(&'static str),
    /// It is like no known name.
    Unknown,
}

/// Looks `name` up among the settings of Regent and of Kafka.
pub fn meaning(name: &str) -> Meaning {
    let is_read = |name: &str| read().any(|known| known == name);
    if is_read(name) {
        return Meaning::Read;
    }
    if name.starts_with(PER_LISTENER) || KAFKAS.lines().any(|known| known == name) {
        return Meaning::Kafkas;
    }
    match closest(name, read().chain(KAFKAS.lines())) {
        Some(meant) if is_read(meant) => Meaning::NearlyRead(meant),
        Some(meant) => Meaning::NearlyKafkas(meant),
        None => Meaning::Unknown,
    }
}

/// The name to use for a setting that has a synonym.
pub fn canonical_name(name: &str) -> &str {
    SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(name, |(_, canonical)| canonical)
}

/// The flag that does what this setting of Kafka's does.
pub fn flag(name: &str) -> Option<&'static str> {
    FLAGS.iter().find(|(setting, _)| *setting == canonical_name(name)).map(|&(_, flag)| flag)
}

/// The first of the `known` names that is most like `name`, if `name` could be meant as any.
pub fn closest(name: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let mut best: Option<(usize, &str)> = None;
    for known in known {
        let most = name.len().max(known.len()) * MOST_WRONG_IN_TEN / 10;
        let beats = |edits| edits <= most && best.is_none_or(|(least, _)| edits < least);
        // The difference in length is the least that it can take, and far cheaper to tell.
        if beats(name.len().abs_diff(known.len())) {
            let edits = strsim::osa_distance(&name, known);
            if beats(edits) {
                best = Some((edits, known));
            }
        }
    }
    best.map(|(_, known)| known)
}

fn read() -> impl Iterator<Item = &'static str> {
    let others = FLAGS.into_iter().chain(SYNONYMS).chain(SAFEGUARDS).map(|(name, _)| name);
    Settings::names().chain(others).chain(listeners::QUALIFIERS)
}
