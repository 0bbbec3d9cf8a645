//! A cluster on a real etcd that is nearly full.
#![cfg(test)]

use std::num::NonZeroU16;
use std::time::Duration;

use cluster::{
    Assignment, BrokerId, Change, Cluster, Event, NewTopic, Node, PlanStage, Roles, Settings,
    TopicPartition,
};
use coord_api::{Op, Select, ZPath};
use test_servers::{Etcd, PATIENCE};
use tokio::sync::broadcast::Receiver;

const QUOTA: usize = 32 << 20;
const BALLAST_BYTES: usize = 100_000;

/// Turns a hang into a failure.
async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, Box::pin(work)).await;
    outcome.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

async fn event_where(events: &mut Receiver<Event>, test: impl Fn(&Event) -> bool) {
    while !test(&events.recv().await.unwrap()) {}
}

async fn join(cluster: &Cluster, id: i32, roles: Roles) -> Node {
    let mut settings = Settings::default();
    settings.set("store.quota.bytes", &QUOTA.to_string()).unwrap();
    settings.set("hang.detection.enable", "false").unwrap();
    let node =
        soon("a node", cluster.node(id).roles(roles).settings(settings).join()).await.unwrap();
    soon("its roles", node.handle().ready()).await.unwrap();
    node
}

/// A move ends only once its leader has taken up its role.
async fn serve(mut node: Node) {
    while let Some(change) = node.next().await {
        if let Change::Lead(offer) = change {
            let leadership = offer.ready(0);
            tokio::spawn(async move { leadership.ended().await });
        }
    }
}

/// Fills 87% of the quota with one key's history, and gives the last revision.
async fn fill(cluster: &Cluster) -> i64 {
    let session = cluster.store().connect(Duration::from_mins(2)).await.unwrap();
    let path = ZPath::new("/ballast").unwrap();
    session.commit(&[Op::create(path.clone(), "")]).await.unwrap();
    let write =
        [Op::Set { path: path.clone(), data: vec![b'x'; BALLAST_BYTES].into(), version: None }];
    for _ in 0..QUOTA * 87 / 100 / BALLAST_BYTES {
        session.commit(&write).await.unwrap();
    }
    let ballast = session.read(&[Select::Node(path)]).await.unwrap();
    session.close().await;
    ballast[0].stat.modified.0
}

#[tokio::test(flavor = "multi_thread")]
async fn bulk_work_leaves_room_for_elections_and_goes_on_after_a_compaction() {
    let etcd = Etcd::start_with(&[&format!("--quota-backend-bytes={QUOTA}")]).unwrap();
    let cluster = Cluster::connect(&format!("etcd://{}/regent", etcd.address())).await.unwrap();
    let controller = join(&cluster, 0, Roles::Controller).await;
    let mut brokers = Vec::new();
    for id in 1..=4 {
        brokers.push(tokio::spawn(serve(join(&cluster, id, Roles::Broker).await)));
    }
    let admin = cluster.admin().await.unwrap().with_timeout(PATIENCE);
    admin.create_topic(NewTopic::explicit("orders", [[1, 2]])).await.unwrap();
    admin.create_topic(NewTopic::explicit("jobs", [[3]])).await.unwrap();
    let [orders, jobs] = ["orders", "jobs"].map(|it| TopicPartition::new(it.parse().unwrap(), 0));

    let mut events = controller.handle().events();
    let revision = fill(&cluster).await;
    let is_warning = |it: &Event| matches!(it, Event::Warning(text) if text.contains("quota"));
    soon("the warning", event_where(&mut events, is_warning)).await;

    // These partitions would take etcd over its quota.
    let refusal = admin.create_topic(NewTopic::spread("large", 30_000, 3)).await.unwrap_err();
    assert!(refusal.to_string().contains("etcdctl compact"), "{refusal}");
    let target = Assignment::new([BrokerId(4)]).unwrap();
    let results = admin.reassign([(jobs.clone(), target)]).await.unwrap();
    assert!(
        results[&jobs].as_ref().is_err_and(|it| it.to_string().contains("quota")),
        "{results:?}"
    );
    let problems = admin.health().await.unwrap().problems;
    assert!(problems.iter().any(|it| it.contains("held back")), "{problems:?}");

    let drain = admin.plan_drain([BrokerId(3)]).await.unwrap();
    admin.start_plan(&drain, NonZeroU16::MIN).await.unwrap();

    brokers[0].abort();
    let failover = controller.handle().metadata_where(|metadata| {
        metadata.partition(&orders).is_some_and(|it| it.leader == Some(BrokerId(2)))
    });
    soon("a new leader", failover).await.unwrap();
    let progress = admin.balancing().await.unwrap().plan.unwrap();
    assert!(progress.waits_for_space && progress.done == 0, "{progress}");
    let pending = admin.explain(jobs).await.unwrap().pending;
    assert!(pending.iter().any(|it| it.text.contains("quota")), "{pending:?}");

    // No defragmentation follows, and no write that would have etcd count its pages again.
    etcd.etcdctl(&["compact", "--physical", &revision.to_string()]).unwrap();
    let has_ended = |it: &Event| matches!(it, Event::Plan(it) if it.stage == PlanStage::Finished);
    soon("the drain's end", event_where(&mut events, has_ended)).await;
    assert_eq!(admin.balancing().await.unwrap().plan.unwrap().done, 1);
    admin.create_topic(NewTopic::spread("small", 10, 1)).await.unwrap();
    assert_eq!(etcd.etcdctl(&["alarm", "list"]).unwrap().trim(), "");
}
