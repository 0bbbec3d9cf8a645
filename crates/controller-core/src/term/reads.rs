//! The znodes that have gone stale, and taking in what a read finds.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Select, ZPath, Znode};
use replica_fsm::TopicName;
use znodes::{ClusterId, Folder, Key};

use super::Term;
use super::context::TopicKey;

/// Znodes that the context may be wrong about. One value is the backlog, another a single read.
#[derive(Clone, Debug, Default)]
pub(super) struct Stale {
    keys: BTreeSet<Key>,
    folders: Vec<Folder>,
}

impl Stale {
    pub(super) fn add(&mut self, key: Key) {
        // A topic's settings are written just before it, and their notice may come just after.
        if let Key::Topic(name) = &key {
            self.keys.insert(Key::TopicConfig(name.clone()));
        }
        self.keys.insert(key);
    }

    /// What says whose tree this is, and where it comes from. Nobody else changes it within a term.
    pub(super) fn add_origins(&mut self) {
        self.keys.extend([Key::ClusterId, Key::Restored]);
        self.add_folder(Folder::Deleted);
    }

    pub(super) fn contains(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }

    pub(super) fn has_all_topics(&self) -> bool {
        self.folders.contains(&Folder::Topics)
    }

    pub(super) fn has_partitions(&self) -> bool {
        self.has_all_topics()
            || self.keys.iter().any(|key| matches!(key, Key::Topic(_) | Key::State(_)))
    }

    pub(super) fn is_empty(&self) -> bool {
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

    pub(super) fn add_folder(&mut self, folder: Folder) {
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
}

impl Term {
    /// Brings the context in line with a read. What was `asked` for and not found is gone.
    pub(super) fn absorb(&mut self, asked: Stale, mut znodes: Vec<Znode>) {
        let has_all_topics = asked.has_all_topics();
        let (states, keys): (Vec<_>, Vec<_>) =
            asked.keys.into_iter().partition(|key| matches!(key, Key::State(_)));
        let known = asked.folders.iter().flat_map(|&folder| self.known_in(folder));
        let mut found: BTreeMap<Key, Option<Znode>> =
            known.chain(keys).map(|key| (key, None)).collect();
        for znode in znodes.extract_if(.., |znode| Key::state_at(&znode.path).is_none()) {
            match Key::parse(&znode.path) {
                Some(key) => drop(found.insert(key, Some(znode))),
                None => self.ignore(&znode.path),
            }
        }
        // Topics come after brokers and settings, and of two with one id the older keeps it.
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(key, znode)| {
            matches!(key, Key::Topic(_)).then(|| znode.as_ref().map(|znode| znode.stat.created))
        });
        let has_states = has_all_topics || self.rereads_states();
        for (key, znode) in found {
            match key {
                Key::Topic(name) if !self.is_loaded() => {
                    self.copy_topic(&name, znode.as_ref(), has_states);
                }
                Key::Restored => self.absorb_restore(znode.as_ref(), has_all_topics),
                key => self.absorb_one(key, znode.as_ref()),
            }
        }
        self.absorb_states(states.iter().map(Key::path).collect(), znodes);
        self.note_lingering();
        self.check_brake();
        self.continue_loading(has_all_topics);
    }

    pub(super) fn ignore(&mut self, path: &ZPath) {
        self.out.warn(format!("ignoring {path}: its name is not valid there"));
    }

    /// They come by the million, a topic at a time, so no name is copied or looked up twice.
    fn absorb_states(&mut self, mut absent: BTreeSet<ZPath>, znodes: Vec<Znode>) {
        let mut last: Option<(TopicName, TopicKey)> = None;
        let mut absorb = |path: &ZPath, znode: Option<&Znode>| {
            let Some((name, index)) = Key::state_at(path) else { return };
            if last.as_ref().is_none_or(|(known, _)| known.as_str() != name) {
                last = self
                    .context
                    .by_name
                    .get_key_value(name)
                    .map(|(name, &key)| (name.clone(), key));
            }
            match (&last, znode) {
                (Some((_, topic)), _) => self.absorb_state(topic.partition(index), znode),
                (None, Some(znode)) => self.recover_topic_id(name, znode),
                (None, None) => {}
            }
        };
        for znode in znodes {
            absent.remove(&znode.path);
            absorb(&znode.path, Some(&znode));
        }
        for path in &absent {
            absorb(path, None);
        }
    }

    fn absorb_one(&mut self, key: Key, znode: Option<&Znode>) {
        match key {
            Key::ClusterId => {
                self.context.cluster_id = znode.and_then(|it| ClusterId::parse(&it.data).ok());
            }
            Key::Broker(id) => self.absorb_broker(id, znode),
            Key::Session(id, session) => self.absorb_session(id, session, znode),
            Key::Leaving(id) => self.absorb_leaving(id, znode),
            Key::Deleted(id) => self.absorb_deleted(id, znode),
            Key::Drained(id) => self.absorb_drained(id, znode),
            Key::Plan => self.absorb_plan(znode),
            Key::PlanPart(number) => self.absorb_plan_part(number, znode),
            Key::TopicConfig(name) => self.absorb_config(&name, znode),
            Key::Topic(name) => self.absorb_topic(&name, znode),
            Key::DeleteTopic(name) => self.absorb_deletion_marker(name, znode),
            Key::Reassign => self.absorb_move_requests(znode),
            Key::PreferredElection(spelling) => self.absorb_election_requests(spelling, znode),
            key => znode.into_iter().for_each(|znode| self.absorb_notice(key.clone(), znode)),
        }
    }

    fn known_in(&self, folder: Folder) -> Vec<Key> {
        let duties = &self.duties;
        match folder {
            Folder::Brokers => self.context.nodes.keys().copied().map(Key::Broker).collect(),
            Folder::Sessions => duties.crashes.keys().collect(),
            Folder::Leaving => duties.leaving.keys().copied().map(Key::Leaving).collect(),
            Folder::Drained => duties.drained.iter().copied().map(Key::Drained).collect(),
            Folder::TopicConfigs => duties.configs.keys().cloned().map(Key::TopicConfig).collect(),
            Folder::Topics => {
                let names = self.context.by_name.keys().chain(duties.topics.set_aside());
                names.cloned().map(Key::Topic).collect()
            }
            Folder::DeleteTopics => {
                duties.deletion.requested().cloned().map(Key::DeleteTopic).collect()
            }
            _ => Vec::new(),
        }
    }
}
