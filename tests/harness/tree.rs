//! The store at one moment, read as plain JSON so that no fault of Regent's reader can hide one of
//! its writer.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Id, Partition, same, sorted};

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub znodes: BTreeMap<String, Znode>,
    /// How often the test had rolled the store back or wiped it. Epochs rise within one timeline.
    pub timeline: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Znode {
    pub data: String,
    /// The store's revision, as is `modified`.
    pub created: i64,
    pub modified: i64,
    pub is_ephemeral: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct State {
    pub leader: Id,
    pub leader_epoch: i32,
    pub controller_epoch: i32,
    pub isr: Vec<Id>,
    #[serde(default, rename = "regent")]
    pub unclean: UncleanElection,
}

/// The record of a partition's latest unclean election.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct UncleanElection {
    #[serde(rename = "unclean_epoch")]
    pub epoch: Option<i32>,
    #[serde(rename = "unclean_log_end")]
    pub log_end: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub replicas: Vec<Id>,
    pub adding: Vec<Id>,
    pub removing: Vec<Id>,
}

#[derive(Deserialize)]
struct Topic {
    partitions: BTreeMap<usize, Vec<Id>>,
    #[serde(default)]
    adding_replicas: BTreeMap<usize, Vec<Id>>,
    #[serde(default)]
    removing_replicas: BTreeMap<usize, Vec<Id>>,
}

impl Assignment {
    pub fn at_rest(replicas: &[Id]) -> Self {
        Self::moving(replicas, &[], &[])
    }

    pub fn moving(replicas: &[Id], adding: &[Id], removing: &[Id]) -> Self {
        Self { replicas: replicas.into(), adding: adding.into(), removing: removing.into() }
    }
}

impl Tree {
    pub fn znode(&self, path: &str) -> Result<&Znode> {
        self.znodes.get(path).with_context(|| format!("there is no {path}"))
    }

    pub fn json(&self, path: &str) -> Result<Value> {
        self.parse(path)
    }

    /// Fails if anything stands at or below `path`.
    pub fn lacks(&self, path: &str) -> Result<()> {
        let found = self.znodes.contains_key(path) || self.below(path).next().is_some();
        ensure!(!found, "{path} is there");
        Ok(())
    }

    /// The node that `/controller` names, if a session owns it.
    pub fn controller(&self) -> Result<Id> {
        ensure!(self.znode("/controller")?.is_ephemeral, "/controller has no owner");
        let id = Id::deserialize(&self.json("/controller")?["brokerid"])?;
        ensure!(id >= 0, "/controller names nobody");
        Ok(id)
    }

    pub fn controller_epoch(&self) -> Result<i32> {
        self.parse("/controller_epoch")
    }

    /// The epoch of a node's registration.
    pub fn registration(&self, id: Id) -> Result<i64> {
        let znode = self.znode(&format!("/brokers/ids/{id}"))?;
        ensure!(znode.is_ephemeral, "no session owns the registration of node {id}");
        Ok(znode.created)
    }

    /// How many sessions of this node the store still keeps.
    pub fn sessions(&self, id: Id) -> usize {
        self.below("/regent/sessions").filter(|name| name.starts_with(&format!("{id}-"))).count()
    }

    /// The registered nodes, in order.
    pub fn nodes(&self) -> Vec<Id> {
        let ids = self.below("/brokers/ids").filter_map(|name| name.parse().ok());
        sorted(&ids.filter(|&id| self.registration(id).is_ok()).collect::<Vec<_>>())
    }

    /// Every partition of every readable topic.
    pub fn partitions(&self) -> impl Iterator<Item = Partition<'_>> {
        self.replicas().map(|(partition, _)| partition)
    }

    /// The same, each with its replicas. Unlike [`assignment`](Self::assignment) for each
    /// partition, this parses a topic once.
    pub fn replicas(&self) -> impl Iterator<Item = (Partition<'_>, Vec<Id>)> {
        self.below("/brokers/topics").filter(|name| !name.contains('/')).flat_map(|name| {
            let lists = self.topic(name).map(|topic| topic.partitions).unwrap_or_default();
            lists.into_iter().map(move |(number, replicas)| ((name, number), replicas))
        })
    }

    pub fn assignment(&self, (topic, number): Partition) -> Result<Assignment> {
        let mut lists = self.topic(topic)?;
        Ok(Assignment {
            replicas: lists.partitions.remove(&number).context("there is no such partition")?,
            adding: lists.adding_replicas.remove(&number).unwrap_or_default(),
            removing: lists.removing_replicas.remove(&number).unwrap_or_default(),
        })
    }

    /// A partition's state. One that is older than its topic belongs to an earlier topic.
    pub fn state(&self, partition: Partition) -> Result<State> {
        let path = Self::state_path(partition);
        let is_orphan = self.znode(&path)?.created < self.topic_znode(partition.0)?.created;
        ensure!(!is_orphan, "{path} is an orphan");
        self.parse(&path)
    }

    /// Fails unless every partition is led, with all its replicas in sync.
    pub fn check_in_sync(&self) -> Result<()> {
        self.replicas().try_for_each(|(partition, replicas)| {
            let state = self.state(partition)?;
            ensure!(state.isr.contains(&state.leader), "{partition:?} has no leader");
            same(&sorted(&state.isr), &sorted(&replicas))
                .with_context(|| format!("{partition:?} is not in sync"))
        })
    }

    pub fn state_path((topic, number): Partition) -> String {
        format!("/brokers/topics/{topic}/partitions/{number}/state")
    }

    pub fn topic_id(&self, topic: &str) -> Result<String> {
        Ok(String::deserialize(&self.json(&format!("/brokers/topics/{topic}"))?["topic_id"])?)
    }

    pub(crate) fn topic_znode(&self, topic: &str) -> Result<&Znode> {
        self.znode(&format!("/brokers/topics/{topic}"))
    }

    /// The paths below `top`, relative to it.
    pub fn below(&self, top: &str) -> impl Iterator<Item = &str> {
        let stem = format!("{top}/");
        self.znodes.range(stem.clone()..).map_while(move |(path, _)| path.strip_prefix(&stem))
    }

    fn topic(&self, name: &str) -> Result<Topic> {
        self.parse(&format!("/brokers/topics/{name}"))
    }

    fn parse<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let data = &self.znode(path)?.data;
        serde_json::from_str(data).with_context(|| format!("{path} holds {data:?}"))
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.znodes.iter().try_for_each(|(path, znode)| writeln!(f, "{path} {}", znode.data))
    }
}
