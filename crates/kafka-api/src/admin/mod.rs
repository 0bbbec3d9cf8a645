//! A typed client for Kafka's admin requests.

mod autopilot;
mod balance;
mod call;
mod configs;
mod decommission;
mod discovery;
mod error;
mod health;
mod inspect;
mod kafka_view;
mod log_dirs;
mod maintenance;
mod new_topic;
mod partitions;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use wire::Transport;
use znodes::Endpoint;

pub use self::decommission::{DecommissionPlan, StrandedPartition};
pub use self::error::AdminError;
pub use self::log_dirs::{LogDir, LogDirsError, ReplicaLog};
pub use self::new_topic::{CreatedTopic, NewTopic};
pub use self::partitions::PartitionResults;
use crate::client::{DEFAULT_PATIENCE, DEFAULT_TIMEOUT, Directory, Lookup};

/// Administers one cluster. Clones share what they learn of its nodes.
///
/// Each call finds the controller, and follows it if it moves, dies or freezes, until the timeout.
/// A retry that meets the effect of its own earlier try counts as done. Where that cannot be told,
/// the error says so: see [`AdminError::outcome_unknown`].
///
/// ```no_run
/// use kafka_api::{Admin, ErrorCode, NewTopic};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let admin = Admin::new(["127.0.0.1:9092".parse()?]);
/// let orders = NewTopic::spread("orders", 12, 3).config("min.insync.replicas", 2);
/// match admin.create_topic(orders).await {
///     Ok(created) => println!("created {} partitions", created.partitions),
///     Err(error) if error.code() == ErrorCode::TOPIC_ALREADY_EXISTS => {}
///     Err(error) => return Err(error.into()),
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Admin {
    directory: Arc<Directory>,
    timeout: Duration,
    patience: Duration,
}

impl Admin {
    /// A client that starts from these nodes, of which one must be alive. It connects on first use.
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
    /// `find` is called while no controller answers, at most once a second.
    /// An empty list changes nothing.
    #[must_use]
    pub fn with_lookup<F>(self, find: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Endpoint>> + Send + 'static,
    {
        Self { directory: Arc::new(self.directory.with_lookup(Lookup::new(find))), ..self }
    }

    /// Sets how long each call may take, retries included. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how long a node has to say who the controller is. The default is 2 seconds, and it is
    /// never over a quarter of the timeout. Other nodes are asked meanwhile.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}
