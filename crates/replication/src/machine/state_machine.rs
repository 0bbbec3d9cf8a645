use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;

use cluster::Offset;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::state_folder::StateFolder;
use crate::encoding;
use crate::storage::Body;

/// Why a state machine cannot go on. `?` makes one from any error.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The state of one shard. Every replica of the shard has one, and applies the same commands to it
/// in the same order.
///
/// Its methods run on threads that may block, one at a time for each shard. A failure or a panic in
/// any but [`query`](Self::query) takes that replica offline until its node restarts.
///
/// Commands and snapshots are stored in bincode's form, which names no fields. So a later version of
/// a service may add variants at the end of an enum, but must not change those that it has used. Send a
/// new variant only once every node can decode it.
pub trait StateMachine: Sized + Send + 'static {
    /// A change to the state.
    type Command: Serialize + DeserializeOwned;
    /// What the caller of a command is told. A command that is turned down says so here.
    type Reply: Serialize + DeserializeOwned;
    /// A question that changes nothing.
    type Query: Serialize + DeserializeOwned;
    /// What the caller of a query is told.
    type Answer: Serialize + DeserializeOwned;

    /// Carries out a committed command. The result must depend on the state and the command alone.
    ///
    /// `next` is the offset after the command. It matters only to [`reopen`](Self::reopen).
    fn apply(&mut self, command: Self::Command, next: Offset) -> Result<Self::Reply, Failure>;

    /// Answers a query. A failure or a panic goes to the caller, and the replica carries on.
    fn query(&self, query: Self::Query) -> Result<Self::Answer, Failure>;

    /// Captures the present state. Commands wait for this, but not for the writing of the result.
    fn snapshot(&self) -> Result<Snapshot, Failure>;

    /// Makes the state from a snapshot, or a new shard's if there is none.
    fn restore(from: Source<'_>) -> Result<Self, Failure>;

    /// Opens the state that an earlier run has left in [its folder](Source::folder), and says up to
    /// which offset it has applied. Later commands are applied again.
    ///
    /// So store `next` with each command's changes, in a way that a crash keeps both or neither, and
    /// sync what [`restore`](Self::restore) writes before it returns. With
    /// `None`, which is the default, the folder is emptied and the state is restored.
    fn reopen(_folder: &Path) -> Result<Option<(Self, Offset)>, Failure> {
        Ok(None)
    }
}

type Fill = dyn FnOnce(&mut dyn Write) -> Result<(), Failure> + Send;

/// A state as of one moment, which is written out on another thread.
pub struct Snapshot(pub(super) Box<Fill>);

/// What a state is made from.
#[derive(Debug)]
pub struct Source<'a> {
    pub(super) snapshot: Option<&'a mut Body>,
    pub(super) offset: Offset,
    pub(super) folder: &'a StateFolder,
}

impl Snapshot {
    /// A copy of the state, for [`Source::value`] to give back.
    ///
    /// It is decoded once before it counts, as bincode writes some values that it cannot read: those
    /// that use serde's `untagged`, `flatten` or `skip_serializing_if`, such as `serde_json::Value`.
    pub fn of<T: Serialize + DeserializeOwned + Send + 'static>(value: T) -> Self {
        Self::writing(move |output| {
            let bytes = encoding::encode(&value)?;
            drop(value);
            encoding::check_state::<T>(&bytes).map_err(|cause| {
                format!("it could not be read back ({cause}); use types that bincode supports")
            })?;
            Ok(output.write_all(&bytes)?)
        })
    }

    /// Whatever `write` writes, for [`Source::reader`] to give back. It may be of any size.
    ///
    /// Commands are applied meanwhile, so it must read from a view that they do not change.
    pub fn writing(
        write: impl FnOnce(&mut dyn Write) -> Result<(), Failure> + Send + 'static,
    ) -> Self {
        Self(Box::new(write))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Snapshot")
    }
}

impl<'a> Source<'a> {
    /// The value that was given to [`Snapshot::of`], or the default for a new shard.
    pub fn value<T: DeserializeOwned + Default>(self) -> Result<T, Failure> {
        Ok(self.snapshot.map(encoding::read_state).transpose()?.unwrap_or_default())
    }

    /// The bytes that [`Snapshot::writing`] wrote, or `None` for a new shard. They are checked
    /// against their checksums as they are read.
    pub fn reader(self) -> Option<impl Read + use<'a>> {
        self.snapshot
    }

    /// The offset up to which the snapshot has applied.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// An empty folder for state that is kept on disk. It is deleted with the replica.
    pub fn folder(&self) -> io::Result<&'a Path> {
        self.folder.create()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_could_not_be_read_back_is_not_written() {
        let (Snapshot(write), mut output) = (Snapshot::of(serde_json::json!({"a": 1})), Vec::new());
        assert!(write(&mut output).unwrap_err().to_string().contains("could not be read back"));
        assert!(output.is_empty());
    }
}
