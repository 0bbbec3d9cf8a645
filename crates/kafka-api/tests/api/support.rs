//! A node whose metadata, answers and faults are scripted.

use std::future::pending;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use controller_proto::inspect::{AutopilotStatus, Finding, Question};
use controller_proto::{
    Answer, Envelope, MetadataChange, NodeInfo, Outcome, PartitionInfo, Request, RequestError,
    Response,
};
use kafka_api::{Host, Server};
use node_core::Metadata;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderEpoch, PartitionEpoch,
    TopicId, TopicName, TopicPartition,
};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use wire::messages::MetadataRequest;
use wire::{Api, ApiKey, CodecError, Connection, Incoming, Limits, Reply, Service};
use znodes::{ClusterId, Endpoint};

pub(crate) const TOPIC_ID: TopicId = TopicId([7; 16]);

/// `None` never answers.
type Decide = Arc<dyn Fn(&Request) -> Option<Outcome> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Script(Arc<State>);

pub(crate) struct State {
    info: NodeInfo,
    metadata: watch::Sender<Arc<Metadata>>,
    pub(crate) answer: Mutex<Answer>,
    pub(crate) autopilot: Mutex<AutopilotStatus>,
    orders: Mutex<Vec<Envelope>>,
    decide: Mutex<Decide>,
    requests: Mutex<Vec<Request>>,
    is_frozen: AtomicBool,
    answered: AtomicUsize,
    described: AtomicUsize,
    task: Mutex<Option<AbortHandle>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no test goes on after a panic")
}

impl Deref for Script {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Script {
    /// A node that is not the controller, and has been told nothing.
    pub(crate) async fn start(id: i32) -> Self {
        Self::start_without(id, None).await
    }

    /// One that does not offer `api`.
    pub(crate) async fn start_without(id: i32, api: Option<ApiKey>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
        let port = listener.local_addr().expect("the socket is bound").port();
        let script = Self(Arc::new(State {
            info: node(id, port),
            metadata: watch::Sender::default(),
            answer: Mutex::new(Answer::Done(Vec::new())),
            autopilot: Mutex::default(),
            orders: Mutex::default(),
            decide: Mutex::new(Arc::new(|_| Some(Err(RequestError::NotController)))),
            requests: Mutex::default(),
            is_frozen: AtomicBool::new(false),
            answered: AtomicUsize::new(0),
            described: AtomicUsize::new(0),
            task: Mutex::default(),
        }));
        let service = Freezable(script.clone(), Server::new(script.clone()), api);
        let task = tokio::spawn(wire::serve(listener, service, Limits::default()));
        *lock(&script.task) = Some(task.abort_handle());
        script
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        self.info.endpoint.clone()
    }

    pub(crate) async fn connect(&self) -> Connection {
        let address = self.endpoint().to_string();
        Connection::open(&address, "test", Duration::from_mins(1)).await.expect("it listens")
    }

    pub(crate) async fn ask<R: wire::Request>(&self, request: &R, version: i16) -> R::Response {
        self.connect().await.call(request, version).await.expect("it answers")
    }

    pub(crate) fn decides(
        &self,
        decide: impl Fn(&Request) -> Option<Outcome> + Send + Sync + 'static,
    ) {
        *lock(&self.decide) = Arc::new(decide);
    }

    pub(crate) fn always(&self, outcome: Outcome) {
        self.decides(move |_| Some(outcome.clone()));
    }

    pub(crate) fn take_orders(&self) -> Vec<Envelope> {
        std::mem::take(&mut lock(&self.orders))
    }

    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.requests))
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Metadata)) {
        self.metadata.send_modify(|metadata| {
            let metadata = Arc::make_mut(metadata);
            metadata.version += 1;
            edit(metadata);
        });
    }

    /// How many requests are waiting for the metadata to change.
    pub(crate) fn waiters(&self) -> usize {
        self.metadata.receiver_count()
    }

    /// How many requests it has made an answer to.
    pub(crate) fn answered(&self) -> usize {
        self.answered.load(Ordering::SeqCst)
    }

    /// How many Metadata requests have come without the digest of its topic `t`.
    pub(crate) fn described(&self) -> usize {
        self.described.load(Ordering::SeqCst)
    }

    /// It still accepts connections, and answers nothing more.
    pub(crate) fn freeze(&self) {
        self.is_frozen.store(true, Ordering::SeqCst);
    }

    pub(crate) fn kill(&self) {
        lock(&self.task).take().expect("it dies once").abort();
    }
}

impl Host for Script {
    fn id(&self) -> BrokerId {
        self.info.id
    }

    fn metadata(&self) -> Arc<Metadata> {
        Arc::clone(&self.metadata.borrow())
    }

    async fn metadata_changed(&self, since_version: u64) {
        let mut changes = self.metadata.subscribe();
        let _ = changes.wait_for(|now| now.version != since_version).await;
    }

