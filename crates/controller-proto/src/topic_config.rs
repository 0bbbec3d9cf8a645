//! The settings that a topic may have, and those that the controller or its nodes act on.

use std::collections::{BTreeMap, BTreeSet};

use znodes::ConfigZnode;

use crate::{Capabilities, ConfigEdit, ConfigEntry, LogSettings, SharedLogSettings};

const UNCLEAN: &str = "unclean.leader.election.enable";
const MIN_ISR: &str = "min.insync.replicas";
const EXCLUSIVE: &str = "exclusive.leadership.enable";
const BALANCED: &str = "auto.replica.balance.enable";
/// The setting that keeps a topic from growing.
pub const KEYED: &str = "keyed.enable";
const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";
const SEGMENT_BYTES: &str = "segment.bytes";
const SEGMENT_MS: &str = "segment.ms";
const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
const CLEANUP_POLICY: &str = "cleanup.policy";
const FOR_CONTROLLER: [&str; 4] = [UNCLEAN, MIN_ISR, EXCLUSIVE, BALANCED];
/// These make up the [`LogSettings`].
const FOR_NODES: [&str; 7] = [
    KEYED,
    RETENTION_MS,
    RETENTION_BYTES,
    SEGMENT_BYTES,
    SEGMENT_MS,
    MAX_MESSAGE_BYTES,
    CLEANUP_POLICY,
];
/// Kafka's tools set these with a throttle. Regent's nodes throttle every replica that is being added.
const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
/// Kafka's `int`.
const MAX_INT: i64 = i32::MAX as i64;
/// The longest string in Kafka's protocol. No client could be told a longer value.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// Words that follow the name of a setting which [is ignored](is_ignored).
pub const NO_EFFECT: &str = "has no effect: Regent's own nodes store it, and do not act on it";

/// A topic's own settings, by name.
pub type Values = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Switch,
    ReplicaCount,
    Whole,
    Within { least: i64, most: i64, remedy: &'static str },
    Ratio,
    OneOf(&'static [&'static str]),
    CleanupPolicy { compacts: bool },
    List,
    Text,
}

/// Kafka's other topic settings are stored for whoever reads them, so that its tools work.
fn kind(name: &str, brokers: Capabilities) -> Option<Kind> {
    let within = |least, most, remedy| Kind::Within { least, most, remedy };
    Some(match name {
        KEYED if brokers.applies_settings => return None,
        EXCLUSIVE if !brokers.releases_leadership => return None,
        BALANCED if !brokers.allows_autopilot => return None,
        "remote.storage.enable" | "remote.log.copy.disable" | "remote.log.delete.on.disable"
            if brokers.compacts_logs =>
        {
            Kind::Switch
        }
        "local.retention.bytes" | "local.retention.ms" if brokers.compacts_logs => Kind::Whole,
        UNCLEAN
        | EXCLUSIVE
        | BALANCED
        | KEYED
        | "preallocate"
        | "message.downconversion.enable" => Kind::Switch,
        MIN_ISR => Kind::ReplicaCount,
        // Those brokers are asked whether they would take a value.
        RETENTION_MS | SEGMENT_MS | SEGMENT_BYTES | MAX_MESSAGE_BYTES
            if brokers.applies_settings =>
        {
            Kind::Whole
        }
        RETENTION_MS => within(-1, i64::MAX, "give a number of milliseconds, or -1 for no limit"),
        SEGMENT_MS => within(1, i64::MAX, "give a number of milliseconds, at least 1"),
        SEGMENT_BYTES => within(14, MAX_INT, "give a number from 14 to 2147483647"),
        // A larger batch would not fit into the answer to a Fetch.
        MAX_MESSAGE_BYTES => {
            within(0, 16 << 20, "give a number from 0 to 16777216, which is 16 MiB")
        }
        "compression.gzip.level"
        | "compression.lz4.level"
        | "compression.zstd.level"
        | "delete.retention.ms"
        | "file.delete.delay.ms"
        | "flush.messages"
        | "flush.ms"
        | "index.interval.bytes"
        | "max.compaction.lag.ms"
        | "message.timestamp.after.max.ms"
        | "message.timestamp.before.max.ms"
        | "message.timestamp.difference.max.ms"
        | "min.compaction.lag.ms"
        | RETENTION_BYTES
        | "segment.index.bytes"
        | "segment.jitter.ms" => Kind::Whole,
        "min.cleanable.dirty.ratio" => Kind::Ratio,
        "compression.type" => {
            Kind::OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
        }
        "message.timestamp.type" => Kind::OneOf(&["CreateTime", "LogAppendTime"]),
        CLEANUP_POLICY => Kind::CleanupPolicy { compacts: brokers.compacts_logs },
        _ if THROTTLED_REPLICAS.contains(&name) => Kind::List,
        "message.format.version" => Kind::Text,
        _ => return None,
    })
}

