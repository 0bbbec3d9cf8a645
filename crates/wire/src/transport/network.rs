use std::io;

use futures_util::future::BoxFuture;

use super::Stream;

/// What [takes the place of TCP](crate::Transport::with_network), such as a network in memory.
pub trait Network: Send + Sync {
    /// Connects to `address`, a `host:port`. The caller bounds the wait.
    ///
    /// [`ConnectionRefused`](io::ErrorKind::ConnectionRefused) is taken for a crash of the server.
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
}
