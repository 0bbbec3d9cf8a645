//! Classifies a failed call: its cause, and whether etcd may have carried it out.

use std::error::Error;
use std::iter::successors;

use coord_api::{CommitError, StoreError};
use tonic::{Code, ConnectError, Status};

/// etcd 3.4 says this also of a transaction that only reads. A plain read is still served.
const OVER_QUOTA: &str = "mvcc: database space exceeded";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CallError {
    pub(crate) cause: StoreError,
    /// Whether etcd may have carried out the request, or may yet.
    pub(crate) in_doubt: bool,
    pub(crate) is_over_quota: bool,
}

/// An authentication or authorization error, as opposed to an error in the call itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AuthError {
    /// The token has expired, or predates a change to etcd's users or roles.
    StaleToken,
    /// Authentication is off.
    NeedlessLogin,
    Anonymous,
    WrongPassword,
    Forbidden,
}

impl AuthError {
    pub(crate) fn of(status: &Status) -> Option<Self> {
        match words(status) {
            "invalid auth token"
            | "revision of auth store is old"
            | "revision in header is old" => Some(Self::StaleToken),
            "authentication is not enabled" => Some(Self::NeedlessLogin),
            "user name is empty" => Some(Self::Anonymous),
            "permission denied" => Some(Self::Forbidden),
            other => other.starts_with("authentication failed").then_some(Self::WrongPassword),
        }
    }

    /// `None` if it may pass by itself.
    fn remedy(self) -> Option<&'static str> {
        match self {
            Self::StaleToken | Self::NeedlessLogin => None,
            Self::Anonymous => Some("give a user and a password, or a client certificate"),
            Self::WrongPassword => Some("check the user and the password"),
            Self::Forbidden => Some("grant the user a role with readwrite on the whole prefix"),
        }
    }
}

impl CallError {
    pub(crate) fn certain(cause: StoreError) -> Self {
        Self { cause, in_doubt: false, is_over_quota: false }
    }

    pub(crate) fn doubtful(cause: StoreError) -> Self {
        Self { in_doubt: true, ..Self::certain(cause) }
    }

    /// A request is in doubt unless the status is one that etcd gives before it acts.
    pub(crate) fn from_status(address: &str, status: &Status) -> Self {
        if status.source().is_some() {
            let cause = unavailable(address, &root_cause(status));
            let in_doubt = !causes(status).any(<dyn Error>::is::<ConnectError>);
            return Self { in_doubt, ..Self::certain(cause) };
        }
        let words = words(status);
        let told = |remedy| format!("etcd at {address}: {words}; {remedy}");
        let rejected = |remedy| StoreError::Rejected(told(remedy));
        if let Some(auth_error) = AuthError::of(status) {
            let denied = |remedy| StoreError::Denied(told(remedy));
            let cause = auth_error.remedy().map_or_else(|| unavailable(address, words), denied);
            return Self::certain(cause);
        }
        match (status.code(), words) {
            (_, "requested lease not found") => Self::certain(StoreError::SessionEnded),
            (
                _,
                "no leader" | "too many requests" | "not capable" | "rpc not supported for learner",
            ) => Self::certain(unavailable(address, words)),
            // etcd checks the quota again as it applies a write, and then gives this answer to a
            // write that it has applied.
            (_, OVER_QUOTA) => {
                let cause = rejected(
                    "run `etcdctl compact`, `etcdctl defrag` and `etcdctl alarm disarm`, and start \
                     etcd with --auto-compaction-retention",
                );
                Self { is_over_quota: true, ..Self::doubtful(cause) }
            }
            (_, "corrupt cluster") => {
                Self::certain(rejected("replace the member that `etcdctl alarm list` names"))
            }
            (_, "too many operations in txn request") => {
                Self::certain(rejected("start etcd with --max-txn-ops of 128 or more"))
            }
            _ if words == "request is too large" || words.contains("received message larger") => {
                Self::certain(rejected("start etcd with --max-request-bytes of 1572864 or more"))
            }
            (Code::InvalidArgument | Code::Unimplemented, _) => {
                Self::certain(rejected("check that this is the client port of etcd 3.4 or later"))
            }
            _ => Self::doubtful(unavailable(address, words)),
        }
    }

    /// Whether another member, or this one a little later, might answer.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.cause, StoreError::Unavailable(_))
    }
}

impl From<CallError> for StoreError {
    fn from(failure: CallError) -> Self {
        failure.cause
    }
}

impl From<CallError> for CommitError {
    fn from(CallError { cause, in_doubt, .. }: CallError) -> Self {
        if in_doubt { Self::Unknown(cause) } else { Self::NotApplied(cause) }
    }
}

pub(crate) fn is_over_quota(status: &Status) -> bool {
    words(status) == OVER_QUOTA
}

pub(crate) fn unavailable(address: &str, cause: &str) -> StoreError {
    StoreError::Unavailable(format!("etcd at {address}: {cause}"))
}

/// etcd's wording of an error is the same in every version, and its code is not. A refused watch
/// has the wording alone, after a preamble.
fn words(status: &Status) -> &str {
    let message = status.message();
    message.rsplit("etcdserver: ").next().unwrap_or(message).trim_start_matches("auth: ")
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
            (Status::unknown("etcdserver: too many requests"), false),
            (Status::unavailable("etcdserver: rpc not supported for learner"), false),
            (Status::failed_precondition("etcdserver: rpc not supported for learner"), false),
            (Status::unauthenticated("etcdserver: invalid auth token"), false),
            (Status::unknown("auth: revision in header is old"), false),
            (Status::from_error(io_error(io::ErrorKind::ConnectionReset)), true),
            (Status::unavailable("etcdserver: request timed out"), true),
            (Status::unavailable("etcdserver: leader changed"), true),
            (Status::internal("something new"), true),
        ];
        for (status, in_doubt) in table {
            let failure = CallError::from_status("db:2379", &status);
            assert_eq!((failure.in_doubt, failure.is_transient()), (in_doubt, true), "{status}");
        }
    }
}
