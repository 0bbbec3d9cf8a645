//! Writes to several partitions at once share the journal. A bad disk loses none that was acknowledged.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use integration_tests::{
    Batch, Cluster, FillableNode, Id, Kind, NOBODY, Record, SyncFailure, same,
};
use tempfile::NamedTempFile;
use test_servers::{PATIENCE, eventually};
use wire::ErrorCode;

const PARTITIONS: i32 = 8;
/// Far more than the node's own output, which the limit binds too.
const FULL_AT: u64 = 250_000;

/// Node 1, which has the only replicas, and what it has acknowledged.
struct Scene {
    node: FillableNode,
    address: String,
    acknowledged: BTreeSet<Record>,
}

impl Scene {
    /// Returns once the journal is in use.
    fn start(cluster: &mut Cluster) -> Result<Self> {
        cluster.form_with_disks(&[])?;
        let (node, address) = (cluster.start_fillable(1)?, cluster.address(1)?);
        let replicas: &[Id] = &[1];
        cluster.create_topic("jobs", &[replicas; PARTITIONS as usize])?;
        let mut scene = Self { node, address, acknowledged: BTreeSet::new() };
        let batch = Batch::of("early", "")?;
        eventually("a write to go through the journal", || {
            same(&scene.write(&batch)?, &[])?;
            ensure!(!cluster.journals(1)?.is_empty(), "there is no journal");
            Ok(())
        })?;
        Ok(scene)
    }

    /// Writes to every partition, and returns the refusals.
    fn write(&mut self, batch: &Batch) -> Result<Vec<ErrorCode>> {
        let answers = batch.send_to_each(&self.address, "jobs", PARTITIONS)?;
        self.acknowledged.extend(answers.iter().flatten().cloned());
        Ok(answers.into_iter().filter_map(Result::err).collect())
    }

    fn write_until_refused(&mut self, batch: &Batch) -> Result<()> {
        eventually("a storage error", || match self.write(batch)? {
            codes if codes.contains(&ErrorCode::KAFKA_STORAGE_ERROR) => Ok(()),
            codes => bail!("the refusals are {codes:?}"),
        })
    }

    fn fill_disk(&self) -> Result<()> {
        let measure = NamedTempFile::new()?;
        measure.as_file().set_len(FULL_AT)?;
        self.node.fill_disk_at(measure.path())
    }

    /// Waits for a line that has all of `words`, and the remedy.
    fn await_complaint(&mut self, words: &[&str]) -> Result<()> {
        eventually(&format!("the node to log {words:?}"), || {
            let log = self.node.process().log();
            let mut lines = log.lines().filter(|line| line.contains("free or repair the disk"));
            ensure!(lines.any(|line| words.iter().all(|it| line.contains(it))), "it has not");
            Ok(())
        })
    }

    /// Starts the node again on a sound disk, where it must have lost nothing and take writes.
    fn check_recovery(mut self, cluster: &mut Cluster) -> Result<()> {
        cluster.start(&[1])?;
        let tree = cluster.await_health()?;
        for partition in tree.partitions() {
            same(&tree.state(partition)?.unclean.epoch, &None)?;
        }
        let batch = Batch::of("late", "")?;
        eventually("every partition to take a record", || same(&self.write(&batch)?, &[]))?;
        cluster.clients().await_records("jobs", &self.acknowledged).map(drop)
    }
}

#[test]
fn a_failed_sync_of_the_journal_is_reported_and_loses_nothing() {
    Cluster::run(Kind::Etcd, |cluster| {
        let failure = SyncFailure::new()?;
        cluster.set_variables(1, failure.variables())?;
        let mut scene = Scene::start(cluster)?;
        failure.begin("journal-")?;
        scene.write_until_refused(&Batch::of("doubtful", "")?)?;
        scene.await_complaint(&["jobs-", "journal-", "Input/output error"])?;

        scene.node.process().kill()?;
        failure.end()?;
        scene.check_recovery(cluster)
    });
}

#[test]
fn a_disk_that_fills_under_many_partitions_is_reported_and_loses_nothing() {
    Cluster::run(Kind::Etcd, |cluster| {
        let mut scene = Scene::start(cluster)?;
        scene.fill_disk()?;
        scene.write_until_refused(&Batch::of(&"x".repeat(20_000), "")?)?;
        scene.await_complaint(&["jobs-", "File too large"])?;

        scene.node.process().kill()?;
        scene.check_recovery(cluster)
    });
}

#[test]
fn what_a_full_disk_keeps_from_the_segments_stays_in_the_journal() {
    Cluster::run(Kind::Etcd, |cluster| {
        let mut scene = Scene::start(cluster)?;
        let (large, small) = (Batch::of(&"x".repeat(90_000), "")?, Batch::of("small", "")?);
        for _ in 0..3 {
            same(&scene.write(&large)?, &[])?;
        }
        eventually("a checkpoint", || same(&cluster.journals(1)?.len(), &0))?;

        // No segment can grow now, but a new journal can.
        scene.fill_disk()?;
        let is_journaled = scene.write(&small)?.len() < PARTITIONS as usize;
        cluster.await_tree("every partition to be offline", |tree| {
            tree.partitions().try_for_each(|it| same(&tree.state(it)?.leader, &NOBODY))
        })?;
        scene.await_complaint(&["jobs-", ".log", "File too large"])?;

        scene.node.process().terminate()?;
        scene.node.process().wait(PATIENCE)?;
        same(&!cluster.journals(1)?.is_empty(), &is_journaled)?;
        scene.check_recovery(cluster)
    });
}
