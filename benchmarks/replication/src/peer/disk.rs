//! An append-only file, with a thread that commits all that is waiting in one write and one sync.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{iter, thread};

use openraft::storage::IOFlushed;
use serde::Serialize;

use super::{Types, frames};

/// Its clones share the file.
#[derive(Clone)]
pub(super) struct Disk(Sender<(Vec<u8>, IOFlushed<Types>)>);

impl Disk {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let (file, (sender, queue)) = (File::create_new(path)?, mpsc::channel());
        thread::Builder::new().name("log".to_owned()).spawn(move || commit(file, &queue))?;
        Ok(Self(sender))
    }

    /// Returns at once, and calls `done` when the record is on disk, after all earlier ones.
    pub(super) fn append(&self, record: &impl Serialize, done: IOFlushed<Types>) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(256);
        frames::encode(record, &mut bytes)?;
        bytes.extend(crc32c::crc32c(&bytes).to_be_bytes());
        self.0.send((bytes, done)).map_err(|_| io::Error::other("the log has failed"))
    }
}

fn commit(mut file: File, queue: &Receiver<(Vec<u8>, IOFlushed<Types>)>) {
    let (mut bytes, mut waiters) = (Vec::new(), Vec::new());
    while let Ok(first) = queue.recv() {
        bytes.clear();
        for (record, done) in iter::once(first).chain(queue.try_iter()) {
            bytes.extend(record);
            waiters.push(done);
        }
        let failure = file.write_all(&bytes).and_then(|()| file.sync_data()).err();
        for done in waiters.drain(..) {
            done.io_completed(failure.as_ref().map_or(Ok(()), |error| Err(error.kind().into())));
        }
        if failure.is_some() {
            return;
        }
    }
}
