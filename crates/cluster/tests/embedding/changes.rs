//! What a service is told, and in which order.

use cluster::{BrokerId, Change, NewTopic, PermitRefused};

use crate::support::{
    Lab, TOPIC, follow, is_pending, join, next_where, numbers, offer, partition, soon, state_where,
};

#[tokio::test]
async fn each_replica_hears_of_each_leader_in_epoch_order() {
    let lab = Lab::new().await;
    let mut nodes: [_; 2] = lab.replicas(&[]).await;
    let mut epochs = Vec::new();
    for next_order in [[2, 1], [1, 2], [2, 1], [1, 2]] {
        let [leader, follower] = &mut nodes;
        let leadership = offer(leader).await.ready(0);
        let token = follow(follower, leader.handle().id().0).await.token();
        assert_eq!(token.leader_epoch, leadership.epoch());
        epochs.push(leadership.epoch());

        lab.prefer(&next_order).await;
        soon(leadership.ended()).await;
        nodes.reverse();
    }
    assert!(epochs.is_sorted_by(|earlier, later| earlier < later), "{epochs:?}");
}

#[tokio::test]
async fn a_slow_service_skips_to_the_present() {
    let lab = Lab::new().await;
    let [mut slow, _other] = lab.replicas(&[]).await;
    for order in [[2, 1], [1, 2], [2, 1]] {
        lab.prefer(&order).await;
    }
    let present = lab.admin.metadata().await.unwrap().partition(&partition()).cloned().unwrap();
    state_where(&slow, |state| *state == present).await;

    let Some(Change::Follow(follow)) = soon(slow.next()).await else { panic!("a stale change") };
    assert_eq!((follow.leader(), follow.token().leader_epoch), (BrokerId(2), present.leader_epoch));
    assert!(is_pending(slow.next()));
}

#[tokio::test]
async fn a_loop_over_many_waiting_changes_lets_other_tasks_run() {
    const PARTITIONS: usize = 1000;
    let lab = Lab::new().await;
    let mut node = join(lab.broker(1)).await;
    lab.admin.create_topic(NewTopic::explicit(TOPIC, [[1]; PARTITIONS])).await.unwrap();
    // A node gets its roles before the metadata.
    soon(node.handle().metadata_where(|it| it.partitions().count() == PARTITIONS)).await.unwrap();

    let other = tokio::spawn(async {});
    let mut changes = Vec::new();
    while !other.is_finished() && changes.len() < PARTITIONS {
        changes.push(node.next().await);
    }
    assert!(changes.len() < PARTITIONS);
}

#[tokio::test]
async fn an_offer_that_was_overtaken_gives_no_right_to_write() {
    let lab = Lab::new().await;
    let [mut first, _second] = lab.replicas(&[]).await;
    let overtaken = offer(&mut first).await;
    lab.prefer(&[2, 1]).await;
    follow(&mut first, 2).await;
    assert_eq!(overtaken.ready(0).permit().err(), Some(PermitRefused::NotLeader));
}

#[tokio::test]
async fn followers_and_clients_learn_the_leaders_own_address() {
    let lab = Lab::new().await;
    let _leader = join(lab.broker(1).advertise("app", "db1.invalid:7000")).await;
    let mut follower = join(lab.broker(2)).await;
    lab.create([1, 2], &[]).await;
    assert_eq!(follow(&mut follower, 1).await.address("app"), Some("db1.invalid:7000"));

    let routes = lab.cluster.router().await.unwrap().topic(TOPIC).await.unwrap();
    assert_eq!(routes.route(0).unwrap().address("app"), Some("db1.invalid:7000"));
}

#[tokio::test]
async fn a_dropped_offer_or_leadership_or_a_failed_disk_fails_over() {
    let lab = Lab::new().await;
    let [mut first, mut second, mut third, mut fourth] =
        lab.replicas(&[("min.insync.replicas", "1")]).await;
    drop(offer(&mut first).await);
    drop(offer(&mut second).await.ready(0));
    let on_a_bad_disk = offer(&mut third).await.ready(0);
    third.handle().fail(on_a_bad_disk.replica(), "the disk is full");
    assert!(!on_a_bad_disk.is_current());

    let last = offer(&mut fourth).await.ready(0);
    soon(last.permit().unwrap().committed(1)).await.unwrap();
    let state = lab.state_where(|state| state.leader == Some(BrokerId(4))).await;
    assert_eq!((numbers(&state.isr), numbers(&state.failed)), (vec![4], vec![1, 2, 3]));
}

#[tokio::test]
async fn a_removal_comes_again_until_it_is_done_and_a_reused_name_is_another_topic() {
    let lab = Lab::new().await;
    let [mut node] = lab.replicas(&[]).await;
    let leadership = offer(&mut node).await.ready(0);
    let service = async {
        let removal = |change| if let Change::Remove(it) = change { Some(it) } else { None };
        drop(next_where(&mut node, removal).await);
        assert!(!leadership.is_current());
        next_where(&mut node, removal).await.done();
    };
    tokio::join!(lab.admin.delete_topic(TOPIC), service).0.unwrap();

    lab.create([1], &[]).await;
    let reborn = offer(&mut node).await;
    assert_eq!(reborn.replica().partition, leadership.replica().partition);
    assert_ne!(reborn.replica().topic_id, leadership.replica().topic_id);
}