/// Whether nothing acts on a setting, which is then only stored.
pub fn is_ignored(name: &str, brokers: Capabilities) -> bool {
    let mut heeded = FOR_CONTROLLER.iter().chain(&FOR_NODES).chain(&THROTTLED_REPLICAS);
    !(brokers.applies_settings || heeded.any(|&it| it == name))
}

/// Applies one edit, or says what is wrong with it.
pub fn edit(
    values: &mut Values,
    name: &str,
    edit: &ConfigEdit,
    brokers: Capabilities,
) -> Result<(), &'static str> {
    const UNKNOWN: &str = "there is no such topic setting; check its spelling";
    let present = || items(values.get(name).map_or("", String::as_str));
    let value = match (edit, kind(name, brokers)) {
        (ConfigEdit::Delete, kind) => {
            return (values.remove(name).is_some() || kind.is_some()).then_some(()).ok_or(UNKNOWN);
        }
        (_, None) => return Err(UNKNOWN),
        (ConfigEdit::Set(value), _) => value.trim().to_owned(),
        (ConfigEdit::Append(more), Some(Kind::List | Kind::CleanupPolicy { .. })) => {
            let mut known: BTreeSet<_> = present().collect();
            let fresh = items(more).filter(|item| known.insert(item));
            present().chain(fresh).collect::<Vec<_>>().join(",")
        }
        (ConfigEdit::Subtract(less), Some(Kind::List | Kind::CleanupPolicy { .. })) => {
            let unwanted: BTreeSet<_> = items(less).collect();
            let kept = present().filter(|item| !unwanted.contains(item));
            kept.collect::<Vec<_>>().join(",")
        }
        (ConfigEdit::Append(_) | ConfigEdit::Subtract(_), _) => {
            return Err("it is no list; set it instead");
        }
    };
    if value.len() > MAX_VALUE_BYTES {
        return Err("its value would be over 32767 bytes; shorten it");
    }
    check(kind(name, brokers).ok_or(UNKNOWN)?, &value)?;
    values.insert(name.to_owned(), value);
    Ok(())
}

fn check(kind: Kind, value: &str) -> Result<(), &'static str> {
    let (sound, remedy) = match kind {
        Kind::Switch => (switch(value).is_some(), "give true or false"),
        Kind::ReplicaCount => (replica_count(value).is_some(), "give a number from 1 to 65535"),
        Kind::Whole => (value.parse::<i64>().is_ok(), "give a whole number"),
        Kind::Within { least, most, remedy } => {
            (value.parse().is_ok_and(|number| (least..=most).contains(&number)), remedy)
        }
        Kind::Ratio => (
            value.parse::<f64>().is_ok_and(|ratio| (0.0..=1.0).contains(&ratio)),
            "give a number from 0 to 1",
        ),
        Kind::OneOf(choices) => {
            (choices.contains(&value), "give one of the values that Kafka allows")
        }
        Kind::CleanupPolicy { compacts: true } => (
            items(value).all(|it| it == "delete" || it == "compact"),
            "give `delete`, `compact` or both",
        ),
        Kind::CleanupPolicy { compacts: false } => {
            (items(value).all(|it| it == "delete"), "compaction is not supported; give `delete`")
        }
        Kind::List | Kind::Text => (true, ""),
    };
    if sound { Ok(()) } else { Err(remedy) }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn switch(value: &str) -> Option<bool> {
    value.trim().to_ascii_lowercase().parse().ok()
}

fn replica_count(value: &str) -> Option<u16> {
    value.trim().parse().ok().filter(|&count| count > 0)
}

