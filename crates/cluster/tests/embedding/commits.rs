//! When a write may be made, and when it may be acknowledged.

use cluster::{
    FollowerRefused, FollowerToken, LeaderEpoch, NotLeader, Offset, OutcomeUnknown, PermitRefused,
    Records, StaleToken,
};

use crate::support::{Lab, follow, is_pending, join, numbers, offer, settings, soon, state_where};

#[tokio::test]
async fn a_commit_waits_for_every_follower_in_sync() {
    let lab = Lab::new().await;
    let [mut leader, mut second, mut third] = lab.replicas(&[]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let (second, third) = (follow(&mut second, 1).await, follow(&mut third, 1).await);

    let mut write = Box::pin(leadership.permit().unwrap().committed(5));
    leadership.follower_at(second.token(), 5).unwrap();
    leadership.follower_at(third.token(), 4).unwrap();
    assert!(is_pending(&mut write));
    assert_eq!(leadership.high_watermark(), Offset(4));

    leadership.follower_at(third.token(), 5).unwrap();
    assert_eq!(soon(write).await, Ok(()));
}

#[tokio::test]
async fn the_isr_shrinks_on_lag_and_grows_on_catch_up() {
    let lab = Lab::new().await;
    let impatient = settings(&[("replica.lag.time.max.ms", "100")]);
    let mut leader = join(lab.broker(1).settings(impatient)).await;
    let mut follower = join(lab.broker(2)).await;
    lab.create([1, 2], &[]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let token = follow(&mut follower, 1).await.token();

    soon(leadership.permit().unwrap().committed(3)).await.unwrap();
    lab.state_where(|state| numbers(&state.isr) == [1]).await;

    leadership.follower_at(token, 3).unwrap();
    let regrown = lab.state_where(|state| numbers(&state.isr) == [1, 2]).await;
    assert_eq!(regrown.leader_epoch, leadership.epoch());
}

#[tokio::test]
async fn nothing_is_written_or_committed_below_the_minimum() {
    let lab = Lab::new().await;
    let [mut leader, follower] = lab.replicas(&[("min.insync.replicas", "2")]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let write = leadership.permit().unwrap().committed(1);

    lab.crash(follower).await;
    assert_eq!(soon(write).await, Err(OutcomeUnknown));
    assert_eq!(leadership.permit().err(), Some(PermitRefused::UnderMinIsr));
    assert_eq!(leadership.high_watermark(), Offset(0));

    let mut follower = join(lab.broker(2)).await;
    leadership.follower_at(follow(&mut follower, 1).await.token(), 1).unwrap();
    soon(leadership.committed_beyond(0)).await;
    assert!(leadership.permit().is_ok());
}

#[tokio::test]
async fn a_wait_for_a_permit_ends_when_the_isr_has_grown_or_the_leadership_is_over() {
    let lab = Lab::new().await;
    let [mut leader, follower] = lab.replicas(&[("min.insync.replicas", "2")]).await;
    let leadership = offer(&mut leader).await.ready(0);

    lab.crash(follower).await;
    soon(leadership.committed(1)).await.unwrap_err();
    let mut wait = Box::pin(leadership.wait_for_permit());
    assert!(is_pending(&mut wait));
    let mut follower = join(lab.broker(2)).await;
    leadership.follower_at(follow(&mut follower, 1).await.token(), 0).unwrap();
    assert!(soon(wait).await.is_ok());

    lab.crash(follower).await;
    soon(leadership.committed(1)).await.unwrap_err();
    let mut wait = Box::pin(leadership.wait_for_permit());
    assert!(is_pending(&mut wait));
    drop(leader);
    assert_eq!(soon(wait).await.err(), Some(NotLeader));
}

#[tokio::test]
async fn a_deposed_leader_cannot_tell_what_became_of_its_write() {
    let lab = Lab::new().await;
    let [mut leader, mut follower] = lab.replicas(&[]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let token = follow(&mut follower, 1).await.token();
    let write = leadership.permit().unwrap().committed(1);

    lab.prefer(&[2, 1]).await;
    assert_eq!(soon(write).await, Err(OutcomeUnknown));
    assert_eq!(leadership.permit().err(), Some(PermitRefused::NotLeader));
    assert_eq!(leadership.check_follower(token), Err(FollowerRefused::NotLeader));
    assert_eq!(leadership.follower_at(token, 1), Err(FollowerRefused::NotLeader));
}

#[tokio::test]
async fn a_leadership_and_its_writes_survive_a_followers_death() {
    let lab = Lab::new().await;
    let [mut leader, mut survivor, doomed] = lab.replicas(&[]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let token = follow(&mut survivor, 1).await.token();
    let write = leadership.permit().unwrap().committed(1);
    leadership.follower_at(token, 1).unwrap();

    lab.crash(doomed).await;
    assert_eq!(soon(write).await, Ok(()));
    assert!(leadership.current_epoch() > leadership.epoch());
    assert_eq!(leadership.follower_at(token, 1), Ok(()));
    assert!(is_pending(leader.next()));
}

#[tokio::test]
async fn a_token_of_another_leadership_is_refused() {
    let lab = Lab::new().await;
    let [first, mut second, mut third] = lab.replicas(&[]).await;
    let old = follow(&mut third, 1).await.token();
    lab.crash(first).await;
    let leadership = offer(&mut second).await.ready(1);
    let present = follow(&mut third, 2).await.token();
    let early = FollowerToken { leader_epoch: LeaderEpoch(99), ..present };

    for (token, why) in [(old, StaleToken::Behind), (early, StaleToken::Ahead)] {
        assert_eq!(leadership.check_follower(token), Err(why.into()));
        assert_eq!(leadership.follower_at(token, 1), Err(why.into()));
    }
    assert_eq!(leadership.check_follower(present), Ok(()));
    assert_eq!(leadership.high_watermark(), Offset(0));
}

#[tokio::test]
async fn replicas_that_hold_no_records_are_in_sync_whenever_they_are_alive() {
    let lab = Lab::new().await;
    let mut leader = join(lab.broker(1).records(Records::None)).await;
    lab.create([1, 2], &[]).await;
    let leadership = offer(&mut leader).await.ready(0);

    let _late = join(lab.broker(2).records(Records::None)).await;
    state_where(&leader, |state| numbers(&state.isr) == [1, 2]).await;
    assert!(leadership.is_current());
}

#[tokio::test]
async fn a_permit_allocates_nothing() {
    let lab = Lab::new().await;
    let [mut node] = lab.replicas(&[]).await;
    let leadership = offer(&mut node).await.ready(0);
    let allocations = allocation_counter::measure(|| {
        assert!((0..1_000).all(|_| leadership.permit().is_ok()));
    });
    assert_eq!(allocations.count_total, 0);
}
