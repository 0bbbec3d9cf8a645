//! Lets the strongest machine lead, among those that may safely do so.
//!
//! `cargo run -p cluster --example custom_selection [STORE_URL]`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::{Ballot, BrokerId, Change, Cluster, NewTopic, Node, Selection, Settings};

#[derive(Debug)]
struct MostCores(BTreeMap<BrokerId, u32>);

impl Selection for MostCores {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        let strongest = ballot.candidates.iter().max_by_key(|&id| self.0.get(id));
        *strongest.unwrap_or(&ballot.candidates[0])
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    run(std::env::args().nth(1).as_deref().unwrap_or("memory://")).await
}

pub(crate) async fn run(url: &str) -> Result<()> {
    let cluster = Cluster::connect(url).await?;
    // Any node may become the controller, so all get the same settings.
    let mut settings = Settings::default();
    settings
        .set_selection(MostCores([(1, 4), (2, 16), (3, 64)].map(|(id, n)| (id.into(), n)).into()));
    // Rebalancing would hand leadership back to each partition's first replica.
    settings.set("auto.leader.rebalance.enable", "false")?;
    let mut nodes = Vec::new();
    for id in 1..=3 {
        let node = cluster.node(id).settings(settings.clone()).join().await?;
        node.handle().ready().await?;
        nodes.push(node.handle().clone());
        tokio::spawn(accept_offers(node));
    }

    let (admin, topic) = (cluster.admin().await?, format!("ranked-{}", std::process::id()));
    admin.create_topic(NewTopic::explicit(&topic, [[1, 2, 3]])).await?;
    let mut routes = cluster.router().await?.topic(&topic).await?;
    let mut former = None;
    for strongest in [&nodes[2], &nodes[1]] {
        let leader = loop {
            match routes.route(0).map(|route| route.leader()).filter(|&id| Some(id) != former) {
                Some(leader) => break leader,
                None => routes.changed().await,
            }
        };
        ensure!(leader == strongest.id(), "node {leader} leads, and is not the strongest");
        println!("node {leader} leads, and now leaves");
        strongest.leave(Duration::from_mins(1)).await;
        former = Some(leader);
    }
    Ok(admin.delete_topic(&topic).await?)
}

async fn accept_offers(mut node: Node) {
    while let Some(change) = node.next().await {
        if let Change::Lead(offer) = change {
            let leadership = offer.ready(0);
            tokio::spawn(async move { leadership.ended().await });
        }
    }
}
