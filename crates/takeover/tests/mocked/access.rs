//! Brokers whose listener has TLS.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use cluster::{Access, BrokerId, Cluster, Plaintext, Tls, Transport};
use takeover::{Blocker, Error, Port, Takeover};
use test_servers::Authority;
use wire::ErrorCode;
use wire::messages::*;

use crate::support::{Heard, ID, PATIENCE, Running, Site, any_port, cached_metadata};

fn tls(authority: &Authority, name: &str) -> Result<Tls> {
    let own = authority.issue(name)?;
    Ok(Tls::new().trusting(authority.certificate()).presenting(own.certificate, own.key))
}

fn takeover(site: &Site, transport: Transport) -> Result<Takeover> {
    let cluster = Cluster::over(Arc::new(site.store.clone())).with_transport(transport);
    Ok(Takeover::new(&cluster, ID, any_port()?))
}

#[tokio::test]
async fn a_port_has_tls_where_the_brokers_do_and_roles_hold_for_what_is_relayed() -> Result<()> {
    let (site, authority) = (Site::new().await?, Authority::new()?);
    let broker = site.broker_over(&tls(&authority, "broker")?.load()?, 1, &[]).await?;
    let takeover = takeover(&site, tls(&authority, "regent")?.load()?)?;
    let access = Access::new().node("broker").admin("alice");
    let running = Running::start(takeover.access(access), &broker).await?;
    let protocols = broker.hears(|heard| {
        let Heard::Metadata(update) = heard else { return None };
        let all = update.live_brokers.iter().flat_map(|it| &it.endpoints);
        Some(all.map(|it| it.security_protocol).collect::<Vec<_>>())
    });
    assert_eq!(protocols.await?, [1, 1]);

    let connect = async |name| {
        anyhow::Ok(tls(&authority, name)?.load()?.connect(&running.address, "", PATIENCE).await?)
    };
    let resource = AlterConfigsResource {
        resource_type: 2,
        resource_name: "stale".into(),
        ..Default::default()
    };
    let change = AlterConfigsRequest { resources: vec![resource], ..Default::default() };
    let ids = AllocateProducerIdsRequest::default();
    for (name, on_change, on_ids) in [
        ("guest", ErrorCode::TOPIC_AUTHORIZATION_FAILED, ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        ("alice", ErrorCode::NONE, ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        ("broker", ErrorCode::NONE, ErrorCode::STALE_BROKER_EPOCH),
    ] {
        let mut connection = connect(name).await?;
        assert_eq!(connection.call(&MetadataRequest::default(), 12).await?, cached_metadata());
        assert_eq!(connection.call(&change, 2).await?.responses[0].error_code, on_change);
        assert_eq!(connection.call(&ids, 0).await?.error_code, on_ids);
    }
    Ok(())
}

#[tokio::test]
async fn what_would_stall_brokers_or_let_strangers_past_them_is_refused() -> Result<()> {
    let (site, authority, one) = (Site::new().await?, Authority::new()?, BrokerId(1));
    let strict = [("listener.name.ssl.ssl.client.auth", "required")];
    site.broker_over(&tls(&authority, "broker")?.load()?, 1, &strict).await?;
    let blockers =
        async |tls: Tls| anyhow::Ok(takeover(&site, tls.load()?)?.check().await?.blockers);

    assert_eq!(blockers(tls(&authority, "broker")?).await?, []);
    let holder = r#"the certificate of "broker""#.to_owned();
    assert_eq!(
        blockers(tls(&authority, "other")?).await?,
        [Blocker::NoNode { broker: one, holder }]
    );
    let lenient = tls(&authority, "broker")?.admitting_anonymous();
    assert_eq!(blockers(lenient).await?, [Blocker::Anonymous(one)]);

    let expired = authority.issue_expired("broker")?;
    let expired = tls(&authority, "")?.presenting(expired.certificate, expired.key);
    assert!(blockers(expired).await.is_err_and(|it| it.to_string().contains("has expired")));
    Ok(())
}

#[tokio::test]
async fn admins_are_refused_where_no_listener_could_tell_them_apart() -> Result<()> {
    let (site, authority) = (Site::new().await?, Authority::new()?);
    site.broker(1, &[]).await?;
    let takeover = takeover(&site, tls(&authority, "regent")?.load()?)?;
    let checked = takeover.access(Access::new().admin("alice")).check().await;
    assert!(matches!(checked, Err(Error::AccessWithoutTls)), "{checked:?}");
    Ok(())
}

/// The port is taken, so nothing ever listens beyond loopback.
#[tokio::test]
async fn plaintext_beyond_loopback_must_be_allowed() -> Result<()> {
    let (site, taken) = (Site::new().await?, TcpListener::bind("127.0.0.1:0")?);
    site.broker(1, &[]).await?;
    let mut port = Port::new(format!("0.0.0.0:{}", taken.local_addr()?.port()).parse()?);
    port.advertise = Some(taken.local_addr()?.to_string().parse()?);
    let takeover = site.takeover(ID, vec![port]);
    assert!(matches!(takeover.check().await, Err(Error::Exposed(_))));
    assert!(matches!(takeover.clone().prepare().await, Err(Error::Exposed(_))));
    let allowed = takeover.plaintext(Plaintext::Anywhere);
    assert_eq!(allowed.check().await?.blockers, []);
    assert!(matches!(allowed.prepare().await, Err(Error::Listen { .. })));
    Ok(())
}
