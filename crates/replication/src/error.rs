use std::io;
use std::path::PathBuf;

use cluster::BrokerId;

/// Why a log folder cannot be used, its node cannot go on, or a client cannot begin.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another node holds the folder's lock.
    #[error("another node is using the log folder {folder:?}; stop it, or choose another folder")]
    Locked {
        /// The folder.
        folder: PathBuf,
    },
    /// The folder holds another node's replicas.
    #[error(
        "the log folder {folder:?} belongs to node {owner}, not to node {node}; start it as node \
         {owner}, or choose another folder"
    )]
    WrongNode {
        /// The folder.
        folder: PathBuf,
        /// The node that it belongs to.
        owner: BrokerId,
        /// The node that was to start.
        node: BrokerId,
    },
    /// A Kafka broker has used the folder. The node would start empty beside its records.
    #[error(
        "the log folder {folder:?} is Kafka's, which Regent cannot read; choose another folder"
    )]
    KafkaFolder {
        /// The folder.
        folder: PathBuf,
    },
    /// A later release wrote the folder.
    #[error(
        "the log folder {folder:?} has format {found}, and this release reads up to format \
         {supported}; upgrade Regent"
    )]
    NewerFormat {
        /// The folder.
        folder: PathBuf,
        /// Its format.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// The file that says whose folder this is cannot be trusted.
    #[error(
        "{file:?} is damaged; make sure that its folder is this node's, then delete the file, and \
         the node will join as one that may have lost records"
    )]
    DamagedMeta {
        /// The file.
        file: PathBuf,
    },
    /// The folder cannot be read or written.
    #[error("cannot use the log folder {folder:?}: {cause}; check its disk, space and permissions")]
    Disk {
        /// The folder.
        folder: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// No topic can have that name.
    #[error(transparent)]
    TopicName(#[from] cluster::TopicNameError),
    /// The topic does not exist, or no node has answered for it.
    #[error(transparent)]
    Topic(#[from] cluster::RouterError),
    /// The node could not start or was stopped, or the cluster cannot be reached.
    #[error(transparent)]
    Node(#[from] cluster::Error),
}
