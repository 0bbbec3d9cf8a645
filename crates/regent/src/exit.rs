//! How the program ends.

use std::fmt::Display;

use crate::output;

/// An exit status. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    Unhealthy = 3,
}

/// A mistake in what the program was given, which a retry cannot fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongUsage(String);

/// An error that ends the program with [`Exit::WrongUsage`].
pub(crate) fn wrong_usage(mistake: impl Display) -> anyhow::Error {
    WrongUsage(mistake.to_string()).into()
}

impl Exit {
    /// Reports `error` in one line, and picks the status that goes with it.
    pub(crate) fn after(error: &anyhow::Error) -> Self {
        output::fail(format_args!("{error:#}"));
        let cluster_error = match error.downcast_ref() {
            Some(replica_log::Error::Node(error)) => Some(error),
            _ => error.downcast_ref(),
        };
        let is_mistake = error.is::<WrongUsage>()
            || matches!(
                cluster_error,
                Some(
                    cluster::Error::Url { .. }
                        | cluster::Error::StoreSecurity(_)
                        | cluster::Error::Invalid(_)
                        | cluster::Error::Exposed(_)
                )
            );
        #[cfg(feature = "takeover")]
        let is_mistake = is_mistake
            || matches!(
                error.downcast_ref(),
                Some(takeover::Error::Exposed(_) | takeover::Error::AccessWithoutTls)
            );
        if is_mistake { Self::WrongUsage } else { Self::Failed }
    }
}

#[cfg(all(test, feature = "takeover"))]
mod tests {
    use super::*;

    #[test]
    fn a_takeover_tells_wrong_security_flags_from_a_refusal() {
        let exit = |error: takeover::Error| Exit::after(&error.into());
        let exposed = takeover::Error::Exposed("db1:9092".parse().unwrap());
        assert_eq!(exit(exposed), Exit::WrongUsage);
        assert_eq!(exit(takeover::Error::AccessWithoutTls), Exit::WrongUsage);
        assert_eq!(exit(takeover::Error::Unsafe(Vec::new())), Exit::Failed);
    }
}
