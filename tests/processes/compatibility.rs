//! What each release stored is still read whole, and what a later one stores is refused by name.
//!
//! `fixtures/make.rs` tells the story of the cluster in the fixtures.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use controller_core::{Input, Replay, Request};
use integration_tests::{Assignment, Batch, Cluster, Kind, Record, Store, Tree, regent, same};
use serde_json::{Value, json};
use test_servers::{PATIENCE, Process, Scratch, eventually, stdout_of};

use crate::health;

on_real_stores!(a_newer_tree_is_refused_and_left_as_it_is);

/// Each topic that lasts, with its records as `partition,offset,value`.
const RECORDS: [(&str, &[&str]); 3] = [
    ("orders", &["0,0,tea", "0,1,milk", "1,0,bread", "1,1,jam"]),
    ("risky", &["0,0,kept", "0,1,later"]),
    ("moving", &["0,0,carried"]),
];

fn for_each_release(test: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"))?;
    let mut folders: Vec<PathBuf> = entries.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    folders.retain(|path| path.is_dir());
    ensure!(!folders.is_empty(), "there is no fixture; run `cargo xtask fixtures`");
    folders.iter().try_for_each(|it| test(it).with_context(|| format!("with {}", it.display())))
}

fn stored_tree(fixture: &Path) -> Result<Tree> {
    let znodes = serde_json::from_slice(&fs::read(fixture.join("tree.json"))?)?;
    Ok(Tree { znodes, ..Tree::default() })
}

/// A cluster that is yet to start, whose nodes have copies of the fixture's log folders.
fn with_logs(fixture: &Path, store: Store) -> Result<Cluster> {
    let mut cluster = Cluster::patient(store);
    cluster.use_disks()?;
    for id in [1, 2, 3] {
        let (log, disk) = (fixture.join(format!("logs/{id}")), cluster.disk(id));
        stdout_of(Command::new("cp").arg("-R").arg(log).args(disk))?;
    }
    Ok(cluster)
}

fn ask(cluster: &Cluster, line: &str) -> Result<Value> {
    Ok(cluster.clients().regent(&format!("{line} --format json"))?.parse()?)
}

/// The nodes must find all that the story left, and end its move. Nothing may then be wrong.
fn carry_on(cluster: &mut Cluster, old: &Tree) -> Result<()> {
    cluster.await_assignment(("moving", 0), &Assignment::at_rest(&[1]))?;
    cluster.await_removal("/brokers/topics/doomed")?;
    let new = cluster.await_health()?;
    assert!(new.controller_epoch()? > old.controller_epoch()?);
    for partition in new.partitions() {
        assert_eq!(new.topic_id(partition.0)?, old.topic_id(partition.0)?);
        let (state, was) = (new.state(partition)?, old.state(partition)?);
        assert!(state.leader_epoch > was.leader_epoch, "{partition:?}");
        assert_eq!(state.unclean, was.unclean, "{partition:?}");
    }
    for (topic, records) in RECORDS {
        let records: BTreeSet<Record> =
            records.iter().map(|it| it.parse()).collect::<Result<_>>()?;
        assert_eq!(cluster.clients().await_records(topic, &records)?, records);
    }

    let status = eventually("no strays to be left", || {
        let status = health::status(cluster)?;
        same(&status["strays"], &json!([])).map(|()| status)
    })?;
    assert_eq!(status["problems"], json!([]), "{status}");
    assert_eq!(status["cluster_id"], old.json("/cluster/id")?["id"]);
    assert_eq!([&status["partitions"], &status["drained"]], [&json!(4), &json!([3])]);
    let orders = &ask(cluster, "topic describe --topic orders")?["topics"][0];
    assert_eq!(orders["config"], json!({"min.insync.replicas": "2"}));
    assert_eq!(orders["partitions"][1]["replicas"], json!([2, 1]));
    let risky = &ask(cluster, "topic describe --topic risky")?["topics"][0]["partitions"][0];
    let epoch =
        old.state(("risky", 0))?.unclean.epoch.context("the story has no unclean election")?;
    assert_eq!(risky["last_unclean_election"]["leader_epoch"], epoch);
    let diagnosis = health::doctor(cluster)?;
    assert!(health::fault_kinds(&diagnosis).is_empty(), "{diagnosis}");
    cluster.check_nodes()
}

