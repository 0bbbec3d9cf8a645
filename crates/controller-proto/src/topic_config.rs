//! The settings that a topic may have, and the three that the controller acts on.

use std::collections::{BTreeMap, BTreeSet};

use znodes::ConfigZnode;

use crate::{BrokerKind, Capabilities, ConfigEdit, ConfigEntry};

const UNCLEAN: &str = "unclean.leader.election.enable";
const MIN_ISR: &str = "min.insync.replicas";
const EXCLUSIVE: &str = "exclusive.leadership.enable";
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
    Ratio,
    OneOf(&'static [&'static str]),
    CleanupPolicy { compacts: bool },
    List,
    Text,
}

/// Kafka's other topic settings are stored for whoever reads them, so that its tools work.
fn kind(name: &str, brokers: Capabilities) -> Option<Kind> {
    Some(match name {
        EXCLUSIVE if !brokers.releases_leadership => return None,
        "remote.storage.enable" | "remote.log.copy.disable" | "remote.log.delete.on.disable"
            if brokers.compacts_logs =>
        {
            Kind::Switch
        }
        "local.retention.bytes" | "local.retention.ms" if brokers.compacts_logs => Kind::Whole,
        UNCLEAN | EXCLUSIVE | "preallocate" | "message.downconversion.enable" => Kind::Switch,
        MIN_ISR => Kind::ReplicaCount,
        "compression.gzip.level"
        | "compression.lz4.level"
        | "compression.zstd.level"
        | "delete.retention.ms"
        | "file.delete.delay.ms"
        | "flush.messages"
        | "flush.ms"
        | "index.interval.bytes"
        | "max.compaction.lag.ms"
        | "max.message.bytes"
        | "message.timestamp.after.max.ms"
        | "message.timestamp.before.max.ms"
        | "message.timestamp.difference.max.ms"
        | "min.compaction.lag.ms"
        | "retention.bytes"
        | "retention.ms"
        | "segment.bytes"
        | "segment.index.bytes"
        | "segment.jitter.ms"
        | "segment.ms" => Kind::Whole,
        "min.cleanable.dirty.ratio" => Kind::Ratio,
        "compression.type" => {
            Kind::OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
        }
        "message.timestamp.type" => Kind::OneOf(&["CreateTime", "LogAppendTime"]),
        "cleanup.policy" => Kind::CleanupPolicy { compacts: brokers.compacts_logs },
        "leader.replication.throttled.replicas" | "follower.replication.throttled.replicas" => {
            Kind::List
        }
        "message.format.version" => Kind::Text,
        _ => return None,
    })
}

/// Whether nothing acts on a setting, which is then only stored.
pub fn is_ignored(name: &str, brokers: Capabilities) -> bool {
    !(brokers.applies_settings || [UNCLEAN, MIN_ISR, EXCLUSIVE].contains(&name))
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
    pub const CAUTIOUS: Self =
        Self { unclean: Some(false), min_isr: MinIsr::Unreadable, exclusive: true };

    /// A switch that makes no sense counts as its safer position.
    pub fn of(values: &Values) -> Self {
        Self {
            unclean: values.get(UNCLEAN).map(|value| switch(value).unwrap_or(false)),
            min_isr: values.get(MIN_ISR).map_or(MinIsr::Unset, |value| {
                replica_count(value).map_or(MinIsr::Unreadable, MinIsr::Set)
            }),
            exclusive: values.get(EXCLUSIVE).is_some_and(|value| switch(value).unwrap_or(true)),
        }
    }
}

/// Both switches in their safer positions.
pub fn cautious_values() -> Values {
    [(UNCLEAN, false), (EXCLUSIVE, true)].map(|(name, on)| (name.to_owned(), on.to_string())).into()
}

/// The settings that the controller acts on whose values make no sense, each with a remedy.
pub fn faulty_settings(config: &ConfigZnode) -> impl Iterator<Item = String> {
    [UNCLEAN, MIN_ISR, EXCLUSIVE].into_iter().filter_map(|name| {
        let remedy =
            check(kind(name, BrokerKind::Regent.capabilities())?, config.values.get(name)?)
                .err()?;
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

    #[test]
    fn a_list_cannot_be_grown_beyond_what_a_client_can_be_told() {
        let (name, mut values) = ("leader.replication.throttled.replicas", Values::new());
        let mut append = |item: String| {
            edit(&mut values, name, &ConfigEdit::Append(item), BrokerKind::Regent.capabilities())
        };
        assert_eq!(append("1".repeat(MAX_VALUE_BYTES - 2)), Ok(()));
        assert_eq!(append("2".to_owned()), Ok(()));
        assert!(append("3".to_owned()).is_err());
        assert_eq!(values[name].len(), MAX_VALUE_BYTES);
    }
}
