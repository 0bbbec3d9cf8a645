//! On an exclusive topic, nobody leads while the old leader may still act.

use std::time::Duration;

use cluster::{BrokerId, Change, Leadership, Node};

use crate::support::{Lab, PATIENCE, offer, soon, state_where};

async fn exclusive_pair(lab: &Lab) -> (Node, Leadership, Node) {
    let [mut old, new] = lab.replicas(&[("exclusive.leadership.enable", "true")]).await;
    let leadership = offer(&mut old).await.ready(0);
    (old, leadership, new)
}

/// Has the controller go through a whole unrelated change, so that it had its chance to elect.
async fn assert_nobody_leads(lab: &Lab, new: &mut Node) {
    state_where(new, |state| state.leader.is_none()).await;
    lab.admin.create_topic(cluster::NewTopic::explicit("other", [[2]])).await.unwrap();
    loop {
        if let Change::Lead(offer) = soon(new.next()).await.unwrap() {
            assert_eq!(offer.replica().partition.topic.as_str(), "other");
            break;
        }
    }
    assert_eq!(lab.state_where(|_| true).await.leader, None);
}

#[tokio::test]
async fn a_handover_waits_until_the_last_clone_of_the_leadership_is_dropped() {
    let lab = Lab::new().await;
    let (_old, leadership, mut new) = exclusive_pair(&lab).await;
    let (clone, old_epoch) = (leadership.clone(), leadership.epoch());
    let service = async {
        soon(leadership.ended()).await;
        drop(leadership);
        assert_nobody_leads(&lab, &mut new).await;
        drop(clone);
        offer(&mut new).await
    };
    let ((), offer) = tokio::join!(lab.prefer(&[2, 1]), service);
    assert!(offer.epoch() > old_epoch);
}

#[tokio::test]
async fn a_handover_waits_for_the_session_of_a_leader_that_never_lets_go() {
    let lab = Lab::new().await;
    let (old, leadership, mut new) = exclusive_pair(&lab).await;
    lab.reassign(&[2]).await;
    soon(leadership.ended()).await;
    assert_nobody_leads(&lab, &mut new).await;

    lab.crash(old).await;
    assert!(offer(&mut new).await.epoch() > leadership.epoch());
}

#[tokio::test]
async fn a_crash_that_is_only_suspected_hands_nothing_over() {
    let lab = Lab::new().await;
    let (old, leadership, mut new) = exclusive_pair(&lab).await;
    drop(old);
    soon(lab.metadata_where(|metadata| metadata.node(BrokerId(1)).is_none())).await;
    assert_nobody_leads(&lab, &mut new).await;

    lab.expire(1).await;
    assert!(offer(&mut new).await.epoch() > leadership.epoch());
}

#[tokio::test]
async fn leaving_with_work_in_hand_lets_the_session_run_out() {
    let lab = Lab::new().await;
    let (old, leadership, mut new) = exclusive_pair(&lab).await;
    assert!(!soon(old.leave(Duration::from_millis(50))).await);
    assert!(!leadership.is_current());
    assert!(lab.session_of(1).await.is_some());

    lab.expire(1).await;
    assert!(offer(&mut new).await.epoch() > leadership.epoch());
}

#[tokio::test]
async fn leaving_hands_over_as_soon_as_the_work_is_let_go() {
    let lab = Lab::new().await;
    let (old, leadership, _new) = exclusive_pair(&lab).await;
    let worker = async move { leadership.ended().await };
    assert!(tokio::join!(old.leave(PATIENCE), soon(worker)).0);
    let state = lab.state_where(|state| state.leader.is_some_and(|id| id != BrokerId(1))).await;
    assert_eq!(state.last_unclean, None);
}
