//! What repair, balancing and maintenance must remember across a failover.

use std::collections::{BTreeMap, BTreeSet};

use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::{bytes, object};
use crate::{Incarnation, Unreadable};

/// `/regent/autopilot`. Times are milliseconds since 1970, by the clock of the controller that wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AutopilotZnode {
    /// Overrides `auto.replica.repair.enable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<bool>,
    /// Overrides `auto.replica.balance.enable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balance: Option<bool>,
    /// Since when each broker has been missed.
    pub absent: BTreeMap<BrokerId, u64>,
    /// The nodes that may stop.
    pub maintenance: BTreeMap<BrokerId, Grant>,
    /// Drained brokers that are to be forgotten once they are gone.
    pub decommissioned: BTreeSet<BrokerId>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// A node's permission to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// When it lapses.
    pub until_ms: u64,
    /// If set, it ends as soon as another process than this one registers as the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_for: Option<Incarnation>,
}

impl AutopilotZnode {
    /// Reads the znode.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let mut read: Self = object(data)?;
        read.unknown.remove("version");
        Ok(read)
    }

    /// Writes the znode.
    pub fn encode(&self) -> Vec<u8> {
        let mut written = self.clone();
        written.unknown.insert("version".to_owned(), 1.into());
        bytes(&written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_keeps_unknown_fields() {
        let stored = br#"{"version":1,"repair":false,"absent":{"3":1000},"later":[1]}"#;
        let mut znode = AutopilotZnode::parse(stored).unwrap();
        znode.maintenance.insert(BrokerId(2), Grant { until_ms: 7, only_for: None });
        assert_eq!(
            String::from_utf8(znode.encode()).unwrap(),
            r#"{"repair":false,"absent":{"3":1000},"maintenance":{"2":{"until_ms":7}},"decommissioned":[],"later":[1],"version":1}"#
        );
        assert_eq!(AutopilotZnode::parse(&znode.encode()), Ok(znode));
    }
}
