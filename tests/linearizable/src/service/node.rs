//! A node. It takes the flags of `regent node`, so that the tests' harness can start it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use cluster::{Cluster, Settings};
use replication::{Options, Replicated};

use super::TOPIC;
use super::lists::{Lists, NODE};

/// A shard's log reaches this about twice a second, so that faults meet snapshots under way.
const SNAPSHOT_AFTER_BYTES: u64 = 4096;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[arg(long)]
    id: i32,
    #[arg(long)]
    listen: String,
    #[arg(long)]
    advertise: String,
    #[arg(long)]
    store: String,
    #[arg(long)]
    log_dir: PathBuf,
    #[arg(long)]
    set: Vec<String>,
}

pub(super) async fn run(Args { id, listen, advertise, store, log_dir, set }: Args) -> Result<()> {
    NODE.get_or_init(|| id);
    let mut settings = Settings::default();
    for setting in set {
        let (name, value) = setting.split_once('=').context("a setting is NAME=VALUE")?;
        settings.set(name, value)?;
    }
    let builder = Cluster::connect(&store).await?.node(id).settings(settings);
    let builder = builder.listen(listen).advertise_listener(advertise);
    let options = Options::default().snapshot_after(SNAPSHOT_AFTER_BYTES);
    let mut node = Replicated::<Lists>::open_with(log_dir, builder, TOPIC, options).await?;
    Ok(node.stopped().await?)
}
