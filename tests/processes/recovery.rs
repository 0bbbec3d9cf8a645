//! `doctor`, and moving a cluster to another store by way of a backup.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::{Cluster, JOBS, Kind, NOBODY, Store, Tree, partition_list, regent, same};
use serde_json::{Value, json};
use test_servers::{PATIENCE, Process, Proxy, Scratch, eventually, stdout_of};

on_real_stores!(
    records_written_after_the_backup_survive_a_move_to_the_next_store,
    records_written_after_the_backup_survive_a_move_to_the_previous_store,
    nodes_without_records_that_kept_running_carry_on_above_their_epochs,
    an_interrupted_restore_keeps_nodes_out_and_can_be_run_again,
    a_refused_restore_writes_nothing_and_a_refused_backup_spoils_nothing,
    doctor_names_a_fault_whose_remedy_works,
);

struct BackupFile(Scratch);

impl BackupFile {
    fn of(store: &Store) -> Result<Self> {
        let file = Self(Scratch::new()?);
        stdout_of(&mut file.command("backup", &store.url())).map(|_| file)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("backup")
    }

    fn command(&self, verb: &str, url: &str) -> Command {
        let mut command = regent();
        command.args(["store", verb, "--store", url]).arg(self.path());
        command
    }

    fn restore(&self, store: &Store) -> Result<()> {
        stdout_of(&mut self.command("restore", &store.url())).map(drop)
    }

    fn is_refused(&self, verb: &str, store: &Store, words: &str) -> Result<()> {
        let before = (store.read_unchecked()?.znodes, fs::read(self.path())?);
        let output = self.command(verb, &store.url()).output()?;
        let said = String::from_utf8(output.stderr)?;
        ensure!(output.status.code() == Some(1) && said.contains(words), "it said {said}");
        ensure!((store.read_unchecked()?.znodes, fs::read(self.path())?) == before, "it wrote");
        Ok(())
    }
}

/// The kinds form a ring, so the next and the previous are all the others.
fn next_kind(kind: Kind) -> Kind {
    match kind {
        Kind::Etcd => Kind::ZooKeeper,
        Kind::ZooKeeper => Kind::Postgres,
        Kind::Postgres => Kind::Etcd,
    }
}

/// The kinds of fault that `doctor` finds.
fn faults(store: &Store) -> Result<Vec<String>> {
    let output = regent().args(["doctor", "--format", "json", "--store", &store.url()]).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let faults = report["faults"].as_array().into_iter().flatten();
    let kinds: Vec<_> = faults.filter_map(|it| it["kind"].as_str().map(str::to_owned)).collect();
    same(&output.status.code(), &Some(if kinds.is_empty() { 0 } else { 3 }))?;
    Ok(kinds)
}

fn assert_epochs_rose(old: &Tree, new: &Tree) -> Result<()> {
    assert!(new.controller_epoch()? > old.controller_epoch()?);
    assert!(new.state(JOBS)?.leader_epoch > old.state(JOBS)?.leader_epoch);
    Ok(())
}

fn records_written_after_the_backup_survive_a_move_to_the_next_store(
    cluster: &mut Cluster,
) -> Result<()> {
    move_by_backup(cluster, next_kind(cluster.store.kind()))
}

fn records_written_after_the_backup_survive_a_move_to_the_previous_store(
    cluster: &mut Cluster,
) -> Result<()> {
    move_by_backup(cluster, next_kind(next_kind(cluster.store.kind())))
}

fn move_by_backup(cluster: &mut Cluster, target: Kind) -> Result<()> {
    cluster.use_disks()?;
    cluster.set("unclean.leader.election.hold.ms", "0");
    cluster.form(&[1, 2, 3])?;
    cluster.store.put_setting("jobs", "retention.ms", "604800000")?;
    cluster.create_topic("jobs", &[&[2, 3]])?;
    let mut records = cluster.clients().produce("jobs", 5)?;
    cluster.stop(3)?;
    cluster.await_state(JOBS, 2, &[2])?;
    let backup = BackupFile::of(&cluster.store)?;

    // The replica that the backup does not count as in sync ends up with the only whole log.
    cluster.start(&[3])?;
    cluster.await_health()?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 3, &[3])?;
    records.extend(cluster.clients().produce("jobs", 5)?);
    cluster.create_topic("later", &[&[3]])?;
    let later = cluster.clients().produce("later", 3)?;
    cluster.stop(3)?;
    cluster.stop(1)?;

    let (old, store) = (cluster.tree()?, Store::shared(target));
    backup.restore(&store)?;
    assert_eq!(faults(&store)?, [""; 0]);
    cluster.move_to(store);
    cluster.start(&[1, 2])?;
    assert_eq!(cluster.tree_when_settled(2)?.state(JOBS)?.leader, NOBODY);
    assert_eq!(faults(&cluster.store)?, ["absent_broker", "awaiting_reports"]);

    cluster.start(&[3])?;
    assert_eq!(cluster.await_state(JOBS, 3, &[2, 3])?.unclean.epoch, None);
    // A topic that is younger than the backup comes back from its replica.
    cluster.await_state(("later", 0), 3, &[3])?;
    let new = cluster.await_health()?;
    assert_eq!(new.topic_id("later")?, old.topic_id("later")?);
    assert_epochs_rose(&old, &new)?;
    assert_eq!(new.json("/config/topics/jobs")?, old.json("/config/topics/jobs")?);
    records.extend(cluster.clients().produce("jobs", 5)?);
    assert_eq!(cluster.clients().await_records("jobs", &records)?.len(), 15);
    assert_eq!(faults(&cluster.store)?, [""; 0]);
    cluster.clients().await_records("later", &later).map(drop)
}

