//! The rules for whether a cluster is safe to take over. There is no I/O.

use std::net::IpAddr;

use replica_fsm::BrokerId;
use wire::ApiKey;
use znodes::{Endpoint, Listeners, UnknownFormat};

use crate::Port;
use crate::facts::{BrokerFacts, ClusterFacts, DescribeError};
use crate::security::Security;

/// The `inter.broker.protocol.version` of the brokers that the tests run.
const TESTED_PROTOCOL: &str = "3.9";

/// A reason not to be this cluster's controller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Blocker {
    #[error("no broker is registered; check the store's address and chroot")]
    NoBrokers,
    #[error(
        "broker {broker} cannot be asked for its settings, so wait until it serves or has gone: {cause}"
    )]
    Unresponsive { broker: BrokerId, cause: String },
    #[error(
        "broker {0} has an authorizer, whose rules requests to or through Regent would escape; keep \
         Kafka's controller"
    )]
    Authorizer(BrokerId),
    #[error(
        "broker {0} has a create.topic.policy.class.name, which only a JVM can run; remove it or \
         keep Kafka's controller"
    )]
    CreateTopicPolicy(BrokerId),
    #[error(
        "{0} has other znode ACLs than Regent would set; log in to ZooKeeper as the brokers do, and \
         set ACLs only if they have zookeeper.set.acl"
    )]
    Acls(String),
    #[error(
        "listener {listener} of broker {broker} uses {protocol}, and Regent speaks PLAINTEXT, or \
         SSL if it is given certificates; give it those, or keep Kafka's controller"
    )]
    ListenerProtocol { broker: BrokerId, listener: String, protocol: String },
    #[error("broker {broker} has {holder}, so its requests would be refused; list that as a node")]
    NoNode { broker: BrokerId, holder: String },
    #[error(
        "broker {0} demands certificates of clients, and Regent would relay for those without; do \
         not allow anonymous clients"
    )]
    Anonymous(BrokerId),
    #[error("{0} shows a KRaft migration; finish it, or roll it back in full")]
    Migration(String),
    #[error("the store holds an unfinished restore; stop the brokers, and run it again")]
    RestoreUnfinished,
    #[error(transparent)]
    UnknownFormat(UnknownFormat),
    #[error(
        "broker {broker} has inter.broker.protocol.version {version}, and only {TESTED_PROTOCOL} is \
         tested; upgrade the cluster first"
    )]
    UntestedProtocol { broker: BrokerId, version: String },
    #[error("id {0} is a broker's, as it is registered or holds replicas; choose another")]
    IdInUse(BrokerId),
    #[error(
        "id {id} is above reserved.broker.max.id, so a broker may be given it; choose one up to {most}"
    )]
    IdNotReserved { id: BrokerId, most: i32 },
    #[error(
        "the brokers have listener {0}, and Regent needs exactly one port for it; listen on \
         {0}://HOST:PORT"
    )]
    ListenerUnserved(String),
    #[error("the port at {0} stands for none of the brokers' listeners; give it the name of one")]
    StrayPort(Endpoint),
    #[error("brokers cannot reach Regent at {0}; advertise an address of this host")]
    Unreachable(Endpoint),
    #[error("a setting of the brokers is of no use here: {0}")]
    Setting(String),
}

/// Every reason why node `id` must not take over with these ports.
pub(crate) fn of_cluster(
    facts: &ClusterFacts,
    id: BrokerId,
    ports: &[Port],
    security: &Security,
) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    if facts.controller.is_some_and(|znode| znode.is_kraft) {
        blockers.push(Blocker::Migration("/controller".to_owned()));
    } else if facts.has_migration {
        blockers.push(Blocker::Migration("/migration".to_owned()));
    }
    if let Some(format) = facts.unknown_format {
        blockers.push(Blocker::UnknownFormat(format));
    }
    if facts.is_restoring {
        blockers.push(Blocker::RestoreUnfinished);
    }
    if let Some(path) = facts.other_acls.first() {
        blockers.push(Blocker::Acls(path.to_string()));
    }
    if facts.brokers.is_empty() {
        blockers.push(Blocker::NoBrokers);
    }
    // A broker that is down has no registration, so only its replicas show that the id is taken.
    if facts.assigned.contains_key(&id) && !facts.predecessors.contains(&id) {
        blockers.push(Blocker::IdInUse(id));
    }
    for (&broker, described) in &facts.brokers {
        let listeners = facts.registrations.0.get(&broker);
        blockers.extend(of_broker(broker, listeners, described, id, security));
    }

    let names = facts.listener_names();
    for name in &names {
        if ports.iter().filter(|port| port.name_among(&names) == Some(name)).count() != 1 {
            blockers.push(Blocker::ListenerUnserved(name.clone()));
        }
    }
    for port in ports {
        if !names.is_empty() && port.name_among(&names).is_none() {
            blockers.push(Blocker::StrayPort(port.listen.clone()));
        }
        if port.advertised().host.parse().is_ok_and(|host: IpAddr| host.is_unspecified()) {
            blockers.push(Blocker::Unreachable(port.advertised().clone()));
        }
    }

    let mut distinct = Vec::new();
    for blocker in blockers {
        if !distinct.contains(&blocker) {
            distinct.push(blocker);
        }
    }
    distinct
}

