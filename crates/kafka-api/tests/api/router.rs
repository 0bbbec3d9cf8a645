use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use kafka_api::{Router, RouterError, Routes};
use replica_fsm::{PartitionIndex, TopicId};
use znodes::Endpoint;

use crate::support::{Script, TOPIC_ID, cluster, name, partition, soon, tell, until};

/// Three nodes, and routes in which node 1 leads `t-0` in epoch 5.
async fn follow(patience: Duration) -> ([Script; 3], Routes) {
    let nodes = cluster().await;
    tell(&nodes, [partition("t", 0, 1, 5), partition("t", 1, -1, 5), partition("t", 2, 9, 5)]);
    let routes = Router::new([nodes[1].endpoint()]).with_patience(patience).topic("t").await;
    (nodes, routes.unwrap())
}

const SHORT: Duration = Duration::from_millis(100);
const LONG: Duration = Duration::from_secs(30);

fn leader(routes: &Routes) -> Option<(i32, i32)> {
    routes.route(0).map(|route| (route.leader().0, route.leader_epoch().0))
}

/// Returns once the routes have been polled from `node`, and have moved on.
async fn turn_of(node: &Script) {
    until(|| node.waiters() > 0).await;
    until(|| node.waiters() == 0).await;
}

#[tokio::test]
async fn a_route_names_a_live_leader_and_its_addresses() {
    let (nodes, routes) = follow(LONG).await;
    let route = routes.route(0).unwrap();
    assert_eq!((leader(&routes), route.endpoint()), (Some((1, 5)), &nodes[0].endpoint()));
    assert_eq!((route.address("app"), route.address("other")), (Some("db1:7000"), None));
    assert_eq!([1, 2, 3, -1].map(|index| routes.route(index)), [None, None, None, None]);
    // Kafka hashes this key to -790332482, which is 1357151166 without its sign bit.
    assert_eq!(routes.partition_for(b"foobar"), PartitionIndex(1_357_151_166 % 3));
}

#[tokio::test]
async fn a_look_up_allocates_nothing() {
    let (_nodes, routes) = follow(LONG).await;
    let look_up = || {
        black_box(routes.partition_for(b"customer-17"));
        assert!(routes.route(0).unwrap().address("app").is_some());
    };
    look_up();
    assert_eq!(allocation_counter::measure(look_up).count_total, 0);
}

#[tokio::test]
async fn a_waiting_poll_brings_a_change_and_the_task_ends_with_the_routes() {
    let (nodes, mut routes) = follow(LONG).await;
    until(|| nodes[1].waiters() == 1).await;
    tell(&nodes, [partition("t", 0, 2, 6), partition("t", 3, 3, 0)]);
    routes.changed().await;
    assert_eq!((leader(&routes), routes.partitions()), (Some((2, 6)), 4));

    nodes.iter().for_each(Script::kill);
    drop(routes);
    let tasks = tokio::runtime::Handle::current().metrics();
    until(|| tasks.num_alive_tasks() == 0).await;
}

#[tokio::test]
async fn news_arrives_past_a_node_that_is_dead_frozen_or_cut_off() {
    for fault in [Script::kill, Script::freeze, |_: &Script| ()] {
        let (nodes, mut routes) = follow(SHORT).await;
        fault(&nodes[1]);
        tell(&nodes[2..], [partition("t", 0, 3, 6)]);
        routes.changed().await;
        assert_eq!(leader(&routes), Some((3, 6)));
    }
}

#[tokio::test]
async fn news_does_not_wait_for_the_poll_of_a_frozen_node_to_time_out() {
    let (nodes, mut routes) = follow(Duration::from_hours(1)).await;
    until(|| nodes[1].waiters() == 1).await;
    nodes[1].freeze();
    tell(&nodes, [partition("t", 0, 3, 6)]);
    soon(routes.changed()).await;
    assert_eq!(leader(&routes), Some((3, 6)));
}

#[tokio::test]
async fn a_node_with_two_addresses_is_not_polled_twice() {
    let nodes = cluster::<2>().await;
    tell(&nodes, [partition("t", 0, 1, 5)]);
    let alias = Endpoint { host: "localhost".into(), ..nodes[1].endpoint() };
    let router = Router::new([alias, nodes[1].endpoint()]).with_patience(Duration::from_hours(1));
    let _routes = router.topic("t").await.unwrap();
    soon(until(|| nodes.iter().all(|node| node.waiters() == 1))).await;
}

#[tokio::test]
async fn a_stale_node_cannot_bring_back_a_leader_or_deny_the_topic() {
    let (nodes, mut routes) = follow(SHORT).await;
    nodes[2].edit(|metadata| metadata.topics.clear());
    tell(&nodes[..1], [partition("t", 0, 2, 6)]);
    routes.changed().await;

    // Only the controller is polled for long, and between its turns come the other two.
    for _ in 0..4 {
        turn_of(&nodes[0]).await;
    }
    tell(&nodes[..1], [partition("t", 0, 3, 7)]);
    routes.changed().await;
    assert_eq!(leader(&routes), Some((3, 7)));
}

#[tokio::test]
async fn a_topic_is_followed_through_deletion_and_creation() {
    let (nodes, mut routes) = follow(LONG).await;
    assert_eq!(routes.topic_id(), Some(TOPIC_ID));
    for node in &nodes {
        node.edit(|metadata| metadata.topics.clear());
    }
    routes.changed().await;
    assert_eq!((routes.topic_id(), leader(&routes)), (None, None));

    let topic_id = TopicId([8; 16]);
    let mut namesake = partition("t", 0, 2, 0);
    namesake.topic_id = topic_id;
    tell(&nodes, [namesake]);
    routes.changed().await;
    assert_eq!((routes.topic_id(), routes.partitions()), (Some(topic_id), 1));
    assert_eq!(leader(&routes), Some((2, 0)));
}

#[tokio::test]
async fn only_the_controller_can_say_that_a_topic_is_unknown() {
    let nodes = cluster::<2>().await;
    tell(&nodes[..1], [partition("new", 0, 1, 0)]);
    let router = Router::new([nodes[1].endpoint()]);
    assert_eq!(leader(&router.topic("new").await.unwrap()), Some((1, 0)));
    assert_eq!(router.topic("t").await.unwrap_err(), RouterError::UnknownTopic(name("t")));

    nodes[0].freeze();
    let error = router.with_timeout(SHORT).topic("t").await.unwrap_err();
    assert!(matches!(error, RouterError::TimedOut { .. }), "{error}");
}

#[tokio::test]
async fn a_quiet_topic_is_not_described_again_and_a_node_that_moves_is_news() {
    let (nodes, mut routes) = follow(SHORT).await;
    for node in &nodes {
        turn_of(node).await;
    }
    let described = || nodes.iter().map(Script::described).sum::<usize>();
    let before = described();
    for node in &nodes {
        turn_of(node).await;
    }
    assert_eq!((described(), leader(&routes)), (before, Some((1, 5))));

    for node in &nodes {
        node.edit(|metadata| {
            Arc::make_mut(&mut metadata.nodes)[0].addresses.insert("app".into(), "new:1".into());
        });
    }
    soon(routes.changed()).await;
    assert_eq!(routes.route(0).unwrap().address("app"), Some("new:1"));
}
