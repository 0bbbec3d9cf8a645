//! The test kit as a service's tests use it, with default settings.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::pin::pin;
use std::time::Duration;

use cluster::inspect::Failure;
use cluster::testing::TestCluster;
use cluster::wire::messages::ApiVersionsRequest;
use cluster::wire::{ClientError, Connection, ConnectionError};
use cluster::{
    Admin, BrokerId, Change, Error, Leadership, NewTopic, Node, NodeBuilder, NodeHandle,
    PermitRefused, Records, Roles, Transport,
};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

const SESSION: Duration = Duration::from_secs(18);
/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Runs each scenario on each kind of runtime.
macro_rules! on_every_runtime {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            #[tokio::test]
            async fn one_thread() {
                super::soon(super::$scenario()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            async fn many_threads() {
                super::soon(super::$scenario()).await;
            }

            #[tokio::test(start_paused = true)]
            async fn paused_clock() {
                super::soon(super::$scenario()).await;
            }
        }
    )*};
}

on_every_runtime!(
    a_killed_node_is_replaced_and_returns,
    a_paused_node_is_replaced_and_returns,
    a_killed_nodes_connections_break_and_new_ones_are_refused,
    a_node_leaves_in_order_and_its_address_is_free_again
);

/// A node whose service takes up every leadership.
struct Service {
    handle: NodeHandle,
    task: JoinHandle<()>,
}

impl Service {
    async fn start(builder: NodeBuilder) -> Self {
        let mut node = join(builder).await;
        let handle = node.handle().clone();
        let task = tokio::spawn(async move {
            let mut led = BTreeMap::new();
            while let Some(change) = node.next().await {
                led.remove(change.partition());
                if let Change::Lead(offer) = change {
                    led.insert(offer.replica().partition.clone(), offer.ready(0));
                }
            }
        });
        Self { handle, task }
    }

    async fn kill(self) {
        self.task.abort();
        self.task.await.unwrap_err();
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, Box::pin(future)).await.unwrap()
}

async fn join(builder: NodeBuilder) -> Node {
    let node = soon(builder.join()).await.unwrap();
    soon(node.handle().ready()).await.unwrap();
    node
}

/// Nodes 1 to 3, and one partition on all of them. Node 1 is the controller too.
async fn three_services(net: &TestCluster) -> [Service; 3] {
    let start = |id| Service::start(net.node(id));
    let services = [start(1).await, start(2).await, start(3).await];
    create(net, NewTopic::explicit("jobs", [[1, 2, 3]])).await;
    services
}

async fn create(net: &TestCluster, topic: NewTopic) {
    net.client().admin().await.unwrap().create_topic(topic).await.unwrap();
}

async fn leader_other_than(observer: &NodeHandle, id: i32) {
    let has_moved = |leader: Option<BrokerId>| leader.is_some_and(|it| it.0 != id);
    let moved = observer.metadata_where(|it| it.partitions().any(|it| has_moved(it.leader)));
    soon(moved).await.unwrap();
}

async fn all_in_sync(observer: &NodeHandle) {
    soon(observer.metadata_where(|it| it.partitions().any(|it| it.isr.len() == 3))).await.unwrap();
}

async fn lead(node: &mut Node) -> Leadership {
    loop {
        if let Change::Lead(offer) = soon(node.next()).await.unwrap() {
            return offer.ready(0);
        }
    }
}

async fn connect(from: &Transport, to: &NodeHandle) -> Result<Connection, ClientError> {
    from.connect(&to.endpoint().to_string(), "test", PATIENCE).await
}

async fn ping(from: &Transport, to: &NodeHandle) -> Result<(), ClientError> {
    connect(from, to).await?.best_version::<ApiVersionsRequest>().await.map(drop)
}

async fn a_killed_node_is_replaced_and_returns() {
    let net = TestCluster::new();
    let [first, second, _third] = three_services(&net).await;
    let mut routes = net.client().router().await.unwrap().topic("jobs").await.unwrap();

    first.kill().await;
    leader_other_than(&second.handle, 1).await;
    while routes.route(0).is_none_or(|route| route.leader() == BrokerId(1)) {
        routes.changed().await;
    }
    ping(routes.transport(), &second.handle).await.unwrap();

    let first = Service::start(net.node(1)).await;
    all_in_sync(&first.handle).await;
}

async fn a_paused_node_is_replaced_and_returns() {
    let net = TestCluster::new();
    let [_first, second, _third] = three_services(&net).await;
    net.pause(1);
    leader_other_than(&second.handle, 1).await;
    net.resume(1);
    all_in_sync(&second.handle).await;
}

async fn a_killed_nodes_connections_break_and_new_ones_are_refused() {
    let net = TestCluster::new();
    let (node, client) = (join(net.node(1)).await, net.client());
    let handle = node.handle().clone();
    let mut connection = connect(client.transport(), &handle).await.unwrap();
    assert!(matches!(net.node(1).start(), Err(Error::Listen { .. })));

    net.pause(1);
    drop(node);
    connection.closed().await;
    let failure = connect(client.transport(), &handle).await.unwrap_err().failure;
    assert!(
        matches!(failure, ConnectionError::Connect(it) if it.kind() == ErrorKind::ConnectionRefused)
    );

    // The pause has ended with the process, whose transport stays dead.
    let again = net.node(1).start().unwrap();
    ping(client.transport(), again.handle()).await.unwrap();
    ping(handle.transport(), again.handle()).await.unwrap_err();
}

