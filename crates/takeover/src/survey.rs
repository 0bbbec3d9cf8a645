//! Finds out what kind of cluster this is. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Session, StoreError, ZPath};
use futures_util::future::{join_all, try_join_all};
use replica_fsm::{Assignment, BrokerId};
use wire::messages::{
    ApiVersionsRequest, ApiVersionsResponse, DescribeConfigsRequest, DescribeConfigsResource,
};
use wire::{ClientError, ErrorCode};
use znodes::{Folder, Key, Listeners, Seat, Spelling, TopicZnode};

use crate::broker_settings::BrokerSettings;
use crate::roster::{Roster, dial_any};

pub(crate) const BROKER_RESOURCE: i8 = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    pub(crate) seat: Option<Seat>,
    pub(crate) has_migration: bool,
    pub(crate) guarded: Vec<ZPath>,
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
    pub(crate) async fn take(session: &dyn Session) -> Result<Self, StoreError> {
        let mut survey = Self { guarded: guarded(session).await?, ..Self::default() };
        let folders = [Folder::Brokers, Folder::Topics, Folder::DeleteTopics, Folder::Takeovers];
        let mut selects = folders.map(Folder::children).to_vec();
        selects.extend([Key::Controller.select(), Key::Migration.select()]);
        let znodes = session.read(&selects).await?;
        survey.roster.absorb(&selects, &znodes);

        let mut registered = Vec::new();
        for znode in &znodes {
            match Key::parse(&znode.path) {
                Some(Key::Controller) => survey.seat = Seat::parse(&znode.data).ok(),
                Some(Key::Migration) => survey.has_migration = true,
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
        let ask = async |&id| (id, interview(id, survey.roster.0.get(&id)).await);
        let interviews = join_all(registered.iter().map(ask)).await;
        survey.interviews = interviews.into_iter().collect();
        Ok(survey)
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = &Interview> {
        self.interviews.values().flatten()
    }

    pub(crate) fn listener_names(&self) -> BTreeSet<String> {
        self.roster.0.values().flat_map(|broker| broker.by_name.keys().cloned()).collect()
    }
}

/// Kafka guards all its znodes or none, so these stand for the rest.
async fn guarded(session: &dyn Session) -> Result<Vec<ZPath>, StoreError> {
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
    let ask = async |path| session.is_guarded(&path).await.map(|is| is.then_some(path));
    Ok(try_join_all(paths.map(ask)).await?.into_iter().flatten().collect())
}

pub(crate) async fn interview(
    id: BrokerId,
    listeners: Option<&Listeners>,
) -> Result<Interview, Silence> {
    let unreadable = || Silence::Failed("its registration is unreadable".to_owned());
    let plaintext =
        listeners.ok_or_else(unreadable)?.by_name.values().filter(|it| it.is_plaintext());
    let endpoints: Vec<_> = plaintext.map(|listener| listener.endpoint.clone()).collect();
    if endpoints.is_empty() {
        return Err(Silence::Failed("it has no plaintext listener".to_owned()));
    }
    let mut connection = dial_any(endpoints).await.map_err(Silence::Failed)?;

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
    match result.error_code {
        ErrorCode::NONE => Ok(Interview { settings: BrokerSettings::new(result.configs), apis }),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Err(Silence::NotAuthorized),
        code => Err(Silence::Failed(format!("it answered {code}"))),
    }
}