/// What a topic sets for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// `unclean.leader.election.enable`
    pub unclean: Option<bool>,
    /// `min.insync.replicas`
    pub min_isr: MinIsr,
    /// `exclusive.leadership.enable`
    pub exclusive: bool,
    /// `auto.replica.balance.enable`, which overrules who placed a partition.
    pub balanced: Option<bool>,
}

/// A topic's own `min.insync.replicas`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MinIsr {
    /// The controller's default applies.
    #[default]
    Unset,
    /// The topic sets this.
    Set(u16),
    /// Whatever each partition has in force stays.
    Unreadable,
}

impl Overrides {
    /// For a topic whose settings cannot be read: a guess must not cost records.
    pub const CAUTIOUS: Self = Self {
        unclean: Some(false),
        min_isr: MinIsr::Unreadable,
        exclusive: true,
        balanced: Some(false),
    };

    /// A switch that makes no sense counts as its safer position.
    pub fn of(values: &Values) -> Self {
        Self {
            unclean: values.get(UNCLEAN).map(|value| switch(value).unwrap_or(false)),
            min_isr: values.get(MIN_ISR).map_or(MinIsr::Unset, |value| {
                replica_count(value).map_or(MinIsr::Unreadable, MinIsr::Set)
            }),
            exclusive: values.get(EXCLUSIVE).is_some_and(|value| switch(value).unwrap_or(true)),
            balanced: values.get(BALANCED).map(|value| switch(value).unwrap_or(false)),
        }
    }
}

/// What the controller tells a topic's nodes. `values` is `None` if they cannot be read.
///
/// A value that makes no sense must cost no records: it counts as unset, and the topic as keyed.
pub fn log_settings(values: Option<&Values>, brokers: Capabilities) -> SharedLogSettings {
    if brokers.applies_settings {
        return SharedLogSettings::default();
    }
    let Some(values) = values else {
        return LogSettings { is_keyed: true, ..LogSettings::default() }.into();
    };
    let number = |name| {
        let value = values.get(name)?.trim();
        check(kind(name, brokers)?, value).ok()?;
        u64::try_from(value.parse::<i64>().ok()?).ok()
    };
    // As in Kafka, retention applies only under the policy `delete`.
    let deletes = values.get(CLEANUP_POLICY).is_none_or(|it| items(it).any(|it| it == "delete"));
    let settings = LogSettings {
        retention_ms: number(RETENTION_MS).filter(|_| deletes),
        retention_bytes: number(RETENTION_BYTES).filter(|_| deletes),
        segment_bytes: number(SEGMENT_BYTES),
        segment_ms: number(SEGMENT_MS),
        max_message_bytes: number(MAX_MESSAGE_BYTES).and_then(|it| it.try_into().ok()),
        is_keyed: values.get(KEYED).is_some_and(|value| switch(value).unwrap_or(true)),
    };
    settings.into()
}

/// The switches in their safer positions.
pub fn cautious_values() -> Values {
    let safer = [(UNCLEAN, false), (EXCLUSIVE, true), (KEYED, true)];
    safer.map(|(name, on)| (name.to_owned(), on.to_string())).into()
}

/// The settings that Regent acts on whose values make no sense, each with a remedy.
pub fn faulty_settings(
    config: &ConfigZnode,
    brokers: Capabilities,
) -> impl Iterator<Item = String> {
    let for_nodes = FOR_NODES.into_iter().filter(move |_| !brokers.applies_settings);
    FOR_CONTROLLER.into_iter().chain(for_nodes).filter_map(move |name| {
        let remedy = check(kind(name, brokers)?, config.values.get(name)?.trim()).err()?;
        Some(format!("for {name}, {remedy}"))
    })
}

