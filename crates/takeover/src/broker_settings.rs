//! What a broker says about how it is set up.

use std::collections::BTreeMap;

use wire::messages::{DescribeConfigsResourceResult, DescribeConfigsSynonym};

pub(crate) const UNCLEAN: &str = "unclean.leader.election.enable";
pub(crate) const MIN_ISR: &str = "min.insync.replicas";

/// The settings that a takeover takes from the brokers, whatever it is given itself.
pub const TAKEN_SETTINGS: [&str; 8] = [
    "auto.leader.rebalance.enable",
    "default.replication.factor",
    "delete.topic.enable",
    "leader.imbalance.check.interval.seconds",
    "leader.imbalance.per.broker.percentage",
    MIN_ISR,
    "num.partitions",
    UNCLEAN,
];

// Where a value comes from.
const SET_FOR_THIS_BROKER: i8 = 2;
const SET_FOR_ALL_BROKERS: i8 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct BrokerSettings {
    values: BTreeMap<String, String>,
    /// Every place that sets [`UNCLEAN`] or [`MIN_ISR`], the strongest first.
    places: BTreeMap<String, Vec<DescribeConfigsSynonym>>,
}

impl BrokerSettings {
    pub(crate) fn new(described: Vec<DescribeConfigsResourceResult>) -> Self {
        let mut settings = Self::default();
        for DescribeConfigsResourceResult { name, value, synonyms, .. } in described {
            if name == UNCLEAN || name == MIN_ISR {
                settings.places.insert(name.clone(), synonyms);
            }
            if let Some(value) = value.filter(|it| !it.is_empty()) {
                settings.values.insert(name, value);
            }
        }
        settings
    }

    /// `None` if it is unset or empty.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    /// Whether any of its listeners lets in only clients with a certificate.
    pub(crate) fn demands_certificates(&self) -> bool {
        let mut own = self.values.iter().filter(|(name, _)| name.ends_with("ssl.client.auth"));
        own.any(|(_, value)| value.trim().eq_ignore_ascii_case("required"))
    }

    /// The listener on which it expects its controller.
    pub(crate) fn control_listener(&self) -> String {
        let names = ["control.plane.listener.name", "inter.broker.listener.name"];
        let name = names.into_iter().find_map(|name| self.get(name));
        name.or(self.get("security.inter.broker.protocol")).unwrap_or("PLAINTEXT").to_uppercase()
    }

    /// Whether it allows unclean elections, once the value set for all brokers is `for_all`.
    pub(crate) fn allows_unclean(&self, for_all: Option<&str>) -> bool {
        self.in_force(UNCLEAN, for_all).is_some_and(is_true)
    }

    /// Its default minimum ISR, once the value set for all brokers is `for_all`.
    pub(crate) fn min_isr(&self, for_all: Option<&str>) -> Option<u16> {
        let least = self.in_force(MIN_ISR, for_all).or_else(|| self.get(MIN_ISR))?;
        Some(least.trim().parse::<u32>().ok()?.try_into().unwrap_or(u16::MAX))
    }

    fn in_force<'a>(&'a self, name: &str, for_all: Option<&'a str>) -> Option<&'a str> {
        let from = |wanted: fn(i8) -> bool| {
            self.places.get(name)?.iter().find(|place| wanted(place.source))?.value.as_deref()
        };
        let own = from(|source| source == SET_FOR_THIS_BROKER);
        own.or(for_all).or_else(|| from(|source| source != SET_FOR_ALL_BROKERS))
    }
}

/// The value to go by. Where brokers differ, a switch is off and a number is the first one's.
pub(crate) fn agreed<'a>(
    brokers: impl IntoIterator<Item = &'a BrokerSettings>,
    name: &str,
) -> Option<&'a str> {
    let values = brokers.into_iter().filter_map(|broker| broker.get(name));
    values.min_by_key(|value| !value.eq_ignore_ascii_case("false"))
}

fn is_true(value: &str) -> bool {
    value.trim().eq_ignore_ascii_case("true")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unclean_from(places: &[(i8, &str)]) -> BrokerSettings {
        let place = |&(source, value): &(i8, &str)| DescribeConfigsSynonym {
            source,
            value: Some(value.into()),
            ..Default::default()
        };
        BrokerSettings::new(vec![DescribeConfigsResourceResult {
            name: UNCLEAN.into(),
            value: Some(places[0].1.into()),
            synonyms: places.iter().map(place).collect(),
            ..Default::default()
        }])
    }

    #[test]
    fn the_value_for_all_brokers_beats_the_file_and_yields_to_the_brokers_own() {
        let once_set_for_all = unclean_from(&[(3, "true"), (5, "false")]);
        assert!(once_set_for_all.allows_unclean(Some("true")));
        assert!(!once_set_for_all.allows_unclean(None));
        let from_file = unclean_from(&[(4, "true"), (5, "false")]);
        assert!(from_file.allows_unclean(None) && !from_file.allows_unclean(Some("nonsense")));
        assert!(!unclean_from(&[(2, "false"), (4, "true")]).allows_unclean(Some("true")));
    }

    #[test]
    fn one_broker_can_turn_a_switch_off() {
        let saying = |values: [&str; 3]| values.map(|value| unclean_from(&[(4, value)]));
        assert_eq!(agreed(&saying(["true", "false", "true"]), UNCLEAN), Some("false"));
        assert_eq!(agreed(&saying(["7", "3", "9"]), UNCLEAN), Some("7"));
    }
}
