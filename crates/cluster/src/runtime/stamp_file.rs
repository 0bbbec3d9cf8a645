//! The file in which a node keeps its stamps, beside the service's data.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use controller_core::Ticket;
use frame_file::{Format, ReadError, Reader, Writer};
use node_core::Stamps;
use tokio::sync::mpsc;

use super::Shared;
use crate::{BrokerId, Error};

const FORMAT: Format = Format::new("stamp", 1);

#[derive(Debug)]
pub(crate) struct StampFile {
    path: PathBuf,
    node: BrokerId,
    /// Held while renaming, so that no write lands once a restarted node may be using the file.
    is_open: Mutex<bool>,
}

impl StampFile {
    /// The file, and what it holds. It need not exist.
    pub(crate) fn open(path: &Path, node: BrokerId) -> Result<(Self, Stamps), Error> {
        let unusable = |cause: String| Error::StampFile { path: path.to_owned(), cause };
        let path = std::path::absolute(path).map_err(|cause| unusable(cause.to_string()))?;
        let stamps = match File::open(&path).map(read) {
            Ok(Ok((owner, stamps))) if owner == node => stamps,
            Ok(Ok((owner, _))) => {
                return Err(unusable(format!("it is node {owner}'s, and this is node {node}")));
            }
            Ok(Err(cause)) => return Err(unusable(cause.to_string())),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Stamps::default(),
            Err(cause) => return Err(unusable(cause.to_string())),
        };
        Ok((Self { path, node, is_open: Mutex::new(true) }, stamps))
    }

    /// Lets no further write land. It waits for no sync, as the disk may have stalled.
    pub(crate) fn close(&self) {
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = false;
    }

    fn while_open(&self, act: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_open { act() } else { Err(io::Error::other("the node has stopped")) }
    }

    fn save(&self, stamps: &Stamps) -> io::Result<()> {
        let (folder, draft) = (self.path.with_file_name(""), self.path.with_added_extension("new"));
        self.while_open(|| fs::create_dir_all(&folder))?;
        // The previous run of this node may still have its draft open.
        match fs::remove_file(&draft) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
        let mut writer = Writer::new(File::create_new(&draft)?, FORMAT)?;
        writer.append(&(self.node, stamps))?;
        writer.into_inner().sync_all()?;
        self.while_open(|| fs::rename(&draft, &self.path))?;
        File::open(folder)?.sync_all()
    }
}

fn read(file: File) -> Result<(BrokerId, Stamps), ReadError> {
    let mut reader = Reader::new(BufReader::new(file), FORMAT)?;
    reader.read()?.ok_or_else(|| reader.cut())
}

/// Saves what the node's core asks for, whatever becomes of its sessions.
pub(super) async fn keep(
    shared: Arc<Shared>,
    mut requests: mpsc::UnboundedReceiver<(Ticket, Stamps)>,
) -> Infallible {
    while let Some((ticket, stamps)) = requests.recv().await {
        let shared = Arc::clone(&shared);
        tokio::task::spawn_blocking(move || {
            let Some(file) = &shared.stamp_file else { return };
            let saved =
                file.save(&stamps).map_err(|cause| format!("{}: {cause}", file.path.display()));
            shared.with_core(|core, now| core.stamps_saved(now, ticket, saved));
        });
    }
    std::future::pending().await
}
