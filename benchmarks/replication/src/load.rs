//! Client tasks that each keep one call in flight, and check every answer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use test_servers::PATIENCE;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::report::real;
use crate::table::Put;

/// Shared out among a load's tasks. They are enough to reach each of 256 shards.
const KEYS: usize = 4096;
const WARM_UP: Duration = Duration::from_millis(500);

/// A client of a replicated table. Its clones share their connections.
pub(crate) trait Service: Clone + Send + Sync + 'static {
    /// Returns the value that it replaces.
    fn put(&self, put: Put) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Is linearizable.
    fn get(&self, key: String) -> impl Future<Output = Result<Option<String>>> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Write,
    Read,
}

/// Runs until it is stopped.
#[derive(Debug)]
pub(crate) struct Load {
    tasks: JoinSet<Result<Vec<(Instant, Instant)>>>,
    is_over: Arc<AtomicBool>,
}

/// When each call began and ended.
#[derive(Debug)]
pub(crate) struct Timings(Vec<(Instant, Instant)>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub(crate) a_second: f64,
    pub(crate) median: Duration,
    pub(crate) p99: Duration,
    pub(crate) longest: Duration,
}

/// Returns once every shard has committed, so that no measurement includes the start of one.
pub(crate) async fn reach_every_shard(service: &impl Service) -> Result<()> {
    let put = |n| service.put(Put { key: format!("first-{n}"), value: String::new() }).map_ok(drop);
    stream::iter(0..KEYS).map(Ok).try_for_each_concurrent(256, put).await
}

/// Runs a load for `window`, after a warm-up.
pub(crate) async fn measure(
    service: &impl Service,
    call: Call,
    clients: usize,
    window: Duration,
) -> Result<Figures> {
    let load = Load::start(service, call, clients, |_| true).await;
    let from = Instant::now();
    sleep(window).await;
    let to = Instant::now();
    load.stop().await?.between(from, to)
}

impl Load {
    /// Returns after the warm-up. It uses only keys that are `wanted`, and that no other load has.
    pub(crate) async fn start(
        service: &impl Service,
        call: Call,
        clients: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> Self {
        static LOADS: AtomicUsize = AtomicUsize::new(0);
        let load = LOADS.fetch_add(1, Relaxed);
        let mut keys = (0..).map(|n| format!("key-{load:03}-{n:08}")).filter(|key| wanted(key));
        let (mut tasks, is_over) = (JoinSet::new(), Arc::new(AtomicBool::new(false)));
        for _ in 0..clients {
            // A reader has to write its keys first, within the warm-up.
            let count = if call == Call::Read { 1 } else { KEYS / clients };
            let own = keys.by_ref().take(count).collect();
            tasks.spawn(run_client(service.clone(), call, own, Arc::clone(&is_over)));
        }
        sleep(WARM_UP).await;
        Self { tasks, is_over }
    }

    /// Fails unless every call succeeded, and every key holds what was last written to it.
    pub(crate) async fn stop(self) -> Result<Timings> {
        self.is_over.store(true, Relaxed);
        let tasks = timeout(PATIENCE, self.tasks.join_all()).await.context("a call never ended")?;
        Ok(Timings(tasks.into_iter().collect::<Result<Vec<_>>>()?.concat()))
    }
}

/// No other task writes these keys, so it knows what each call must return.
async fn run_client(
    service: impl Service,
    call: Call,
    keys: Vec<String>,
    is_over: Arc<AtomicBool>,
) -> Result<Vec<(Instant, Instant)>> {
    let (mut values, mut timings) = (vec![None; keys.len()], Vec::new());
    while !is_over.load(Relaxed) {
        let slot = timings.len() % keys.len();
        let (key, began) = (&keys[slot], Instant::now());
        if call == Call::Read && values[slot].is_some() {
            check(key, service.get(key.clone()).await?.as_deref(), values[slot].as_deref())?;
        } else {
            let value = format!("{:032}", timings.len());
            let former = service.put(Put { key: key.clone(), value: value.clone() }).await?;
            check(key, former.as_deref(), values[slot].replace(value).as_deref())?;
        }
        timings.push((began, Instant::now()));
    }
    for (key, value) in keys.iter().zip(&values).take(timings.len()) {
        check(key, service.get(key.clone()).await?.as_deref(), value.as_deref())?;
    }
    Ok(timings)
}

fn check(key: &str, found: Option<&str>, written: Option<&str>) -> Result<()> {
    ensure!(found == written, "{key} held {found:?}, though {written:?} was written last");
    Ok(())
}

impl Timings {
    /// The rate is of the calls that ended in that time. The latencies also include those that were
    /// still in flight, so that a stall at the end is not missed.
    pub(crate) fn between(&self, from: Instant, to: Instant) -> Result<Figures> {
        let ended = self.0.iter().filter(|(_, ended)| (from..to).contains(ended)).count();
        ensure!(ended > 0, "no call ended in {:?}", to - from);
        let overlapping = self.0.iter().filter(|&&(began, ended)| began < to && ended >= from);
        let mut times: Vec<_> = overlapping.map(|&(began, ended)| ended - began).collect();
        times.sort_unstable();
        Ok(Figures {
            a_second: real(ended) / (to - from).as_secs_f64(),
            median: times[times.len() / 2],
            p99: times[times.len() * 99 / 100],
            longest: times[times.len() - 1],
        })
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { a_second, median, p99, longest } = self;
        write!(f, "{a_second:.0}/s, median {median:.2?}, p99 {p99:.2?}, longest {longest:.2?}")
    }
}
