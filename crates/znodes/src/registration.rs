use std::collections::BTreeMap;
use std::num::NonZeroU32;

use coord_api::{Stat, Znode};
use replica_fsm::{Broker, BrokerEpoch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::endpoint::MAX_TEXT_LENGTH;
use crate::json::{bytes, object};
use crate::{Endpoint, Unreadable};

/// Every broker is sent them all.
const MAX_ADDRESSES: usize = 32;

/// What a node says about itself under `/brokers/ids`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Registration {
    /// Where it speaks Kafka's protocol.
    pub endpoint: Endpoint,
    /// Whether that port has TLS, which Kafka calls `SSL`.
    pub has_tls: bool,
    /// Its rack.
    pub rack: Option<String>,
    /// The embedding service's own addresses, by name.
    pub addresses: BTreeMap<String, String>,
    /// False for a node that only stands for controller.
    pub holds_replicas: bool,
    /// False for a node that never stands for controller.
    pub is_candidate: bool,
    /// Whether it can say how far its logs reach.
    pub reports_logs: bool,
    /// See [`Broker::intact_since`]. `None` stands for this very registration, whose epoch the node
    /// cannot know yet: it may just have lost records.
    pub intact_since: Option<BrokerEpoch>,
    /// Whether it probes other nodes, and answers their probes.
    pub probes: bool,
    /// The registration that this one carries on, as the node has kept its roles through an outage
    /// of the store.
    pub continues: Option<BrokerEpoch>,
    /// Whether it can join a tree that has [deltas](crate::Delta).
    pub reads_deltas: bool,
    /// How much it can carry, beside the other nodes.
    pub capacity: NonZeroU32,
    /// The process that has registered, if it says.
    pub process: Option<Incarnation>,
}

/// Tells one run of a node's process from the next. It stays the same when a session ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Incarnation(pub i64);

/// What a [`Session`](crate::Key::Session) znode holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct SessionZnode {
    /// [`Registration::continues`] of the registration that it was last written with.
    pub continues: Option<BrokerEpoch>,
}

impl SessionZnode {
    /// The epoch of the registration that `znode` was last written with.
    pub fn broker_epoch(znode: &Znode) -> BrokerEpoch {
        let content: Self = object(&znode.data).unwrap_or_default();
        content.continues.unwrap_or(BrokerEpoch(znode.stat.modified.0))
    }

    /// Writes it. As a rule it is empty.
    pub fn encode(self) -> Vec<u8> {
        self.continues.map(|epoch| bytes(&json!({"continues": epoch}))).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Json {
    host: Option<String>,
    port: Option<i32>,
    #[serde(default)]
    endpoints: Vec<String>,
    #[serde(default, rename = "listener_security_protocol_map")]
    protocols: BTreeMap<String, String>,
    rack: Option<String>,
    #[serde(default)]
    regent: Additions,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "they are the fields of a stored format")]
struct Additions {
    addresses: BTreeMap<String, String>,
    controller_only: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    broker_only: bool,
    reports_logs: bool,
    lost_records: bool,
    intact_since: BrokerEpoch,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    probes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    continues: Option<BrokerEpoch>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reads_deltas: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<Incarnation>,
}

impl Registration {
    /// The capacity of a node that does not say.
    pub const USUAL_CAPACITY: NonZeroU32 = NonZeroU32::new(100).unwrap();