#[test]
fn nodes_carry_on_from_each_releases_tree_and_log_folders() -> Result<()> {
    for_each_release(|fixture| {
        let (old, mut store) = (stored_tree(fixture)?, Store::shared(Kind::Etcd));
        store.use_own_server()?;
        store.etcd()?.load(&old)?;
        let mut cluster = with_logs(fixture, store)?;
        assert_eq!(cluster.tree()?.znodes, old.znodes);
        cluster.start(&[1, 2, 3])?;
        carry_on(&mut cluster, &old)?;

        let plan = &ask(&cluster, "status")?["plan"];
        assert_eq!([&plan["stage"], &plan["done"]], [&json!("finished"), &json!(1)]);
        // A node that had found its folder damaged would have written its mark again.
        for mark in [1, 2, 3].map(|id| format!("/regent/lost_records/{id}")) {
            assert_eq!(cluster.tree()?.znode(&mark)?, old.znode(&mark)?);
        }
        Ok(())
    })
}

#[test]
fn each_releases_log_folders_are_raised_by_a_journal_and_outlast_a_crash() -> Result<()> {
    for_each_release(|fixture| {
        let (old, mut store) = (stored_tree(fixture)?, Store::shared(Kind::Etcd));
        store.use_own_server()?;
        store.etcd()?.load(&old)?;
        let mut cluster = with_logs(fixture, store)?;
        cluster.start(&[1, 2, 3])?;
        carry_on(&mut cluster, &old)?;
        cluster.hand_to_first(&[(("orders", 0), &[1, 2]), (("orders", 1), &[1, 2])])?;

        let mut records: BTreeSet<Record> =
            RECORDS[0].1.iter().map(|it| it.parse()).collect::<Result<_>>()?;
        let (batch, address) = (Batch::of("new", "")?, cluster.address(1)?);
        eventually("a write to go through the journal", || {
            records.extend(batch.send_to_each(&address, "orders", 2)?.into_iter().flatten());
            ensure!(!cluster.journals(1)?.is_empty() || !cluster.journals(2)?.is_empty());
            Ok(())
        })?;
        for id in [1, 2] {
            cluster.kill(id)?;
            let meta = fs::read_to_string(cluster.log_folder(id)?.join("meta"))?;
            assert!(
                cluster.journals(id)?.is_empty() || meta.starts_with("replica-log 2 "),
                "{meta}"
            );
        }
        cluster.start(&[1, 2])?;
        cluster.await_health()?;
        cluster.clients().await_records("orders", &records)?;
        cluster.check_nodes()
    })
}

#[test]
fn nodes_carry_on_from_each_releases_backup_on_another_kind_of_store() -> Result<()> {
    for_each_release(|fixture| {
        let mut cluster = with_logs(fixture, Store::shared(Kind::ZooKeeper))?;
        let restore = ["store", "restore", "--store", &cluster.store.url()];
        stdout_of(regent().args(restore).arg(fixture.join("store.backup")))?;
        cluster.start(&[1, 2, 3])?;
        // The backup leaves the half-deleted topic out, so its last replica brings it back.
        cluster.await_assignment(("doomed", 0), &Assignment::at_rest(&[2]))?;
        cluster.clients().regent("topic delete --topic doomed")?;
        carry_on(&mut cluster, &stored_tree(fixture)?)
    })
}

