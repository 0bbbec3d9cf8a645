//! A stop that does harm says so, and a node can ask first.

use std::time::Duration;

use cluster::{BrokerId, ErrorCode, Handover, NewTopic, NodeHandle};

use crate::fleet::{Fleet, PATIENCE, SHARDS, TOPIC, soon};

/// Three nodes, of which every shard needs two.
async fn trio() -> (Fleet, [NodeHandle; 3]) {
    let mut fleet = Fleet::default();
    for id in 1..=3 {
        fleet.start_plain(id).await;
    }
    let topic = NewTopic::spread(TOPIC, SHARDS, 3)
        .config("min.insync.replicas", 2)
        .config("exclusive.leadership.enable", true);
    fleet.net.client().admin().await.unwrap().create_topic(topic).await.unwrap();
    fleet.until_even().await;
    let handles = [1, 2, 3].map(|id| fleet.nodes[&BrokerId(id)].0.clone());
    (fleet, handles)
}

#[tokio::test(start_paused = true)]
async fn the_stop_that_takes_shards_under_their_minimum_says_so() {
    let (_fleet, [first, second, third]) = trio().await;
    assert_eq!(third.shut_down(PATIENCE).await, Handover::Complete);
    assert_eq!(second.shut_down(PATIENCE).await, Handover::UnderMinIsr);
    assert!(!first.leave(PATIENCE).await);
}

#[tokio::test(start_paused = true)]
async fn two_nodes_of_three_never_both_may_stop() {
    const WAIT: Duration = Duration::from_secs(10);
    let (mut fleet, [first, second, _]) = trio().await;
    let (granted, refused, refusal) =
        match tokio::join!(first.request_stop(WAIT), second.request_stop(WAIT)) {
            (Ok(()), Err(refusal)) => (first, second, refusal),
            (Err(refusal), Ok(())) => (second, first, refusal),
            both => panic!("{both:?}"),
        };
    assert_eq!(refusal.code(), ErrorCode::NOT_ENOUGH_REPLICAS, "{refusal}");
    assert!(fleet.leave(granted.id()).await);
    assert!(refused.request_stop(WAIT).await.is_err());

    fleet.start_plain(granted.id().0).await;
    soon(refused.request_stop(PATIENCE)).await.unwrap();
    assert!(fleet.leave(refused.id()).await);
}
