//! Times `permit()`, beside the clock read that it cannot do without.

use std::hint::black_box;

use anyhow::{Result, bail};
use cluster::{Change, Cluster, NewTopic};
use coord_api::BootInstant;
use criterion::Criterion;

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = Cluster::connect("memory://").await?;
    let mut node = cluster.node(1).join().await?;
    cluster.admin().await?.create_topic(NewTopic::new("orders")).await?;
    let Some(Change::Lead(offer)) = node.next().await else { bail!("the only node does not lead") };
    let leadership = offer.ready(0);

    let mut criterion = Criterion::default().configure_from_args();
    criterion.bench_function("clock", |bencher| bencher.iter(BootInstant::now));
    criterion.bench_function("permit", |bencher| bencher.iter(|| black_box(&leadership).permit()));
    criterion.final_summary();
    // A refusal may cost less, and must not be what was timed.
    drop(leadership.permit()?);
    Ok(())
}
