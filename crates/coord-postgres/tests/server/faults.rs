//! One server that restarts, is cut off, is full, or is set up for other work.

use std::time::Duration;

use coord_api::{CommitError, Notice, Op, Select, SessionState, Store, StoreError};
use test_servers::{Postgres, Process, Proxy};

use super::{
    LONG, ask, assert_unavailable, await_answer, changed, connect, create, ended, get, next, path,
    reconfigure, soon, store,
};

const WAITING_FOR_STANDBY: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

#[tokio::test(flavor = "multi_thread")]
async fn a_session_and_its_watch_outlast_a_crash() {
    let mut server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    session.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
    let mut watch = session.watch(Select::Node(path("/later"))).await.unwrap();
    let before = get(&*session, "/own").await.unwrap();

    server.restart().unwrap();
    connect(server.address()).await.commit(&[create("/later")]).await.unwrap();
    assert_eq!(next(&mut watch).await, changed("/later"));
    assert_eq!(get(&*session, "/own").await.as_ref(), Some(&before));
    assert!(get(&*session, "/later").await.unwrap().stat.created > before.stat.created);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_gives_each_session_its_whole_timeout_again() {
    for crashes in [true, false] {
        let mut server = Postgres::start().unwrap();
        let dropped = connect(server.address()).await;
        dropped.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
        drop(dropped);
        await_answer(
            &server,
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'regent'",
            "0",
        );
        ask(&server, "UPDATE regent.sessions SET expires_at = now() - interval '1 hour'");
        if !crashes {
            server.shut_down().unwrap();
        }
        server.restart().unwrap();
        assert!(get(&*connect(server.address()).await, "/own").await.is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_answer_is_lost_is_unknown_and_is_not_sent_again() {
    let server = Postgres::start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let session = connect(proxy.address()).await;
    let writer = session.clone();
    proxy.hold_replies();
    let commit =
        tokio::spawn(
            async move { writer.commit(&[Op::create_sequential(path("/q/n"), "")]).await },
        );
    await_answer(&server, "SELECT count(*) FROM regent.znodes", "1");
    proxy.cut();
    assert!(matches!(commit.await.unwrap(), Err(CommitError::Unknown(_))));

    proxy.heal();
    assert_eq!(session.children(&path("/q")).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_is_cut_off_ends_before_others_see_it_go() {
    let server = Postgres::start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let other = connect(server.address()).await;
    let session = store(&[proxy.address()], "/").connect(Duration::from_secs(4)).await.unwrap();
    session.commit(&[Op::create_ephemeral(path("/own"), "")]).await.unwrap();
    let mut watch = other.watch(Select::Node(path("/own"))).await.unwrap();

    proxy.black_hole();
    assert_eq!(next(&mut watch).await, changed("/own"));
    let outcome = session.commit(&[create("/late")]).await;
    assert_eq!(outcome, Err(CommitError::NotApplied(StoreError::SessionEnded)));
}

/// The client's last message, `Sync`, is what ends an ordinary statement's transaction.
#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_hangs_within_its_commit_holds_no_lock() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    const SYNC: &[u8] = b"S\0\0\0\x04";

    let server = Postgres::start().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, target) = (listener.local_addr().unwrap(), server.address().to_owned());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut replies, mut to_server) =
                tokio::net::TcpStream::connect(&target).await.unwrap().into_split();
            let (mut requests, mut to_client) = client.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = requests.read(&mut buffer).await {
                    let sent = &buffer[..length];
                    if sent.windows(5).any(|it| it == b"/hung") {
                        let end = sent.windows(SYNC.len()).rposition(|it| it == SYNC).unwrap();
                        to_server.write_all(&sent[..end]).await.unwrap();
                        return std::future::pending().await;
                    }
                    to_server.write_all(sent).await.unwrap();
                }
            });
        }
    });

    let (hung, other) = (connect(&address.to_string()).await, connect(server.address()).await);
    tokio::spawn(async move { hung.commit(&[create("/hung")]).await });
    await_answer(&server, "SELECT path FROM regent.znodes", "/hung");
    other.commit(&[create("/next")]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_that_a_person_left_open_is_named_and_ends_no_session() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    let brief = store(&[server.address()], "/").connect(Duration::from_secs(12)).await.unwrap();
    let sql = "SELECT FROM regent.trees FOR UPDATE; SELECT pg_sleep(600)";
    let _person = Process::spawn(server.psql_command().unwrap().args(["-c", sql])).unwrap();
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    await_answer(&server, &format!("SELECT count(*) {sleeper}"), "1");
    let mut renewals = brief.state();

    let Err(CommitError::NotApplied(error)) = session.commit(&[create("/a")]).await else {
        panic!("the commit was not turned away")
    };
    assert_unavailable(Err::<(), _>(error), "a transaction that was left open");
    soon(renewals.changed()).await.unwrap();
    assert_ne!(*renewals.borrow(), SessionState::Ended);
    ask(&server, &format!("SELECT pg_terminate_backend(pid) {sleeper}"));
    session.commit(&[create("/a")]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_only_server_can_only_be_read() {
    let server = Postgres::start().unwrap();
    let store = store(&[server.address()], "/");
    let session = store.connect(LONG).await.unwrap();
    session.commit(&[create("/a")]).await.unwrap();

    reconfigure(&server, "default_transaction_read_only", "on");
    let outcome = session.commit(&[create("/b")]).await;
    assert!(matches!(outcome, Err(CommitError::NotApplied(_))), "{outcome:?}");
    assert_unavailable(store.connect(LONG).await, "is read-only");
    assert!(get(&*store.connect_read_only(LONG).await.unwrap(), "/a").await.is_some());

    reconfigure(&server, "default_transaction_read_only", "off");
    session.commit(&[create("/b")]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_rejects_a_commit_and_keeps_the_session() {
    let server = Postgres::start_fillable().unwrap();
    let session = connect(server.address()).await;
    session.commit(&[create("/a")]).await.unwrap();
    let many: Vec<_> = (0..500).map(|n| create(&format!("/many/{n}"))).collect();

    server.fill_disk().unwrap();
    let outcome = session.commit(&many).await;
    let Err(CommitError::NotApplied(StoreError::Rejected(why))) = outcome else {
        panic!("{outcome:?}")
    };
    assert!(why.contains("free some space"), "{why}");
    assert!(get(&*session, "/a").await.is_some());
    let reader = store(&[server.address()], "/").connect_read_only(LONG).await.unwrap();
    assert!(get(&*reader, "/a").await.is_some());

    server.free_disk().unwrap();
    session.commit(&many).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_is_durable_although_the_server_commits_lazily() {
    // Left to itself, this server would keep a commit in its memory for ten seconds.
    let mut server =
        Postgres::start_with(&["synchronous_commit=off", "wal_writer_delay=10s"]).unwrap();
    let session = connect(server.address()).await;
    for number in 0..3 {
        session.commit(&[create(&format!("/{number}"))]).await.unwrap();
    }
    server.restart().unwrap();
    assert_eq!(ask(&server, "SELECT count(*) FROM regent.znodes"), "3");
}

#[tokio::test(flavor = "multi_thread")]
async fn rivals_all_commit_although_the_server_asks_for_serializable() {
    let server = Postgres::start_with(&["default_transaction_isolation=serializable"]).unwrap();
    let write = async |name| {
        let session = connect(server.address()).await;
        for number in 0..50 {
            session.commit(&[create(&format!("/{name}/{number}"))]).await.unwrap();
        }
    };
    tokio::join!(write("a"), write("b"), write("c"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_no_standby_has_confirmed_is_unknown() {
    let server = Postgres::start().unwrap();
    let session = connect(server.address()).await;
    reconfigure(&server, "synchronous_standby_names", "absent");
    await_standby_demanded(&server);
    let commit = tokio::spawn(async move { session.commit(&[create("/a")]).await });
    await_answer(&server, &format!("SELECT count(*) {WAITING_FOR_STANDBY}"), "1");
    ask(&server, &format!("SELECT pg_cancel_backend(pid) {WAITING_FOR_STANDBY}"));
    assert!(matches!(commit.await.unwrap(), Err(CommitError::Unknown(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_that_no_standby_has_confirmed_moves_no_deadline() {
    let server = Postgres::start_with(&["synchronous_commit=local"]).unwrap();
    let session = store(&[server.address()], "/").connect(Duration::from_secs(4)).await.unwrap();
    reconfigure(&server, "synchronous_standby_names", "absent");
    ended(&*session).await;
    assert_ne!(ask(&server, &format!("SELECT count(*) {WAITING_FOR_STANDBY}")), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_mends_itself_from_the_ring_or_says_that_it_missed_changes() {
    let server = Postgres::start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let (watcher, writer) = (connect(proxy.address()).await, connect(server.address()).await);
    let mut watch = watcher.watch(Select::Tree(path("/watched"))).await.unwrap();
    writer.commit(&[create("/watched"), create("/other")]).await.unwrap();
    assert_eq!(next(&mut watch).await, changed("/watched"));

    let set = |text| [Op::Set { path: path(text), data: "".into(), version: None }];
    for (later_changes, expected) in [(1023, changed("/watched")), (1024, Notice::Missed)] {
        proxy.cut();
        writer.commit(&set("/watched")).await.unwrap();
        for _ in 0..later_changes {
            writer.commit(&set("/other")).await.unwrap();
        }
        proxy.heal();
        assert_eq!(next(&mut watch).await, expected);
    }
    assert_eq!(ask(&server, "SELECT count(*) FROM regent.changes"), "1024");
    assert_ne!(*watcher.state().borrow(), SessionState::Ended);
}

/// The checkpointer tells the backends, so they wait for a standby only once it has the setting.
fn await_standby_demanded(server: &Postgres) {
    ask(server, "CHECKPOINT");
}
