use crate::ZPath;

/// Why a call to a store gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum StoreError {
    /// The store could not be reached, or did not answer in time. Trying again may work.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The session is over for good.
    #[error("the store session has ended; open a new one")]
    SessionEnded,
    /// The store answered, and will not do this: it is full, say.
    #[error("the store rejected the call: {0}")]
    Rejected(String),
    /// The store and this client do not trust each other, or the client may not use this path.
    /// Only an operator can change that.
    #[error("access to the store is denied: {0}")]
    Denied(String),
}

/// How a transaction ended, if it is not known to be applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum CommitError {
    /// A condition failed. The transaction was not applied.
    #[error("the store refused the transaction: {path} {refusal}")]
    Refused {
        /// The position of the first operation whose condition failed.
        index: usize,
        /// That operation's path.
        path: ZPath,
        /// What was wrong with it.
        refusal: Refusal,
    },
    /// The transaction was not applied and never will be, for a reason other than its conditions.
    #[error("the transaction was not applied: {0}")]
    NotApplied(StoreError),
    /// The transaction may have been applied, or may yet be.
    #[error("the transaction's outcome is unknown: {0}")]
    Unknown(StoreError),
}

/// The condition that an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Refusal {
    /// The znode had to exist.
    #[error("does not exist")]
    Missing,
    /// The znode had to be absent.
    #[error("exists already")]
    Exists,
    /// The znode has been written since it was read.
    #[error("has another version")]
    OtherVersion,
    /// The znode to delete has children.
    #[error("has children")]
    NotEmpty,
}
