//! Brokers that take every order and note it, and a takeover among them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::Cluster;
use coord_api::{Op, Select, Session, Store, ZPath, Znode};
use coord_memory::MemoryStore;
use serde_json::{Value, json};
use takeover::{Error, Port, Takeover};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use wire::messages::*;
use wire::{
    Api, ApiKey, CodecError, Connection, ErrorCode, Incoming, Limits, Reply, Request, Service,
    Transport,
};

pub(crate) const ID: i32 = 900;
pub(crate) const PATIENCE: Duration = Duration::from_mins(1);

/// What Kafka 3.9 has by default.
const SETTINGS: [(&str, &str); 11] = [
    ("auto.leader.rebalance.enable", "true"),
    ("broker.id.generation.enable", "true"),
    ("default.replication.factor", "1"),
    ("delete.topic.enable", "true"),
    ("inter.broker.protocol.version", "3.9-IV0"),
    ("leader.imbalance.check.interval.seconds", "300"),
    ("leader.imbalance.per.broker.percentage", "10"),
    ("min.insync.replicas", "1"),
    ("num.partitions", "1"),
    ("reserved.broker.max.id", "1000"),
    ("unclean.leader.election.enable", "false"),
];

#[derive(Clone, Debug)]
pub(crate) enum Heard {
    Metadata(UpdateMetadataRequest),
    Roles(LeaderAndIsrRequest),
    Stops(StopReplicaRequest),
}

pub(crate) struct Broker {
    settings: BTreeMap<String, String>,
    pub(crate) heard: watch::Sender<Vec<Heard>>,
}

impl Service for Broker {
    fn apis(&self) -> Vec<Api> {
        let orders = [ApiKey::LeaderAndIsr, ApiKey::StopReplica, ApiKey::UpdateMetadata];
        let questions = [ApiKey::AlterConfigs, ApiKey::DescribeConfigs, ApiKey::Metadata];
        let keys = orders.into_iter().chain(questions);
        keys.map(|key| Api { key, versions: key.versions() }).collect()
    }

    async fn handle(&self, call: Incoming) -> Result<Reply, CodecError> {
        let (heard, reply) = match call.header().api_key {
            ApiKey::DescribeConfigs => return Ok(call.reply(&self.describe())),
            ApiKey::AlterConfigs => return Ok(call.reply(&judge(&call.decode()?))),
            ApiKey::Metadata => return Ok(call.reply(&cached_metadata())),
            ApiKey::LeaderAndIsr => {
                (Heard::Roles(call.decode()?), call.reply(&LeaderAndIsrResponse::default()))
            }
            ApiKey::StopReplica => {
                (Heard::Stops(call.decode()?), call.reply(&StopReplicaResponse::default()))
            }
            _ => (Heard::Metadata(call.decode()?), call.reply(&UpdateMetadataResponse::default())),
        };
        self.heard.send_modify(|all| all.push(heard));
        Ok(reply)
    }
}

/// Every broker says that it knows one topic, `stale`, which no store has.
pub(crate) fn cached_metadata() -> MetadataResponse {
    let partitions = vec![MetadataResponsePartition::default()];
    let stale =
        MetadataResponseTopic { name: Some("stale".into()), partitions, ..Default::default() };
    MetadataResponse { topics: vec![stale], ..Default::default() }
}

