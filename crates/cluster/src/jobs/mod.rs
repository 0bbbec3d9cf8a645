//! Shards of work without data, each owned by at most one node at a time.

mod inbox;
mod lease;
mod topic;

use std::sync::Arc;
use std::time::Duration;

use self::inbox::Inbox;
pub use self::lease::Lease;
use self::topic::JobTopic;
use crate::{Change, Cluster, Error, Node, NodeBuilder, NodeHandle};

/// How long a node that cannot serve its topic has to give back what it was given meanwhile.
const RETREAT: Duration = Duration::from_secs(5);

/// A node that shares some numbered jobs with whichever other nodes are alive.
///
/// ```
/// use cluster::{Cluster, Jobs};
///
/// # #[tokio::main] async fn main() -> Result<(), cluster::Error> {
/// let cluster = Cluster::connect("memory://").await?;
/// let mut jobs = Jobs::join(cluster.any_node().await?, "crawls", 32).await?;
/// while let Some(lease) = jobs.next().await {
///     let shard = lease.shard();
///     tokio::spawn(lease.run(async move { println!("crawling {shard}") }));
/// #   break;
/// }
/// # Ok(()) }
/// ```
///
/// Dropping it is a crash: its leases end at once, and their shards wait until its session has run
/// out. To hand them over, [`leave`](Self::leave).
#[derive(Debug)]
#[must_use = "dropping it stops the node"]
pub struct Jobs {
    node: Node,
    cluster: Cluster,
    inbox: Arc<Inbox>,
}

impl Jobs {
    /// Joins, and creates the topic `name` with `count` shards unless it exists.
    ///
    /// It fails if the topic exists with another count, or is not exclusive. While the store or the
    /// controller is away it keeps trying.
    pub async fn join(builder: NodeBuilder, name: &str, count: i32) -> Result<Self, Error> {
        let topic = JobTopic::new(name, count)?;
        if builder.holds_records() {
            return Err(topic.unfit("this node holds records; do not call `records` on it"));
        }
        let cluster = builder.cluster().clone();
        let jobs = Self { node: builder.join().await?, cluster, inbox: Arc::default() };
        let handle = jobs.handle();
        handle.runtime().spawn(take_changes(handle.clone(), Arc::clone(&jobs.inbox)));
        if let Err(error) = jobs.serve(topic).await {
            jobs.leave(RETREAT).await;
            return Err(error);
        }
        Ok(jobs)
    }

    /// Takes the shards of one more topic too, which is created or checked as by [`join`](Self::join).
    ///
    /// Every node is given shards of every topic in its cluster. Those of a topic that it has not
    /// named lie idle, so all nodes should name the same ones.
    pub async fn add_topic(&self, name: &str, count: i32) -> Result<(), Error> {
        self.serve(JobTopic::new(name, count)?).await
    }

    /// The next shard that this node is to work on; `None` once the node has
    /// [stopped](NodeHandle::stopped).
    ///
    /// A shard that moves on before it is taken never arrives, and its move does not wait for this
    /// call. Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> Option<Lease> {
        tokio::task::consume_budget().await;
        tokio::select! {
            biased;
            _ = self.node.handle().stopped() => None,
            leadership = self.inbox.take() => Some(Lease::new(leadership, Arc::clone(&self.inbox))),
        }
    }

    /// The node's state and controls, for any task.
    pub fn handle(&self) -> &NodeHandle {
        self.node.handle()
    }

    /// Hands the shards over and stops, as [`NodeHandle::leave`] does. Each lease ends, and its shard
    /// moves as soon as it is dropped.
    pub async fn leave(&self, deadline: Duration) -> bool {
        self.handle().leave(deadline).await
    }

    async fn serve(&self, topic: JobTopic) -> Result<(), Error> {
        topic.ensure(&self.cluster, self.handle()).await?;
        self.inbox.open(topic.name);
        Ok(())
    }
}

/// Runs until the node stops. It is a task of its own, so that no move waits for the service to poll.
async fn take_changes(node: NodeHandle, inbox: Arc<Inbox>) {
    while let Some(change) = node.next_change().await {
        inbox.withdraw(change.replica());
        // With no records there is nothing to follow, report or delete.
        if let Change::Lead(offer) = change {
            inbox.put(offer.ready(0));
        }
    }
}
