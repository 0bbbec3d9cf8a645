//! A stand-in for your own RPC: one JSON request and one JSON reply on each TCP connection.

use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{FollowerToken, PartitionIndex, ReadRound, TopicId};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::log::{Record, Tip};

/// The name under which each node advertises this protocol's address.
pub(super) const ADDRESS: &str = "kv";
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(50);
pub(super) const MAX_RECORD_BYTES: usize = 1024;
pub(super) const MAX_FETCH_RECORDS: usize = 128;
/// Room for a full fetch, even if JSON escapes every byte of it.
const MAX_MESSAGE_BYTES: u64 = 1 << 20;

/// By id, since a topic's name may be used again.
pub(super) type ShardId = (TopicId, PartitionIndex);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Put { key: String, value: String },
    Get { key: String },
    Fetch { token: FollowerToken, tip: Tip, round: Option<ReadRound> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Value(Option<String>),
    Records { records: Vec<Record>, committed: i64, round: ReadRound },
    Diverged { keep: Tip },
    Failed(String),
}

pub(super) async fn call(to: Option<&str>, shard: ShardId, request: &Request) -> Result<Reply> {
    let exchange = async {
        let mut stream = TcpStream::connect(to.context("the leader has no address")?).await?;
        send(&mut stream, &(shard, request)).await?;
        receive(&mut stream).await
    };
    timeout(TIMEOUT, exchange).await?
}

pub(super) async fn listen<Answer: Future<Output = Result<Reply>>>(
    listener: TcpListener,
    answer: impl Fn(ShardId, Request) -> Answer,
) -> Result<()> {
    let exchange = async |mut stream| {
        let (shard, request) = receive(&mut stream).await?;
        let reply = answer(shard, request).await;
        send(&mut stream, &reply.unwrap_or_else(|error| Reply::Failed(error.to_string()))).await
    };
    let mut exchanges = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => exchanges.push(timeout(TIMEOUT, exchange(accepted?.0))),
            Some(_) = exchanges.next() => {}
        }
    }
}

async fn send(stream: &mut TcpStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

async fn receive<T: DeserializeOwned>(stream: &mut TcpStream) -> Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
