use std::path::PathBuf;

use coord_api::StoreError;

use crate::{Endpoint, JoinRefusal, StoreSecurityError};

/// Why a cluster cannot be reached, or a node cannot start or go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store's URL makes no sense.
    #[error(
        "{url:?} is no store URL: {cause}; write memory://, etcd://HOST:PORT[,…][/PREFIX], \
         postgres://HOST:PORT[,…]/DATABASE[/PREFIX] or zk://HOST:PORT[,…][/CHROOT]"
    )]
    Url {
        /// The URL, or `…` if it may hold a password.
        url: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A certificate or a key is unusable, or the store has no such kind of security.
    #[error(transparent)]
    StoreSecurity(#[from] StoreSecurityError),
    /// What a node was given makes no sense.
    #[error("cannot start the node: {0}")]
    Invalid(String),
    /// The node's port cannot be opened.
    #[error("cannot listen on {address}: {cause}; free that port or choose another address")]
    Listen {
        /// The address.
        address: String,
        /// The system's reason.
        cause: String,
    },
    /// The node's port has no TLS and is not on loopback, and that was not
    /// [allowed](crate::NodeBuilder::plaintext).
    #[error(
        "refusing to listen on {0} without TLS, as whoever reaches it could give orders; turn TLS \
         on, or allow plaintext (--allow-plaintext)"
    )]
    Exposed(Endpoint),
    /// The node's [stamp file](crate::NodeBuilder::stamp_file) cannot be read, or is not its own.
    #[error(
        "cannot use {}: {cause}; check whose data that is, or delete the file, and the node counts \
         as having lost records",
        path.display()
    )]
    StampFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The service has done what only one that replicates does, under [`Records::None`](crate::Records).
    #[error(
        "this service replicates, but its node has joined with `Records::None`, under which no write \
         waits for a follower; say what it holds with `NodeBuilder::records`"
    )]
    RecordsUndeclared,
    /// Some [`Jobs`](crate::Jobs) cannot be shared out as asked.
    #[error("cannot share out {name:?}: {cause}")]
    Jobs {
        /// Their topic.
        name: String,
        /// Why, and the remedy.
        cause: String,
    },
    /// The cluster will not have the node.
    #[error(transparent)]
    Refused(#[from] JoinRefusal),
    /// The store gave no answer, or denies access.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// No node is registered.
    #[error("no node is registered in this store; start one, or check the store's URL")]
    NoNodes,
    /// The node left or was dropped first.
    #[error("the node has stopped")]
    Stopped,
    /// The system denied a thread or random numbers, or one of the node's threads has panicked.
    #[error("the node cannot run: {0}")]
    System(String),
}
