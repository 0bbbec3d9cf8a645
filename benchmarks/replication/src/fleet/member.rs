//! The process of one node of a [`Fleet`](super::Fleet).

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cluster::{Cluster, Handover, Jobs, NodeBuilder, Settings};
use replication::{Failure, Offset, Replicated, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};
use test_servers::PATIENCE;
use tokio::net::TcpListener;

use super::{SHORT_DELAY, tenure};
use crate::regent::TOPIC;
use crate::table::{Put, Table};

/// What it prints once it serves.
pub(super) const READY: &str = "the member is ready";
/// What it prints for each replica that it opens.
pub(super) const OPENED: &str = "the member has opened a replica";
/// As often as a node sends its figures to the controller.
const REPORT_EVERY: Duration = SHORT_DELAY.checked_div(10).expect("ten is not zero");

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) store: String,
    pub(super) number: i32,
    pub(super) port: u16,
    /// A connection to it asks for an orderly shutdown.
    pub(super) stop_port: u16,
    pub(super) folder: PathBuf,
    pub(super) has_short_delays: bool,
    pub(super) duty: Duty,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Duty {
    Tables(Loads),
    /// It shares so many jobs, under an id that it is given.
    Jobs(u16),
}

/// What a leader reports of each shard. By default that is nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Loads {
    pub(crate) means: Vec<u64>,
    /// Each figure is drawn anew from within this much of its mean.
    pub(crate) noise_percent: u8,
}

pub(crate) async fn serve(brief: Brief) -> Result<()> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let stop = TcpListener::bind((Ipv4Addr::LOCALHOST, brief.stop_port)).await?;
    let mut settings = Settings::default();
    if brief.has_short_delays {
        for name in ["auto.replica.repair.delay.ms", "auto.replica.balance.delay.ms"] {
            settings.set(name, &SHORT_DELAY.as_millis().to_string())?;
        }
    }
    let cluster = Cluster::connect(&brief.store).await?;
    let describe =
        |node: NodeBuilder| node.listen(format!("127.0.0.1:{}", brief.port)).settings(settings);
    match brief.duty {
        Duty::Tables(loads) => {
            let node = Replicated::open(brief.folder, describe(cluster.node(brief.number)), TOPIC);
            keep_tables(node.await?, &loads, stop).await
        }
        Duty::Jobs(count) => {
            let jobs = Jobs::join(describe(cluster.any_node().await?), TOPIC, count.into());
            do_jobs(jobs.await?, stop).await
        }
    }
}

async fn keep_tables(node: Replicated<Announced>, loads: &Loads, stop: TcpListener) -> Result<()> {
    println!("{READY}");
    let mut random = fastrand::Rng::with_seed(node.handle().id().0.unsigned_abs().into());
    loop {
        for (shard, mean) in (0..).zip(&loads.means) {
            let noise = mean * u64::from(loads.noise_percent) / 100;
            node.report_load(shard, random.u64(mean - noise..=mean + noise));
        }
        tokio::select! {
            _ = stop.accept() => break,
            why = node.handle().stopped() => bail!("the node has stopped by itself: {why:?}"),
            () = tokio::time::sleep(REPORT_EVERY), if !loads.means.is_empty() => {}
        }
    }
    let handover = node.shut_down(PATIENCE).await?;
    ensure!(handover == Handover::Complete, "the handover has ended as {handover:?}");
    Ok(())
}

async fn do_jobs(mut jobs: Jobs, stop: TcpListener) -> Result<()> {
    println!("{READY}");
    loop {
        tokio::select! {
            _ = stop.accept() => break,
            lease = jobs.next() => match lease {
                Some(lease) => drop(tokio::spawn(tenure::hold(lease))),
                None => bail!("the node has stopped by itself"),
            },
        }
    }
    ensure!(jobs.leave(PATIENCE).await, "not every job was handed over");
    Ok(())
}

/// A table that says when it is made, which counts the copies where they arrive.
struct Announced(Table);

impl StateMachine for Announced {
    type Command = Put;
    type Reply = Option<String>;
    type Query = String;
    type Answer = Option<String>;

    fn apply(&mut self, put: Put, next: Offset) -> Result<Self::Reply, Failure> {
        self.0.apply(put, next)
    }

    fn query(&self, key: String) -> Result<Self::Answer, Failure> {
        self.0.query(key)
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.0.snapshot()
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        println!("{OPENED}");
        Table::restore(from).map(Self)
    }
}