/// Every reason why node `id` must not be the controller of `broker`.
pub(crate) fn of_broker(
    broker: BrokerId,
    listeners: Option<&Listeners>,
    described: &Result<BrokerFacts, DescribeError>,
    id: BrokerId,
    Security { transport, access, sets_acls }: &Security,
) -> Vec<Blocker> {
    let mut blockers = if broker == id { vec![Blocker::IdInUse(id)] } else { Vec::new() };
    for (name, listener) in listeners.iter().flat_map(|listeners| &listeners.by_name) {
        if !(listener.is_plaintext() || listener.is_tls() && transport.is_tls()) {
            let (listener, protocol) = (name.clone(), listener.protocol.clone());
            blockers.push(Blocker::ListenerProtocol { broker, listener, protocol });
        }
    }
    let BrokerFacts { settings, identity, .. } = match described {
        Ok(described) => described,
        Err(error) => {
            blockers.push(match error {
                DescribeError::NotAuthorized => Blocker::Authorizer(broker),
                DescribeError::Failed(cause) => {
                    Blocker::Unresponsive { broker, cause: cause.clone() }
                }
            });
            return blockers;
        }
    };

    if let Some(holder) = identity
        && !access.allows(holder, ApiKey::AlterPartition.code())
    {
        blockers.push(Blocker::NoNode { broker, holder: holder.to_string() });
    }
    if transport.is_tls() && transport.admits_anonymous() && settings.demands_certificates() {
        blockers.push(Blocker::Anonymous(broker));
    }
    if settings.get("authorizer.class.name").is_some() {
        blockers.push(Blocker::Authorizer(broker));
    }
    if settings.get("create.topic.policy.class.name").is_some() {
        blockers.push(Blocker::CreateTopicPolicy(broker));
    }
    if settings.is_on("zookeeper.set.acl") != *sets_acls {
        blockers.push(Blocker::Acls(format!("what broker {broker} writes")));
    }
    if settings.is_on("zookeeper.metadata.migration.enable") {
        let sign = format!("zookeeper.metadata.migration.enable on broker {broker}");
        blockers.push(Blocker::Migration(sign));
    }
    let version = settings.get("inter.broker.protocol.version").unwrap_or("none");
    // Kafka takes `3.9`, `3.9.1` and `3.9-IV0` alike.
    if !version.split(['.', '-']).take(2).eq(TESTED_PROTOCOL.split('.')) {
        blockers.push(Blocker::UntestedProtocol { broker, version: version.to_owned() });
    }
    let most = settings.get("reserved.broker.max.id").and_then(|most| most.parse().ok());
    if let Some(most) = most.filter(|&most| id.0 > most)
        && settings.is_on("broker.id.generation.enable")
    {
        blockers.push(Blocker::IdNotReserved { id, most });
    }
    blockers
}

#[cfg(test)]
mod tests {
    use coord_api::ZPath;

    use super::*;

    fn refusals(facts: &ClusterFacts) -> Vec<Blocker> {
        let mut blockers = of_cluster(facts, BrokerId(9), &[], &Security::default());
        blockers.retain(|blocker| *blocker != Blocker::NoBrokers);
        blockers
    }

    #[test]
    fn one_znode_with_another_acl_is_enough() {
        let facts = ClusterFacts { other_acls: vec![ZPath::root()], ..ClusterFacts::default() };
        assert_eq!(refusals(&facts), [Blocker::Acls("/".into())]);
    }

    #[test]
    fn an_id_with_replicas_is_a_brokers_unless_a_takeover_has_marked_it() {
        let mut facts =
            ClusterFacts { assigned: [(BrokerId(9), 1)].into(), ..ClusterFacts::default() };
        assert_eq!(refusals(&facts), [Blocker::IdInUse(BrokerId(9))]);
        facts.predecessors.insert(BrokerId(9));
        assert_eq!(refusals(&facts), []);
    }
}
