//! The cluster as one node describes it, in a form that the store's tree also gives.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use wire::messages::MetadataRequest;

use crate::{Id, Partition, Tree, call, sorted};

#[derive(Debug, PartialEq, Eq)]
pub struct Metadata {
    pub controller: Id,
    pub nodes: Vec<Id>,
    partitions: BTreeMap<(String, usize), Roles>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roles {
    pub leader: Id,
    pub leader_epoch: i32,
    pub replicas: Vec<Id>,
    pub isr: Vec<Id>,
}

impl Metadata {
    /// Asks that very node, which a Kafka client cannot be made to do.
    pub fn of_node(address: &str) -> Result<Self> {
        let response = call(address, &MetadataRequest { topics: None, ..Default::default() })?;
        let mut partitions = BTreeMap::new();
        for topic in response.topics {
            let name = topic.name.context("a topic has no name")?;
            for partition in topic.partitions {
                let roles = Roles {
                    leader: partition.leader_id,
                    leader_epoch: partition.leader_epoch,
                    replicas: partition.replica_nodes,
                    isr: partition.isr_nodes,
                };
                partitions.insert((name.clone(), partition.partition_index.try_into()?), roles);
            }
        }
        let nodes: Vec<Id> = response.brokers.iter().map(|broker| broker.node_id).collect();
        Ok(Self { controller: response.controller_id, nodes: sorted(&nodes), partitions })
    }

    /// What every node should say. Clients hear of no topic that is being deleted.
    pub fn of_store(tree: &Tree) -> Result<Self> {
        let mut partitions = BTreeMap::new();
        for (partition @ (topic, number), replicas) in tree.replicas() {
            if tree.lacks(&format!("/admin/delete_topics/{topic}")).is_ok() {
                let state = tree.state(partition)?;
                let roles = Roles {
                    leader: state.leader,
                    leader_epoch: state.leader_epoch,
                    replicas,
                    isr: state.isr,
                };
                partitions.insert((topic.to_owned(), number), roles);
            }
        }
        Ok(Self { controller: tree.controller()?, nodes: tree.nodes(), partitions })
    }

    pub fn roles(&self, (topic, number): Partition) -> Result<&Roles> {
        let roles = self.partitions.get(&(topic.to_owned(), number));
        roles.with_context(|| format!("{topic}-{number} is not listed"))
    }

    /// A topic's partitions, in order. An unknown topic has none.
    pub fn topic(&self, topic: &str) -> Vec<&Roles> {
        self.partitions.iter().filter(|((name, _), _)| name == topic).map(|(_, it)| it).collect()
    }
}
