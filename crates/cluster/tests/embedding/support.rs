//! A cluster whose sessions end only when a test says so, and whose service is the test itself.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use cluster::{
    Admin, BrokerId, Change, Cluster, ElectionType, Follow, LeaderEpoch, Metadata, NewTopic, Node,
    NodeBuilder, Offer, PartitionInfo, Records, Roles, Settings, TopicPartition,
};
use coord_api::{SessionId, Store};
use coord_memory::MemoryStore;
use futures_util::FutureExt;
use znodes::{Folder, Key};

pub(crate) const TOPIC: &str = "orders";
/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// A store, and node 0 as its controller, which holds no replicas.
pub(crate) struct Lab {
    pub(crate) store: MemoryStore,
    pub(crate) cluster: Cluster,
    pub(crate) controller: Node,
    pub(crate) admin: Admin,
}

impl Lab {
    pub(crate) async fn new() -> Self {
        Self::with(settings(&[])).await
    }

    pub(crate) async fn with(settings: Settings) -> Self {
        let store = MemoryStore::new();
        let cluster = Cluster::over(Arc::new(store.clone()));
        let controller = join(cluster.node(0).roles(Roles::Controller).settings(settings)).await;
        let admin = cluster.admin().await.unwrap().with_timeout(PATIENCE);
        Self { store, cluster, controller, admin }
    }

    pub(crate) fn broker(&self, id: i32) -> NodeBuilder {
        broker(&self.cluster, id)
    }

    /// Brokers 1 to `N`, and one partition on all of them in that order.
    pub(crate) async fn replicas<const N: usize>(&self, config: &[(&str, &str)]) -> [Node; N] {
        let mut nodes = Vec::new();
        for id in (1..).take(N) {
            nodes.push(join(self.broker(id)).await);
        }
        self.create((1..).take(N), config).await;
        nodes.try_into().unwrap()
    }

    pub(crate) async fn create(&self, on: impl IntoIterator<Item = i32>, config: &[(&str, &str)]) {
        let topic = NewTopic::explicit(TOPIC, [on]);
        let topic = config.iter().fold(topic, |topic, &(name, value)| topic.config(name, value));
        self.admin.create_topic(topic).await.unwrap();
    }

    /// Stops a node without a word, and waits until the controller has noticed.
    pub(crate) async fn crash(&self, node: Node) {
        let handle = node.handle().clone();
        drop(node);
        soon(handle.stopped()).await.unwrap();
        self.expire(handle.id().0).await;
        soon(self.metadata_where(|metadata| metadata.node(handle.id()).is_none())).await;
    }

    pub(crate) async fn expire(&self, id: i32) {
        self.store.expire(self.session_of(id).await.unwrap());
    }

    /// The session in which a node has registered.
    pub(crate) async fn session_of(&self, id: i32) -> Option<SessionId> {
        let session = self.store.connect(PATIENCE).await.unwrap();
        let all = session.read(&[Folder::Sessions.children()]).await.unwrap();
        all.iter().find_map(|znode| match Key::parse(&znode.path)? {
            Key::Session(BrokerId(node), session) if node == id => Some(session),
            _ => None,
        })
    }

    pub(crate) async fn metadata_where(&self, test: impl Fn(&Metadata) -> bool) -> Arc<Metadata> {
        self.controller.handle().metadata_where(test).await.unwrap()
    }

    #[track_caller]
    pub(crate) fn state_where(
        &self,
        test: impl Fn(&PartitionInfo) -> bool,
    ) -> impl Future<Output = PartitionInfo> {
        state_where(&self.controller, test)
    }

    /// Moves the partition, and then asks that its first replica leads.
    pub(crate) async fn prefer(&self, replicas: &[i32]) {
        self.reassign(replicas).await;
        let results = self.admin.elect(ElectionType::Preferred, [partition()]).await.unwrap();
        assert_eq!(results[&partition()], Ok(()));
    }

