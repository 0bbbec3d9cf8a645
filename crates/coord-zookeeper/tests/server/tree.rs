//! The tree as other ZooKeeper clients see it, and what only ZooKeeper makes hard.

use anyhow::Result;
use coord_api::{CommitError, Notice, Op, Refusal, Select, Store, StoreError, Version, ZPath};
use coord_zookeeper::ZooKeeperSession;
use futures_util::future::try_join_all;

use crate::support::{LONG, Site, create, path, shared_address, soon, store_at};

fn is_rejected<T>(outcome: &Result<T, CommitError>) -> bool {
    matches!(outcome, Err(CommitError::NotApplied(StoreError::Rejected(_))))
}

#[tokio::test]
async fn a_chroot_holds_real_parents_and_nothing_else() -> Result<()> {
    let site = Site::new();
    let session = site.connect().await;
    session.commit(&[Op::create_ephemeral(path("/a/b/c"), "data")]).await?;

    let outside = store_at(shared_address(), ZPath::root()).connect(LONG).await?;
    let mut znodes = outside.read(&[Select::Tree(site.chroot.clone())]).await?;
    znodes.sort_by(|a, b| a.path.cmp(&b.path));
    let seen: Vec<_> = znodes
        .iter()
        .map(|it| (it.path.below(&site.chroot), it.data.len(), it.stat.owner))
        .collect();
    let leaf = (Some("a/b/c"), 4, Some(session.id()));
    assert_eq!(seen, [(None, 0, None), (Some("a"), 0, None), (Some("a/b"), 0, None), leaf]);
    assert_eq!(znodes[1].stat.created, znodes[3].stat.created, "one transaction made them");
    Ok(())
}

#[tokio::test]
async fn a_refused_transaction_leaves_no_parents() -> Result<()> {
    let session = Site::new().connect().await;
    session.commit(&[create("/taken")]).await?;
    let outcome = session.commit(&[create("/a/b/c"), create("/taken")]).await;
    assert!(matches!(outcome, Err(CommitError::Refused { index: 1, .. })), "{outcome:?}");
    assert_eq!(session.children(&ZPath::root()).await?, ["taken"]);
    Ok(())
}

#[tokio::test]
async fn the_servers_own_znodes_are_hidden_without_a_chroot() -> Result<()> {
    let session = store_at(shared_address(), ZPath::root()).connect(LONG).await?;
    assert!(!session.children(&ZPath::root()).await?.contains(&"zookeeper".to_owned()));
    let own = [Select::Tree(path("/zookeeper")), Select::Node(path("/zookeeper/config"))];
    assert_eq!(session.read(&own).await?, []);
    assert!(is_rejected(&session.commit(&[Op::DeleteTree { path: path("/zookeeper") }]).await));

    let chrooted = Site::new().connect().await;
    chrooted.commit(&[create("/zookeeper")]).await?;
    assert_eq!(chrooted.children(&ZPath::root()).await?, ["zookeeper"]);
    Ok(())
}

#[tokio::test]
async fn a_tree_too_large_for_one_request_is_deleted_under_its_checks() -> Result<()> {
    let session = Site::new().connect().await;
    let padding = "x".repeat(1_000);
    let ops: Vec<_> = (0..3_000).map(|n| create(&format!("/t/{}/{padding}{n}", n % 7))).collect();
    for batch in ops.chunks(250) {
        session.commit(batch).await?;
    }
    let (tree, fence) = ([Select::Tree(path("/t"))], ops[0].path());
    let delete_at =
        |version| [Op::DeleteTree { path: path("/t") }, Op::check(fence.clone(), version)];

    let refused =
        CommitError::Refused { index: 1, path: fence.clone(), refusal: Refusal::OtherVersion };
    assert_eq!(session.commit(&delete_at(Version(1))).await, Err(refused));
    assert_eq!(session.read(&tree).await?.len(), 1 + 7 + 3_000);

    session.commit(&delete_at(Version(0))).await?;
    assert_eq!(session.read(&tree).await?, []);
    Ok(())
}

#[tokio::test]
async fn deleting_the_root_empties_the_chroot_and_keeps_it() -> Result<()> {
    let session = Site::new().connect().await;
    session.commit(&[create("/a/b")]).await?;
    session.commit(&[Op::DeleteTree { path: ZPath::root() }]).await?;
    session.commit(&[create("/c")]).await?;
    assert_eq!(session.children(&ZPath::root()).await?, ["c"]);
    Ok(())
}