fn nodes_without_records_that_kept_running_carry_on_above_their_epochs(
    cluster: &mut Cluster,
) -> Result<()> {
    let links = [cluster.proxy_store(1)?, cluster.proxy_store(2)?];
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let backup = BackupFile::of(&cluster.store)?;
    cluster.hand_to_first(&[(JOBS, &[2, 1])])?;
    cluster.store.delete("/controller")?;
    cluster.await_controller(2)?;

    links.iter().for_each(Proxy::cut);
    let old = cluster.await_expiry("every session to end", |tree| {
        ensure!(tree.znodes.values().all(|znode| !znode.is_ephemeral), "one stands");
        Ok(())
    })?;
    for top in old.znodes.keys().filter_map(|path| path.split('/').nth(1)) {
        if cluster.store.read_unchecked()?.lacks(&format!("/{top}")).is_err() {
            let (path, url) = (format!("/{top}"), cluster.store.url());
            stdout_of(regent().args(["store", "rm", "--recursive", &path, "--store", &url]))?;
        }
    }
    backup.restore(&cluster.store)?;
    links.iter().for_each(Proxy::heal);
    cluster.await_state(JOBS, 1, &[1, 2])?;
    assert_epochs_rose(&old, &cluster.await_agreement()?)
}

fn an_interrupted_restore_keeps_nodes_out_and_can_be_run_again(
    cluster: &mut Cluster,
) -> Result<()> {
    let source = Store::shared(Kind::ZooKeeper);
    source.put_topic("jobs", &[&[1]])?;
    let other_backup = BackupFile::of(&source)?;
    // No transaction has room for both.
    for path in ["/large/first", "/large/second"] {
        source.put(path, "x".repeat(600_000))?;
    }
    let backup = BackupFile::of(&source)?;

    let link = Proxy::start(cluster.store.address())?;
    link.black_hole_at("/large/second");
    let url = cluster.store.url_through(link.address());
    let mut restore = Process::spawn(&mut backup.command("restore", &url))?;
    eventually("the second write", || same(&link.has_recorded("/large/second"), &true))?;
    restore.kill()?;
    let half = cluster.store.read_unchecked()?;
    half.znode("/large/first").and(half.lacks("/large/second"))?;

    let mut node = Process::spawn(&mut cluster.command(1, "127.0.0.1:0")?)?;
    assert_eq!(node.wait(PATIENCE)?.code(), Some(1));
    assert!(node.log().contains("unfinished restore"), "{}", node.log());
    assert_eq!(faults(&cluster.store)?, ["restore_unfinished"]);
    other_backup.is_refused("restore", &cluster.store, "another backup")?;
    backup.is_refused("backup", &cluster.store, "unfinished restore")?;
    assert_eq!(cluster.store.read_unchecked()?.znodes, half.znodes);

    backup.restore(&cluster.store)?;
    cluster.start(&[1])?;
    cluster.await_state(JOBS, 1, &[1])?;
    assert_eq!(cluster.tree()?.znode("/large/second")?.data.len(), 600_000);
    Ok(())
}

fn a_refused_restore_writes_nothing_and_a_refused_backup_spoils_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1])?;
    cluster.create_topic("jobs", &[&[1]])?;
    let backup = BackupFile::of(&cluster.store)?;
    let empty = Store::shared(next_kind(cluster.store.kind()));
    backup.is_refused("restore", &cluster.store, "in use")?;
    cluster.stop(1)?;
    backup.is_refused("restore", &cluster.store, "not empty")?;
    backup.is_refused("backup", &empty, "holds no cluster")?;

    let whole = fs::read(backup.path())?;
    let mut damaged = whole.clone();
    damaged[whole.len() - 10] ^= 1;
    for (bytes, words) in
        [(&whole[..whole.len() - 1], "cut short"), (&damaged, "damaged"), (b"{}", "no backup")]
    {
        fs::write(backup.path(), bytes)?;
        backup.is_refused("restore", &empty, words)?;
    }

    let (large, etcd) = (Store::shared(Kind::ZooKeeper), Store::shared(Kind::Etcd));
    large.put_topic("jobs", &[&[1]])?;
    large.put("/large", "x".repeat(1_010_000))?;
    BackupFile::of(&large)?.is_refused("restore", &etcd, "/large has 1010000 bytes")
}

fn doctor_names_a_fault_whose_remedy_works(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    let (store, path) = (&cluster.store, Tree::state_path(JOBS));
    assert_eq!(faults(store)?, [""; 0]);

    let mut state = cluster.tree()?.json(&path)?;
    state["isr"] = json!([2]);
    store.put(&path, state)?;
    let output = regent().args(["doctor", "--store", &store.url()]).output()?;
    let said = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(3));
    for words in ["A leader is not in its ISR (1)", &path, "/isr_change_notification/repair"] {
        assert!(said.contains(words), "{said}");
    }
    store.put("/isr_change_notification/repair", partition_list(&[JOBS]))?;
    eventually("the repair", || store.read_unchecked()?.check_in_sync())?;
    same(&faults(store)?, &[""; 0])
}
