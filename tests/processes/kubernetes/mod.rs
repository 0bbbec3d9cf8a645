//! The shipped `StatefulSet`, with this test as its controller and kubelet.

mod manifest;
mod pod;
mod writer;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::{Cluster, Id, Kind, NOBODY, Tree, same};
use test_servers::{Authority, PATIENCE, Process, eventually, stdout_of};

use self::manifest::{Manifest, number, text};
use self::pod::Pod;
use self::writer::Writer;

const MIN_ISR: usize = 2;
const CREATE: &[&str] = &["regent", "topic", "create", "--topic", "jobs", "--partitions", "3"];

#[test]
fn the_objects_name_each_other_and_let_unready_pods_be_found() -> Result<()> {
    let manifest = Manifest::read()?;
    let (set, service) = (manifest.set(), manifest.object("Service"));
    let labels = &set["template"]["metadata"]["labels"];
    assert!(labels.as_hash().is_some());
    assert_eq!(&set["selector"]["matchLabels"], labels);
    assert_eq!(&service["spec"]["selector"], labels);
    assert_eq!(&manifest.object("PodDisruptionBudget")["spec"]["selector"]["matchLabels"], labels);
    assert_eq!(text(&set["serviceName"])?, text(&service["metadata"]["name"])?);
    assert_eq!(text(&service["spec"]["clusterIP"])?, "None");
    assert_eq!(service["spec"]["publishNotReadyAddresses"].as_bool(), Some(true));
    assert_eq!(text(&set["podManagementPolicy"])?, "Parallel");
    Ok(())
}

#[test]
fn a_rolling_restart_under_writes_loses_nothing_and_keeps_the_minimum_isr() {
    Cluster::run(Kind::Etcd, |cluster| {
        let (manifest, authority) = (Manifest::read()?, Authority::new()?);
        let ordinals = 0..Id::try_from(number(&manifest.set()["replicas"])?)?;
        let new_pod = |id| Pod::new(id, &manifest, &authority, &cluster.store.url());
        let mut pods: Vec<_> = ordinals.map(new_pod).collect::<Result<_>>()?;
        pods.iter_mut().try_for_each(Pod::start)?;
        pods.iter().try_for_each(|pod| await_ready(cluster, pod))?;
        same(&pods[0].get("https", "/metrics", PATIENCE)?, &401)?;
        stdout_of(&mut pods[0].exec(CREATE)?)?;

        let writer = &Writer::new(&pods, &authority)?;
        let grace = Duration::from_secs(number(&manifest.pod()["terminationGracePeriodSeconds"])?);
        thread::scope(|scope| {
            let (keep_writing, is_wanted) = mpsc::channel();
            let writing = scope.spawn(move || writer.write_while(&is_wanted));
            for pod in pods.iter_mut().rev() {
                writer.await_progress(cluster)?;
                stop(cluster, pod, grace)?;
                writer.await_progress(cluster)?;
                pod.start()?;
                await_ready(cluster, pod)?;
            }
            drop(keep_writing);
            writing.join().map_err(|_| anyhow!("the writer panicked"))?
        })?;

        writer.await_all_readable()?;
        let grants = stdout_of(&mut pods[0].exec(&["regent", "maintenance", "status"])?)?;
        same(&grants.as_str(), &"No node is in maintenance.\n")
    });
}

fn await_ready(cluster: &Cluster, pod: &Pod<'_>) -> Result<()> {
    for kind in ["startupProbe", "readinessProbe", "livenessProbe"] {
        watchfully(cluster, kind, || pod.probe(kind))?;
    }
    Ok(())
}

fn stop(cluster: &Cluster, pod: &mut Pod<'_>, grace: Duration) -> Result<()> {
    let began = Instant::now();
    await_success(cluster, &mut pod.begin_pre_stop()?)?;
    let tree = cluster.tree()?;
    for partition in tree.partitions() {
        ensure!(tree.state(partition)?.leader != pod.id, "the hook has left it {partition:?}");
    }
    let mut container = pod.container.take().context("the pod does not run")?;
    container.terminate()?;
    await_success(cluster, &mut container)?;
    ensure!(began.elapsed() < grace, "the kubelet would have killed pod {}", pod.id);
    Ok(())
}

fn await_success(cluster: &Cluster, process: &mut Process) -> Result<()> {
    let status = watchfully(cluster, "its exit", || process.exit_status()?.context("it runs"))?;
    ensure!(status.success(), "{status}: {}", process.log_tail());
    Ok(())
}

/// Waits, and checks every partition meanwhile.
fn watchfully<T>(
    cluster: &Cluster,
    what: &str,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    eventually(what, || {
        assert_can_commit(&cluster.tree()?)?;
        attempt()
    })
}

/// It panics, so that no wait can try again and miss it.
fn assert_can_commit(tree: &Tree) -> Result<()> {
    for partition in tree.partitions() {
        let state = tree.state(partition)?;
        assert!(state.leader != NOBODY && state.isr.len() >= MIN_ISR, "{partition:?}: {state:?}");
    }
    Ok(())
}
