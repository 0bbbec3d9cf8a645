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
use crate::roster::Roster;

pub(crate) const BROKER_RESOURCE: i8 = 4;

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a finding of its own")]
pub(crate) struct Survey {
    pub(crate) seat: Option<ControllerZnode>,
    pub(crate) has_migration: bool,
    pub(crate) is_restoring: bool,
    pub(crate) unknown_format: Option<UnknownFormat>,
    pub(crate) sets_acls: bool,
    /// Znodes whose ACLs are not the ones that this node would give them.
    pub(crate) other_acls: Vec<ZPath>,
    pub(crate) roster: Roster,
    /// One for each registration, readable or not.
    pub(crate) interviews: BTreeMap<BrokerId, Result<Interview, Silence>>,
    /// Every id in an assignment.
    pub(crate) assigned: BTreeSet<BrokerId>,
    pub(crate) partitions: usize,
    pub(crate) has_deletions: bool,
    /// Takeovers that did not end with a clean sweep.
    pub(crate) predecessors: BTreeSet<BrokerId>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Interview {
    pub(crate) settings: BrokerSettings,
    pub(crate) apis: ApiVersionsResponse,
    /// Who it is on the controller's listener, if that has TLS.
    pub(crate) identity: Option<Identity>,
}

/// Why a broker told us nothing.
#[derive(Clone, Debug)]
pub(crate) enum Silence {
    NotAuthorized,
    Failed(String),
}

impl From<ClientError> for Silence {
    fn from(error: ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Survey {
    pub(crate) async fn take(session: &dyn Session, tls: &Transport) -> Result<Self, StoreError> {
        let mut survey = Self::default();
        if let Some(zookeeper) = ZooKeeperSession::of(session) {
            survey.sets_acls = zookeeper.sets_acls();
            survey.other_acls = other_acls(zookeeper).await?;
        }
        let folders = [Folder::Brokers, Folder::Topics, Folder::DeleteTopics, Folder::Takeovers];
        let mut selects = folders.map(Folder::children).to_vec();
        selects.extend(
            [Key::Controller, Key::Migration, Key::Format, Key::Restoring].map(|key| key.select()),
        );
        let znodes = session.read(&selects).await?;
        survey.unknown_format = check_format(&znodes).err();
        survey.roster.absorb(&selects, &znodes);

        let mut registered = Vec::new();
        for znode in &znodes {
            match Key::parse(&znode.path) {
                Some(Key::Controller) => survey.seat = ControllerZnode::parse(&znode.data).ok(),
                Some(Key::Migration) => survey.has_migration = true,
                Some(Key::Restoring) => survey.is_restoring = true,
                Some(Key::DeleteTopic(_)) => survey.has_deletions = true,
                Some(Key::Takeover(id)) => drop(survey.predecessors.insert(id)),
                Some(Key::Broker(id)) if znode.stat.owner.is_some() => registered.push(id),
                Some(Key::Topic(_)) => {
                    let partitions = TopicZnode::parse(&znode.data).unwrap_or_default().partitions;
                    survey.assigned.extend(partitions.iter().flat_map(Assignment::replicas));
                    survey.partitions += partitions.len();
                }
                _ => {}
            }
        }
        let ask = async |&id| (id, interview(id, survey.roster.0.get(&id), tls).await);
        let interviews = join_all(registered.iter().map(ask)).await;
        survey.interviews = interviews.into_iter().collect();
        Ok(survey)
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = &Interview> {
        self.interviews.values().flatten()
    }

    pub(crate) fn has_tls(&self, listener: &str) -> bool {
        self.roster.0.values().filter_map(|it| it.by_name.get(listener)).any(Listener::is_tls)
    }

    pub(crate) fn listener_names(&self) -> BTreeSet<String> {
        self.roster.0.values().flat_map(|broker| broker.by_name.keys().cloned()).collect()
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

pub(crate) async fn interview(
    id: BrokerId,
    listeners: Option<&Listeners>,
    tls: &Transport,
) -> Result<Interview, Silence> {
    let unreadable = || Silence::Failed("its registration is unreadable".to_owned());
    let listeners = &listeners.ok_or_else(unreadable)?.by_name;
    let spoken = |it: &Listener| Address::of(it).filter(|it| !it.has_tls || tls.is_tls());
    let addresses: Vec<_> = listeners.values().filter_map(spoken).collect();
    if addresses.is_empty() {
        return Err(Silence::Failed("Regent speaks none of its listeners' protocols".to_owned()));
    }
    let mut connection = dial_any(tls, addresses).await.map_err(Silence::Failed)?;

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
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => return Err(Silence::NotAuthorized),
        code => return Err(Silence::Failed(format!("it answered {code}"))),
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
    Ok(Interview { settings, apis, identity })
}
