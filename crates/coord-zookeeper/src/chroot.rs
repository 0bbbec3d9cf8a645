//! What a session can see of the tree, and what its paths cost on the wire.

use coord_api::{Limits, ZPath};

/// Stays under the default `jute.maxbuffer` of 1,048,575. The server answers a larger request by
/// dropping the connection, which leaves the outcome of every call in flight unknown.
pub(crate) const REQUEST_BYTES: usize = 1_040_000;

/// Larger requests gain little throughput, and hold up the renewals behind them.
pub(crate) const REQUEST_OPS: usize = 1_000;

/// Covers one operation's header, lengths, version, flags and access list.
const FRAMING_BYTES: usize = 64;

/// The znode that a session takes for `/`.
#[derive(Clone, Debug)]
pub(crate) struct Chroot(ZPath);

impl Chroot {
    /// Every operation repeats the chroot, so a long one would leave no room for data.
    pub(crate) const MAX_BYTES: usize = 255;

    /// `None` if it is too long, or is not ours to write under.
    pub(crate) fn new(path: ZPath) -> Option<Self> {
        (path.as_str().len() <= Self::MAX_BYTES && !is_reserved(&path)).then_some(Self(path))
    }

    pub(crate) fn path(&self) -> &ZPath {
        &self.0
    }

    /// Whether `path` is one of the server's own znodes, which no other store has.
    pub(crate) fn hides(&self, path: &ZPath) -> bool {
        self.0.is_root() && is_reserved(path)
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits { ops: REQUEST_OPS, bytes: REQUEST_BYTES - REQUEST_OPS * self.0.as_str().len() }
    }

    /// What an operation on `path` counts against [`REQUEST_BYTES`], apart from its data.
    pub(crate) fn cost(&self, path: &ZPath) -> usize {
        FRAMING_BYTES + self.0.as_str().len() + path.as_str().len()
    }
}

fn is_reserved(path: &ZPath) -> bool {
    path.as_str().split('/').nth(1) == Some("zookeeper")
}
