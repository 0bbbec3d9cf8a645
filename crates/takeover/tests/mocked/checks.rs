//! What is refused.

use anyhow::Result;
use coord_api::{Select, ZPath};
use replica_fsm::BrokerId;
use serde_json::json;
use takeover::{Blocker, Error, Port};

use crate::support::{ID, Site, any_port, ended};

const ONE: BrokerId = BrokerId(1);

/// The blockers that a check finds. Preparing must find the same, and neither may write.
async fn blockers(site: &Site, id: i32, ports: Vec<Port>) -> Result<Vec<Blocker>> {
    let everything = [Select::Tree(ZPath::root())];
    let before = site.session.read(&everything).await?;
    let takeover = site.takeover(id, ports);
    let blockers = takeover.check().await?.blockers;
    match takeover.prepare().await {
        Err(Error::Unsafe(refused)) => assert_eq!(refused, blockers),
        other => assert!(other.is_ok() && blockers.is_empty(), "{other:?}"),
    }
    assert_eq!(site.session.read(&everything).await?, before);
    Ok(blockers)
}

#[tokio::test]
async fn each_setting_that_cannot_be_honoured_is_named() -> Result<()> {
    for (setting, value, cause) in [
        ("inter.broker.protocol.version", "3.9", None),
        ("inter.broker.protocol.version", "3.8-IV0", Some("version 3.8-IV0")),
        ("inter.broker.protocol.version", "3.90", Some("version 3.90")),
        ("inter.broker.protocol.version", "", Some("version none")),
        ("authorizer.class.name", "", None),
        ("authorizer.class.name", "a.B", Some("authorizer")),
        ("create.topic.policy.class.name", "a.B", Some("policy")),
        ("zookeeper.set.acl", "true", Some("znode ACLs")),
        ("zookeeper.metadata.migration.enable", "true", Some("KRaft migration")),
        ("reserved.broker.max.id", "899", Some("up to 899")),
        ("num.partitions", "0", Some("num.partitions cannot be")),
        ("delete.topic.enable", "", Some("none tells its delete.topic.enable")),
    ] {
        let site = Site::new().await?;
        site.broker(1, &[(setting, value)]).await?;
        let found: Vec<_> =
            blockers(&site, ID, any_port()?).await?.iter().map(Blocker::to_string).collect();
        let is_named = found.iter().zip(cause).all(|(found, cause)| found.contains(cause));
        assert!(is_named && found.len() == cause.iter().len(), "{setting}={value}: {found:?}");
    }
    Ok(())
}

#[tokio::test]
async fn the_store_alone_can_rule_a_takeover_out() -> Result<()> {
    let site = Site::new().await?;
    assert_eq!(blockers(&site, ID, any_port()?).await?, [Blocker::NoBrokers]);
    site.broker(1, &[]).await?;
    assert_eq!(blockers(&site, 1, any_port()?).await?, [Blocker::IdInUse(ONE)]);
    site.put_topic("t", &[&[1, 2]]).await?;
    assert_eq!(blockers(&site, 2, any_port()?).await?, [Blocker::IdInUse(BrokerId(2))]);
    site.put("/controller", json!({"brokerid": 3000, "kraftControllerEpoch": 1})).await?;
    assert_eq!(blockers(&site, ID, any_port()?).await?, [Blocker::Migration("/controller".into())]);
    Ok(())
}

#[tokio::test]
async fn each_listener_needs_a_plaintext_port_that_can_be_reached() -> Result<()> {
    let site = Site::new().await?;
    site.broker(1, &[]).await?;
    let mut port = Port::new("0.0.0.0:1".parse()?);
    port.name = Some("OTHER".into());
    let expected = [
        Blocker::ListenerUnserved("PLAINTEXT".into()),
        Blocker::StrayPort(port.listen.clone()),
        Blocker::Unreachable(port.listen.clone()),
    ];
    assert_eq!(blockers(&site, ID, vec![port]).await?, expected);

    let protocols = json!({"PLAINTEXT": "SSL"});
    let endpoints = ["PLAINTEXT://127.0.0.1:0"];
    site.register(2, &json!({"endpoints": endpoints, "listener_security_protocol_map": protocols}))
        .await?;
    let found = blockers(&site, ID, any_port()?).await?;
    assert!(
        matches!(found[..], [Blocker::ListenerProtocol { .. }, Blocker::Unresponsive { .. }]),
        "{found:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_migration_that_begins_after_the_check_is_left_alone() -> Result<()> {
    let site = Site::new().await?;
    site.broker(1, &[]).await?;
    let prepared = site.takeover(ID, any_port()?).prepare().await?;
    site.put("/controller", json!({"brokerid": 3000, "kraftControllerEpoch": 1})).await?;
    assert!(matches!(prepared.lead_until(std::future::pending()).await, Err(Error::Unsafe(_))));
    site.sees("/controller", "/brokerid", json!(3000)).await
}

#[tokio::test]
async fn a_newer_tree_is_left_alone_also_if_it_becomes_so_after_the_check() -> Result<()> {
    let site = Site::new().await?;
    site.broker(1, &[]).await?;
    let prepared = site.takeover(ID, any_port()?).prepare().await?;
    site.put("/regent/format", 3).await?;
    let newer = Blocker::UnknownFormat(znodes::UnknownFormat::Newer(3));
    assert_eq!(blockers(&site, ID, any_port()?).await?, [newer]);
    assert!(matches!(prepared.lead_until(std::future::pending()).await, Err(Error::Unsafe(_))));
    assert_eq!(site.get("/controller").await?, None);
    Ok(())
}

#[tokio::test]
async fn an_unfinished_restore_is_left_alone_also_if_it_begins_after_the_check() -> Result<()> {
    let site = Site::new().await?;
    site.broker(1, &[]).await?;
    let prepared = site.takeover(ID, any_port()?).prepare().await?;
    site.put("/regent/restoring", "a backup").await?;
    assert_eq!(blockers(&site, ID, any_port()?).await?, [Blocker::RestoreUnfinished]);
    assert!(matches!(prepared.lead_until(std::future::pending()).await, Err(Error::Unsafe(_))));
    assert_eq!(site.get("/controller").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_broker_that_joins_with_an_authorizer_ends_the_takeover() -> Result<()> {
    let site = Site::new().await?;
    let running = site.take_over(&*site.broker(2, &[]).await?).await?;
    site.broker(1, &[("authorizer.class.name", "a.B")]).await?;
    let ending = ended(running.ending).await?;
    assert!(matches!(&ending, Err(Error::BecameUnsafe(why)) if *why == [Blocker::Authorizer(ONE)]));
    assert_eq!(site.get("/controller").await?, None);
    Ok(())
}
