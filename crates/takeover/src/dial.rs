//! Connecting to the brokers, with TLS where their listener has it.

use std::time::Duration;

use wire::{ClientError, Connection, Transport};
use znodes::{Endpoint, Listener};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Kafka's `controller.socket.timeout.ms`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A listener without SASL: a broker's, or one of ours.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) endpoint: Endpoint,
    pub(crate) has_tls: bool,
}

impl Address {
    pub(crate) fn of(listener: &Listener) -> Option<Self> {
        let (endpoint, has_tls) = (listener.endpoint.clone(), listener.is_tls());
        (has_tls || listener.is_plaintext()).then_some(Self { endpoint, has_tls })
    }

    pub(crate) fn transport(&self, tls: &Transport) -> Transport {
        if self.has_tls { tls.clone() } else { Transport::default() }
    }
}

pub(crate) async fn dial(tls: &Transport, to: &Address) -> Result<Connection, ClientError> {
    let (transport, address) = (to.transport(tls), to.endpoint.to_string());
    let mut connection = transport.connect(&address, "regent", CONNECT_TIMEOUT).await?;
    connection.set_timeout(REQUEST_TIMEOUT);
    Ok(connection)
}

/// A connection to the first of `addresses` that takes one.
pub(crate) async fn dial_any(
    tls: &Transport,
    addresses: Vec<Address>,
) -> Result<Connection, String> {
    let mut failure = "no broker has such a listener".to_owned();
    for address in addresses {
        match dial(tls, &address).await {
            Ok(connection) => return Ok(connection),
            Err(error) => failure = error.to_string(),
        }
    }
    Err(failure)
}
