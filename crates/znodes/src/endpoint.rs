use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// The longest host, rack or advertised address. Every broker is sent them all.
pub(crate) const MAX_TEXT_LENGTH: usize = 1024;

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Endpoint {
    /// A name or an address, without brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

/// Why some text is no [`Endpoint`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no address; write HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092")]
pub struct EndpointError(String);

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let legal = |c: char| {
                c.is_ascii_alphanumeric() || ".-_%".contains(c) || (c == ':' && bracketed.is_some())
            };
            let host = bracketed.unwrap_or(host);
            let sound = (1..=MAX_TEXT_LENGTH).contains(&host.len()) && host.chars().all(legal);
            sound.then_some(Self { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| EndpointError(text.to_owned()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
