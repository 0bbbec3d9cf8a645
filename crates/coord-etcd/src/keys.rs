//! Where znodes stand among etcd's keys.
//!
//! This crate's own keys start with PREFIX + `//`. No path has an empty segment, so they are never
//! taken for znodes, and they lie in no subtree but the root's.

use bytes::{Buf, Bytes};
use coord_api::{Revision, SessionId, Stat, Version, ZPath, Znode};

use crate::proto::{KeyValue, Span};

#[derive(Clone, Debug)]
pub(crate) struct Keys {
    /// Without a trailing slash, so the root is empty.
    prefix: String,
}

impl Keys {
    pub(crate) fn new(prefix: &ZPath) -> Self {
        Self { prefix: prefix.stem().to_owned() }
    }

    pub(crate) fn key(&self, path: &ZPath) -> Vec<u8> {
        self.prefixed(path.as_str(), "")
    }

    /// The key that exists for exactly as long as the session's lease.
    pub(crate) fn session(&self, id: SessionId) -> Vec<u8> {
        self.prefixed("//sessions/", &format!("{:016x}", id.0))
    }

    /// The key that holds the next sequence number under `parent`.
    pub(crate) fn counter(&self, parent: &ZPath) -> Vec<u8> {
        self.prefixed("//sequences", parent.as_str())
    }

    pub(crate) fn node(&self, path: &ZPath) -> Span {
        Span { key: self.key(path), end: Vec::new() }
    }

    /// `0` is the character after `/`, so this leaves out siblings such as `top-2`.
    pub(crate) fn below(&self, top: &ZPath) -> Span {
        Span { key: self.prefixed(top.stem(), "/"), end: self.prefixed(top.stem(), "0") }
    }

    /// All that stands at or below `top`, and none of this crate's own keys.
    pub(crate) fn tree(&self, top: &ZPath) -> [Span; 2] {
        if !top.is_root() {
            return [self.node(top), self.below(top)];
        }
        [("/", "//"), ("/0", "0")]
            .map(|(key, end)| Span { key: self.prefixed(key, ""), end: self.prefixed(end, "") })
    }

    /// `None` for a key that names no znode.
    pub(crate) fn path(&self, mut key: Bytes) -> Option<ZPath> {
        if !key.starts_with(self.prefix.as_bytes()) {
            return None;
        }
        key.advance(self.prefix.len());
        ZPath::from_shared(key)
    }

    pub(crate) fn znode(&self, found: KeyValue) -> Option<Znode> {
        #[expect(clippy::cast_possible_truncation, reason = "a znode's version wraps")]
        let stat = Stat {
            version: Version(found.version.wrapping_sub(1) as i32),
            created: Revision(found.create_revision),
            modified: Revision(found.mod_revision),
            owner: (found.lease != 0).then_some(SessionId(found.lease)),
        };
        Some(Znode { path: self.path(found.key)?, data: found.value, stat })
    }

    fn prefixed(&self, head: &str, tail: &str) -> Vec<u8> {
        [&self.prefix, head, tail].concat().into_bytes()
    }
}

/// A key's version for a znode's: etcd counts from 1.
pub(crate) fn key_version(version: Version) -> i64 {
    i64::from(version.0.cast_unsigned()) + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_keys_are_no_znodes_and_lie_in_no_tree() {
        let root = ZPath::root();
        for prefix in ["/", "/orders"] {
            let keys = Keys::new(&ZPath::new(prefix).unwrap());
            for own in [keys.session(SessionId(7)), keys.counter(&root)] {
                assert!(keys.tree(&root).iter().all(|span| own < span.key || own >= span.end));
                assert_eq!(keys.path(own.into()), None);
            }
        }
    }

    #[test]
    fn only_valid_paths_under_the_prefix_are_znodes() {
        let keys = Keys::new(&ZPath::new("/p").unwrap());
        for path in [ZPath::root(), ZPath::new("/a/b").unwrap()] {
            assert_eq!(keys.path(keys.key(&path).into()), Some(path));
        }
        for key in [&b"/"[..], b"/p", b"/p2/a", b"/q/a", b"/p/a/", b"/p/\xff"] {
            assert_eq!(keys.path(key.to_vec().into()), None, "{key:?}");
        }
    }
}
