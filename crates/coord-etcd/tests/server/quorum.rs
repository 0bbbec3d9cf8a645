//! What a session may promise while one of three members fails.

use std::time::Duration;

use anyhow::{Context, Result};
use coord_api::{BootInstant, Notice, Op, Select, Session, SessionState, Store};
use test_servers::{Etcd, Member, PATIENCE, Proxy, eventually};

use crate::{LONG, changed, connect, create, get, path, soon, started, store};

/// Short enough to wait for, and long enough to survive a busy machine.
const SHORT: Duration = Duration::from_secs(4);

fn take_leader(members: &mut Vec<Etcd>) -> Result<Etcd> {
    let leads = |member: &Etcd| member.is_leader().unwrap_or(false);
    let index = eventually("a leader", || members.iter().position(leads).context("none leads"))?;
    Ok(members.remove(index))
}

fn deadline(session: &dyn Session) -> Option<BootInstant> {
    match *session.state().borrow() {
        SessionState::Live { until } => Some(until),
        SessionState::Ended => None,
    }
}

#[tokio::test]
async fn a_deposed_leader_that_still_renews_extends_no_session() -> Result<()> {
    let mut followers = Etcd::start_stallable_ensemble(PATIENCE)?;
    let leader = take_leader(&mut followers)?;
    let observer = connect(followers[0].address(), LONG).await;
    let (writer, holder) =
        (connect(leader.address(), LONG).await, connect(leader.address(), SHORT).await);
    holder.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
    assert!(get(&*observer, "/e").await.is_some());
    let mut watch = observer.watch(Select::Node(path("/e"))).await?;

    leader.stall_disk()?;
    tokio::spawn(async move { writer.commit(&[create("/stalls")]).await });
    while soon(watch.next()).await.context("the observer's session ended")? != changed("/e") {}

    let left = deadline(&*holder).map(BootInstant::time_left).unwrap_or_default();
    assert_eq!(left, Duration::ZERO, "the session has expired, and its holder relies on it");
    Ok(())
}

#[tokio::test]
async fn a_session_outlives_an_election() -> Result<()> {
    let mut followers = Etcd::start_ensemble(&[])?;
    let mut leader = take_leader(&mut followers)?;
    let session = connect(followers[0].address(), 3 * SHORT).await;

    leader.process().kill()?;
    let (goal, mut state) = (BootInstant::now() + session.timeout(), session.state());
    while deadline(&*session).context("the session has ended")? < goal {
        soon(state.changed()).await?;
    }
    Ok(())
}

/// The sessions are so long that no renewal falls into the test.
#[tokio::test]
async fn sessions_leave_and_avoid_a_follower_that_applies_nothing() -> Result<()> {
    let mut followers = Etcd::start_stallable_ensemble(2 * PATIENCE)?;
    let leader = take_leader(&mut followers)?;
    let (writer, healthy) =
        (connect(leader.address(), LONG).await, Proxy::start(leader.address())?);
    let store = store(&[followers[0].address(), healthy.address()], "/");
    healthy.cut();
    let session = store.connect(Duration::from_hours(1)).await?;
    let mut watch = session.watch(Select::Node(path("/a"))).await?;

    followers[0].stall_disk()?;
    writer.commit(&[create("/stalls")]).await?;
    healthy.heal();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    writer.commit(&[create("/a")]).await?;
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));

    let grants = || started(&followers[0], "Lease", "LeaseGrant");
    let before = grants();
    store.connect(LONG).await?;
    assert_eq!(grants(), before, "a new session has tried the stalled member");
    Ok(())
}
