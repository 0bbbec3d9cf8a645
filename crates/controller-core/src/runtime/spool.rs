//! A node's recordings on disk: one file for each of its lives, within one budget.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;

use crossbeam_channel::Sender;
use replica_fsm::BrokerId;

use crate::controller::Controller;
use crate::recording::Recorder;

/// A node that keeps crashing leaves many small ones.
const MOST_FILES: usize = 100;

/// Hands bytes to a thread that writes them, so that a slow disk delays no election. What waits is
/// bounded by the size of the recording.
#[derive(Debug)]
pub(super) struct Spool(Sender<Vec<u8>>);

/// Starts a recording, if the controller's settings ask for one.
pub(super) fn record(controller: &Controller) -> io::Result<Option<Recorder<Spool>>> {
    let (settings, ..) = controller.origin();
    let Some(folder) = &settings.recording_dir else { return Ok(None) };
    // The other half is for earlier lives, so that a restart does not erase what led up to it.
    let half = settings.recording_bytes / 2;
    let start = || {
        let path = make_room(folder, controller.id(), half)?;
        let spool = Spool::start(File::create_new(&path)?)?;
        tracing::info!(target: "controller", "recording to {}", path.display());
        Recorder::new(spool, controller, half).map(Some)
    };
    start().map_err(|cause| {
        let folder = folder.display();
        io::Error::other(format!(
            "cannot record in {folder}: {cause}; set controller.recording.dir to a writable folder"
        ))
    })
}

/// Keeps the node's newest recordings that fit into `bytes`, and names its next one.
fn make_room(folder: &Path, id: BrokerId, bytes: u64) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let prefix = format!("node-{id}-");
    let number_in = |name: &str| name.strip_prefix(&prefix)?.strip_suffix(".rec")?.parse().ok();
    let mut earlier: Vec<(u32, _)> = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some(number) = entry.file_name().to_str().and_then(number_in) {
            earlier.push((number, entry));
        }
    }
    earlier.sort_unstable_by_key(|&(number, _)| std::cmp::Reverse(number));
    let mut total = 0;
    for (age, (_, entry)) in (1..).zip(&earlier) {
        total += entry.metadata()?.len();
        if total > bytes || age >= MOST_FILES {
            fs::remove_file(entry.path())?;
        }
    }
    let next = earlier.first().map_or(1, |&(number, _)| u64::from(number) + 1);
    Ok(folder.join(format!("{prefix}{next:06}.rec")))
}

impl Spool {
    fn start(mut file: File) -> io::Result<Self> {
        let (sender, chunks) = crossbeam_channel::unbounded::<Vec<u8>>();
        let span = tracing::Span::current();
        thread::Builder::new().name("controller-record".to_owned()).spawn(move || {
            if let Err(cause) = chunks.iter().try_for_each(|chunk| file.write_all(&chunk)) {
                tracing::warn!(target: "controller", parent: &span, "cannot record: {cause}");
            }
        })?;
        Ok(Self(sender))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let failed = |_| io::Error::new(ErrorKind::BrokenPipe, "its file cannot be written");
        self.0.send(bytes.to_vec()).map_err(failed)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_oldest_recordings_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let names =
            ["node-1-000007.rec", "node-1-000009.rec", "node-12-000001.rec", "node-1-x.rec"];
        for name in names {
            fs::write(folder.path().join(name), [0; 60]).unwrap();
        }

        let next = make_room(folder.path(), BrokerId(1), 100).unwrap();
        assert_eq!(next, folder.path().join("node-1-000010.rec"));
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [false, true, true, true]);
    }
}
