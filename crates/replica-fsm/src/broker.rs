use std::collections::BTreeMap;

use crate::{BrokerEpoch, BrokerId};

/// The registered brokers that can hold replicas.
pub type Brokers = BTreeMap<BrokerId, Broker>;

/// What elections need to know about a registered broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Broker {
    /// Its present registration.
    pub epoch: BrokerEpoch,
    /// It still has every record that it acknowledged under this registration or a later one.
    pub intact_since: BrokerEpoch,
    /// It has asked for a controlled shutdown.
    pub leaving: bool,
    /// It can say how far its logs reach.
    pub reports_logs: bool,
    /// Whether it seems to hang.
    pub fitness: Fitness,
    /// It has permission to stop. It stays in sync, but leads only where no other replica can.
    pub in_maintenance: bool,
}

/// How fit a broker is to lead, the fittest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fitness {
    /// Nothing is known against it.
    Sound,
    /// It seems to hang. It keeps its places, but takes over from no demoted broker.
    Hung,
    /// It seems to hang, and leads or stays in an ISR only where no sound replica can take its place.
    Demoted,
}

impl Broker {
    /// A broker that has never lost a record and cannot be asked about its logs.
    pub fn new(epoch: BrokerEpoch) -> Self {
        Self {
            epoch,
            intact_since: BrokerEpoch(0),
            leaving: false,
            reports_logs: false,
            fitness: Fitness::Sound,
            in_maintenance: false,
        }
    }
}
