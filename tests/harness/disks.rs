//! What befalls a node's log folder, and what is found in it afterwards.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use test_servers::{Process, Scratch, eventually};

use crate::{Cluster, Id, Partition, copy_folder};

/// A node's log folder as it was at one moment.
pub struct FolderCopy(Scratch);

impl FolderCopy {
    fn path(&self) -> PathBuf {
        self.0.path().join("copy")
    }
}

/// A node whose disk can run full. The [`Cluster`] does not count it as up.
pub struct FillableNode(Process);

impl FillableNode {
    /// Fails each write that would make a file larger than `file` is now. That includes the node's
    /// own output, so `file` must be large.
    pub fn fill_disk_at(&self, file: &Path) -> Result<()> {
        let limit = Some(file.metadata()?.len());
        let pid = Pid::from_raw(self.0.id().cast_signed()).context("it has no pid")?;
        prlimit(Some(pid), Resource::Fsize, Rlimit { current: limit, maximum: limit })?;
        Ok(())
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.0
    }
}

impl Cluster {
    pub fn log_folder(&self, id: Id) -> Result<PathBuf> {
        self.disk(id).context("the nodes have no disks")
    }

    pub fn replica_folder(&self, id: Id, (topic, number): Partition) -> Result<PathBuf> {
        Ok(self.log_folder(id)?.join(format!("{}-{number}", self.tree()?.topic_id(topic)?)))
    }

    pub fn segments(&self, id: Id, partition: Partition) -> Result<Vec<PathBuf>> {
        entries_ending(&self.replica_folder(id, partition)?, ".log")
    }

    pub fn newest_segment(&self, id: Id, partition: Partition) -> Result<PathBuf> {
        self.segments(id, partition)?.into_iter().max().context("the replica has no segment")
    }

    /// The files that hold what has yet to reach a node's segments.
    pub fn journals(&self, id: Id) -> Result<Vec<PathBuf>> {
        let mut paths = entries_ending(&self.log_folder(id)?, "")?;
        paths.retain(|it| {
            it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"journal-"))
        });
        Ok(paths)
    }

    /// Waits until a replica's `committed` file, which a timer writes, has reached `offset`.
    pub fn await_stored_commit(&self, id: Id, partition: Partition, offset: u64) -> Result<()> {
        let file = self.replica_folder(id, partition)?.join("committed");
        eventually(&format!("node {id} to store the high watermark {offset}"), || {
            let stored =
                u64::from_be_bytes(*fs::read(&file)?.first_chunk().context("it is empty")?);
            ensure!(stored >= offset, "it has {stored}");
            Ok(())
        })
    }

    /// Cuts a replica's newest segment to `length` bytes.
    pub fn shorten_segment(&self, id: Id, partition: Partition, length: u64) -> Result<()> {
        let segment = File::options().write(true).open(self.newest_segment(id, partition)?)?;
        ensure!(segment.metadata()?.len() > length, "it is no longer than that");
        Ok(segment.set_len(length)?)
    }

    /// Of a running node, it may fail for a file that is being replaced.
    pub fn copy_log_folder(&self, id: Id) -> Result<FolderCopy> {
        let copy = FolderCopy(Scratch::new()?);
        copy_folder(&self.log_folder(id)?, &copy.path()).map(|()| copy)
    }

    /// Puts `copy` in place of the folder of a node that is down.
    pub fn put_back_log_folder(&self, id: Id, copy: &FolderCopy) -> Result<()> {
        let folder = self.log_folder(id)?;
        fs::remove_dir_all(&folder)?;
        copy_folder(&copy.path(), &folder)
    }

    /// Starts a node that takes a limit on the size of files for an error, and not for a signal.
    pub fn start_fillable(&mut self, id: Id) -> Result<FillableNode> {
        let address = self.address(id)?;
        let node = self.command(id, &address)?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"trap '' XFSZ && exec "$0" "$@""#]);
        shell.arg(node.get_program()).args(node.get_args());
        for (name, value) in node.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        let process = Process::spawn(&mut shell)?;
        self.await_registration(id, None).map(|()| FillableNode(process))
    }

    /// Waits until `folder` has an entry whose name has this ending, and node `id` has warned with
    /// its path.
    pub fn await_kept_aside(&self, id: Id, folder: &Path, ending: &str) -> Result<PathBuf> {
        let kept = eventually(&format!("a *{ending} in {}", folder.display()), || {
            entries_ending(folder, ending)?.pop().context("there is none")
        })?;
        self.await_log(id, &["WARN", &kept.display().to_string()]).map(|()| kept)
    }
}

fn entries_ending(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(ending) {
            paths.push(path);
        }
    }
    Ok(paths)
}