#[test]
fn each_releases_recording_opens_whole_and_this_releases_replays_exactly() -> Result<()> {
    for_each_release(|fixture| {
        let file = fixture.join("controller.rec");
        let mut replay = Replay::new(File::open(&file)?)?;
        assert!(fixture.ends_with(replay.release()) && replay.node() == 1.into());
        let steps = replay.by_ref().collect::<Result<Vec<_>, _>>()?;
        let created = steps.iter().filter_map(|step| match &step.input {
            Input::Call { requests, .. } => match &requests[..] {
                [Request::CreateTopic { topic, .. }] => Some(topic.as_str()),
                _ => None,
            },
            _ => None,
        });
        assert_eq!(created.collect::<Vec<_>>(), ["orders", "risky", "moving", "doomed"]);
        // The story's last act is among its inputs.
        assert!(steps.iter().any(|it| format!("{:?}", it.input).contains("delete_topics/doomed")));

        if replay.release() == env!("CARGO_PKG_VERSION") {
            let replayed = stdout_of(regent().arg("replay").arg(&file)).context(
                "this build decides otherwise than its release did; raise the version, or make \
                 the fixtures again if that release is not out",
            )?;
            assert!(replayed.contains("risky-0") && replayed.contains("unclean election"));
        }
        Ok(())
    })
}

fn assert_refused(command: &mut Command, status: i32, words: &str) -> Result<()> {
    let mut process = Process::spawn(command)?;
    let ended = process.wait(PATIENCE)?.code();
    ensure!(ended == Some(status) && process.log().contains(words), "{ended:?}: {}", process.log());
    Ok(())
}

fn a_newer_tree_is_refused_and_left_as_it_is(cluster: &mut Cluster) -> Result<()> {
    const NAME: &str = "the znode tree has format 3, and this Regent reads up to format 2";
    cluster.store.put_topic("jobs", &[&[1]])?;
    cluster.store.put("/regent/format", 3)?;
    let (before, url, folder) = (cluster.tree()?, cluster.store.url(), Scratch::new()?);
    let backup = folder.path().join("backup");

    assert_refused(&mut cluster.command(1, "127.0.0.1:0")?, 1, NAME)?;
    assert_refused(regent().args(["doctor", "--store", &url]), 3, NAME)?;
    assert_refused(regent().args(["store", "backup", "--store", &url]).arg(&backup), 1, NAME)?;
    assert!(cluster.tree()?.znodes == before.znodes && !backup.exists());

    cluster.store.put("/regent/format", 1)?;
    cluster.form(&[1])
}

#[test]
fn a_newer_log_folder_is_refused_and_left_as_it_is() -> Result<()> {
    for_each_release(|fixture| {
        let mut cluster = with_logs(fixture, Store::shared(Kind::Etcd))?;
        let disk = cluster.disk(1).context("it has no disk")?;
        let meta = fs::read_to_string(disk.join("meta"))?;
        let rest = meta.splitn(3, ' ').last().unwrap_or_default();
        fs::write(disk.join("meta"), format!("replica-log 1000 {rest}"))?;
        let copy = disk.with_file_name("copy");
        stdout_of(Command::new("cp").arg("-R").args([&disk, &copy]))?;

        assert_refused(&mut cluster.command(1, "127.0.0.1:0")?, 1, "has format 1000")?;
        stdout_of(Command::new("diff").arg("-r").args([&disk, &copy]))?;
        cluster.tree()?.lacks("/brokers")
    })
}

#[test]
fn a_newer_backup_or_recording_is_refused() -> Result<()> {
    let (store, folder) = (Store::shared(Kind::Etcd), Scratch::new()?);
    let (url, file) = (store.url(), folder.path().join("file"));
    for (kind, command) in
        [("backup", &["store", "restore", "--store", &url][..]), ("recording", &["replay"])]
    {
        frame_file::Writer::new(File::create(&file)?, frame_file::Format::new(kind, 1000))?;
        assert_refused(regent().args(command).arg(&file), 1, &format!("has {kind} format 1000"))?;
    }
    assert!(store.read_unchecked()?.znodes.is_empty());
    Ok(())
}
