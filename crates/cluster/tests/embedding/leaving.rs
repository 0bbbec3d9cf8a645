//! Controlled shutdown.

use std::time::Duration;

use cluster::{BrokerId, Cluster, NewTopic, Reason, Rule};

use crate::support::{
    Lab, PATIENCE, TOPIC, is_pending, join, numbers, offer, pause, settings, soon, state_where,
};

#[tokio::test]
async fn a_leaving_node_hands_over_first_and_frees_its_id() {
    let lab = Lab::new().await;
    let [mut leaver, mut heir] = lab.replicas(&[]).await;
    let leadership = offer(&mut leaver).await.ready(0);
    let mut events = lab.controller.handle().events();

    assert!(leaver.handle().leave(PATIENCE).await);
    assert_eq!(lab.session_of(1).await, None);
    assert!(offer(&mut heir).await.epoch() > leadership.epoch());
    pause(&mut leaver).await;
    assert!(soon(leaver.next()).await.is_none());

    let mut events = std::iter::from_fn(|| events.try_recv().ok());
    assert!(events.any(|event| matches!(
        event,
        cluster::Event::Decided(it) if it.reason == Reason::Clean(Rule::ControlledShutdown)
    )));
}

#[tokio::test]
async fn a_leaving_controller_hands_over_its_partitions_and_its_seat() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let controller = join(cluster.node(1).settings(settings(&[]))).await;
    let heir = join(cluster.node(2).settings(settings(&[]))).await;
    let admin = cluster.admin().await.unwrap();
    admin.create_topic(NewTopic::explicit(TOPIC, [[1, 2]])).await.unwrap();

    assert!(controller.leave(PATIENCE).await);
    soon(heir.handle().metadata_where(|it| it.controller == Some(BrokerId(2)))).await.unwrap();
    assert_eq!(numbers(&state_where(&heir, |it| it.leader == Some(BrokerId(2))).await.isr), [2]);
}

#[tokio::test]
async fn a_leader_with_no_successor_in_sync_leaves_at_its_deadline_and_says_so() {
    let lab = Lab::new().await;
    let leaver = join(lab.broker(1)).await;
    lab.create([1, 2], &[]).await;
    let _lagging = join(lab.broker(2)).await;
    soon(leaver.handle().metadata_where(|it| it.node(BrokerId(2)).is_some())).await.unwrap();

    assert!(!soon(leaver.leave(Duration::from_millis(200))).await);
    assert_eq!(numbers(&lab.state_where(|state| state.leader.is_none()).await.isr), [1]);
}

#[tokio::test]
async fn dropping_a_node_ends_its_roles_at_once_and_leaves_its_session_to_run_out() {
    let lab = Lab::new().await;
    let [mut node] = lab.replicas(&[]).await;
    let (leadership, handle) = (offer(&mut node).await.ready(0), node.handle().clone());
    drop(node);
    assert!(!leadership.is_current());
    soon(handle.stopped()).await.unwrap();
    assert!(lab.session_of(1).await.is_some());
}

#[tokio::test]
async fn a_node_that_loses_its_session_while_leaving_has_not_handed_over() {
    let lab = Lab::new().await;
    let leaver = join(lab.broker(1)).await;
    lab.create([1, 2], &[]).await;
    let _lagging = join(lab.broker(2)).await;
    soon(leaver.handle().metadata_where(|it| it.node(BrokerId(2)).is_some())).await.unwrap();

    let cut_off = async {
        lab.metadata_where(|it| it.node(BrokerId(1)).is_some_and(|node| node.leaving)).await;
        lab.expire(1).await;
    };
    assert!(!tokio::join!(soon(leaver.leave(Duration::MAX)), soon(cut_off)).0);
}

#[tokio::test]
async fn without_controlled_shutdown_nothing_is_handed_over() {
    let lab = Lab::new().await;
    let abrupt = settings(&[("controlled.shutdown.enable", "false")]);
    let leaver = join(lab.broker(1).settings(abrupt)).await;
    let _heir = join(lab.broker(2)).await;
    lab.create([1, 2], &[]).await;

    assert!(!leaver.leave(PATIENCE).await);
    assert_eq!(lab.session_of(1).await, None);
}

#[tokio::test]
async fn a_node_stops_even_if_its_leaving_is_cancelled() {
    let lab = Lab::new().await;
    let abrupt = settings(&[("controlled.shutdown.enable", "false")]);
    let mut node = join(lab.broker(1).settings(abrupt)).await;
    lab.create([1], &[("exclusive.leadership.enable", "true")]).await;
    let leadership = offer(&mut node).await.ready(0);

    assert!(is_pending(node.handle().leave(PATIENCE)));
    assert!(!leadership.is_current());
    soon(node.handle().stopped()).await.unwrap();
    assert!(lab.session_of(1).await.is_some(), "its exclusive work has not ended");
}
