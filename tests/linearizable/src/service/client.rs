//! A client, which records each of its calls.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use cluster::Cluster;
use replication::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::lists::{Answer, Append, Lists, Query};
use super::{SHARDS, TOPIC};
use crate::history::{Call, Item, MAX_STALENESS, Operation, Outcome, Time};

const KEYS_OF_A_SHARD: usize = 2;

/// All clients then turn to new keys. The checker's memory grows with the square of a key's calls.
const KEY_LIFE_SECONDS: u64 = 15;

/// Between two calls of one task. It keeps an unoptimised build from saturating two cores.
const LONGEST_PAUSE_MS: u64 = 40;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[arg(long)]
    number: usize,
    #[arg(long)]
    store: String,
    /// What its keys begin with.
    #[arg(long)]
    prefix: String,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    timeout_ms: u64,
    #[arg(long)]
    history: PathBuf,
}

struct Recorder {
    args: Args,
    client: Client<Lists>,
    history: File,
    next_item: AtomicU64,
    is_over: AtomicBool,
}

/// Each shard has a task for each kind of call, so that a write that is stuck stops no reads.
pub(super) async fn run(args: Args) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    let (recorder, mut tasks) = (Arc::new(Recorder::connect(args).await?), JoinSet::new());
    let calls: [fn(&Recorder) -> Call; 3] =
        [|recorder| Call::Append(recorder.new_item()), |_| Call::Read, |_| Call::FollowerRead];
    for shard in 0..SHARDS {
        for call in calls {
            let (recorder, mut random) = (Arc::clone(&recorder), random.fork());
            tasks.spawn(async move {
                while !recorder.is_over.load(Relaxed) {
                    let key = recorder.key(shard, random.usize(..KEYS_OF_A_SHARD));
                    recorder.record(key, call(&recorder)).await?;
                    sleep(Duration::from_millis(random.u64(..=LONGEST_PAUSE_MS))).await;
                }
                anyhow::Ok(())
            });
        }
    }
    terminate.recv().await;
    recorder.is_over.store(true, Relaxed);
    tasks.join_all().await.into_iter().collect()
}

pub(super) async fn audit(args: Args, keys: &[String]) -> Result<()> {
    let recorder = Recorder::connect(args).await?;
    // From then on even a follower must show every append that was acknowledged.
    sleep(MAX_STALENESS).await;
    for key in keys {
        for call in [Call::FollowerRead, Call::Read, Call::Audit] {
            recorder.record(key.clone(), call).await?;
        }
    }
    Ok(())
}

impl Recorder {
    async fn connect(args: Args) -> Result<Self> {
        let client = Client::connect(&Cluster::connect(&args.store).await?, TOPIC).await?;
        Ok(Self {
            client: client.with_timeout(Duration::from_millis(args.timeout_ms)),
            history: File::options().append(true).open(&args.history)?,
            next_item: AtomicU64::new(u64::try_from(args.number + 1)? * 1_000_000_000),
            is_over: AtomicBool::new(false),
            args,
        })
    }

    fn new_item(&self) -> Item {
        self.next_item.fetch_add(1, Relaxed)
    }

    fn shard_of(&self, key: &str) -> usize {
        self.client.shard_for(key.as_bytes()).0.try_into().expect("shards count from 0")
    }

    /// One of the keys that all clients use on `shard` at present.
    fn key(&self, shard: usize, index: usize) -> String {
        let generation = Time::now().since(Time(0)).as_secs() / KEY_LIFE_SECONDS;
        let keys = (0..u32::MAX).map(|n| format!("{}-{generation}-{n}", self.args.prefix));
        keys.filter(|key| self.shard_of(key) == shard).nth(index).expect("each shard has keys")
    }

    async fn record(&self, key: String, call: Call) -> Result<()> {
        let began = Time::now();
        let outcome = self.make(&key, call).await;
        let (ended, client, shard) = (Time::now(), self.args.number, self.shard_of(&key));
        let operation = Operation { client, shard, key, call, began, ended, outcome };
        // One write to a file in append mode is not mixed with another task's.
        Ok((&self.history).write_all((serde_json::to_string(&operation)? + "\n").as_bytes())?)
    }

    async fn make(&self, key: &str, call: Call) -> Outcome {
        let (client, bytes, key) = (&self.client, key.as_bytes(), key.to_owned());
        let answer = match call {
            Call::Append(item) => {
                client.propose(bytes, &Append { key, item }).await.map(Answer::View)
            }
            Call::Read => client.read(bytes, &Query::View(key)).await,
            Call::FollowerRead => client.read_within(bytes, &Query::View(key), MAX_STALENESS).await,
            Call::Audit => client.read(bytes, &Query::Items(key)).await,
        };
        match answer {
            Ok(Answer::View(view)) => Outcome::Saw(view),
            Ok(Answer::Items(items)) => Outcome::Listed(items),
            Err(error) if error.may_have_applied() => Outcome::Unknown(error.to_string()),
            Err(error) => Outcome::Failed(error.to_string()),
        }
    }
}
