//! What a failed call says about the request's fate.

use std::error::Error;
use std::iter::successors;

use coord_api::{CommitError, StoreError};
use tonic::{Code, ConnectError, Status};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) cause: StoreError,
    /// Whether etcd may have carried out the request, or may yet.
    pub(crate) in_doubt: bool,
}

impl Failure {
    pub(crate) fn certain(cause: StoreError) -> Self {
        Self { cause, in_doubt: false }
    }

    pub(crate) fn doubtful(cause: StoreError) -> Self {
        Self { cause, in_doubt: true }
    }

    /// A request is in doubt unless the status is one that etcd gives before it acts.
    pub(crate) fn from_status(address: &str, status: &Status) -> Self {
        let message = status.message();
        let unavailable =
            |cause: &str| StoreError::Unavailable(format!("etcd at {address}: {cause}"));
        let rejected =
            |remedy| StoreError::Rejected(format!("etcd at {address}: {message}; {remedy}"));
        if status.source().is_some() {
            let cause = unavailable(&root_cause(status));
            return Self { cause, in_doubt: !causes(status).any(<dyn Error>::is::<ConnectError>) };
        }
        match (status.code(), message.trim_start_matches("etcdserver: ")) {
            (Code::NotFound, "requested lease not found") => {
                Self::certain(StoreError::SessionEnded)
            }
            (Code::Unavailable, "no leader") | (Code::ResourceExhausted, "too many requests") => {
                Self::certain(unavailable(message))
            }
            // etcd checks the quota again as it applies a write, and then gives this answer to a
            // write that it has applied.
            (Code::ResourceExhausted, "mvcc: database space exceeded") => Self::doubtful(rejected(
                "run `etcdctl compact`, `etcdctl defrag` and `etcdctl alarm disarm`, and start \
                 etcd with --auto-compaction-retention",
            )),
            (Code::InvalidArgument, "too many operations in txn request") => {
                Self::certain(rejected("start etcd with --max-txn-ops of 128 or more"))
            }
            (Code::InvalidArgument, "request is too large") => {
                Self::certain(rejected("start etcd with --max-request-bytes of 1572864 or more"))
            }
            (Code::ResourceExhausted, _) if message.contains("received message larger") => {
                Self::certain(rejected("start etcd with --max-request-bytes of 1572864 or more"))
            }
            (Code::PermissionDenied | Code::Unauthenticated, _)
            | (Code::InvalidArgument, "user name is empty") => {
                Self::certain(rejected("use an etcd that asks for no authentication"))
            }
            (Code::InvalidArgument | Code::Unimplemented, _) => {
                Self::certain(rejected("check that this is the client port of etcd 3.4 or later"))
            }
            _ => Self::doubtful(unavailable(message)),
        }
    }

    /// Whether another member, or this one a little later, might answer.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.cause, StoreError::Unavailable(_))
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.cause
    }
}

impl From<Failure> for CommitError {
    fn from(Failure { cause, in_doubt }: Failure) -> Self {
        if in_doubt { Self::Unknown(cause) } else { Self::NotApplied(cause) }
    }
}

/// The innermost error's text; the layers above it say no more than "transport error".
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_request_is_in_doubt_unless_it_cannot_have_been_applied() {
        let io_error = |kind| Box::new(io::Error::from(kind));
        let refused = ConnectError(io_error(io::ErrorKind::ConnectionRefused));
        let table = [
            (Status::from_error(Box::new(refused)), false),
            (Status::unavailable("etcdserver: no leader"), false),
            (Status::resource_exhausted("etcdserver: too many requests"), false),
            (Status::from_error(io_error(io::ErrorKind::ConnectionReset)), true),
            (Status::unavailable("etcdserver: request timed out"), true),
            (Status::unavailable("etcdserver: leader changed"), true),
            (Status::internal("something new"), true),
        ];
        for (status, in_doubt) in table {
            let failure = Failure::from_status("db:2379", &status);
            assert_eq!((failure.in_doubt, failure.is_transient()), (in_doubt, true), "{status}");
        }
    }
}
