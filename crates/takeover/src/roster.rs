//! The registered brokers with all their listeners, of which the core knows only one.

use std::collections::BTreeMap;
use std::time::Duration;

use coord_api::{Select, Znode};
use replica_fsm::BrokerId;
use wire::messages::{UpdateMetadataBroker, UpdateMetadataEndpoint};
use wire::{ClientError, Connection};
use znodes::{Endpoint, Key, Listeners};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Kafka's `controller.socket.timeout.ms`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PLAINTEXT: i16 = 0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster(pub(crate) BTreeMap<BrokerId, Listeners>);

impl Roster {
    /// Takes in a read. A broker that was `asked` for and not `found` has gone.
    pub(crate) fn absorb(&mut self, asked: &[Select], found: &[Znode]) {
        self.0.retain(|&id, _| {
            let path = Key::Broker(id).path();
            !asked.iter().any(|select| select.covers(&path))
        });
        for znode in found.iter().filter(|znode| znode.stat.owner.is_some()) {
            if let Some(Key::Broker(id)) = Key::parse(&znode.path) {
                self.0.extend(Listeners::parse(&znode.data).map(|listeners| (id, listeners)));
            }
        }
    }

    pub(crate) fn endpoint(&self, id: BrokerId, listener: &str) -> Option<Endpoint> {
        Some(self.0.get(&id)?.by_name.get(listener)?.endpoint.clone())
    }

    /// Every broker's endpoint for `listener`, in random order.
    pub(crate) fn shuffled(&self, listener: &str) -> Vec<Endpoint> {
        let mut all: Vec<_> = self.0.keys().filter_map(|&id| self.endpoint(id, listener)).collect();
        fastrand::shuffle(&mut all);
        all
    }

    pub(crate) fn racks(&self) -> impl Iterator<Item = (BrokerId, Option<&str>)> + Clone {
        self.0.iter().map(|(&id, listeners)| (id, listeners.rack.as_deref()))
    }

    /// A broker's entry among the live ones. Only plaintext is spoken, or passed on.
    pub(crate) fn entry(&self, id: BrokerId) -> Option<UpdateMetadataBroker> {
        let Listeners { by_name, rack, .. } = self.0.get(&id)?;
        let plaintext = by_name.iter().filter(|(_, listener)| listener.is_plaintext());
        Some(entry(id, plaintext.map(|(name, it)| (name, &it.endpoint)), rack.clone()))
    }
}

pub(crate) fn entry<'a>(
    id: BrokerId,
    listeners: impl IntoIterator<Item = (&'a String, &'a Endpoint)>,
    rack: Option<String>,
) -> UpdateMetadataBroker {
    let endpoints = listeners.into_iter().map(|(name, endpoint)| UpdateMetadataEndpoint {
        port: endpoint.port.into(),
        host: endpoint.host.clone(),
        listener: name.clone(),
        security_protocol: PLAINTEXT,
        ..Default::default()
    });
    UpdateMetadataBroker { id: id.0, endpoints: endpoints.collect(), rack, ..Default::default() }
}

pub(crate) async fn dial(to: &Endpoint) -> Result<Connection, ClientError> {
    let mut connection = Connection::open(&to.to_string(), "regent", CONNECT_TIMEOUT).await?;
    connection.set_timeout(REQUEST_TIMEOUT);
    Ok(connection)
}

/// A connection to the first of `endpoints` that takes one.
pub(crate) async fn dial_any(endpoints: Vec<Endpoint>) -> Result<Connection, String> {
    let mut failure = "no broker has such a listener".to_owned();
    for endpoint in endpoints {
        match dial(&endpoint).await {
            Ok(connection) => return Ok(connection),
            Err(error) => failure = error.to_string(),
        }
    }
    Err(failure)
}
