use serde::{Deserialize, Serialize};

/// Whose brokers a controller runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BrokerKind {
    /// Regent's own nodes.
    Regent,
    /// Apache Kafka's brokers.
    Kafka,
}

/// What a cluster's brokers can do. The controller asks this, and never what kind they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Capabilities {
    /// They say whether they hold records, how far each log reaches, and when they have lost any.
    /// Without that they count as holding records, and a restored store is believed as it is.
    pub reports_logs: bool,
    /// They enforce the minimum ISR that the controller gives them, rather than one of their own.
    /// Only then is a replica outside the ISR known to hold every committed record.
    pub takes_min_isr: bool,
    /// A StopReplica ends their leadership, and they answer once it has. Without that only a new
    /// role ends one, and no topic can be exclusive.
    pub releases_leadership: bool,
    /// They take metadata in slices, and can compare theirs by digest. Without that it is sent
    /// whole, and ahead of any role.
    pub takes_partial_metadata: bool,
    /// Their logs can be compacted and tiered, so topics may have those settings.
    pub compacts_logs: bool,
    /// They read Kafka's topic settings and replication throttle from the store, and act on all.
    /// Without that the controller tells them the few that they act on.
    pub applies_settings: bool,
    /// They never read or write a topic's znodes, so those may lag behind its deltas.
    pub allows_deltas: bool,
    /// The controller runs on one of their nodes, which registers as the others do.
    pub hosts_controller: bool,
    /// Their replicas may be moved without anyone asking, for repair and for balance.
    pub allows_autopilot: bool,
}

impl BrokerKind {
    /// What brokers of this kind can do.
    pub const fn capabilities(self) -> Capabilities {
        match self {
            Self::Regent => Capabilities {
                reports_logs: true,
                takes_min_isr: true,
                releases_leadership: true,
                takes_partial_metadata: true,
                compacts_logs: false,
                applies_settings: false,
                allows_deltas: true,
                hosts_controller: true,
                allows_autopilot: true,
            },
            Self::Kafka => Capabilities {
                reports_logs: false,
                takes_min_isr: false,
                releases_leadership: false,
                takes_partial_metadata: false,
                compacts_logs: true,
                applies_settings: true,
                allows_deltas: false,
                hosts_controller: false,
                allows_autopilot: false,
            },
        }
    }
}
