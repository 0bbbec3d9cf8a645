//! The format of the tree as a whole.
//!
//! A znode's own `version` is Kafka's, and Kafka's readers ignore it. Nor could it guard anything
//! here, as a controller repairs a znode that it cannot read.

use coord_api::Znode;

use crate::Key;

/// The newest format that this release reads. A tree without [`Key::Format`] has format 1.
pub const FORMAT: u32 = 2;
/// The first format that may have [deltas](crate::Delta).
pub const FORMAT_WITH_DELTAS: u32 = 2;

/// Why this release must leave a tree alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnknownFormat {
    /// A later release has written to it.
    #[error(
        "the znode tree has format {0}, and this Regent reads up to format {FORMAT}; use a newer one"
    )]
    Newer(u32),
    /// There is no telling.
    #[error(
        "the znode tree's format is unknown, as /regent/format holds no number from 1 up; write \
         its format there again"
    )]
    Unreadable,
}

/// Checks the tree that `znodes` were read from. The read must have covered [`Key::Format`].
pub fn check_format(znodes: &[Znode]) -> Result<(), UnknownFormat> {
    Key::Format.find(znodes).map_or(Ok(()), |it| check_format_mark(&it.data).map(drop))
}

/// Checks the data of [`Key::Format`], and gives the format.
pub fn check_format_mark(data: &[u8]) -> Result<u32, UnknownFormat> {
    match str::from_utf8(data.trim_ascii()).ok().and_then(|text| text.parse().ok()) {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(0) | None => Err(UnknownFormat::Unreadable),
        Some(newer) => Err(UnknownFormat::Newer(newer)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_number_passes() {
        assert_eq!(check_format_mark(b"1\n"), Ok(1));
        assert_eq!(check_format_mark(b"3"), Err(UnknownFormat::Newer(3)));
        for mark in ["", "0", "-1", "1.1", "4294967296", r#"{"version":1}"#] {
            assert_eq!(
                check_format_mark(mark.as_bytes()),
                Err(UnknownFormat::Unreadable),
                "{mark}"
            );
        }
    }
}
