//! The znodes that must be read again, and sorting what such a read finds.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Select, ZPath, Znode};
use replica_fsm::TopicName;
use znodes::{Folder, Key};

/// Znodes that the context may be wrong about. One value is the backlog, another a single read.
#[derive(Clone, Debug, Default)]
pub(crate) struct StaleZnodes {
    keys: BTreeSet<Key>,
    folders: Vec<Folder>,
}

/// What a read has found, in the order in which it is to be taken in.
#[derive(Debug)]
pub(crate) struct Found {
    /// Znodes whose names mean nothing where they stand.
    pub(crate) invalid: Vec<ZPath>,
    /// All but the partitions' states. `None` for one that is gone.
    pub(crate) znodes: Vec<(Key, Option<Znode>)>,
    pub(crate) states: Vec<Znode>,
    pub(crate) absent_states: BTreeSet<ZPath>,
}

impl StaleZnodes {
    pub(crate) fn add(&mut self, key: Key) {
        // A topic's settings are written just before it, and their notice may come just after.
        if let Key::Topic(name) = &key {
            self.keys.insert(Key::TopicConfig(name.clone()));
        }
        self.keys.insert(key);
    }

    pub(crate) fn add_folder(&mut self, folder: Folder) {
        match folder {
            Folder::Topics => self.add_folder(Folder::TopicConfigs),
            // A registration must never be seen gone without the session that outlives it.
            Folder::Brokers => self.add_folder(Folder::Sessions),
            _ => {}
        }
        if !self.folders.contains(&folder) {
            self.folders.push(folder);
        }
    }

    /// The znodes that are read once and not watched, as nobody else changes them within a term.
    pub(super) fn add_unwatched(&mut self) {
        self.keys.extend([
            Key::ClusterId,
            Key::Format,
            Key::Restored,
            Key::CopyRates,
            Key::Autopilot,
        ]);
        self.add_folder(Folder::Deleted);
    }

    pub(crate) fn contains(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }

    pub(crate) fn has_all_topics(&self) -> bool {
        self.folders.contains(&Folder::Topics)
    }

    pub(super) fn has_partitions(&self) -> bool {
        self.has_all_topics()
            || self
                .keys
                .iter()
                .any(|key| matches!(key, Key::Topic(_) | Key::State(_) | Key::Delta(..)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.folders.is_empty()
    }

    /// Takes out what the next read should fetch. Keys sort with brokers first.
    pub(super) fn take(&mut self, most: usize) -> Self {
        let keys = std::iter::from_fn(|| self.keys.pop_first()).take(most).collect();
        Self { keys, folders: std::mem::take(&mut self.folders) }
    }

    /// A topic that is new to the context comes with its states. Without them it would pass for
    /// one that has never been led, and holds nothing worth keeping.
    pub(super) fn selects(&self, is_new: impl Fn(&TopicName) -> bool) -> Vec<Select> {
        let folders = self.folders.iter().map(|&folder| match folder {
            Folder::Topics => Key::topics_and_states(),
            _ => folder.children(),
        });
        let states = self.keys.iter().filter_map(|key| match key {
            Key::Topic(name) if is_new(name) && !self.has_all_topics() => {
                Some(Key::states_of(name))
            }
            _ => None,
        });
        folders.chain(self.keys.iter().map(Key::select)).chain(states).collect()
    }

    /// Matches the answer to a read with what was asked for. Whatever was asked for, or is
    /// `known_in` a folder that was, and has not been found, is gone.
    pub(crate) fn match_up(
        self,
        mut read: Vec<Znode>,
        known_in: impl Fn(Folder) -> Vec<Key>,
    ) -> Found {
        let (states, keys): (Vec<_>, Vec<_>) =
            self.keys.into_iter().partition(|key| matches!(key, Key::State(_)));
        let known = self.folders.into_iter().flat_map(known_in);
        let mut znodes: BTreeMap<_, _> = known.chain(keys).map(|key| (key, None)).collect();
        let mut invalid = Vec::new();
        for znode in read.extract_if(.., |znode| Key::state_at(&znode.path).is_none()) {
            if let Some(key) = Key::parse(&znode.path) {
                znodes.insert(key, Some(znode));
            } else {
                invalid.push(znode.path);
            }
        }
        // Topics come after brokers and settings, and of two with one id the older keeps it.
        let mut znodes: Vec<_> = znodes.into_iter().collect();
        znodes.sort_by_key(|(key, znode)| {
            matches!(key, Key::Topic(_)).then(|| znode.as_ref().map(|znode| znode.stat.created))
        });
        let mut absent_states: BTreeSet<_> = states.iter().map(Key::path).collect();
        if !absent_states.is_empty() {
            for state in &read {
                absent_states.remove(&state.path);
            }
        }
        Found { invalid, znodes, states: read, absent_states }
    }
}

pub(crate) fn invalid_name(path: &ZPath) -> String {
    format!("ignoring {path}: its name is not valid there")
}
