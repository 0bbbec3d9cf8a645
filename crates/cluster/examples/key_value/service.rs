//! One node: it does as each change says, and answers requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use cluster::{Change, Node};
use dashmap::DashMap;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::protocol::{Reply, Request, ShardId, listen};
use super::shard::Shard;

type Shards = DashMap<ShardId, Arc<Shard>>;

/// Runs until the node stops. Dropping the future is a crash.
pub(super) async fn run(node: Node, listener: TcpListener) -> Result<()> {
    let shards = Shards::default();
    tokio::select! {
        () = obey(node, &shards) => Ok(()),
        failure = listen(listener, |id, request| answer(&shards, id, request)) => failure,
    }
}

async fn obey(mut node: Node, shards: &Shards) {
    let mut fetchers: BTreeMap<ShardId, JoinSet<()>> = BTreeMap::new();
    while let Some(change) = node.next().await {
        let id = (change.topic_id(), change.partition().partition);
        let shard = Arc::clone(&shards.entry(id).or_default());
        // The old role ends first, so that nothing else touches the log from here on.
        fetchers.remove(&id).unwrap_or_default().shutdown().await;
        let (tip, committed) = shard.step_down();
        match change {
            Change::Lead(offer) => shard.lead(offer.ready(tip.offset())),
            Change::Follow(leader) => {
                fetchers.entry(id).or_default().spawn(shard.follow(id, leader));
            }
            Change::Pause(_) => {}
            Change::ReportLog(question) => {
                question.answer_with_committed(tip.epoch, tip.offset(), committed);
            }
            Change::Remove(removal) => {
                // With a disk, keep the log aside if `removal.may_be_last_copy(…)`.
                shards.remove(&id);
                removal.done();
            }
        }
    }
}

async fn answer(shards: &Shards, id: ShardId, request: Request) -> Result<Reply> {
    let shard = Arc::clone(&*shards.get(&id).context("no such shard")?);
    match request {
        Request::Put { key, value } => shard.put(key, value).await,
        Request::Get { key } => shard.get(&key).await,
        Request::Fetch { token, tip, round } => shard.serve_fetch(token, tip, round).await,
    }
}
