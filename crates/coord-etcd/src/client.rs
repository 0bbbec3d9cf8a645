//! What a session shares with the tasks that renew it and serve its watches.

use crate::keys::Keys;
use crate::lease::Lease;
use crate::link::Link;
use crate::read::Reader;

#[derive(Debug)]
pub(crate) struct Client {
    pub(crate) link: Link,
    pub(crate) keys: Keys,
    pub(crate) lease: Lease,
    /// Held while drawing sequence numbers, so that a session's commits do not race each other.
    pub(crate) numbering: tokio::sync::Mutex<()>,
}

impl Client {
    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { link: &self.link, keys: &self.keys }
    }
}
