//! Broken connections, silent networks and restarts.

use std::time::Duration;

use anyhow::Result;
use coord_api::{CommitError, Notice, Op, Select, SessionState, Store, StoreError, ZPath};
use coord_zookeeper::ZooKeeperStore;
use test_servers::{Proxy, ZooKeeper, eventually, free_port};

use crate::support::{LONG, Site, create, path, shared_address, soon, store_at};

/// Short enough to wait for, and long enough to survive a busy machine.
const SHORT: Duration = Duration::from_secs(4);

fn changed(text: &str) -> Notice {
    Notice::Changed([path(text)].into())
}

#[tokio::test]
async fn watches_mend_after_every_reconnection() -> Result<()> {
    let site = Site::new();
    let (writer, (session, proxy)) = (site.connect().await, site.connect_by_proxy(LONG).await);
    let mut watches = [
        session.watch(Select::Tree(path("/t"))).await?,
        session.watch(Select::children(path("/t"))).await?,
    ];
    writer.commit(&[create("/t")]).await?;
    assert_eq!(soon(watches[0].next()).await, Some(changed("/t")));

    for round in 0..3 {
        proxy.cut();
        writer.commit(&[create(&format!("/t/unseen-{round}"))]).await?;
        proxy.heal();
        for watch in &mut watches {
            assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
        }
        let seen = format!("/t/seen-{round}");
        writer.commit(&[create(&seen)]).await?;
        for watch in &mut watches {
            assert_eq!(soon(watch.next()).await, Some(changed(&seen)));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_session_and_its_watch_outlive_a_restart() -> Result<()> {
    let mut server = ZooKeeper::start()?;
    let session = store_at(server.address(), ZPath::root()).connect(LONG).await?;
    session.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
    let mut watch = session.watch(Select::Node(path("/a"))).await?;

    server.restart()?;
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    session.commit(&[create("/a")]).await?;
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
    assert_eq!(session.read(&[Select::Node(path("/e"))]).await?[0].stat.owner, Some(session.id()));
    Ok(())
}

#[tokio::test]
async fn a_black_hole_ends_the_session_and_every_call() -> Result<()> {
    let (session, proxy) = Site::new().connect_by_proxy(SHORT).await;
    let mut watch = session.watch(Select::Tree(ZPath::root())).await?;

    proxy.black_hole();
    let (ops, root) = ([create("/a")], ZPath::root());
    let (commit, read) =
        soon(async { tokio::join!(session.commit(&ops), session.children(&root)) }).await;
    assert!(matches!(commit, Err(CommitError::Unknown(_))), "{commit:?}");
    assert!(read.is_err());

    // A commit that waits for a connection, and never gets one, is known not to be applied.
    let unsent = soon(session.commit(&ops)).await;
    assert_eq!(unsent, Err(CommitError::NotApplied(StoreError::SessionEnded)));
    assert_eq!(*session.state().borrow(), SessionState::Ended);
    assert_eq!(soon(watch.next()).await, None);
    Ok(())
}

#[tokio::test]
async fn a_session_ended_by_the_local_clock_expires_though_the_network_heals() -> Result<()> {
    let site = Site::new();
    let (observer, (session, proxy)) = (site.connect().await, site.connect_by_proxy(SHORT).await);
    session.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
    let mut watch = observer.watch(Select::Node(path("/e"))).await?;

    // The server goes on hearing the client, so only the client thinks that the session is over.
    proxy.hold_replies();
    soon(session.state().wait_for(|state| *state == SessionState::Ended)).await?;
    proxy.heal();

    assert_eq!(soon(watch.next()).await, Some(changed("/e")));
    assert_eq!(*session.state().borrow(), SessionState::Ended);
    Ok(())
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_unknown_and_not_resent() -> Result<()> {
    let site = Site::new();
    let (observer, (session, proxy)) = (site.connect().await, site.connect_by_proxy(LONG).await);
    let mut applied = observer.watch(Select::children(ZPath::root())).await?;
    let mut reconnected = session.watch(Select::Node(path("/unused"))).await?;

    proxy.hold_replies();
    let ops = [Op::create_sequential(path("/n"), "")];
    let cut_once_applied = async {
        soon(applied.next()).await;
        proxy.cut();
        proxy.heal();
    };
    let (outcome, ()) = tokio::join!(session.commit(&ops), cut_once_applied);

    assert!(matches!(outcome, Err(CommitError::Unknown(StoreError::Unavailable(_)))));
    assert_eq!(soon(reconnected.next()).await, Some(Notice::Missed));
    assert_eq!(session.children(&ZPath::root()).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn closing_returns_though_the_server_is_silent() {
    let (session, proxy) = Site::new().connect_by_proxy(SHORT).await;
    proxy.black_hole();
    soon(session.close()).await;
    assert_eq!(*session.state().borrow(), SessionState::Ended);
}

#[tokio::test]
async fn connecting_names_a_dead_or_silent_server_and_goes_on_to_a_live_one() -> Result<()> {
    let dead = format!("127.0.0.1:{}", free_port()?);
    let silent = Proxy::start(shared_address())?;
    silent.black_hole();
    for address in [&dead, silent.address()] {
        let error = soon(store_at(address, ZPath::root()).connect(SHORT)).await.unwrap_err();
        assert!(matches!(&error, StoreError::Unavailable(why) if why.contains(address)), "{error}");
    }

    let store = ZooKeeperStore::new(vec![dead, shared_address().to_owned()], Site::new().chroot)?;
    // The client shuffles its servers, so one connection might not meet the dead one.
    for _ in 0..8 {
        assert_eq!(store.connect(LONG).await?.timeout(), LONG);
    }
    Ok(())
}

#[tokio::test]
async fn renewals_do_not_wait_long_behind_a_large_read() -> Result<()> {
    let site = Site::new();
    let writer = site.connect().await;
    for batch in 0..4 {
        let znode = |index| Op::create(path(&format!("/t/{batch}-{index}")), vec![0; 2_000]);
        writer.commit(&(0..250).map(znode).collect::<Vec<_>>()).await?;
    }
    let (session, proxy) = site.connect_by_proxy(SHORT).await;
    proxy.throttle_replies(300_000);
    assert_eq!(soon(session.read(&[Select::children(path("/t"))])).await?.len(), 1_000);
    assert_ne!(*session.state().borrow(), SessionState::Ended);
    Ok(())
}

/// Pauses that doubled would take hours over these tries.
#[tokio::test]
async fn a_session_keeps_trying_at_short_intervals_through_an_outage() -> Result<()> {
    let (session, proxy) = Site::new().connect_by_proxy(LONG).await;
    proxy.cut();
    let outage = tokio::task::spawn_blocking(move || {
        eventually("twenty tries", || {
            anyhow::ensure!(proxy.connections() > 20, "there were {}", proxy.connections());
            Ok(())
        })
        .map(|()| proxy)
    });
    let proxy = outage.await??;
    proxy.heal();
    soon(session.commit(&[create("/a")])).await?;
    Ok(())
}

#[tokio::test]
async fn connecting_does_not_wait_until_a_silent_server_has_timed_out() -> Result<()> {
    let silent = Proxy::start(shared_address())?;
    silent.black_hole();
    let servers = vec![silent.address().to_owned(), shared_address().to_owned()];
    let store = ZooKeeperStore::new(servers, Site::new().chroot)?;
    // The servers are shuffled, so one connection might not meet the silent one.
    while silent.connections() == 0 {
        soon(store.connect(Duration::from_hours(1))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_session_moves_from_a_silent_server_to_another() -> Result<()> {
    let [first, second] = [Proxy::start(shared_address())?, Proxy::start(shared_address())?];
    second.cut();
    let servers = vec![first.address().to_owned(), second.address().to_owned()];
    let session = ZooKeeperStore::new(servers, Site::new().chroot)?.connect(2 * SHORT).await?;
    session.commit(&[Op::create_ephemeral(path("/e"), "")]).await?;
    let mut watch = session.watch(Select::Node(path("/a"))).await?;

    second.heal();
    first.black_hole();
    assert_eq!(soon(watch.next()).await, Some(Notice::Missed));
    session.commit(&[create("/a")]).await?;
    assert_eq!(soon(watch.next()).await, Some(changed("/a")));
    assert_eq!(session.read(&[Select::Node(path("/e"))]).await?[0].stat.owner, Some(session.id()));
    Ok(())
}
