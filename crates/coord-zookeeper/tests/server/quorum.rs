//! What a session may promise while some of three servers are frozen.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coord_api::{BootInstant, Op, Select, Session, SessionState, Store, ZPath};
use test_servers::{Member, ZooKeeper, eventually};

use crate::support::{LONG, path, soon, store_at};

/// Short enough to wait for, and long enough to survive a busy machine.
const SHORT: Duration = Duration::from_secs(6);

fn leader_and_followers() -> Result<(ZooKeeper, Vec<ZooKeeper>)> {
    let mut members = ZooKeeper::start_ensemble()?;
    let leads = |member: &ZooKeeper| member.is_leader().unwrap_or(false);
    let index = eventually("a leader", || members.iter().position(leads).context("none leads"))?;
    Ok((members.remove(index), members))
}

async fn connect(server: &ZooKeeper, timeout: Duration) -> Result<Arc<dyn Session>> {
    Ok(store_at(server.address(), ZPath::root()).connect(timeout).await?)
}

fn deadline(session: &dyn Session) -> Option<BootInstant> {
    match *session.state().borrow() {
        SessionState::Live { until } => Some(until),
        SessionState::Ended => None,
    }
}

/// Returns just after a renewal that was sent after this call.
async fn renewed(session: &dyn Session) -> Result<()> {
    let (goal, mut state) = (BootInstant::now() + session.timeout(), session.state());
    while deadline(session).context("the session has ended")? < goal {
        soon(state.changed()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_renewal_that_only_a_follower_has_seen_extends_no_session() -> Result<()> {
    let (leader, mut followers) = leader_and_followers()?;
    let (observer, holder) = (connect(&leader, LONG).await?, connect(&followers[0], SHORT).await?);
    holder.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
    let mut watch = observer.watch(Select::Node(path("/e"))).await?;

    // After the first, the follower has heard nothing else for a while.
    renewed(&*holder).await?;
    renewed(&*holder).await?;
    followers[0].process().pause()?;
    while !observer.read(&[Select::Node(path("/e"))]).await?.is_empty() {
        soon(watch.next()).await;
    }

    let left = deadline(&*holder).map(BootInstant::time_left).unwrap_or_default();
    assert_eq!(left, Duration::ZERO, "the session has expired, and its holder relies on it");
    Ok(())
}

/// Its followers could have elected another by now, which would expire the session.
#[tokio::test]
async fn a_leader_without_its_quorum_extends_no_session() -> Result<()> {
    let (leader, mut followers) = leader_and_followers()?;
    let session = connect(&leader, SHORT).await?;
    renewed(&*session).await?;

    followers.iter_mut().try_for_each(|follower| follower.process().pause())?;
    let (limit, mut state) = (BootInstant::now() + session.timeout(), session.state());
    while let Some(until) = deadline(&*session) {
        assert!(until <= limit, "the leader alone has extended the session");
        soon(state.changed()).await?;
    }
    Ok(())
}