    pub(crate) async fn reassign(&self, replicas: &[i32]) {
        let target = cluster::Assignment::new(replicas.iter().copied().map(BrokerId)).unwrap();
        let results = self.admin.reassign([(partition(), target)]).await.unwrap();
        assert_eq!(results[&partition()], Ok(()));
    }
}

/// Settings under which no timer fires in the life of a test, but for those in `changes`.
pub(crate) fn settings(changes: &[(&str, &str)]) -> Settings {
    const AN_HOUR: &str = "3600000";
    let calm = [
        ("session.timeout.ms", AN_HOUR),
        ("replica.lag.time.max.ms", AN_HOUR),
        ("hang.detection.timeout.ms", AN_HOUR),
        ("hang.detection.stall.timeout.ms", AN_HOUR),
        ("unclean.leader.election.report.timeout.ms", AN_HOUR),
        ("unclean.leader.election.enable", "false"),
        ("auto.leader.rebalance.enable", "false"),
    ];
    let mut settings = Settings::default();
    for (name, value) in calm.iter().chain(changes) {
        settings.set(name, value).unwrap();
    }
    settings
}

pub(crate) fn broker(cluster: &Cluster, id: i32) -> NodeBuilder {
    cluster.node(id).roles(Roles::Broker).records(Records::Intact).settings(settings(&[]))
}

pub(crate) fn partition() -> TopicPartition {
    TopicPartition::new(TOPIC.parse().unwrap(), 0)
}

pub(crate) fn numbers(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

/// Turns a hang into a failure that names the line that waited.
#[track_caller]
pub(crate) fn soon<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let caller = Location::caller();
    let bounded = tokio::time::timeout(PATIENCE, Box::pin(future));
    bounded.map(move |outcome| outcome.unwrap_or_else(|_| panic!("{caller} waited in vain")))
}

/// Joins, and waits until the controller has told the node everything.
#[track_caller]
pub(crate) fn join(builder: NodeBuilder) -> impl Future<Output = Node> {
    soon(async {
        let node = builder.join().await.unwrap();
        node.handle().ready().await.unwrap();
        node
    })
}

/// The partition, once `node` knows a state of it that passes `test`.
#[track_caller]
pub(crate) fn state_where(
    node: &Node,
    test: impl Fn(&PartitionInfo) -> bool,
) -> impl Future<Output = PartitionInfo> {
    soon(async move {
        let passes = |metadata: &Metadata| metadata.partition(&partition()).is_some_and(&test);
        node.handle().metadata_where(passes).await.unwrap().partition(&partition()).unwrap().clone()
    })
}

/// The first change that `pick` takes. Earlier ones are dropped.
#[track_caller]
pub(crate) fn next_where<T>(
    node: &mut Node,
    pick: impl Fn(Change) -> Option<T>,
) -> impl Future<Output = T> {
    soon(async move {
        loop {
            if let Some(picked) = pick(node.next().await.unwrap()) {
                return picked;
            }
        }
    })
}

#[track_caller]
pub(crate) fn offer(node: &mut Node) -> impl Future<Output = Offer> {
    next_where(node, |change| if let Change::Lead(offer) = change { Some(offer) } else { None })
}

#[track_caller]
pub(crate) fn follow(node: &mut Node, leader: i32) -> impl Future<Output = Follow> {
    next_where(node, move |change| match change {
        Change::Follow(follow) if follow.leader() == BrokerId(leader) => Some(follow),
        _ => None,
    })
}

#[track_caller]
pub(crate) fn pause(node: &mut Node) -> impl Future<Output = ()> {
    next_where(node, |change| matches!(change, Change::Pause(_)).then_some(()))
}

pub(crate) async fn report_log(node: &mut Node, last_epoch: Option<i32>, end: i64) {
    let question = |change| if let Change::ReportLog(it) = change { Some(it) } else { None };
    next_where(node, question).await.answer(last_epoch.map(LeaderEpoch), end);
}

pub(crate) fn is_pending(future: impl Future) -> bool {
    tokio::task::unconstrained(future).now_or_never().is_none()
}
