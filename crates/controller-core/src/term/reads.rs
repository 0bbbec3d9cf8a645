//! Watches, the znodes that they make stale, and taking in what a read finds.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Notice, Select, Znode};
use znodes::{Folder, Key, Spelling};

use super::Term;
use super::context::Context;
use crate::outbox::Outbox;
use crate::{Event, StoreCall, Ticket};

const KEYS_PER_READ: usize = 4096;

/// State znodes are not watched: controllers write them, and anyone else's write shows as a
/// conflict or is announced by an ISR notice.
const FOLDERS: [Folder; 9] = [
    Folder::Brokers,
    Folder::Leaving,
    Folder::TopicConfigs,
    Folder::Topics,
    Folder::DeleteTopics,
    Folder::IsrChanges(Spelling::Kafka),
    Folder::IsrChanges(Spelling::Described),
    Folder::DiskFailures,
    Folder::ConfigChanges,
];
const SINGLES: [Key; 3] = [
    Key::Reassign,
    Key::PreferredElection(Spelling::Kafka),
    Key::PreferredElection(Spelling::Described),
];

#[derive(Clone, Debug)]
enum Scope {
    Folder(Folder),
    Single(Key),
}

#[derive(Clone, Debug)]
pub(super) struct Watches {
    scopes: BTreeMap<Ticket, Scope>,
    not_yet_standing: BTreeSet<Ticket>,
}

impl Watches {
    pub(super) fn start(out: &mut Outbox) -> Self {
        let folders = FOLDERS.map(|folder| (folder.children(), Scope::Folder(folder)));
        let singles = SINGLES.map(|key| (key.select(), Scope::Single(key)));
        let watch = |(select, scope)| (out.store(StoreCall::Watch(select)), scope);
        let scopes: BTreeMap<_, _> = folders.into_iter().chain(singles).map(watch).collect();
        Self { not_yet_standing: scopes.keys().copied().collect(), scopes }
    }

    pub(super) fn all_stand(&self) -> bool {
        self.not_yet_standing.is_empty()
    }

    pub(super) fn tickets(&self) -> impl Iterator<Item = Ticket> + '_ {
        self.scopes.keys().copied()
    }
}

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

    pub(super) fn contains(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.folders.is_empty()
    }

    /// Takes out what the next read should fetch. Keys sort with brokers first.
    pub(super) fn take_some(&mut self) -> Self {
        let keys = std::iter::from_fn(|| self.keys.pop_first()).take(KEYS_PER_READ).collect();
        Self { keys, folders: std::mem::take(&mut self.folders) }
    }

    /// A topic that is new to the context comes with its states. Without them it would pass for
    /// one that has never been led, and holds nothing worth keeping.
    pub(super) fn selects(&self, context: &Context) -> Vec<Select> {
        let folders = self.folders.iter().map(|&folder| match folder {
            Folder::Topics => Key::topics_and_states(),
            _ => folder.children(),
        });
        let states = self.keys.iter().filter_map(|key| match key {
            Key::Topic(name) if !context.by_name.contains_key(name) => Some(Key::states_of(name)),
            _ => None,
        });
        folders.chain(self.keys.iter().map(Key::select)).chain(states).collect()
    }

    fn add_folder(&mut self, folder: Folder) {
        if folder == Folder::Topics {
            self.add_folder(Folder::TopicConfigs);
        }
        if !self.folders.contains(&folder) {
            self.folders.push(folder);
        }
    }
}

impl Term {
    pub(super) fn noticed(&mut self, ticket: Ticket, notice: Notice) {
        let Some(scope) = self.watches.scopes.get(&ticket) else { return };
        match (notice, scope) {
            (Notice::Changed(paths), _) => {
                for path in paths {
                    match Key::parse(&path) {
                        // Brokers often die together, and none may be elected on its way out.
                        Some(Key::Broker(_)) => self.stale.add_folder(Folder::Brokers),
                        Some(key) => self.stale.add(key),
                        None => {
                            self.out.warn(format!("ignoring {path}: its name is not valid there"));
                        }
                    }
                }
                return;
            }
            (Notice::Missed, Scope::Folder(folder)) => self.stale.add_folder(*folder),
            (Notice::Missed, Scope::Single(key)) => self.stale.add(key.clone()),
        }
        self.watches.not_yet_standing.remove(&ticket);
    }

    /// Brings the context in line with a read. What was `asked` for and not found is gone.
    pub(super) fn absorb(&mut self, asked: Stale, znodes: Vec<Znode>) {
        let known = asked.folders.iter().flat_map(|&folder| self.known_in(folder));
        let mut found: BTreeMap<Key, Option<Znode>> =
            known.chain(asked.keys).map(|key| (key, None)).collect();
        let mut states = Vec::new();
        for znode in znodes {
            match Key::parse(&znode.path) {
                Some(key @ Key::State(_)) => {
                    found.remove(&key);
                    states.push((key, Some(znode)));
                }
                Some(key) => drop(found.insert(key, Some(znode))),
                None => {
                    self.out.warn(format!("ignoring {}: its name is not valid there", znode.path));
                }
            }
        }
        // Topics come after brokers and settings, and of two with one id the older keeps it.
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(key, znode)| match key {
            Key::Topic(_) => (1, znode.as_ref().map(|znode| znode.stat.created)),
            Key::State(_) => (2, None),
            _ => (0, None),
        });
        for (key, znode) in found.into_iter().chain(states) {
            self.absorb_one(key, znode.as_ref());
        }
        if !std::mem::replace(&mut self.rounds.loaded, true) {
            let (nodes, partitions) = (self.context.nodes.len(), self.context.partition_count);
            self.out.event(Event::Loaded { nodes, partitions });
            self.start_timers();
        }
    }

    fn absorb_one(&mut self, key: Key, znode: Option<&Znode>) {
        match key {
            Key::Broker(id) => self.absorb_broker(id, znode),
            Key::Leaving(id) => self.absorb_leaving(id, znode),
            Key::TopicConfig(name) => self.absorb_config(&name, znode),
            Key::Topic(name) => self.absorb_topic(&name, znode),
            Key::State(partition) => self.absorb_state(&partition, znode),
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
            Folder::Leaving => duties.leaving.keys().copied().map(Key::Leaving).collect(),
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
