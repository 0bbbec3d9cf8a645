//! The reader's own code, as far as the snippets call it.
//!
//! `Db` and `Shard` have no values, so the snippets that take them compile but never run.

#![expect(missing_docs, reason = "the manual explains them")]

use std::path::{Path, PathBuf};

use cluster::{Follow, LeaderEpoch, Leadership, Offset, Records, ReplicaId};
pub use coord_memory::MemoryStore as MyStore;

#[derive(Debug)]
pub enum Db {}

impl Db {
    pub fn open(_: &Path) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn applied(&self) -> Offset {
        match *self {}
    }

    pub fn records(&self) -> Records {
        match *self {}
    }

    pub fn replicas(&self) -> Vec<ReplicaId> {
        match *self {}
    }

    pub fn folder(&self) -> PathBuf {
        match *self {}
    }

    pub fn shard(&self, _: &ReplicaId) -> Shard {
        match *self {}
    }
}

#[derive(Debug)]
pub enum Shard {}

impl Shard {
    pub fn lead(&self, _: Leadership) {
        match *self {}
    }

    pub fn follow(&self, _: Follow) {
        match *self {}
    }

    pub fn pause(&self) {
        match *self {}
    }

    pub fn delete_then(&self, _: impl FnOnce()) {
        match *self {}
    }

    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        match *self {}
    }

    pub fn end(&self) -> Offset {
        match *self {}
    }

    pub fn committed(&self) -> Offset {
        match *self {}
    }

    pub fn append(&self, _: LeaderEpoch, _: &[u8]) {
        match *self {}
    }

    pub fn divergence(&self, _: Option<LeaderEpoch>, _: Offset) -> Option<Offset> {
        match *self {}
    }

    pub fn records_from(&self, _: Offset) -> Vec<u8> {
        match *self {}
    }
}
