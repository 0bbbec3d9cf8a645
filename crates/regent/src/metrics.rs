//! The metrics of this process's nodes, in Prometheus's text format.

use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{BrokerId, ClusterHealth};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::hosted::Hosted;
use crate::observation::{Observation, Observer};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Kafka's names promise milliseconds. Regent's own end in `_seconds`.
const BUCKETS_IN_MILLIS: [f64; 16] =
    [0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 3e4];
/// Samples pile up until they are sorted into buckets, and nobody may be scraping.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);
/// Each question has the controller try a write to its store.
const ASK_EVERY: Duration = Duration::from_secs(3);

/// A gauge's name, its help text, and its value if that is known.
type HealthGauge = (&'static str, &'static str, fn(&ClusterHealth) -> Option<usize>);

const HEALTH: [HealthGauge; 9] = [
    ("regent_healthy", "1 if `regent status` finds no problem.", |it| Some(it.healthy.into())),
    ("regent_offline_partitions", "Partitions without a leader.", |it| it.counts.offline),
    (
        "regent_stalled_partitions",
        "Partitions that wait for a replica which hangs or is gone.",
        |it| it.counts.stalled,
    ),
    ("regent_under_replicated_partitions", "Partitions with a replica out of sync.", |it| {
        it.counts.under_replicated
    }),
    (
        "regent_under_min_isr_partitions",
        "Partitions that are offline, or have too few in sync to commit.",
        |it| it.counts.under_min_isr,
    ),
    ("regent_moving_partitions", "Partitions whose replicas are being moved.", |it| {
        it.counts.moving
    }),
    ("regent_stuck_deletions", "Topics whose deletion waits for a broker that is down.", |it| {
        Some(it.stuck_deletions.as_ref()?.len())
    }),
    ("regent_stray_replicas", "Replicas that brokers hold and are not assigned.", |it| {
        Some(it.strays.as_ref()?.iter().fold(0, |sum: usize, it| sum.saturating_add(it.count)))
    }),
    ("regent_store_takes_writes", "1 if the store takes writes.", |it| {
        it.store_takes_writes.map(usize::from)
    }),
];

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

/// Keeps the gauges of the cluster's health. Only the controller's have values, and all others are NaN.
///
/// The cores have none of these, as counting goes through every partition.
pub(crate) fn follow_health(hosted: Hosted) {
    for (name, help, _) in HEALTH {
        metrics::describe_gauge!(name, help);
    }
    tokio::spawn(async move {
        let observer = Observer::new(hosted.clone(), ASK_EVERY);
        let mut shown = None;
        loop {
            let mut ids: Vec<_> = hosted.nodes().iter().map(|node| node.handle.id()).collect();
            let view = hosted.view().await.map(|view| (view.node, view.controller));
            ids.extend(view.map(|(node, _)| node));
            let controller = view.and_then(|(_, id)| id).filter(|id| ids.contains(id));
            for &id in ids.iter().filter(|&&id| Some(id) != controller) {
                show_health(id, None);
            }
            match controller {
                Some(id) => shown = show_if_changed(&observer, id, shown).await,
                None => shown = None,
            }
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    });
}

/// Gives what is shown now, and on which node: the controller may change while it is being asked.
async fn show_if_changed(
    observer: &Observer,
    id: BrokerId,
    shown: Option<(BrokerId, Observation)>,
) -> Option<(BrokerId, Observation)> {
    let (observation, metadata) = observer.observe().await?;
    let latest = Some((id, observation.clone()));
    if shown != latest {
        let health = tokio::task::spawn_blocking(move || observation.health(&metadata)).await;
        show_health(id, health.ok().as_ref());
    }
    latest
}

fn show_health(node: BrokerId, health: Option<&ClusterHealth>) {
    for (name, _, read) in HEALTH {
        let count = health.and_then(read).map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        metrics::gauge!(name, "node" => node.to_string()).set(count.map_or(f64::NAN, f64::from));
    }
}
