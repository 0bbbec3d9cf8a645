//! How much a peer may ask for. `docs/settings.md` states these.

use std::num::NonZeroU16;
use std::time::Duration;

/// The most entries in all the arrays of one request, at any depth.
///
/// Each may get a result of its own, which is far larger than the entry. The few requests that
/// grow with the cluster are exempt: see [`ApiKey::max_items`](crate::ApiKey::max_items).
pub const MAX_REQUEST_ITEMS: usize = 500_000;

/// As in Kafka.
pub(crate) const MAX_REQUEST_BYTES: usize = 100 << 20;
/// Room for the metadata of two million partitions.
pub(crate) const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// Kafka takes no longer one, even where the length could say more.
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

const MAX_CONNECTIONS: usize = 16_384;

/// What a server allows its peers.
///
/// A newcomer is never turned away. Past either of the first two limits, the connections that have
/// been quiet for longest are closed to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Connections open at once. The default is 16,384, or half of the files that the process may
    /// have open if that is less.
    pub max_connections: usize,
    /// The memory of all requests under way and all responses not yet taken, 512 MiB by default.
    /// The latest to be active is spared, so that no response is too large to be sent.
    pub max_held_bytes: usize,
    /// The largest request, 100 MiB by default.
    pub max_frame_bytes: usize,
    /// Requests started and not yet answered on one connection, 32 by default. Each mebibyte that
    /// they hold counts as one more. At this number, the connection is not read.
    pub max_in_flight: NonZeroU16,
    /// How long a peer that is owed nothing has to deliver a whole request, 10 minutes by default.
    pub idle_timeout: Duration,
    /// How long a peer has to take in a response, 30 seconds by default. A connection that is
    /// closing also waits this long for the responses that it still owes.
    pub write_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // The rest are for the store, the logs and the connections that this side opens.
            max_connections: MAX_CONNECTIONS.min(max_open_files() / 2),
            max_held_bytes: 512 << 20,
            max_frame_bytes: MAX_REQUEST_BYTES,
            max_in_flight: const { NonZeroU16::new(32).unwrap() },
            idle_timeout: Duration::from_mins(10),
            write_timeout: Duration::from_secs(30),
        }
    }
}

fn max_open_files() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
