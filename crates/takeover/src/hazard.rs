//! The rules for whether a cluster is safe to take over. There is no I/O.

use std::net::IpAddr;

use replica_fsm::BrokerId;
use wire::ApiKey;
use znodes::{Endpoint, Listeners, UnknownFormat};

use crate::Port;
use crate::security::Security;
use crate::survey::{Interview, Silence, Survey};

/// The `inter.broker.protocol.version` of the brokers that the tests run.
const TESTED_PROTOCOL: &str = "3.9";

/// A reason not to be this cluster's controller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Hazard {
    #[error("no broker is registered; check the store's address and chroot")]
    NoBrokers,
    #[error(
        "broker {broker} cannot be asked for its settings, so wait until it serves or has gone: {cause}"
    )]
    Silent { broker: BrokerId, cause: String },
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

/// All that speaks against node `id` taking over, with these ports.
pub(crate) fn of_cluster(
    survey: &Survey,
    id: BrokerId,
    ports: &[Port],
    security: &Security,
) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    if survey.seat.is_some_and(|seat| seat.is_kraft) {
        hazards.push(Hazard::Migration("/controller".to_owned()));
    } else if survey.has_migration {
        hazards.push(Hazard::Migration("/migration".to_owned()));
    }
    hazards.extend(survey.unknown_format.map(Hazard::UnknownFormat));
    hazards.extend(survey.is_restoring.then_some(Hazard::RestoreUnfinished));
    hazards.extend(survey.other_acls.first().map(|path| Hazard::Acls(path.to_string())));
    if survey.interviews.is_empty() {
        hazards.push(Hazard::NoBrokers);
    }
    // A broker that is down has only its replicas to show for itself.
    if survey.assigned.contains(&id) && !survey.predecessors.contains(&id) {
        hazards.push(Hazard::IdInUse(id));
    }
    for (&broker, interview) in &survey.interviews {
        hazards.extend(of_broker(
            broker,
            survey.roster.0.get(&broker),
            interview,
            id,
            security,
            survey.sets_acls,
        ));
    }

    let names = survey.listener_names();
    for name in &names {
        if ports.iter().filter(|port| port.name_among(&names) == Some(name)).count() != 1 {
            hazards.push(Hazard::ListenerUnserved(name.clone()));
        }
    }
    for port in ports {
        if !names.is_empty() && port.name_among(&names).is_none() {
            hazards.push(Hazard::StrayPort(port.listen.clone()));
        }
        if port.advertised().host.parse().is_ok_and(|host: IpAddr| host.is_unspecified()) {
            hazards.push(Hazard::Unreachable(port.advertised().clone()));
        }
    }

    let mut distinct = Vec::new();
    for hazard in hazards {
        if !distinct.contains(&hazard) {
            distinct.push(hazard);
        }
    }
    distinct
}

/// All that speaks against node `id` being the controller of `broker`.
pub(crate) fn of_broker(
    broker: BrokerId,
    listeners: Option<&Listeners>,
    interview: &Result<Interview, Silence>,
    id: BrokerId,
    Security { transport, access }: &Security,
    sets_acls: bool,
) -> Vec<Hazard> {
    let mut hazards = Vec::from_iter((broker == id).then_some(Hazard::IdInUse(id)));
    for (name, listener) in listeners.iter().flat_map(|listeners| &listeners.by_name) {
        if !(listener.is_plaintext() || listener.is_tls() && transport.is_tls()) {
            let (listener, protocol) = (name.clone(), listener.protocol.clone());
            hazards.push(Hazard::ListenerProtocol { broker, listener, protocol });
        }
    }
    let Interview { settings, identity, .. } = match interview {
        Ok(interview) => interview,
        Err(silence) => {
            hazards.push(match silence {
                Silence::NotAuthorized => Hazard::Authorizer(broker),
                Silence::Failed(cause) => Hazard::Silent { broker, cause: cause.clone() },
            });
            return hazards;
        }
    };

    if let Some(holder) = identity
        && !access.allows(holder, ApiKey::AlterPartition.code())
    {
        hazards.push(Hazard::NoNode { broker, holder: holder.to_string() });
    }
    if transport.is_tls() && transport.admits_anonymous() && settings.demands_certificates() {
        hazards.push(Hazard::Anonymous(broker));
    }
    if settings.get("authorizer.class.name").is_some() {
        hazards.push(Hazard::Authorizer(broker));
    }
    if settings.get("create.topic.policy.class.name").is_some() {
        hazards.push(Hazard::CreateTopicPolicy(broker));
    }
    if settings.is_on("zookeeper.set.acl") != sets_acls {
        hazards.push(Hazard::Acls(format!("what broker {broker} writes")));
    }
    if settings.is_on("zookeeper.metadata.migration.enable") {
        let sign = format!("zookeeper.metadata.migration.enable on broker {broker}");
        hazards.push(Hazard::Migration(sign));
    }
    let version = settings.get("inter.broker.protocol.version").unwrap_or("none");
    // Kafka takes `3.9`, `3.9.1` and `3.9-IV0` alike.
    if !version.split(['.', '-']).take(2).eq(TESTED_PROTOCOL.split('.')) {
        hazards.push(Hazard::UntestedProtocol { broker, version: version.to_owned() });
    }
    let most = settings.get("reserved.broker.max.id").and_then(|most| most.parse().ok());
    if let Some(most) = most.filter(|&most| id.0 > most)
        && settings.is_on("broker.id.generation.enable")
    {
        hazards.push(Hazard::IdNotReserved { id, most });
    }
    hazards
}

#[cfg(test)]
mod tests {
    use coord_api::ZPath;

    use super::*;

    fn refusals(survey: &Survey) -> Vec<Hazard> {
        let mut hazards = of_cluster(survey, BrokerId(9), &[], &Security::default());
        hazards.retain(|hazard| *hazard != Hazard::NoBrokers);
        hazards
    }

    #[test]
    fn one_znode_with_another_acl_is_enough() {
        let survey = Survey { other_acls: vec![ZPath::root()], ..Survey::default() };
        assert_eq!(refusals(&survey), [Hazard::Acls("/".into())]);
    }

    #[test]
    fn an_id_with_replicas_is_a_brokers_unless_a_takeover_has_marked_it() {
        let mut survey = Survey { assigned: [BrokerId(9)].into(), ..Survey::default() };
        assert_eq!(refusals(&survey), [Hazard::IdInUse(BrokerId(9))]);
        survey.predecessors.insert(BrokerId(9));
        assert_eq!(refusals(&survey), []);
    }
}
