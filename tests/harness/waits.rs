//! Waiting for a cluster to get somewhere.

use anyhow::{Result, ensure};
use test_servers::eventually;

use crate::metadata::Metadata;
use crate::tree::State;
use crate::{Assignment, Cluster, Id, Partition, Tree, move_list, same, sorted};

impl Cluster {
    /// Reads the store until `condition` holds.
    pub fn await_tree<T>(&self, what: &str, condition: impl Fn(&Tree) -> Result<T>) -> Result<T> {
        eventually(what, || condition(&self.tree()?))
    }

    /// As [`await_tree`](Self::await_tree), for the end of sessions that may be the store's last.
    /// PostgreSQL keeps those until a client connects.
    pub fn await_expiry(
        &self,
        what: &str,
        condition: impl Fn(&Tree) -> Result<()>,
    ) -> Result<Tree> {
        eventually(what, || {
            if let Ok(postgres) = self.store.postgres() {
                postgres.clear_abandoned_sessions()?;
            }
            let tree = self.tree()?;
            condition(&tree).map(|()| tree)
        })
    }

    /// Waits until nothing stands at or below `path`.
    pub fn await_removal(&self, path: &str) -> Result<()> {
        self.await_tree(&format!("{path} to go"), |tree| tree.lacks(path))
    }

    /// Waits for a registration other than `former`.
    pub fn await_registration(&self, id: Id, former: Option<i64>) -> Result<()> {
        self.await_tree(&format!("node {id} to register"), |tree| {
            ensure!(Some(tree.registration(id)?) != former, "the old registration stands");
            Ok(())
        })
    }

    pub fn await_departure(&self, id: Id) -> Result<()> {
        let path = format!("/brokers/ids/{id}");
        self.await_expiry(&format!("{path} to go"), |tree| tree.lacks(&path)).map(drop)
    }

    /// Waits for the controller of exactly this epoch.
    pub fn await_controller(&self, epoch: i32) -> Result<Id> {
        self.await_tree(&format!("the controller of epoch {epoch}"), |tree| {
            same(&tree.controller_epoch()?, &epoch)?;
            tree.controller()
        })
    }

    /// Waits for a leader and an ISR, whose order does not count.
    pub fn await_state(&self, partition: Partition, leader: Id, isr: &[Id]) -> Result<State> {
        self.await_tree(&format!("{partition:?} to have leader {leader} and ISR {isr:?}"), |tree| {
            let state = tree.state(partition)?;
            same(&(state.leader, sorted(&state.isr)), &(leader, sorted(isr)))?;
            Ok(state)
        })
    }

    pub fn await_assignment(&self, partition: Partition, wanted: &Assignment) -> Result<()> {
        self.await_tree(&format!("the replicas of {partition:?}"), |tree| {
            same(&tree.assignment(partition)?, wanted)
        })
    }

    /// Waits until a node has logged a line that holds all of `fragments`.
    pub fn await_log(&self, id: Id, fragments: &[&str]) -> Result<()> {
        eventually(&format!("node {id} to log {fragments:?}"), || {
            let matches = |line: &str| fragments.iter().all(|fragment| line.contains(fragment));
            ensure!(self.log(id).lines().any(matches), "it has not");
            Ok(())
        })
    }

    /// Waits until the metadata of every node that is up equals the store's.
    pub fn await_agreement(&self) -> Result<Tree> {
        self.await_tree("every node's metadata to equal the store's", |tree| {
            self.check_agreement(tree).map(|()| tree.clone())
        })
    }

    /// Fails unless there is a controller, and the metadata of every node that is up equals `tree`.
    pub fn check_agreement(&self, tree: &Tree) -> Result<()> {
        let stored = Metadata::of_store(tree)?;
        self.clients().check_metadata(|metadata| same(metadata, &stored))
    }

    /// Waits until every replica is in sync, every partition is led, and all nodes know it.
    pub fn await_health(&self) -> Result<Tree> {
        self.await_tree("every replica to be in sync", Tree::check_in_sync)?;
        self.await_agreement()
    }

    /// Writes a topic by hand, and waits until all of it is led and all nodes know it.
    pub fn create_topic(&self, topic: &str, partitions: &[&[Id]]) -> Result<()> {
        self.store.put_topic(topic, partitions)?;
        self.await_agreement().map(drop)
    }

    /// Moves each partition to its replicas, and has the first of them lead.
    pub fn hand_to_first(&self, moves: &[(Partition, &[Id])]) -> Result<()> {
        self.store.put("/admin/reassign_partitions", move_list(moves))?;
        self.await_removal("/admin/reassign_partitions")?;
        self.clients().regent("elect --election-type preferred --all-topic-partitions")?;
        for &(partition, replicas) in moves {
            self.await_state(partition, replicas[0], replicas)?;
        }
        self.await_agreement().map(drop)
    }

    /// The tree once the controller has dealt with all that has happened so far.
    ///
    /// A new topic on `broker` proves that. It takes the controller two rounds of writes, so
    /// whatever it had read before the first is stored by the end of the second.
    pub fn tree_when_settled(&self, broker: Id) -> Result<Tree> {
        let marker = format!("marker-{}", self.tree()?.partitions().count());
        self.store.put_topic(&marker, &[&[broker]])?;
        self.await_state((&marker, 0), broker, &[broker])?;
        self.await_agreement()
    }
}