#[tokio::test]
async fn a_full_transaction_may_need_more_parents_than_fit_beside_it() -> Result<()> {
    let session = Site::new().connect().await;
    let limits = session.limits();
    let filled = |n| {
        let at = path(&format!("/{n}/a/b/c/leaf"));
        let room = limits.bytes / limits.ops - Op::create(at.clone(), "").size();
        Op::create(at, vec![b'x'; room])
    };
    session.commit(&(0..limits.ops).map(filled).collect::<Vec<_>>()).await?;
    let leaves = session.read(&[Select::matching(ZPath::root(), ["*/a/b/c/leaf"])]).await?;
    assert_eq!(leaves.len(), limits.ops);
    Ok(())
}

#[tokio::test]
async fn rival_sessions_share_the_making_of_parents() -> Result<()> {
    let site = Site::new();
    let sessions = [site.connect().await, site.connect().await, site.connect().await];
    let commits = sessions.iter().cycle().zip(0..90).map(|(session, n)| async move {
        let state = |topic| create(&format!("/t/{topic}/p/{n}/state"));
        session.commit(&[state(n % 10), state((n + 1) % 10)]).await
    });
    try_join_all(commits).await?;
    assert_eq!(
        sessions[0].read(&[Select::matching(path("/t"), ["*/p/*/state"])]).await?.len(),
        180
    );
    Ok(())
}

#[tokio::test]
async fn a_parent_may_be_created_after_its_child_but_may_not_be_ephemeral() -> Result<()> {
    let session = Site::new().connect().await;
    session.commit(&[create("/a/b"), create("/a"), Op::create_ephemeral(path("/e"), "")]).await?;
    assert_eq!(session.read(&[Select::Node(path("/a"))]).await?[0].data, "created");
    assert!(is_rejected(&session.commit(&[create("/e/child")]).await));
    Ok(())
}

#[tokio::test]
async fn a_refusal_follows_the_callers_order_and_minus_one_is_no_wildcard() -> Result<()> {
    let session = Site::new().connect().await;
    session.commit(&[create("/a")]).await?;
    for (first, refusal) in [(create("/b"), Refusal::OtherVersion), (create("/a"), Refusal::Exists)]
    {
        let index = usize::from(refusal == Refusal::OtherVersion);
        let outcome = session.commit(&[first, Op::check(path("/a"), Version(-1))]).await;
        assert_eq!(outcome, Err(CommitError::Refused { index, path: path("/a"), refusal }));
    }
    Ok(())
}

#[tokio::test]
async fn a_node_watch_does_not_displace_a_tree_watch_on_its_path() -> Result<()> {
    let session = Site::new().connect().await;
    session.commit(&[create("/t")]).await?;
    let mut of_tree = session.watch(Select::Tree(path("/t"))).await?;
    let _of_node = session.watch(Select::Node(path("/t"))).await?;
    session.commit(&[create("/t/a")]).await?;
    assert_eq!(soon(of_tree.next()).await, Some(Notice::Changed([path("/t/a")].into())));
    Ok(())
}

#[tokio::test]
async fn many_znodes_of_a_megabyte_are_read_whole() -> Result<()> {
    let session = Site::new().connect().await;
    for n in 0..20 {
        session.commit(&[Op::create(path(&format!("/big/{n}")), vec![n; 1_000_000])]).await?;
    }
    let znodes = session.read(&[Select::children(path("/big"))]).await?;
    assert_eq!(znodes.iter().map(|znode| znode.data.len()).sum::<usize>(), 20_000_000);
    Ok(())
}

#[tokio::test]
async fn anothers_ephemeral_is_replaced_in_one_transaction_or_not_at_all() -> Result<()> {
    let site = Site::new();
    let (holder, usurper, seat) = (site.connect().await, site.connect().await, path("/seat"));
    holder.commit(&[Op::create_ephemeral(seat.clone(), "old"), create("/epoch")]).await?;
    for (version, owner) in [(7, holder.id()), (0, usurper.id())] {
        let raise = Op::put(path("/epoch"), "next", Some(Version(version)));
        let ops = [raise, Op::create_ephemeral(seat.clone(), "new")];
        let outcome = ZooKeeperSession::of(&*usurper).unwrap().commit_replacing(&seat, &ops).await;
        assert_eq!(outcome.is_ok(), owner == usurper.id(), "{outcome:?}");
        assert_eq!(usurper.read(&[Select::Node(seat.clone())]).await?[0].stat.owner, Some(owner));
    }
    Ok(())
}
