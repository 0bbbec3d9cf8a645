//! Finding a partition's leader, for clients of the embedding service.

mod board;
mod murmur2;
mod poller;
mod routes;
mod table;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use replica_fsm::{TopicName, TopicNameError};
use tokio::time;
use wire::Transport;
use znodes::Endpoint;

use self::board::PollError;
pub use self::routes::Routes;
pub use self::table::Route;
use self::tracker::Tracker;
use crate::client::{DEFAULT_PATIENCE, DEFAULT_TIMEOUT, Directory, Lookup};

/// Gives the [`Routes`] of one cluster's topics. Clones share what they learn of its nodes.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let router = kafka_api::Router::new(["127.0.0.1:9092".parse()?]);
/// let mut routes = router.topic("orders").await?;
/// let route = loop {
///     match routes.route(routes.partition_for(b"customer-17")) {
///         Some(route) => break route,
///         None => routes.changed().await,
///     }
/// };
/// println!("{:?} leads in epoch {}", route.address("app"), route.leader_epoch());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Router {
    directory: Arc<Directory>,
    timeout: Duration,
    patience: Duration,
}

/// Why a [`Router`] has no routes for a topic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RouterError {
    /// The topic's name is illegal.
    #[error(transparent)]
    InvalidName(#[from] TopicNameError),
    /// The controller knows no such topic.
    #[error("topic `{0}` does not exist; create it, or check its name")]
    UnknownTopic(TopicName),
    /// No node could tell in time.
    #[error("found no routes for topic `{topic}` within {after:?}: {cause}")]
    TimedOut {
        /// The topic.
        topic: TopicName,
        /// The timeout.
        after: Duration,
        /// What went wrong last.
        cause: String,
    },
}

impl Router {
    /// A router that starts from these nodes, of which one must be alive. It connects on first use.
    pub fn new(bootstrap: impl IntoIterator<Item = Endpoint>) -> Self {
        let directory = Arc::new(Directory::new(bootstrap));
        Self { directory, timeout: DEFAULT_TIMEOUT, patience: DEFAULT_PATIENCE }
    }

    /// Sets how it connects. The default is plaintext.
    #[must_use]
    pub fn with_transport(self, transport: Transport) -> Self {
        Self { directory: Arc::new(self.directory.over(transport)), ..self }
    }

    /// Gives it a way to find the nodes again after they have all moved, such as a read of the store.
    ///
    /// `find` is called while no node that it polls answers, at most once a second.
    /// An empty list changes nothing.
    #[must_use]
    pub fn with_lookup<F>(self, find: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Endpoint>> + Send + 'static,
    {
        Self { directory: Arc::new(self.directory.with_lookup(Lookup::new(find))), ..self }
    }

    /// Sets how long [`topic`](Self::topic) may take. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how long a node with no news is polled before the next is. The default is 2 seconds.
    ///
    /// Two nodes are polled at once, and a healthy one passes a change on at once. Only if both fail
    /// is it delayed: by this long if they are cut off from the controller, or twice that if frozen.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Looks a topic up, and starts a task on the present runtime to follow it.
    pub async fn topic(&self, name: &str) -> Result<Routes, RouterError> {
        let topic: TopicName = name.parse()?;
        let mut tracker = Tracker::new(Arc::clone(&self.directory), topic.clone(), self.patience);
        let mut cause = "no node answered; check the addresses, or allow longer".to_owned();
        let first_answer = async {
            while let Err(miss) = tracker.refresh().await {
                if !matches!(miss, PollError::AllTaken) {
                    cause = miss.to_string();
                }
            }
        };
        if time::timeout(self.timeout, first_answer).await.is_err() {
            return Err(RouterError::TimedOut { topic, after: self.timeout, cause });
        }
        match tracker.table().topic_id() {
            Some(_) => Ok(Routes::spawn(topic, tracker, self.directory.transport.clone())),
            None => Err(RouterError::UnknownTopic(topic)),
        }
    }
}
