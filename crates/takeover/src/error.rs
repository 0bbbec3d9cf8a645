use std::io;

use controller_core::Resignation;
use coord_api::{CommitError, StoreError};
use znodes::Endpoint;

use crate::Blocker;

/// Why a takeover did not begin, or ended unasked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Error {
    #[error("refusing to take over: {}", joined(.0))]
    Unsafe(Vec<Blocker>),
    #[error("control has been handed back, as it is no longer safe to keep: {}", joined(.0))]
    BecameUnsafe(Vec<Blocker>),
    #[error("deposed: {0}; another controller leads or soon will, and a restart takes over again")]
    Deposed(Resignation),
    #[error("cannot listen on {address}: {cause}; free that port or choose another")]
    Listen { address: Endpoint, cause: io::Error },
    #[error(
        "refusing to listen on {0} without TLS, as whoever reaches it could change the cluster; if \
         the brokers' own listener is as open, allow plaintext (--allow-plaintext)"
    )]
    Exposed(Endpoint),
    #[error(
        "nodes and admins cannot be told apart without TLS; turn it on, here and on the brokers' \
         listeners, or name none"
    )]
    AccessWithoutTls,
    #[error(transparent)]
    Tls(#[from] wire::TlsError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error("cannot use {path}: {cause}; mend it")]
    Damaged { path: String, cause: String },
    #[error("the controller cannot run: {0}")]
    System(String),
}

impl Error {
    pub(crate) fn damaged(key: &znodes::Key, cause: impl std::fmt::Display) -> Self {
        Self::Damaged { path: key.path().to_string(), cause: cause.to_string() }
    }
}

fn joined(blockers: &[Blocker]) -> String {
    blockers.iter().map(Blocker::to_string).collect::<Vec<_>>().join(". Also, ")
}