    /// A broker as Kafka has them.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            has_tls: false,
            rack: None,
            addresses: BTreeMap::new(),
            holds_replicas: true,
            is_candidate: true,
            reports_logs: false,
            intact_since: Some(BrokerEpoch(0)),
            probes: false,
            continues: None,
            reads_deltas: false,
            capacity: Self::USUAL_CAPACITY,
            process: None,
        }
    }

    /// The broker epoch of this registration, stored in a znode with that `stat`.
    pub fn epoch(&self, stat: Stat) -> BrokerEpoch {
        self.continues.unwrap_or(BrokerEpoch(stat.created.0))
    }

    /// Each registration of a node that does not name its process counts as a restart.
    pub fn incarnation(&self, epoch: BrokerEpoch) -> Incarnation {
        self.process.unwrap_or(Incarnation(epoch.0))
    }

    /// What elections need to know of the node that registered so at `epoch`.
    pub fn broker(&self, epoch: BrokerEpoch) -> Option<Broker> {
        let mut broker = Broker::new(epoch);
        broker.intact_since = self.intact_since.map_or(epoch, |since| since.min(epoch));
        broker.reports_logs = self.reports_logs;
        self.holds_replicas.then_some(broker)
    }

    /// What keeps two nodes that say so from working in one cluster, in words about this one.
    pub fn conflict_with(&self, other: &Self) -> Option<&'static str> {
        let both_hold_replicas = self.holds_replicas && other.holds_replicas;
        Some(match (self.has_tls, self.reports_logs) {
            (true, _) if !other.has_tls => "it has TLS and that node has none; give both the same",
            (false, _) if other.has_tls => "it has no TLS and that node has; give both the same",
            (_, true) if both_hold_replicas && !other.reports_logs => {
                "it holds records and that node holds none; give both a log folder, or neither"
            }
            (_, false) if both_hold_replicas && other.reports_logs => {
                "it holds no records and that node does; give both a log folder, or neither"
            }
            _ if self.endpoint == other.endpoint => {
                "both advertise the same address; give each its own"
            }
            _ => return None,
        })
    }

    /// Reads versions 1 to 5. Of several endpoints it takes the plaintext one, or else the first.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let Json { host, port, endpoints, protocols, rack, regent } = object(data)?;
        let speaks = |endpoint: &str, protocol: &str| {
            let name = endpoint.split("://").next().unwrap_or_default();
            protocols.get(name).map_or(name, String::as_str) == protocol
        };
        let listener = endpoints.iter().find(|it| speaks(it, "PLAINTEXT")).or(endpoints.first());
        let address = match (listener, host, port) {
            (Some(listener), _, _) => listener.rsplit("://").next().unwrap_or_default().to_owned(),
            (None, Some(host), Some(port)) if host.contains(':') => format!("[{host}]:{port}"),
            (None, Some(host), Some(port)) => format!("{host}:{port}"),
            (None, _, _) => return Err(Unreadable::new("it has no endpoint, nor a host and port")),
        };
        if regent.addresses.len() > MAX_ADDRESSES {
            return Err(Unreadable::new(format!("it advertises over {MAX_ADDRESSES} addresses")));
        }
        let addresses = regent.addresses.iter().flat_map(|(name, address)| [name, address]);
        if rack.iter().chain(addresses).any(|text| text.len() > MAX_TEXT_LENGTH) {
            return Err(Unreadable::new(format!(
                "a rack or address is over {MAX_TEXT_LENGTH} bytes"
            )));
        }
        Ok(Self {
            endpoint: address.parse().map_err(Unreadable::new)?,
            has_tls: listener.is_some_and(|it| speaks(it, "SSL")),
            rack,
            addresses: regent.addresses,
            holds_replicas: !regent.controller_only,
            is_candidate: !regent.broker_only,
            reports_logs: regent.reports_logs,
            intact_since: (!regent.lost_records).then_some(regent.intact_since),
            probes: regent.probes,
            continues: regent.continues,
            reads_deltas: regent.reads_deltas,
            capacity: regent.capacity.unwrap_or(Self::USUAL_CAPACITY),
            process: regent.process,
        })
    }

    /// Writes version 5.
    pub fn encode(&self, unix_millis: u64) -> Vec<u8> {
        // Readers of `host` and `port` know only plaintext.
        let (protocol, host, port) = if self.has_tls {
            ("SSL", None, -1)
        } else {
            ("PLAINTEXT", Some(&self.endpoint.host), i32::from(self.endpoint.port))
        };
        let mut json = json!({
            "version": 5,
            "host": host,
            "port": port,
            "endpoints": [format!("{protocol}://{}", self.endpoint)],
            "listener_security_protocol_map": {protocol: protocol},
            "jmx_port": -1,
            "timestamp": unix_millis.to_string(),
            "features": {},
        });
        if let Some(rack) = &self.rack {
            json["rack"] = json!(rack);
        }
        let additions = Additions {
            addresses: self.addresses.clone(),
            controller_only: !self.holds_replicas,
            broker_only: !self.is_candidate,
            reports_logs: self.reports_logs,
            lost_records: self.intact_since.is_none(),
            intact_since: self.intact_since.unwrap_or_default(),
            probes: self.probes,
            continues: self.continues,
            reads_deltas: self.reads_deltas,
            capacity: Some(self.capacity).filter(|&it| it != Self::USUAL_CAPACITY),
            process: self.process,
        };
        if additions != Additions::default() {
            json["regent"] = json!(additions);
        }
        bytes(&json)
    }
}
