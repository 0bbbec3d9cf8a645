//! A replicated key-value store. It starts three nodes, writes, kills a leader and reads it all back.
//!
//! The part to copy is `service`, `shard` and `log`. This file is only a harness.
//!
//! `cargo run -p cluster --example key_value [STORE_URL]`. `docs/embedding.md` walks through it.

mod client;
mod log;
mod protocol;
mod service;
mod shard;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use cluster::{Cluster, NewTopic, Records, Settings};
use tokio::net::TcpListener;

use self::client::Client;

#[tokio::main]
async fn main() -> Result<()> {
    run(std::env::args().nth(1).as_deref().unwrap_or("memory://")).await
}

pub(crate) async fn run(url: &str) -> Result<()> {
    let cluster = Cluster::connect(url).await?;
    let mut settings = Settings::default();
    settings.set("unclean.leader.election.enable", "false")?;
    settings.set("session.timeout.ms", "3000")?;

    let mut services = Vec::new();
    for id in 1..=3 {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let node = cluster
            .node(id)
            .settings(settings.clone())
            .advertise(protocol::ADDRESS, listener.local_addr()?.to_string())
            // The logs are in memory, so every start is one with an empty disk.
            .records(Records::MayBeLost)
            .join()
            .await?;
        node.handle().ready().await?;
        services.push((node.handle().id(), tokio::spawn(service::run(node, listener))));
    }

    let (admin, topic) = (cluster.admin().await?, format!("kv-{}", std::process::id()));
    admin.create_topic(NewTopic::spread(&topic, 3, 3).config("min.insync.replicas", 2)).await?;
    let mut client = Client::new(cluster.router().await?.topic(&topic).await?);
    let pairs: Vec<_> = (0..30).map(|n| (format!("key-{n}"), format!("value-{n}"))).collect();
    for (key, value) in &pairs {
        client.put(key, value).await?;
    }

    let leader = client.route("key-0").await.leader();
    println!("wrote {} keys; killing node {leader}, which leads key-0", pairs.len());
    services.iter().filter(|(id, _)| *id == leader).for_each(|(_, service)| service.abort());
    for (key, value) in &pairs {
        ensure!(client.get(key).await?.as_ref() == Some(value), "{key} was lost");
    }
    let successor = client.route("key-0").await.leader();
    ensure!(successor != leader, "node {leader} still leads");
    println!("read them all back; node {successor} leads key-0 now");
    Ok(admin.delete_topic(&topic).await?)
}