/// A broker judges settings only for a topic that it knows, and finds the value 1 out of range.
fn judge(request: &AlterConfigsRequest) -> AlterConfigsResponse {
    let responses = request.resources.iter().map(|asked| {
        let error_code = if asked.resource_name != "stale" {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else if asked.configs.iter().any(|it| it.value.as_deref() == Some("1")) {
            ErrorCode::INVALID_CONFIG
        } else {
            ErrorCode::NONE
        };
        AlterConfigsResourceResponse { error_code, ..Default::default() }
    });
    AlterConfigsResponse { responses: responses.collect(), ..Default::default() }
}

impl Broker {
    fn describe(&self) -> DescribeConfigsResponse {
        let configs = self.settings.iter().map(|(name, value)| {
            let (name, value) = (name.clone(), Some(value.clone()));
            let from_file =
                DescribeConfigsSynonym { value: value.clone(), source: 4, ..Default::default() };
            DescribeConfigsResourceResult {
                name,
                value,
                synonyms: vec![from_file],
                ..Default::default()
            }
        });
        let result = DescribeConfigsResult { configs: configs.collect(), ..Default::default() };
        DescribeConfigsResponse { results: vec![result], ..Default::default() }
    }

    /// The first thing that `pick` makes of what it has heard, or comes to hear.
    pub(crate) async fn hears<T>(&self, pick: impl Fn(&Heard) -> Option<T>) -> Result<T> {
        let mut heard = self.heard.subscribe();
        let all = timeout(PATIENCE, heard.wait_for(|all| all.iter().any(|it| pick(it).is_some())));
        all.await??.iter().find_map(&pick).context("it has forgotten")
    }
}

pub(crate) struct Site {
    pub(crate) store: MemoryStore,
    pub(crate) session: Arc<dyn Session>,
}

pub(crate) struct Running {
    pub(crate) address: String,
    pub(crate) ending: JoinHandle<Result<(), Error>>,
    pub(crate) stop: oneshot::Sender<()>,
}

impl Site {
    pub(crate) async fn new() -> Result<Self> {
        let store = MemoryStore::new();
        let site = Self { session: store.connect(PATIENCE).await?, store };
        site.put("/latest_producer_id_block", "").await?;
        Ok(site)
    }

    pub(crate) async fn broker(&self, id: i32, settings: &[(&str, &str)]) -> Result<Arc<Broker>> {
        self.broker_over(&Transport::default(), id, settings).await
    }

    pub(crate) async fn broker_over(
        &self,
        transport: &Transport,
        id: i32,
        settings: &[(&str, &str)],
    ) -> Result<Arc<Broker>> {
        let protocol = if transport.is_tls() { "SSL" } else { "PLAINTEXT" };
        let own = [("security.inter.broker.protocol", protocol)];
        let settings = SETTINGS.iter().chain(&own).chain(settings);
        let settings = settings.map(|&(k, v)| (k.to_owned(), v.to_owned()));
        let broker =
            Arc::new(Broker { settings: settings.collect(), heard: watch::Sender::default() });
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let endpoint = format!("{protocol}://{}", socket.local_addr()?);
        tokio::spawn(wire::serve(transport.secure(socket), Arc::clone(&broker), Limits::default()));
        self.register(id, &json!({"endpoints": [endpoint], "rack": format!("r{id}")})).await?;
        Ok(broker)
    }

    pub(crate) async fn register(&self, id: i32, registration: &Value) -> Result<()> {
        let path = ZPath::new(format!("/brokers/ids/{id}"))?;
        self.session.commit(&[Op::create_ephemeral(path, registration.to_string())]).await?;
        Ok(())
    }

    pub(crate) async fn put(&self, path: &str, data: impl ToString) -> Result<()> {
        let version = self.get(path).await?.map(|znode| znode.stat.version);
        self.session.commit(&[Op::put(ZPath::new(path)?, data.to_string(), version)]).await?;
        Ok(())
    }

    pub(crate) async fn put_topic(&self, name: &str, lists: &[&[i32]]) -> Result<()> {
        let partitions: BTreeMap<_, _> = lists.iter().enumerate().collect();
        let topic = json!({"topic_id": format!("{name:A<22}"), "partitions": partitions});
        self.put(&format!("/brokers/topics/{name}"), topic).await
    }

    /// A state as Kafka's controller writes it. The first of `isr` leads.
    pub(crate) async fn put_state(&self, topic: &str, isr: &[i32]) -> Result<()> {
        let state = json!({"leader": isr[0], "leader_epoch": 4, "controller_epoch": 0, "isr": isr});
        self.put(&state_path(topic), state).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.session.commit(&[Op::DeleteTree { path: ZPath::new(path)? }]).await?;
        Ok(())
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Znode>> {
        Ok(self.session.read(&[Select::Node(ZPath::new(path)?)]).await?.pop())
    }

    /// Waits until the znode's JSON has `expected` at `pointer`. What is missing counts as null.
    pub(crate) async fn sees(&self, path: &str, pointer: &str, expected: Value) -> Result<()> {
        let mut found = Value::Null;
        let polling = async {
            loop {
                let json = self.get(path).await?.map(|it| serde_json::from_slice(&it.data));
                let json: Value = json.transpose()?.unwrap_or_default();
                found = json.pointer(pointer).cloned().unwrap_or_default();
                if found == expected {
                    return Ok(());
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        let outcome = timeout(PATIENCE, polling).await;
        outcome.with_context(|| format!("{path} has {found}, not {expected}"))?
    }

    pub(crate) fn takeover(&self, id: i32, ports: Vec<Port>) -> Takeover {
        Takeover::new(&Cluster::over(Arc::new(self.store.clone())), id, ports)
    }

    /// Returns once `witness` has been told where the new controller is.
    pub(crate) async fn take_over(&self, witness: &Broker) -> Result<Running> {
        Running::start(self.takeover(ID, any_port()?), witness).await
    }
}

impl Running {
    pub(crate) async fn start(takeover: Takeover, witness: &Broker) -> Result<Self> {
        let prepared = takeover.prepare().await?;
        let (stop, stopped) = oneshot::channel();
        let ending = tokio::spawn(prepared.lead_until(async { stopped.await.unwrap_or(()) }));
        let address = witness.hears(|heard| {
            let Heard::Metadata(update) = heard else { return None };
            let ours = update.live_brokers.iter().find(|it| it.id == ID)?.endpoints.first()?;
            Some(format!("{}:{}", ours.host, ours.port))
        });
        Ok(Self { address: address.await?, ending, stop })
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        Ok(Connection::open(&self.address, "test", PATIENCE).await?)
    }

    pub(crate) async fn ask<R: Request>(&self, request: &R) -> Result<R::Response> {
        Ok(self.connect().await?.call(request, *R::VERSIONS.end()).await?)
    }
}

pub(crate) fn any_port() -> Result<Vec<Port>> {
    Ok(vec![Port::new("127.0.0.1:0".parse()?)])
}

pub(crate) fn state_path(topic: &str) -> String {
    format!("/brokers/topics/{topic}/partitions/0/state")
}

pub(crate) async fn ended<T: Debug>(task: JoinHandle<T>) -> Result<T> {
    Ok(timeout(PATIENCE, task).await??)
}
