//! The replication throttle of Regent's own nodes.
//!
//! Kafka keeps its own below `/config/brokers`, among passwords. A controller must not read those, as
//! its recording would then hold them.

use std::collections::BTreeMap;

use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::json::object;
use crate::{Unknown, Unreadable};

/// How fast a node may copy to the replicas that moves are adding, in bytes a second. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CopyRates {
    /// What it may send, for all the partitions that it leads together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<u64>,
    /// What it may fetch, for all its new replicas together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follower: Option<u64>,
}

/// `/regent/copy_rates`. Where a method takes no broker, it means the default for all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CopyRatesZnode {
    default: CopyRates,
    brokers: BTreeMap<BrokerId, CopyRates>,
    unknown: Unknown,
}

impl CopyRatesZnode {
    /// What is set for just this broker.
    pub fn get(&self, broker: Option<BrokerId>) -> CopyRates {
        broker.map_or(self.default, |id| self.brokers.get(&id).copied().unwrap_or_default())
    }

    /// Replaces what is set for this broker.
    pub fn set(&mut self, broker: Option<BrokerId>, rates: CopyRates) {
        match broker {
            None => self.default = rates,
            Some(id) if rates == CopyRates::default() => drop(self.brokers.remove(&id)),
            Some(id) => drop(self.brokers.insert(id, rates)),
        }
    }

    /// Reads the znode.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            #[serde(default)]
            default: CopyRates,
            #[serde(default)]
            brokers: BTreeMap<BrokerId, CopyRates>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        let Json { default, brokers, rest } = object(data)?;
        Ok(Self { default, brokers, unknown: Unknown::besides(rest, &["version"]) })
    }

    /// Writes the znode.
    pub fn encode(&self) -> Vec<u8> {
        let (default, brokers) = (json!(self.default), json!(self.brokers));
        let mut json =
            format!(r#"{{"version":1,"default":{default},"brokers":{brokers}"#).into_bytes();
        self.unknown.close(&mut json, false);
        json
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_drops_a_cleared_broker_and_keeps_unknown_fields() {
        let stored = br#"{"brokers":{"1":{"leader":5},"2":{"follower":6}},"later":true}"#;
        let mut znode = CopyRatesZnode::parse(stored).unwrap();
        znode.set(Some(BrokerId(1)), CopyRates::default());
        znode.set(None, CopyRates { leader: Some(0), follower: None });
        assert_eq!(
            String::from_utf8(znode.encode()).unwrap(),
            r#"{"version":1,"default":{"leader":0},"brokers":{"2":{"follower":6}},"later":true}"#
        );
    }
}