/// A topic's own settings and the defaults in force, by name.
pub fn describe(
    values: &Values,
    default_min_isr: u16,
    default_unclean: bool,
    brokers: Capabilities,
) -> Vec<ConfigEntry> {
    let defaults = [
        (EXCLUSIVE, false.to_string()),
        (MIN_ISR, default_min_isr.to_string()),
        (UNCLEAN, default_unclean.to_string()),
    ];
    let mut all: Values = defaults.map(|(name, value)| (name.to_owned(), value)).into();
    all.retain(|name, _| kind(name, brokers).is_some());
    all.extend(values.clone());
    let entry = |(name, value): (String, _)| {
        let (is_default, is_ignored) = (!values.contains_key(&name), is_ignored(&name, brokers));
        ConfigEntry { name, value, is_default, is_ignored }
    };
    all.into_iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BrokerKind;

    const REGENT: Capabilities = BrokerKind::Regent.capabilities();
    const KAFKA: Capabilities = BrokerKind::Kafka.capabilities();

    fn values(pairs: &[(&str, &str)]) -> Values {
        pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn told(pairs: &[(&str, &str)]) -> LogSettings {
        log_settings(Some(&values(pairs)), REGENT).get()
    }

    #[test]
    fn each_setting_is_taken_within_its_range() {
        let takes = |name, value: i64, brokers| {
            edit(&mut Values::new(), name, &ConfigEdit::Set(value.to_string()), brokers).is_ok()
        };
        for (name, least, most) in [
            (RETENTION_MS, -1, i64::MAX),
            (SEGMENT_MS, 1, i64::MAX),
            (SEGMENT_BYTES, 14, MAX_INT),
            (MAX_MESSAGE_BYTES, 0, 16 << 20),
        ] {
            assert!(takes(name, least, REGENT) && takes(name, most, REGENT), "{name}");
            assert!(!takes(name, least - 1, REGENT), "{name}");
            assert!(most.checked_add(1).is_none_or(|over| !takes(name, over, REGENT)), "{name}");
        }
        assert!(takes(MAX_MESSAGE_BYTES, MAX_INT, KAFKA));
    }

    #[test]
    fn nodes_are_told_what_a_topic_sets() {
        let set = [
            (RETENTION_MS, "0"),
            (RETENTION_BYTES, " 2 "),
            (SEGMENT_BYTES, "30"),
            (SEGMENT_MS, "4"),
            (MAX_MESSAGE_BYTES, "5"),
            (KEYED, "TRUE"),
        ];
        let expected = LogSettings {
            retention_ms: Some(0),
            retention_bytes: Some(2),
            segment_bytes: Some(30),
            segment_ms: Some(4),
            max_message_bytes: Some(5),
            is_keyed: true,
        };
        assert_eq!(told(&set), expected);
        assert!(set.iter().all(|(name, _)| !is_ignored(name, REGENT)));
        assert_eq!(log_settings(Some(&values(&set)), KAFKA), SharedLogSettings::default());
        assert!(edit(&mut Values::new(), KEYED, &ConfigEdit::Set("true".into()), KAFKA).is_err());
    }

    #[test]
    fn a_value_that_makes_no_sense_deletes_nothing() {
        let unset = LogSettings::default();
        for value in ["-1", "-2", "", "1h", "1.5", "null", "9223372036854775808"] {
            let all = [RETENTION_MS, RETENTION_BYTES, SEGMENT_BYTES, SEGMENT_MS, MAX_MESSAGE_BYTES];
            assert_eq!(told(&all.map(|name| (name, value))), unset, "{value}");
        }
        for policy in ["compact", "", "delte"] {
            let set = [(CLEANUP_POLICY, policy), (RETENTION_MS, "1"), (RETENTION_BYTES, "1")];
            assert_eq!(told(&set), unset, "{policy}");
        }
        let keyed = LogSettings { is_keyed: true, ..unset };
        assert_eq!(told(&[(KEYED, "no")]), keyed);
        assert_eq!(log_settings(None, REGENT).get(), keyed);
    }

    #[test]
    fn a_list_cannot_be_grown_beyond_what_a_client_can_be_told() {
        let (name, mut values) = ("leader.replication.throttled.replicas", Values::new());
        let mut append = |item: String| edit(&mut values, name, &ConfigEdit::Append(item), REGENT);
        assert_eq!(append("1".repeat(MAX_VALUE_BYTES - 2)), Ok(()));
        assert_eq!(append("2".to_owned()), Ok(()));
        assert!(append("3".to_owned()).is_err());
        assert_eq!(values[name].len(), MAX_VALUE_BYTES);
    }
}
