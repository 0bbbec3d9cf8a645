//! Times a controller's bulk work against a real etcd.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coord_api::{Op, Select, Session, Store, Version, ZPath};
use coord_etcd::EtcdStore;
use futures_util::{StreamExt, TryStreamExt, stream};
use test_servers::Etcd;

const STATES: usize = 100_000;
const PARTITIONS_PER_TOPIC: usize = 1_000;
const STATE: &[u8] = &[b'x'; 100];
const ROUNDS: i32 = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let etcd = Etcd::start()?;
    let store = EtcdStore::new(vec![etcd.address().to_owned()], ZPath::root())?;
    let session = &*store.connect(Duration::from_secs(30)).await?;

    let (epoch, topics) = (ZPath::new("/controller_epoch")?, ZPath::new("/brokers/topics")?);
    let state = |n| {
        let (topic, partition) = (n / PARTITIONS_PER_TOPIC, n % PARTITIONS_PER_TOPIC);
        topics.join(format_args!("topic-{topic}/partitions/{partition}/state"))
    };
    let states = (0..STATES).map(state).collect::<Result<Vec<_>, _>>()?;
    session.commit(&[Op::create(epoch.clone(), "1")]).await?;
    let fence = Op::check(epoch, Version::CREATED);
    write(session, &fence, &states, None).await?;

    let all = [Select::matching(topics.clone(), ["*", "*/partitions/*/state"])];
    let some: Vec<_> = states.iter().step_by(10).cloned().map(Select::Node).collect();
    for (what, selects, count) in [("by pattern", &all[..], STATES), ("by name", &some, some.len())]
    {
        let read = async |_| {
            ensure!(session.read(selects).await?.len() == count);
            Ok(())
        };
        time(&format!("read {count} states {what}"), read).await?;
    }
    let list = async |_| {
        ensure!(session.children(&topics).await?.len() == STATES / PARTITIONS_PER_TOPIC);
        Ok(())
    };
    time("list the topics", list).await?;

    let _watch = session.watch(Select::children(topics.clone())).await?;
    let rewrite = async |round| write(session, &fence, &states, Some(Version(round))).await;
    time(&format!("rewrite {STATES} states under a watch"), rewrite).await
}

/// Writes in full, fenced transactions, eight in flight.
async fn write(
    session: &dyn Session,
    fence: &Op,
    states: &[ZPath],
    version: Option<Version>,
) -> Result<()> {
    let commit = async |batch: &[ZPath]| {
        let puts = batch.iter().map(|path| Op::put(path.clone(), STATE, version));
        session.commit(&puts.chain([fence.clone()]).collect::<Vec<_>>()).await.map(drop)
    };
    let batches = stream::iter(states.chunks(session.limits().ops - fence.slots()));
    Ok(batches.map(Ok).try_for_each_concurrent(8, commit).await?)
}

async fn time(what: &str, work: impl AsyncFn(i32) -> Result<()>) -> Result<()> {
    let mut times = Vec::new();
    for round in 0..ROUNDS {
        let start = Instant::now();
        work(round).await?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{what}: best {:.2?}, median {:.2?}", times[0], times[times.len() / 2]);
    Ok(())
}
