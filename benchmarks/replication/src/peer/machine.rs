//! One group's table, as openraft's state machine.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bincode::config::standard;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};

use super::{Types, frames, lock};
use crate::table::Table;

type Snapshot = SnapshotOf<Types, Vec<u8>>;

/// Its clones share the state.
#[derive(Clone)]
pub(super) struct Machine {
    state: Arc<Mutex<State>>,
    snapshot_file: PathBuf,
}

#[derive(Default)]
struct State {
    table: Table,
    applied: SnapshotMetaOf<Types>,
    snapshot: Option<Snapshot>,
}

impl Machine {
    pub(super) fn new(snapshot_file: PathBuf) -> Self {
        Self { state: Arc::default(), snapshot_file }
    }

    pub(super) fn get(&self, key: &str) -> Option<String> {
        lock(&self.state).table.get(key)
    }

    /// The log is purged after this, so the snapshot must be on disk.
    async fn keep(&self, snapshot: Snapshot) -> io::Result<()> {
        let (mut bytes, path) = (Vec::new(), self.snapshot_file.clone());
        frames::encode(&(&snapshot.meta, &snapshot.snapshot), &mut bytes)?;
        let write = move || {
            let draft = path.with_extension("draft");
            let mut file = File::create(&draft)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(draft, path)
        };
        tokio::task::spawn_blocking(write).await??;
        lock(&self.state).snapshot = Some(snapshot);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Vec<u8>;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let applied = lock(&self.state).applied.clone();
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let (mut state, mut reply) = (lock(&self.state), None);
            state.applied.last_log_id = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(put) => reply = state.table.put(put),
                EntryPayload::Membership(members) => {
                    state.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                }
            }
            drop(state);
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        snapshot: Vec<u8>,
    ) -> io::Result<()> {
        let (table, _) =
            bincode::serde::decode_from_slice(&snapshot, standard()).map_err(io::Error::other)?;
        self.keep(Snapshot { meta: meta.clone(), snapshot }).await?;
        let mut state = lock(&self.state);
        (state.table, state.applied) = (table, meta.clone());
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(lock(&self.state).snapshot.clone())
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Vec<u8>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let snapshot = {
            let state = lock(&self.state);
            let bytes = bincode::serde::encode_to_vec(&state.table, standard());
            Snapshot { meta: state.applied.clone(), snapshot: bytes.map_err(io::Error::other)? }
        };
        self.keep(snapshot.clone()).await?;
        Ok(snapshot)
    }
}
