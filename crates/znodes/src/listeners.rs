use std::collections::BTreeMap;

use serde::Deserialize;

use crate::json::object;
use crate::{Endpoint, Unreadable};

/// What one of Kafka's brokers advertises under `/brokers/ids`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listeners {
    /// Its listeners, by name.
    pub by_name: BTreeMap<String, Listener>,
    /// Its rack.
    pub rack: Option<String>,
}

/// One of a broker's listeners.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listener {
    /// Where it is reached.
    pub endpoint: Endpoint,
    /// Its security protocol, such as `PLAINTEXT` or `SASL_SSL`.
    pub protocol: String,
}

impl Listener {
    /// Whether it has neither TLS nor SASL.
    pub fn is_plaintext(&self) -> bool {
        self.protocol == "PLAINTEXT"
    }

    /// Whether it has TLS, and no SASL.
    pub fn is_tls(&self) -> bool {
        self.protocol == "SSL"
    }
}

impl Listeners {
    /// Reads a registration of version 2 to 5.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            endpoints: Vec<String>,
            #[serde(default)]
            listener_security_protocol_map: BTreeMap<String, String>,
            rack: Option<String>,
        }
        let Json { endpoints, listener_security_protocol_map: protocols, rack } = object(data)?;
        let read = |text: &String| {
            let unnamed = || Unreadable::new("an endpoint names no listener");
            let (name, address) = text.split_once("://").ok_or_else(unnamed)?;
            let protocol = protocols.get(name).map_or(name, String::as_str).to_owned();
            let endpoint = address.parse().map_err(Unreadable::new)?;
            Ok((name.to_owned(), Listener { endpoint, protocol }))
        };
        Ok(Self { by_name: endpoints.iter().map(read).collect::<Result<_, _>>()?, rack })
    }
}
