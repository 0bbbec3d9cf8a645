//! What can wait for a moment, and is done for all replicas on one timer.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use metrics::Gauge;
use tokio::time;

use super::syncer::{checkpoint, start_checkpoint};
use super::{Driver, readiness, size};

pub(crate) const TICK: Duration = Duration::from_millis(100);
/// Each replica takes a write to a file, so more of them wait longer, up to [`TICKS_PER_ROUND`].
/// Their flushed batches stay in memory for two such rounds.
const TIDIED_PER_TICK: usize = 32;
const TICKS_PER_ROUND: usize = 10;
const MEASURE_EVERY: Duration = Duration::from_secs(5);

pub(crate) async fn keep_house(driver: Arc<Driver>) -> Infallible {
    tokio::select! {
        never = tick(&driver) => never,
        never = measure(&driver) => never,
    }
}

/// Leaves each replica's folder whole by itself, for a node that stops in order. This blocks.
pub(crate) fn tidy_up(driver: &Arc<Driver>) {
    checkpoint(driver);
    tidy_touched(driver);
}

async fn tick(driver: &Arc<Driver>) -> Infallible {
    let (mut storing, mut checkpointing, mut waited) = (None, None, 0);
    loop {
        time::sleep(TICK).await;
        if let Some(application) = &driver.application {
            application.tick(driver);
            readiness::ask_again(driver);
        }
        let is_busy = |job: &Option<tokio::task::JoinHandle<_>>| {
            job.as_ref().is_some_and(|job| !job.is_finished())
        };
        if !is_busy(&checkpointing) && driver.journals.is_checkpoint_due() {
            checkpointing = Some(start_checkpoint(driver));
        }
        let touched = driver.look(|state| state.touched.len());
        waited = if touched > 0 { waited + 1 } else { 0 };
        let is_due =
            touched > 0 && waited >= touched.div_ceil(TIDIED_PER_TICK).min(TICKS_PER_ROUND);
        if is_due && !is_busy(&storing) {
            waited = 0;
            let owner = Arc::clone(driver);
            storing = Some(driver.disk.spawn(move |_| {
                tidy_touched(&owner);
                Ok(())
            }));
        }
    }
}

/// Stores the high watermarks that have risen, reports sizes, and frees the batches that are no longer recent.
fn tidy_touched(driver: &Arc<Driver>) {
    for key in driver.with(|state| std::mem::take(&mut state.touched)) {
        key.is_touched.store(false, Ordering::Relaxed);
        // The files first: a cut lowers the high watermark while it holds them.
        let mut files = key.log.files();
        files.store_committed(key.committed());
        drop(files);
        size::report_if_changed(&key);
        if key.log.evict() {
            driver.with(|state| state.touch(&key));
        }
    }
}

/// `docs/metrics.md` lists these.
async fn measure(driver: &Driver) -> Infallible {
    let gauge = |name: &'static str, help: &'static str| {
        metrics::describe_gauge!(name, help);
        Zeroed(metrics::gauge!(name, "node" => driver.node.id().to_string()))
    };
    let size = gauge("kafka_log_log_size", "Bytes of this node's logs and snapshots.");
    let lag = gauge(
        "kafka_server_replicafetchermanager_maxlag",
        "The most committed records that a follower on this node lacks.",
    );
    loop {
        let shards: Vec<_> = driver.look(|state| state.by_id.values().cloned().collect());
        #[expect(clippy::cast_precision_loss, reason = "a gauge is a float")]
        {
            size.0.set(shards.iter().map(|shard| shard.log.bytes()).sum::<u64>() as f64);
            lag.0.set(shards.iter().map(|shard| shard.lag()).max().unwrap_or(0) as f64);
        }
        drop(shards);
        time::sleep(MEASURE_EVERY).await;
    }
}

/// A node that has stopped holds nothing.
struct Zeroed(Gauge);

impl Drop for Zeroed {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
