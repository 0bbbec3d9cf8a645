use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use bytestring::ByteString;

/// An absolute znode path that every store accepts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "String"))]
pub struct ZPath(ByteString);

/// Why some text is no [`ZPath`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path:?} is no znode path: {cause}; write it like /brokers/ids/1")]
pub struct PathError {
    path: String,
    cause: &'static str,
}

impl ZPath {
    /// The path `/`.
    pub fn root() -> Self {
        Self(ByteString::from_static("/"))
    }

    /// Checks `path` against ZooKeeper's rules, which are the strictest.
    pub fn new(path: impl Into<String>) -> Result<Self, PathError> {
        let path = path.into();
        match flaw(&path) {
            None => Ok(Self(path.into())),
            Some(cause) => Err(PathError { path, cause }),
        }
    }

    /// The path that `bytes` spell, if they do. It shares their buffer.
    pub fn from_shared(bytes: Bytes) -> Option<Self> {
        ByteString::try_from(bytes).ok().filter(|path| flaw(path).is_none()).map(Self)
    }

    /// The path `relative` below this one. It may hold several segments.
    pub fn join(&self, relative: impl fmt::Display) -> Result<Self, PathError> {
        Self::new(format!("{}/{relative}", self.stem()))
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `/`.
    pub fn is_root(&self) -> bool {
        self.0 == "/"
    }

    /// The last segment, which is empty for the root.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The path one level up; `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.stem().rsplit_once('/')?;
        Some(if parent.is_empty() { Self::root() } else { Self(parent.into()) })
    }

    /// What follows `ancestor` and its slash, if this path lies strictly below it.
    pub fn below(&self, ancestor: &Self) -> Option<&str> {
        self.stem().strip_prefix(ancestor.stem())?.strip_prefix('/')
    }

    /// The text that a child's `/name` is appended to, which is empty for the root.
    pub fn stem(&self) -> &str {
        if self.is_root() { "" } else { &self.0 }
    }
}

fn flaw(path: &str) -> Option<&'static str> {
    let Some(segments) = path.strip_prefix('/') else {
        return Some("it does not start with a slash");
    };
    if segments.is_empty() {
        return None;
    }
    let reserved = |c: char| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    // Nearly every path is plain, which a loop without branches shows quickly.
    #[expect(clippy::needless_bitwise_bool, reason = "lazy operators would branch")]
    let is_odd = |(before, byte): (u8, u8)| {
        !(b' '..=b'~').contains(&byte) | ((before == b'/') & ((byte == b'/') | (byte == b'.')))
    };
    if !path.bytes().zip(segments.bytes()).fold(path.ends_with('/'), |odd, pair| odd | is_odd(pair))
    {
        return None;
    }
    if path.contains(reserved) {
        return Some("it holds a control or reserved character");
    }
    segments.as_bytes().split(|&byte| byte == b'/').find_map(|segment| match segment {
        b"" => Some("it has an empty segment"),
        b"." | b".." => Some("it has a relative segment"),
        _ => None,
    })
}

impl TryFrom<String> for ZPath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        Self::new(path)
    }
}

impl FromStr for ZPath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        Self::new(path)
    }
}

impl Borrow<str> for ZPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ZPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for ZPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> ZPath {
        ZPath::new(text).unwrap()
    }

    #[test]
    fn refuses_what_zookeeper_refuses() {
        for text in ["", "a", "/a/", "//", "/a//b", "/a/./b", "/..", "/a\0", "/\u{e000}"] {
            assert!(ZPath::new(text).is_err(), "{text:?}");
            assert_eq!(ZPath::from_shared(text.into()), None);
        }
        assert_eq!(ZPath::from_shared(Bytes::from_static(b"/\xff")), None);
    }

    #[test]
    fn a_sibling_with_a_longer_name_is_not_below() {
        assert_eq!(path("/a/b/c").below(&path("/a")), Some("b/c"));
        assert_eq!(path("/a").below(&ZPath::root()), Some("a"));
        assert_eq!(path("/a-b").below(&path("/a")), None);
        assert_eq!(path("/a").below(&path("/a")), None);
        assert_eq!(ZPath::root().below(&ZPath::root()), None);
    }

    #[test]
    fn parents_end_at_the_root() {
        assert_eq!(path("/a/b").parent(), Some(path("/a")));
        assert_eq!(path("/a").parent(), Some(ZPath::root()));
        assert_eq!(ZPath::root().parent(), None);
    }
}