    fn order(&self, envelope: Envelope) -> Answer {
        lock(&self.orders).push(envelope);
        lock(&self.answer).clone()
    }

    async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        lock(&self.requests).extend(requests.iter().cloned());
        let decide = Arc::clone(&lock(&self.decide));
        match requests.iter().map(&*decide).collect() {
            Some(outcomes) => outcomes,
            None => pending().await,
        }
    }

    async fn inspect(&self, question: Question) -> Result<Finding, RequestError> {
        match question {
            Question::Autopilot => Ok(Finding::Autopilot(lock(&self.autopilot).clone())),
            _ => Err(RequestError::NothingFails),
        }
    }
}

struct Freezable(Script, Server<Script>, Option<ApiKey>);

impl Service for Freezable {
    fn apis(&self) -> Vec<Api> {
        self.1.apis().into_iter().filter(|api| Some(api.key) != self.2).collect()
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        if let Ok(request) = incoming.decode::<MetadataRequest>() {
            let digest = self.0.metadata().digest_of(["t"].into_iter());
            if request.tags.get(10_503)? != Some(digest.0) {
                self.0.described.fetch_add(1, Ordering::SeqCst);
            }
        }
        let reply = self.1.handle(incoming).await;
        self.0.answered.fetch_add(1, Ordering::SeqCst);
        if self.0.is_frozen.load(Ordering::SeqCst) { pending().await } else { reply }
    }
}

/// Nodes 1 to `N`, who know each other. The first is a controller that does all that it is asked.
pub(crate) async fn cluster<const N: usize>() -> [Script; N] {
    let mut nodes = Vec::new();
    for id in (1..).take(N) {
        nodes.push(Script::start(id).await);
    }
    let infos: Arc<[_]> = nodes.iter().map(|node| node.info.clone()).collect();
    for node in &nodes {
        node.edit(|metadata| {
            metadata.cluster_id = Some(ClusterId::new("test"));
            metadata.update(&infos, &MetadataChange::Complete([].into()));
        });
    }
    announce(&nodes, 1, 1);
    nodes[0].decides(|request| Some(Ok(success(request))));
    std::array::from_fn(|index| nodes[index].clone())
}

pub(crate) fn success(request: &Request) -> Response {
    match request {
        Request::CreateTopic { .. } => Response::Created {
            id: Some(TOPIC_ID),
            partitions: 2,
            replication_factor: 3,
            config: Vec::new(),
        },
        Request::DeleteTopic(_) => Response::Deleted { topic: name("orders"), id: Some(TOPIC_ID) },
        Request::ListPartitions => Response::Partitions(Vec::new()),
        Request::ListReassignments => Response::Moves(Vec::new()),
        _ => Response::Done,
    }
}

pub(crate) fn announce(nodes: &[Script], controller: i32, epoch: i32) {
    for node in nodes {
        node.edit(|metadata| {
            metadata.controller = Some(BrokerId(controller));
            metadata.controller_epoch = ControllerEpoch(epoch);
        });
    }
}

pub(crate) fn tell(nodes: &[Script], partitions: impl IntoIterator<Item = PartitionInfo>) {
    let change = MetadataChange::Partitions(vec![partitions.into_iter().collect()]);
    for node in nodes {
        node.edit(|metadata| metadata.update(&[], &change));
    }
}

/// Lets the servers run until `holds`.
pub(crate) async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::task::yield_now().await;
    }
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("the test hangs")
}

pub(crate) fn node(id: i32, port: u16) -> NodeInfo {
    let endpoint = Endpoint { host: "127.0.0.1".into(), port };
    let mut node = NodeInfo::new(BrokerId(id), BrokerEpoch(100 + i64::from(id)), endpoint);
    node.addresses = [("app".into(), format!("db{id}:7000"))].into();
    node
}

pub(crate) fn name(name: &str) -> TopicName {
    name.parse().expect("the name is legal")
}

pub(crate) fn at(topic: &str, index: i32) -> TopicPartition {
    TopicPartition::new(name(topic), index)
}

pub(crate) fn ids(ids: &[i32]) -> BrokerIds {
    ids.iter().copied().map(BrokerId).collect()
}

pub(crate) fn replicas(brokers: &[i32]) -> Assignment {
    Assignment::new(ids(brokers)).expect("the list is sound")
}

/// A partition on brokers 1, 2 and 3, all in sync.
pub(crate) fn partition(topic: &str, index: i32, leader: i32, epoch: i32) -> PartitionInfo {
    let mut info = PartitionInfo::new(at(topic, index), TOPIC_ID, replicas(&[1, 2, 3]));
    info.controller_epoch = ControllerEpoch(1);
    info.leader = BrokerId::from_kafka(leader);
    info.leader_epoch = LeaderEpoch(epoch);
    info.partition_epoch = PartitionEpoch(epoch);
    info.isr = ids(&[1, 2, 3]);
    info
}
