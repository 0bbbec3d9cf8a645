//! When a read may be answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use cluster::{Error, Offset, PermitRefused, Records};

use crate::support::{Lab, follow, is_pending, join, offer, soon};

#[tokio::test]
async fn a_read_waits_for_every_follower_in_sync() {
    let lab = Lab::new().await;
    let [mut leader, mut second, mut third] = lab.replicas(&[]).await;
    let leadership = offer(&mut leader).await.ready(5);
    let tokens = [follow(&mut second, 1).await.token(), follow(&mut third, 1).await.token()];
    let before = leadership.read_round();
    let mut poll = Box::pin(leadership.read_began_after(before));
    assert!(is_pending(&mut poll));

    let barrier = leadership.read_barrier().unwrap();
    soon(poll).await;
    assert_eq!(leadership.read_round(), barrier.round());
    let mut read = barrier.clone().into_future();
    for token in tokens {
        leadership.follower_at(token, 5).unwrap();
        leadership.confirm(token, before).unwrap();
    }
    for token in tokens {
        assert!(barrier.outcome().is_none() && is_pending(&mut read));
        leadership.confirm(token, barrier.round()).unwrap();
    }
    assert_eq!(soon(read).await, Ok(Offset(5)));
}

#[tokio::test]
async fn a_read_fails_below_the_minimum_and_with_the_leadership() {
    let lab = Lab::new().await;
    let [mut leader, follower] = lab.replicas(&[("min.insync.replicas", "2")]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let (read, unread) = (leadership.read_barrier().unwrap(), leadership.read_barrier().unwrap());
    let read = tokio::spawn(read.into_future());

    lab.crash(follower).await;
    assert_eq!(soon(read).await.unwrap(), Err(PermitRefused::UnderMinIsr));
    assert_eq!(leadership.read_barrier().err(), Some(PermitRefused::UnderMinIsr));

    let mut poll = Box::pin(leadership.read_began_after(unread.round()));
    assert!(is_pending(&mut poll));
    drop(leader);
    soon(poll).await;
    assert_eq!(unread.await, Err(PermitRefused::NotLeader));
}

#[tokio::test]
async fn a_node_without_records_reads_alone_and_stops_if_it_has_followers() {
    let lab = Lab::new().await;
    let mut leader = join(lab.broker(1).records(Records::None)).await;
    let _other = join(lab.broker(2).records(Records::None)).await;
    lab.create([1], &[]).await;
    let leadership = offer(&mut leader).await.ready(0);
    assert_eq!(leadership.read_barrier().unwrap().outcome(), Some(Ok(Offset(0))));

    let mut changes = leadership.isr_changes();
    lab.reassign(&[1, 2]).await;
    soon(changes.next()).await;
    assert_eq!(leadership.read_barrier().err(), Some(PermitRefused::NotLeader));
    assert!(matches!(soon(leader.handle().stopped()).await, Err(Error::RecordsUndeclared)));
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn only_a_stored_change_wakes_a_wait_for_one() {
    let lab = Lab::new().await;
    let [mut leader, mut follower] = lab.replicas(&[("min.insync.replicas", "1")]).await;
    let leadership = offer(&mut leader).await.ready(0);
    let token = follow(&mut follower, 1).await.token();
    let (mut changes, mut unread) = (leadership.isr_changes(), leadership.isr_changes());

    let (woken, mut wait) = (Arc::new(Woken::default()), Box::pin(changes.next()));
    let waker = Waker::from(Arc::clone(&woken));
    assert!(wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    leadership.appended(1);
    leadership.follower_at(token, 1).unwrap();
    leadership.confirm(token, leadership.read_barrier().unwrap().round()).unwrap();
    assert!(!woken.0.load(Ordering::SeqCst));
    drop(wait);

    lab.crash(follower).await;
    soon(changes.next()).await;
    assert!(is_pending(changes.next()));
    drop(leader);
    assert!(is_pending(unread.next()));
}

#[tokio::test]
async fn a_node_tells_its_session_timeout() {
    let lab = Lab::new().await;
    assert_eq!(lab.controller.handle().session_timeout(), Duration::from_hours(1));
}
