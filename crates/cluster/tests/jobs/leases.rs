//! What a service may do with its leases, and the mistakes that it is told of.

use std::future::pending;
use std::time::Duration;

use cluster::testing::TestCluster;
use cluster::{Error, Jobs, NewTopic, NotLeader, Records};
use tokio::time::{Instant, timeout};

use crate::fleet::{Fleet, PATIENCE, SHARDS, TOPIC, soon};

async fn join(net: &TestCluster, name: &str, count: i32) -> Result<Jobs, Error> {
    soon(Jobs::join(net.client().any_node().await?, name, count)).await
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_dropped_comes_again_after_a_rest() {
    let mut jobs = join(&TestCluster::new(), TOPIC, 1).await.unwrap();
    let mut lease = soon(jobs.next()).await.unwrap();
    for _ in 0..3 {
        let (epoch, dropped) = (lease.epoch(), Instant::now());
        assert_eq!(lease.run(async { 7 }).await, Ok(7));
        lease = soon(jobs.next()).await.unwrap();
        assert!(lease.epoch() > epoch && lease.permit().is_ok());
        assert_eq!(dropped.elapsed().as_secs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn work_is_dropped_when_the_lease_runs_out_though_the_node_is_frozen() {
    let net = TestCluster::new();
    let mut jobs = join(&net, TOPIC, 1).await.unwrap();
    let lease = soon(jobs.next()).await.unwrap();
    net.pause(jobs.handle().id());
    let (sure, began) = (lease.permit().unwrap().valid_for(), Instant::now());
    assert_eq!(soon(lease.run(pending::<()>())).await, Err(NotLeader));
    assert!(began.elapsed().abs_diff(sure) <= Duration::from_millis(2));
}

#[tokio::test(start_paused = true)]
async fn work_does_not_begin_under_a_lease_that_has_ended() {
    let mut jobs = join(&TestCluster::new(), TOPIC, 1).await.unwrap();
    let lease = soon(jobs.next()).await.unwrap();
    drop(jobs);
    assert_eq!(lease.run(async { 7 }).await, Err(NotLeader));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_polled_holds_up_no_move() {
    let mut fleet = Fleet::default();
    let mut idle = join(&fleet.net, TOPIC, SHARDS).await.unwrap();
    fleet.grow(1).await;
    assert!(idle.leave(PATIENCE).await);
    fleet.until_even().await;
    assert!(idle.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn shards_of_another_topic_wait_until_it_is_named() {
    let net = TestCluster::new();
    let mut jobs = join(&net, TOPIC, 1).await.unwrap();
    let _own = soon(jobs.next()).await.unwrap();
    let other = NewTopic::spread("mail", 1, 1).config("exclusive.leadership.enable", true);
    net.client().admin().await.unwrap().create_topic(other).await.unwrap();
    assert!(timeout(PATIENCE, jobs.next()).await.is_err());

    jobs.add_topic("mail", 1).await.unwrap();
    assert_eq!(soon(jobs.next()).await.unwrap().topic().as_str(), "mail");
}

#[tokio::test(start_paused = true)]
async fn deleting_the_topic_ends_its_leases() {
    let net = TestCluster::new();
    let mut jobs = join(&net, TOPIC, 2).await.unwrap();
    let work = tokio::spawn(soon(jobs.next()).await.unwrap().run(pending::<()>()));
    net.client().admin().await.unwrap().delete_topic(TOPIC).await.unwrap();
    assert_eq!(soon(work).await.unwrap(), Err(NotLeader));
    assert!(timeout(PATIENCE, jobs.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_topic_that_does_not_suit_is_named_and_the_node_is_gone_again() {
    let net = TestCluster::new();
    let jobs = join(&net, TOPIC, 4).await.unwrap();
    net.client().admin().await.unwrap().create_topic(NewTopic::spread("lax", 4, 1)).await.unwrap();
    for (name, count, named) in [
        (TOPIC, 5, "has 4 shards, not 5"),
        (TOPIC, -1, "too few"),
        ("lax", 4, "exclusive.leadership.enable=true"),
        ("a b", 4, "a b"),
        ("vast", i32::MAX, "partitions"),
    ] {
        let error = join(&net, name, count).await.unwrap_err();
        assert!(matches!(&error, Error::Jobs { cause, .. } if cause.contains(named)), "{error}");
    }
    let error = Jobs::join(net.node(1).records(Records::MayBeLost), TOPIC, 4).await.unwrap_err();
    assert!(error.to_string().contains("holds records"), "{error}");
    soon(jobs.handle().metadata_where(|it| it.nodes.len() == 1)).await.unwrap();
}
