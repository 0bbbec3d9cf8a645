//! Finds out what kind of cluster this is. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Session, StoreError, ZPath};
use coord_zookeeper::ZooKeeperSession;
use futures_util::future::{join_all, try_join_all};
use replica_fsm::{Assignment, BrokerId};
use wire::messages::{
    ApiVersionsRequest, ApiVersionsResponse, DescribeConfigsRequest, DescribeConfigsResource,
};
use wire::{ClientError, ErrorCode, Identity, Transport};
use znodes::{
    ControllerZnode, Folder, Key, Listener, Listeners, Spelling, TopicZnode, UnknownFormat,
    check_format,
};

use crate::broker_settings::BrokerSettings;
use crate::dial::{Address, dial, dial_any};
use crate::registrations::Registrations;

pub(crate) const BROKER_RESOURCE: i8 = 4;

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a finding of its own")]
pub(crate) struct ClusterFacts {
    pub(crate) controller: Option<ControllerZnode>,
    pub(crate) has_migration: bool,
    pub(crate) is_restoring: bool,
    pub(crate) unknown_format: Option<UnknownFormat>,
    pub(crate) sets_acls: bool,
    /// Znodes whose ACLs are not the ones that this node would give them.
    pub(crate) other_acls: Vec<ZPath>,
    pub(crate) registrations: Registrations,
    /// One for each registration, readable or not.
    pub(crate) brokers: BTreeMap<BrokerId, Result<BrokerFacts, DescribeError>>,
    /// Every id in an assignment, with its number of replicas.
    pub(crate) assigned: BTreeMap<BrokerId, usize>,
    pub(crate) partitions: usize,
    pub(crate) has_deletions: bool,
    /// Earlier takeovers whose ids may still be in assignments.
    pub(crate) predecessors: BTreeSet<BrokerId>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BrokerFacts {
    pub(crate) settings: BrokerSettings,
    pub(crate) apis: ApiVersionsResponse,
    /// Who it is on the controller's listener, if that has TLS.
    pub(crate) identity: Option<Identity>,
}

/// Why a broker could not be described.
#[derive(Clone, Debug)]
pub(crate) enum DescribeError {
    NotAuthorized,
    Failed(String),
}

impl From<ClientError> for DescribeError {
    fn from(error: ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl ClusterFacts {
    pub(crate) async fn gather(session: &dyn Session, tls: &Transport) -> Result<Self, StoreError> {
        let mut facts = Self::default();
        if let Some(zookeeper) = ZooKeeperSession::of(session) {
            facts.sets_acls = zookeeper.sets_acls();
            facts.other_acls = other_acls(zookeeper).await?;
        }
        let folders = [Folder::Brokers, Folder::Topics, Folder::DeleteTopics, Folder::Takeovers];
        let mut selects = folders.map(Folder::children).to_vec();
        selects.extend(
            [Key::Controller, Key::Migration, Key::Format, Key::Restoring].map(|key| key.select()),
        );
        let znodes = session.read(&selects).await?;
        facts.unknown_format = check_format(&znodes).err();
        facts.registrations.apply_read(&selects, &znodes);

        let mut registered = Vec::new();
        for znode in &znodes {
            match Key::parse(&znode.path) {
                Some(Key::Controller) => {
                    facts.controller = ControllerZnode::parse(&znode.data).ok();
                }
                Some(Key::Migration) => facts.has_migration = true,
                Some(Key::Restoring) => facts.is_restoring = true,
                Some(Key::DeleteTopic(_)) => facts.has_deletions = true,
                Some(Key::Takeover(id)) => drop(facts.predecessors.insert(id)),
                Some(Key::Broker(id)) if znode.stat.owner.is_some() => registered.push(id),
                Some(Key::Topic(_)) => {
                    let partitions = TopicZnode::parse(&znode.data).unwrap_or_default().partitions;
                    for &id in partitions.iter().flat_map(Assignment::replicas) {
                        *facts.assigned.entry(id).or_default() += 1;
                    }
                    facts.partitions += partitions.len();
                }
                _ => {}
            }
        }
        let ask = async |&id| (id, describe_broker(id, facts.registrations.0.get(&id), tls).await);
        let brokers = join_all(registered.iter().map(ask)).await;
        facts.brokers = brokers.into_iter().collect();
        Ok(facts)
    }

    /// How many replicas are assigned to each earlier takeover's id, unless a broker has that now.
    pub(crate) fn stranded(&self) -> Vec<(BrokerId, usize)> {
        let unused = self.predecessors.iter().filter(|id| !self.brokers.contains_key(id));
        unused.filter_map(|&id| Some((id, *self.assigned.get(&id)?))).collect()
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = &BrokerFacts> {
        self.brokers.values().flatten()
    }

    pub(crate) fn has_tls(&self, listener: &str) -> bool {
        self.registrations
            .0
            .values()
            .filter_map(|it| it.by_name.get(listener))
            .any(Listener::is_tls)
    }

    pub(crate) fn listener_names(&self) -> BTreeSet<String> {
        self.registrations.0.values().flat_map(|broker| broker.by_name.keys().cloned()).collect()
    }
}

/// Kafka guards all its znodes or none, so these stand for the rest.
async fn other_acls(session: &ZooKeeperSession) -> Result<Vec<ZPath>, StoreError> {
    let keys = [Key::Controller, Key::ControllerEpoch, Key::ProducerIds].map(|key| key.path());
    let folders = [
        Folder::Brokers,
        Folder::Topics,
        Folder::TopicConfigs,
        Folder::ConfigChanges,
        Folder::DeleteTopics,
        Folder::DiskFailures,
        Folder::IsrChanges(Spelling::Kafka),
    ];
    let paths = keys.into_iter().chain(folders.map(Folder::path)).chain([ZPath::root()]);
    let ask = async |path| session.has_other_acl(&path).await.map(|is| is.then_some(path));
    Ok(try_join_all(paths.map(ask)).await?.into_iter().flatten().collect())
}

pub(crate) async fn describe_broker(
    id: BrokerId,
    listeners: Option<&Listeners>,
    tls: &Transport,
) -> Result<BrokerFacts, DescribeError> {
    let unreadable = || DescribeError::Failed("its registration is unreadable".to_owned());
    let listeners = &listeners.ok_or_else(unreadable)?.by_name;
    let spoken = |it: &Listener| Address::of(it).filter(|it| !it.has_tls || tls.is_tls());
    let addresses: Vec<_> = listeners.values().filter_map(spoken).collect();
    if addresses.is_empty() {
        return Err(DescribeError::Failed(
            "Regent speaks none of its listeners' protocols".to_owned(),
        ));
    }
    let mut connection = dial_any(tls, addresses).await.map_err(DescribeError::Failed)?;

    let request = ApiVersionsRequest {
        client_software_name: "regent".to_owned(),
        client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Default::default()
    };
    let version = connection.best_version::<ApiVersionsRequest>().await?;
    let apis = connection.call(&request, version).await?;

    let itself = DescribeConfigsResource {
        resource_type: BROKER_RESOURCE,
        resource_name: id.to_string(),
        configuration_keys: None,
        ..Default::default()
    };
    let request = DescribeConfigsRequest {
        resources: vec![itself],
        include_synonyms: true,
        ..Default::default()
    };
    let version = connection.best_version::<DescribeConfigsRequest>().await?;
    let result = connection.call(&request, version).await?.results.pop().unwrap_or_default();
    let settings = match result.error_code {
        ErrorCode::NONE => BrokerSettings::new(result.configs),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => return Err(DescribeError::NotAuthorized),
        code => return Err(DescribeError::Failed(format!("it answered {code}"))),
    };

    let mut identity = None;
    if let Some(control) = listeners.get(&settings.control_listener()).and_then(spoken)
        && control.has_tls
    {
        let mut connection = dial(tls, &control).await?;
        // Only an answer shows that it accepts our certificate.
        connection.best_version::<ApiVersionsRequest>().await?;
        identity = connection.identity().cloned();
    }
    Ok(BrokerFacts { settings, apis, identity })
}
