//! What our port answers, and what it passes on.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use wire::ErrorCode;
use wire::messages::*;

use crate::support::{ID, Site, cached_metadata};

#[tokio::test]
async fn no_two_blocks_of_producer_ids_overlap() -> Result<()> {
    let site = Site::new().await?;
    let running = site.take_over(&*site.broker(1, &[]).await?).await?;
    let epoch = site.get("/brokers/ids/1").await?.context("it is gone")?.stat.created.0;
    let allocate = async |broker_epoch| {
        running
            .ask(&AllocateProducerIdsRequest { broker_id: 1, broker_epoch, ..Default::default() })
            .await
    };
    let blocks = try_join_all([epoch; 4].map(allocate)).await?;
    let mut blocks: Vec<_> =
        blocks.iter().map(|it| (it.producer_id_start, it.producer_id_len)).collect();
    blocks.sort_unstable();
    assert_eq!(blocks, [0, 1000, 2000, 3000].map(|start| (start, 1000)));

    assert_eq!(allocate(epoch - 1).await?.error_code, ErrorCode::STALE_BROKER_EPOCH);
    site.delete("/latest_producer_id_block").await?;
    assert_eq!(allocate(epoch).await?.error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
    site.put("/controller_epoch", 2).await?;
    assert_eq!(allocate(epoch).await?.error_code, ErrorCode::NOT_CONTROLLER);
    Ok(())
}

#[tokio::test]
async fn questions_about_us_are_answered_and_the_rest_go_to_a_broker() -> Result<()> {
    let site = Site::new().await?;
    let running = site.take_over(&*site.broker(1, &[]).await?).await?;
    assert_eq!(running.ask(&MetadataRequest::default()).await?, cached_metadata());
    assert_eq!(running.ask(&ListTransactionsRequest::default()).await?.transaction_states, []);
    for (id, has_settings) in [(ID, false), (1, true)] {
        let broker = DescribeConfigsResource {
            resource_type: 4,
            resource_name: id.to_string(),
            ..Default::default()
        };
        let request = DescribeConfigsRequest { resources: vec![broker], ..Default::default() };
        let result = running.ask(&request).await?.results.remove(0);
        assert_eq!(
            (result.error_code, !result.configs.is_empty()),
            (ErrorCode::NONE, has_settings)
        );
    }
    assert!(running.ask(&UpdateMetadataRequest::default()).await.is_err());
    assert!(running.ask(&ProduceRequest::default()).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_forecast_goes_by_the_minimum_isr_that_the_brokers_keep() -> Result<()> {
    let site = Site::new().await?;
    let (one, _two) = (site.broker(1, &[]).await?, site.broker(2, &[]).await?);
    site.put("/config/topics/t", json!({"config": {"min.insync.replicas": "2"}})).await?;
    site.put_topic("t", &[&[1, 2]]).await?;
    site.put_state("t", &[1, 2]).await?;
    let running = site.take_over(&one).await?;
    let question = r#"{"what_if":{"brokers":[1]}}"#.into();
    let response = running.ask(&InspectRequest { question, ..Default::default() }).await?;
    let forecast: Value = serde_json::from_slice(&response.answer)?;
    assert_eq!(
        forecast["partitions"][0]["text"],
        "leader 1 -> 2, ISR 2; it needs 2 in sync to commit"
    );
    Ok(())
}

#[tokio::test]
async fn maintenance_is_granted_and_nothing_is_automatic() -> Result<()> {
    let site = Site::new().await?;
    let (one, _two) = (site.broker(1, &[]).await?, site.broker(2, &[]).await?);
    site.put_topic("t", &[&[1, 2]]).await?;
    site.put_state("t", &[1, 2]).await?;
    let running = site.take_over(&one).await?;
    let manage = async |request: Value| {
        let request = ManageRequest { request: request.to_string().into(), ..Default::default() };
        anyhow::Ok(running.ask(&request).await?.error_code)
    };
    let begin = |id| json!({"begin_maintenance": kafka_api::Maintenance::of(id)});
    assert_eq!(manage(begin(1)).await?, ErrorCode::NONE);
    assert_eq!(manage(begin(2)).await?, ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!(manage(json!({"switch": ["repair", true]})).await?, ErrorCode::INVALID_REQUEST);

    let question = InspectRequest { question: r#""autopilot""#.into(), ..Default::default() };
    let status: Value = serde_json::from_slice(&running.ask(&question).await?.answer)?;
    assert_eq!([&status["repair"]["enabled"], &status["balance"]["enabled"]], [false, false]);
    assert_eq!([&status["maintenance"][0]["broker"], &status["maintenance"][0]["leaders"]], [1, 0]);
    let offered = running.ask(&ApiVersionsRequest::default()).await?.api_keys;
    assert!(offered.iter().any(|it| it.api_key == wire::ApiKey::Manage.code()));
    Ok(())
}

#[tokio::test]
async fn a_broker_judges_new_settings_though_it_does_not_know_every_topic() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.put_topic("unstarted", &[&[2]]).await?;
    let running = site.take_over(&one).await?;
    for (bytes, verdict) in [("1", ErrorCode::INVALID_CONFIG), ("1048576", ErrorCode::NONE)] {
        let (name, value) = ("segment.bytes".into(), Some(bytes.into()));
        let topics = vec![CreatableTopic {
            name: "t".into(),
            num_partitions: 1,
            replication_factor: 1,
            configs: vec![CreatableTopicConfig { name, value, ..Default::default() }],
            ..Default::default()
        }];
        let response = running.ask(&CreateTopicsRequest { topics, ..Default::default() }).await?;
        assert_eq!(response.topics[0].error_code, verdict);
    }
    Ok(())
}

#[tokio::test]
async fn a_request_that_we_cannot_read_crosses_unchanged_both_ways() -> Result<()> {
    const REQUEST: &[u8] = b"\0\0\0\x09\x7f\x01\0\x03\0\0\0\x2a!";
    const RESPONSE: &[u8] = b"\0\0\0\x05\0\0\0\x2a?";
    let site = Site::new().await?;
    let running = site.take_over(&*site.broker(1, &[]).await?).await?;
    // Broker 2 will be the only one. It answers that request, and hangs up on all others.
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    let endpoints = [format!("PLAINTEXT://{}", socket.local_addr()?)];
    site.delete("/brokers/ids/1").await?;
    site.register(2, &serde_json::json!({"endpoints": endpoints})).await?;
    drop(socket.accept().await?);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = socket.accept().await {
            let mut start = [0; REQUEST.len()];
            if stream.read_exact(&mut start).await.is_ok() && start == REQUEST {
                stream.write_all(RESPONSE).await.expect("the relay waits");
            }
        }
    });

    let mut client = TcpStream::connect(&running.address).await?;
    let mut response = [0; RESPONSE.len()];
    client.write_all(REQUEST).await?;
    client.read_exact(&mut response).await?;
    assert_eq!(response, RESPONSE);
    Ok(())
}
