//! The registered brokers with all their listeners, of which the core knows only one.

use std::collections::BTreeMap;

use coord_api::{Select, Znode};
use replica_fsm::BrokerId;
use wire::messages::{UpdateMetadataBroker, UpdateMetadataEndpoint};
use znodes::{Key, Listeners};

use crate::dial::Address;

const PLAINTEXT: i16 = 0;
const SSL: i16 = 1;

#[derive(Clone, Debug, Default)]
pub(crate) struct Registrations(pub(crate) BTreeMap<BrokerId, Listeners>);

impl Registrations {
    /// Applies the result of a read. A broker that was `asked` for and not `found` is removed.
    pub(crate) fn apply_read(&mut self, asked: &[Select], found: &[Znode]) {
        self.0.retain(|&id, _| {
            let path = Key::Broker(id).path();
            !asked.iter().any(|select| select.covers(&path))
        });
        for znode in found.iter().filter(|znode| znode.stat.owner.is_some()) {
            if let Some(Key::Broker(id)) = Key::parse(&znode.path)
                && let Ok(listeners) = Listeners::parse(&znode.data)
            {
                self.0.insert(id, listeners);
            }
        }
    }

    pub(crate) fn address(&self, id: BrokerId, listener: &str) -> Option<Address> {
        Address::of(self.0.get(&id)?.by_name.get(listener)?)
    }

    /// Every broker's address for `listener`, in random order.
    pub(crate) fn shuffled(&self, listener: &str) -> Vec<Address> {
        let mut all: Vec<_> = self.0.keys().filter_map(|&id| self.address(id, listener)).collect();
        fastrand::shuffle(&mut all);
        all
    }

    pub(crate) fn racks(&self) -> impl Iterator<Item = (BrokerId, Option<&str>)> + Clone {
        self.0.iter().map(|(&id, listeners)| (id, listeners.rack.as_deref()))
    }

    /// A broker's entry among the live ones. A listener with SASL is not passed on.
    pub(crate) fn entry(&self, id: BrokerId) -> Option<UpdateMetadataBroker> {
        let Listeners { by_name, rack, .. } = self.0.get(&id)?;
        let spoken = by_name.iter().filter_map(|(name, it)| Some((name.clone(), Address::of(it)?)));
        Some(entry(id, spoken, rack.clone()))
    }
}

pub(crate) fn entry(
    id: BrokerId,
    listeners: impl IntoIterator<Item = (String, Address)>,
    rack: Option<String>,
) -> UpdateMetadataBroker {
    let endpoints = listeners.into_iter().map(|(listener, address)| UpdateMetadataEndpoint {
        port: address.endpoint.port.into(),
        host: address.endpoint.host,
        listener,
        security_protocol: if address.has_tls { SSL } else { PLAINTEXT },
        ..Default::default()
    });
    UpdateMetadataBroker { id: id.0, endpoints: endpoints.collect(), rack, ..Default::default() }
}
