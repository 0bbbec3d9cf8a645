//! How a session lives and ends.

use std::time::Duration;

use tokio::time::Instant;

use super::support::{
    assert_notified, check, connect, create, delete, ephemeral, get, node, path, paths, populate,
    set, tree,
};
use crate::{CommitError, Session, SessionState, Store, StoreError};

/// Short enough to wait for, and long enough to survive a busy machine.
const SHORT: Duration = Duration::from_secs(4);

pub async fn an_ephemeral_keeps_its_owner_when_written(store: &dyn Store) {
    let (owner, other) = (connect(store).await, connect(store).await);
    assert_ne!(owner.id(), other.id());
    owner.commit(&[ephemeral("/e")]).await.unwrap();
    for writer in [&owner, &other] {
        writer.commit(&[set("/e", None)]).await.unwrap();
        assert_eq!(get(&*other, "/e").await.unwrap().stat.owner, Some(owner.id()));
    }
    owner.close().await;
    assert_eq!(get(&*other, "/e").await, None);
}

pub async fn closing_deletes_only_what_the_session_still_owns(store: &dyn Store) {
    let (closing, other) = (connect(store).await, connect(store).await);
    let ops = [ephemeral("/ids/own"), ephemeral("/ids/taken"), create("/ids/persistent")];
    closing.commit(&ops).await.unwrap();
    other.commit(&[delete("/ids/taken", None)]).await.unwrap();
    other.commit(&[ephemeral("/ids/taken")]).await.unwrap();
    closing.close().await;
    assert_eq!(paths(&*other, &[tree("/")]).await, ["/ids/persistent", "/ids/taken"]);
}

pub async fn a_held_session_renews_itself(store: &dyn Store) {
    let session = &*store.connect(SHORT).await.unwrap();
    session.commit(&[ephemeral("/e")]).await.unwrap();
    // A renewal that promises this much was sent well after an unrenewed session would have ended.
    let goal = deadline(session) + session.timeout() * 3 / 2;
    let mut state = session.state();
    while deadline(session) < goal {
        state.changed().await.unwrap();
        assert!(deadline(session) <= Instant::now() + session.timeout());
    }
    assert_eq!(get(session, "/e").await.unwrap().stat.owner, Some(session.id()));
}

pub async fn a_dropped_session_expires_after_its_timeout(store: &dyn Store) {
    let (dropped, watcher) = (store.connect(SHORT).await.unwrap(), connect(store).await);
    dropped.commit(&[ephemeral("/e")]).await.unwrap();
    let mut watch = watcher.watch(node("/e")).await.unwrap();
    let mut own_watch = dropped.watch(node("/other")).await.unwrap();
    let (promised, mut state) = (deadline(&*dropped), dropped.state());
    drop(dropped);

    assert_notified(&mut watch, &["/e"]).await;
    assert!(Instant::now() >= promised, "the session expired before its `until`");
    assert_eq!(get(&*watcher, "/e").await, None);
    state.wait_for(|state| *state == SessionState::Ended).await.unwrap();
    assert_eq!(own_watch.next().await, None);
}

pub async fn every_call_fails_after_the_end(store: &dyn Store) {
    let session = &*connect(store).await;
    populate(session, &["/a"]).await;
    let mut watch = session.watch(node("/a")).await.unwrap();
    session.close().await;
    assert_eq!(*session.state().borrow(), SessionState::Ended);
    assert_eq!(watch.next().await, None);

    assert_eq!(session.read(&[node("/a")]).await, Err(StoreError::SessionEnded));
    assert_eq!(session.children(&path("/a")).await, Err(StoreError::SessionEnded));
    assert_eq!(session.watch(node("/a")).await.err(), Some(StoreError::SessionEnded));
    for op in [check("/a", 0), create("/b"), ephemeral("/c")] {
        let outcome = session.commit(&[op]).await;
        assert_eq!(outcome, Err(CommitError::NotApplied(StoreError::SessionEnded)));
    }
    session.close().await;
    assert_eq!(paths(&*connect(store).await, &[tree("/")]).await, ["/a"]);
}

/// On tokio's clock, which the suite may run with paused.
fn deadline(session: &dyn Session) -> Instant {
    match *session.state().borrow() {
        SessionState::Live { until } => Instant::now() + until.time_left(),
        SessionState::Ended => panic!("the session ended while it was held"),
    }
}
