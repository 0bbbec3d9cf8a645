//! The metrics of this process's nodes, in Prometheus's text format.

use std::time::Duration;

use anyhow::{Context, Result};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::health;
use crate::hosted::{Hosted, HostedNode, RunState};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Kafka's names promise milliseconds. Regent's own end in `_seconds`.
const BUCKETS_IN_MILLIS: [f64; 16] =
    [0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 3e4];
/// Samples pile up until they are sorted into buckets, and nobody may be scraping.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);
const STALLED: &str = "regent_stalled_partitions";

/// Starts recording. Nodes that are running already are left out.
pub(crate) fn start() -> Result<PrometheusHandle> {
    let in_seconds = BUCKETS_IN_MILLIS.map(|millis| millis / 1e3);
    let recorder = PrometheusBuilder::new()
        .set_buckets(&BUCKETS_IN_MILLIS)?
        .set_buckets_for_metric(Matcher::Suffix("_seconds".to_owned()), &in_seconds)?
        .install_recorder()
        .context("cannot record metrics")?;
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            upkeep.run_upkeep();
        }
    });
    Ok(recorder)
}

/// Keeps a gauge of stalled partitions for each node. The cores have none, as counting goes through
/// every partition, which must not hold up their work.
pub(crate) fn count_stalls(hosted: Hosted) {
    metrics::describe_gauge!(STALLED, "Partitions that wait for a replica which seems to hang.");
    tokio::spawn(async move {
        loop {
            for HostedNode { handle, state } in hosted.nodes() {
                let is_running = state == RunState::Running;
                let count = if is_running { health::count_stalled(&handle.metadata()) } else { 0 };
                metrics::gauge!(STALLED, "node" => handle.id().to_string())
                    .set(u32::try_from(count).unwrap_or(u32::MAX));
            }
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    });
}
