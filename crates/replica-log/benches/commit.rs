//! How fast three local nodes commit 1 KB records at `acks=all`, beside three plain files.
//!
//! Each round runs the nodes, notes how many bytes they wrote for each sync, and then has three
//! threads append as much to three files on the same disk, with as many bytes for each sync.
#![allow(clippy::unwrap_used, reason = "a failed step fails the benchmark")]
#![allow(clippy::cast_precision_loss, reason = "rates are approximate")]

#[path = "../tests/rig/mod.rs"]
mod rig;

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::task::JoinSet;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, filter};

use self::rig::Rig;

const RECORD_BYTES: usize = 1024;
const ROUNDS: usize = 5;
/// Records in a batch, batches in flight, and batches in all.
const LOADS: [(usize, usize, usize); 4] =
    [(16, 1, 1024), (16, 8, 4096), (16, 32, 8192), (128, 8, 1024)];

static SYNCS: AtomicUsize = AtomicUsize::new(0);

/// Counts the event that the log gives for each sync.
struct SyncCounter;

impl<S: tracing::Subscriber> Layer<S> for SyncCounter {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        SYNCS.fetch_add(1, Ordering::Relaxed);
    }
}

/// The time taken, and the mean number of syncs on one node.
async fn run_nodes(records: usize, in_flight: usize, batches: usize) -> (Duration, usize) {
    let mut rig = Rig::new(&[("session.timeout.ms", "60000"), ("min.insync.replicas", "3")]).await;
    rig.segment_bytes = 128 << 20;
    let rig = rig.add_topic(3).await;
    let mut clients = Vec::new();
    for _ in 0..in_flight {
        let mut client = rig.client().await;
        client.produce(0, &["warm-up"]).await.unwrap();
        clients.push(client);
    }

    SYNCS.store(0, Ordering::Relaxed);
    let began = Instant::now();
    let produce = |mut client: replica_log::Client| async move {
        let values = vec![[b'x'; RECORD_BYTES]; records];
        for _ in 0..batches / in_flight {
            client.produce(0, &values).await.unwrap();
        }
    };
    clients.into_iter().map(produce).collect::<JoinSet<_>>().join_all().await;
    (began.elapsed(), SYNCS.load(Ordering::Relaxed) / 3)
}

fn run_files(bytes: usize, syncs: usize) -> Duration {
    let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (chunk, began) = (&vec![b'x'; bytes / syncs], Instant::now());
    thread::scope(|scope| {
        for name in ["1", "2", "3"] {
            let mut file = File::create(dir.path().join(name)).unwrap();
            scope.spawn(move || {
                for _ in 0..syncs {
                    file.write_all(chunk).unwrap();
                    file.sync_data().unwrap();
                }
            });
        }
    });
    began.elapsed()
}

fn main() {
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let is_sync = filter::filter_fn(|event| event.target() == "replication::driver::syncer");
    tracing_subscriber::registry().with(SyncCounter.with_filter(is_sync)).init();

    println!("The round with the median ratio, of {ROUNDS}. Rates are in records a second.");
    println!("batch  in flight  KB a sync     nodes     files  ratio  (lowest, highest)");
    for (records, in_flight, batches) in LOADS {
        let total = records * batches;
        let mut rounds = [(); ROUNDS].map(|()| {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let (nodes, syncs) = runtime.block_on(run_nodes(records, in_flight, batches));
            drop(runtime);
            let files = run_files(total * RECORD_BYTES, syncs);
            (files.div_duration_f64(nodes), total / syncs, nodes, files)
        });
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, per_sync, nodes, files) = rounds[ROUNDS / 2];
        let [nodes, files] = [nodes, files].map(|time| total as f64 / time.as_secs_f64());
        let (lowest, highest) = (rounds[0].0, rounds[ROUNDS - 1].0);
        println!(
            "{records:5} {in_flight:10} {per_sync:10} {nodes:9.0} {files:9.0} {ratio:6.2}  \
             ({lowest:.2}, {highest:.2})"
        );
    }
}
