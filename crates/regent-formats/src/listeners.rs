//! Kafka's listeners: what security they ask for, and which of them is the node's one port.

use std::collections::BTreeMap;

use cluster::Endpoint;

use crate::ParseError;
use crate::properties::Property;

pub(crate) const LISTENERS: &str = "listeners";
pub(crate) const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const BROKERS_LISTENER: &str = "inter.broker.listener.name";
const BROKERS_PROTOCOL: &str = "security.inter.broker.protocol";
const CONTROL_PLANE: &str = "control.plane.listener.name";
const QUORUM: &str = "controller.listener.names";

/// The settings that say what the listeners are for.
pub(crate) const QUALIFIERS: [&str; 5] =
    [PROTOCOL_MAP, BROKERS_LISTENER, BROKERS_PROTOCOL, CONTROL_PLANE, QUORUM];

const PLAINTEXT: &str = "PLAINTEXT";
const SSL: &str = "SSL";

/// A file's properties, by name.
pub(crate) struct Listeners<'a>(pub(super) &'a BTreeMap<String, Property>);

struct Listener<'a> {
    name: String,
    address: &'a str,
}

impl Listeners<'_> {
    /// The first line that asks for TLS. One that asks for anything else but plaintext is an error.
    pub(crate) fn tls_line(&self) -> Result<Option<usize>, ParseError> {
        let mut tls_lines = Vec::new();
        for key in [LISTENERS, ADVERTISED].into_iter().chain(QUALIFIERS) {
            let Some(&Property { line, .. }) = self.0.get(key) else { continue };
            let names = match key {
                LISTENERS | ADVERTISED => self.list(key).map(|listener| listener.name).collect(),
                // The stock map lists every protocol, and asks for none but the default listener's.
                PROTOCOL_MAP if self.0.contains_key(LISTENERS) => continue,
                PROTOCOL_MAP => vec![PLAINTEXT.to_owned()],
                _ => self.names(key),
            };
            for name in names {
                // A listener may be called SSL and yet be plaintext, but a protocol is itself.
                let protocol = if key == BROKERS_PROTOCOL { name } else { self.protocol(name)? };
                let cause = match &*protocol {
                    PLAINTEXT => continue,
                    SSL => {
                        tls_lines.push(line);
                        continue;
                    }
                    "SASL_PLAINTEXT" | "SASL_SSL" => {
                        "asks for SASL, which Regent does not speak; change that to SSL, and give \
                         the --tls-* flags"
                    }
                    _ => {
                        "has a listener whose security is not known; call it PLAINTEXT or SSL, or \
                         give it one of those in listener.security.protocol.map"
                    }
                };
                return Err(ParseError::at(line, format_args!("{key} {cause}")));
            }
        }
        Ok(tls_lines.into_iter().min())
    }

    /// The node's entry in `listeners` or `advertised.listeners`, and whether that has others.
    pub(crate) fn choose(&self, key: &str) -> Result<(Endpoint, bool), String> {
        let mut list: Vec<_> = self.list(key).collect();
        let has_others = list.len() > 1;
        let reserved = [self.names(CONTROL_PLANE), self.names(QUORUM)].concat();
        let mut prefer = |is_preferred: &dyn Fn(&String) -> bool| {
            if list.iter().any(|listener| is_preferred(&listener.name)) {
                list.retain(|listener| is_preferred(&listener.name));
            }
        };
        prefer(&|name| !reserved.contains(name));
        // A file that has one is taken only by a node with TLS, whose clients are that listener's.
        prefer(&|name| self.protocol(name.clone()).is_ok_and(|protocol| protocol == SSL));
        let between_brokers = [self.names(BROKERS_LISTENER), self.names(BROKERS_PROTOCOL)].concat();
        prefer(&|name| name == between_brokers.first().map_or(PLAINTEXT, String::as_str));

        let [Listener { address, .. }] = list[..] else {
            return Err(format!(
                "a node has one port; leave one listener, or name it in {BROKERS_LISTENER}"
            ));
        };
        // To Kafka, listening on no host is listening on all.
        let host = if key == LISTENERS && address.starts_with(':') { "0.0.0.0" } else { "" };
        let endpoint = format!("{host}{address}").parse::<Endpoint>();
        Ok((endpoint.map_err(|cause| cause.to_string())?, has_others))
    }

    fn protocol(&self, name: String) -> Result<String, ParseError> {
        let pairs = self.items(PROTOCOL_MAP).filter_map(|pair| pair.split_once(':'));
        let mut mapped = pairs
            .filter(|(listener, _)| listener.trim().eq_ignore_ascii_case(&name))
            .map(|(_, protocol)| protocol.trim().to_ascii_uppercase());
        let Some(protocol) = mapped.next() else {
            let is_standard = name.contains(SSL) || name.contains("SASL");
            let is_quorum =
                !self.0.contains_key(PROTOCOL_MAP) && self.names(QUORUM).contains(&name);
            return Ok(if is_quorum && !is_standard { PLAINTEXT.to_owned() } else { name });
        };
        match self.0.get(PROTOCOL_MAP) {
            Some(map) if mapped.any(|other| other != protocol) => Err(ParseError::at(
                map.line,
                format_args!("{PROTOCOL_MAP} gives {name} two protocols; keep one of them"),
            )),
            _ => Ok(protocol),
        }
    }

    fn list(&self, key: &str) -> impl Iterator<Item = Listener<'_>> {
        self.items(key).map(|item| {
            let (name, address) = item.split_once("://").unwrap_or((PLAINTEXT, item));
            Listener { name: name.to_ascii_uppercase(), address }
        })
    }

    fn names(&self, key: &str) -> Vec<String> {
        self.items(key).map(str::to_ascii_uppercase).collect()
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &str> {
        crate::properties::items(self.0.get(key).map_or("", |property| &property.value))
    }
}