async fn a_node_leaves_in_order_and_its_address_is_free_again() {
    let net = TestCluster::new();
    let [first, second, _third] = three_services(&net).await;
    assert!(first.handle.leave(PATIENCE).await);
    leader_other_than(&second.handle, 1).await;
    let first = Service::start(net.client().node(1)).await;
    all_in_sync(&first.handle).await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_noticed_at_once() {
    let net = TestCluster::new();
    let [first, second, _third] = three_services(&net).await;
    sleep(SESSION).await;
    let killed = Instant::now();
    first.kill().await;
    leader_other_than(&second.handle, 1).await;
    assert!(killed.elapsed() < Duration::from_millis(400), "{:?}", killed.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_restarted_at_once_joins_again() {
    let net = TestCluster::new();
    drop(join(net.node(1)).await);
    let _again = join(net.node(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_left_alone_stays_as_it_is() {
    let net = TestCluster::new();
    let [first, _second, _third] = three_services(&net).await;
    let state = || {
        let metadata = first.handle.metadata();
        let partitions: Vec<_> = metadata.partitions().cloned().collect();
        (metadata.controller_epoch, metadata.nodes.clone(), partitions)
    };
    all_in_sync(&first.handle).await;
    let before = state();
    sleep(SESSION * 5).await;
    assert_eq!(state(), before);

    let admin = net.client().admin().await.unwrap();
    assert!(admin.what_if(Failure::default().broker(2)).await.unwrap().outlook.is_some());
}

#[tokio::test(start_paused = true)]
async fn an_exclusive_leader_is_replaced_only_once_its_session_has_expired() {
    for fault in [TestCluster::pause, TestCluster::cut_off] {
        let net = TestCluster::new();
        let _controller = join(net.node(0).roles(Roles::Controller)).await;
        let (mut first, mut second) = (join(net.node(1)).await, join(net.node(2)).await);
        let topic = NewTopic::explicit("jobs", [[1, 2]]);
        create(&net, topic.config("exclusive.leadership.enable", true)).await;
        let old = lead(&mut first).await;
        let (began, lease) = (Instant::now(), old.permit().unwrap().valid_for());

        fault(&net, 1);
        let _new = lead(&mut second).await;
        assert_eq!(old.permit().err(), Some(PermitRefused::NotLeader));
        assert!((lease..SESSION * 2).contains(&began.elapsed()), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_node_answers_nobody_until_it_is_resumed() {
    let net = TestCluster::new();
    let (first, second, client) = (join(net.node(1)).await, join(net.node(2)).await, net.client());
    let (first, second) = (first.handle(), second.handle());
    net.pause(2);
    let version = second.metadata().version;
    let mut calls = [
        Box::pin(ping(client.transport(), second)),
        Box::pin(ping(first.transport(), second)),
        Box::pin(ping(second.transport(), first)),
    ];
    for call in &mut calls {
        timeout(SESSION, call).await.unwrap_err();
    }
    assert!(first.metadata().node(BrokerId(2)).is_none());
    assert_eq!(second.metadata().version, version, "its own timers have stood still");

    net.resume(2);
    for call in calls {
        call.await.unwrap();
    }
    soon(first.metadata_where(|it| it.node(BrokerId(2)).is_some())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_is_reached_by_clients_but_passes_no_read_barrier() {
    let net = TestCluster::new();
    let replica = |id| join(net.node(id).records(Records::MayBeLost));
    let _controller = join(net.node(0).roles(Roles::Controller)).await;
    let (mut first, mut second) = (replica(1).await, replica(2).await);
    create(&net, NewTopic::explicit("orders", [[1, 2]])).await;
    let old = lead(&mut first).await;

    net.cut_off(1);
    let _new = lead(&mut second).await;
    ping(net.client().transport(), first.handle()).await.unwrap();
    let read = old.read_barrier().unwrap();
    let mut held = pin!(ping(second.handle().transport(), first.handle()));
    timeout(Duration::from_secs(1), &mut held).await.unwrap_err();
    assert_eq!(read.outcome(), None);

    net.heal(1);
    held.await.unwrap();
    assert_eq!(soon(read.into_future()).await, Err(PermitRefused::NotLeader));
}

#[tokio::test(start_paused = true)]
async fn a_node_stays_cut_off_across_a_restart() {
    let net = TestCluster::new();
    let node = join(net.node(1)).await;
    net.cut_off(1);
    drop(node);
    let mut again = pin!(join(net.node(1)));
    timeout(SESSION * 2, &mut again).await.unwrap_err();
    net.heal(1);
    drop(again.await);
}

#[tokio::test(start_paused = true)]
async fn a_thread_of_the_services_own_sees_the_tests_clock() {
    let net = TestCluster::new();
    let mut node = join(net.node(1)).await;
    create(&net, NewTopic::new("jobs")).await;
    let leadership = lead(&mut node).await;
    sleep(SESSION * 3).await;
    let lease = || leadership.permit().unwrap().valid_for();
    assert_eq!(std::thread::scope(|scope| scope.spawn(lease).join().unwrap()), lease());
}

#[test]
fn a_node_that_is_started_without_a_runtime_says_so() {
    assert!(matches!(TestCluster::new().node(1).start(), Err(Error::Invalid(_))));
}

#[cfg(feature = "tls")]
#[tokio::test(start_paused = true)]
async fn tls_runs_over_the_network_in_memory() {
    let authority = test_servers::Authority::new().unwrap();
    let own = authority.issue_for("node", &["node-1.test"]).unwrap();
    let tls = cluster::Tls::new().trusting(authority.certificate());
    let tls = tls.presenting(&own.certificate, &own.key).load().unwrap();
    let net = TestCluster::new();
    let secured = net.client().with_transport(tls);
    let node = join(secured.node(1)).await;
    ping(secured.transport(), node.handle()).await.unwrap();
    ping(net.client().transport(), node.handle()).await.unwrap_err();
}

/// It is cut off from the other nodes too, as the answer to a probe would tell it of its successor.
#[tokio::test(start_paused = true)]
async fn a_deposed_leader_that_does_not_know_it_cannot_pass_the_barrier() {
    let net = TestCluster::new();
    let _controller = join(net.node(0).roles(Roles::Controller)).await;
    let broker = |id| join(net.node(id).roles(Roles::Broker).records(Records::MayBeLost));
    let (mut leader, mut follower) = (broker(1).await, broker(2).await);
    let admin = net.client().admin().await.unwrap();
    admin.create_topic(NewTopic::explicit("orders", [[1, 2]])).await.unwrap();
    let Some(Change::Lead(offer)) = leader.next().await else { panic!("node 1 should lead") };
    let old = offer.ready(0);
    let Some(Change::Follow(follow)) = follower.next().await else {
        panic!("node 2 should follow")
    };
    let last_seen = old.read_barrier().unwrap().round();

    net.cut_off(1);
    let Some(Change::Lead(offer)) = soon(follower.next()).await else {
        panic!("node 2 should lead")
    };
    let new = offer.ready(0);
    soon(new.permit().unwrap().committed(1)).await.unwrap();

    assert!(old.is_current() && old.permit().is_ok());
    let read = old.read_barrier().unwrap();
    // The follower's last fetch was held up on its way.
    old.confirm(follow.token(), last_seen).unwrap();
    assert_eq!(read.outcome(), None);
    net.heal(1);
    assert_eq!(soon(read.into_future()).await, Err(PermitRefused::NotLeader));
}

/// The only candidate has just seen its store take a write, and is then cut off from it.
async fn just_cut_off(net: &TestCluster) -> (Admin, [Service; 2]) {
    let broker = net.node(2).roles(Roles::Broker);
    let services = [Service::start(net.node(1)).await, Service::start(broker).await];
    create(net, NewTopic::explicit("jobs", [[2, 1]])).await;
    let admin = net.client().admin().await.unwrap();
    assert!(may_lose_the_leader(&admin).await);
    assert_eq!(admin.health().await.unwrap().store_takes_writes, Some(true));
    net.cut_off(1);
    (admin, services)
}

async fn may_lose_the_leader(admin: &Admin) -> bool {
    admin.what_if(Failure::default().broker(2)).await.unwrap().outlook.unwrap().safe
}

#[tokio::test(start_paused = true)]
async fn health_never_rests_on_a_write_from_before_it_was_asked() {
    let net = TestCluster::new();
    let (admin, _services) = just_cut_off(&net).await;
    assert_eq!(admin.health().await.unwrap().store_takes_writes, Some(false));
    net.heal(1);
    assert_eq!(admin.health().await.unwrap().store_takes_writes, Some(true));
}

#[tokio::test(start_paused = true)]
async fn health_keeps_to_a_timeout_that_is_too_short_to_judge_the_store() {
    let (net, limit) = (TestCluster::new(), Duration::from_secs(2));
    let (admin, _services) = just_cut_off(&net).await;
    let asked = Instant::now();
    let health = admin.with_timeout(limit).health().await.unwrap();
    assert!(asked.elapsed() < limit);
    assert_eq!(health.controller, Some(BrokerId(1)));
    assert_eq!((health.healthy, health.store_takes_writes), (false, None));
}

#[tokio::test(start_paused = true)]
async fn a_forecast_never_rests_on_a_write_from_before_it_was_asked() {
    let net = TestCluster::new();
    let (admin, _services) = just_cut_off(&net).await;
    assert!(!may_lose_the_leader(&admin).await);
}

#[tokio::test(start_paused = true)]
async fn a_short_timeout_is_enough_for_a_sound_store_that_has_just_been_checked() {
    let net = TestCluster::new();
    let _controller = Service::start(net.node(1)).await;
    let admin = net.client().admin().await.unwrap().with_timeout(Duration::from_secs(1));
    for _ in 0..2 {
        assert_eq!(admin.health().await.unwrap().store_takes_writes, Some(true));
    }
}
