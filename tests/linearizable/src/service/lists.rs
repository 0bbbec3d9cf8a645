//! The state machine: a list for each key, to which commands append.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use replication::{Failure, Offset, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};

use crate::history::{Item, View};

/// A node prints this when it restores a snapshot that another node took.
pub(crate) const INSTALLED: &str = "installed a snapshot of node";

/// The node that this process is.
pub(super) static NODE: OnceLock<i32> = OnceLock::new();

/// A fault that the machine commits on purpose, for the keys that begin with its prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plant {
    /// A read misses the last append.
    StaleRead,
    /// The first append is applied twice.
    DoubleApply,
}

impl Plant {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::StaleRead => "stale",
            Self::DoubleApply => "twice",
        }
    }

    fn affects(self, key: &str) -> bool {
        key.starts_with(self.prefix())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Lists(BTreeMap<String, Vec<Item>>);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Append {
    pub(super) key: String,
    pub(super) item: Item,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Query {
    View(String),
    Items(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    View(View),
    Items(Vec<Item>),
}

impl Lists {
    fn items(&self, key: &str) -> &[Item] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }
}

impl StateMachine for Lists {
    type Command = Append;
    type Reply = View;
    type Query = Query;
    type Answer = Answer;

    fn apply(&mut self, Append { key, item }: Append, _: Offset) -> Result<View, Failure> {
        let before = View::of(self.items(&key));
        let is_repeated = Plant::DoubleApply.affects(&key) && before.length == 0;
        let items = self.0.entry(key).or_default();
        items.push(item);
        if is_repeated {
            items.push(item);
        }
        Ok(before)
    }

    fn query(&self, query: Query) -> Result<Answer, Failure> {
        Ok(match query {
            Query::View(key) => {
                let (items, missed) = (self.items(&key), Plant::StaleRead.affects(&key).into());
                Answer::View(View::of(&items[..items.len().saturating_sub(missed)]))
            }
            Query::Items(key) => Answer::Items(self.items(&key).to_vec()),
        })
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(Snapshot::of((NODE.get().copied(), self.clone())))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        let (author, lists): (Option<i32>, Self) = from.value()?;
        if let Some(author) = author.filter(|author| Some(author) != NODE.get()) {
            println!("{INSTALLED} {author}");
        }
        Ok(lists)
    }
}
