//! From a file's bytes to its text.

use std::borrow::Cow;

use crate::ParseError;

const NOT_TEXT: &str =
    "this is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark";

/// Reads UTF-8, or UTF-16 if a byte-order mark says so. Every line then ends in `\n`.
///
/// Invalid bytes become U+FFFD, so that a comment may hold anything. A parser must [`check`] the
/// parts that it reads.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if !text.contains(['\r', '\u{feff}']) {
        return text;
    }
    // Files that were joined have a byte-order mark in the middle too.
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', "").into()
}

/// Refuses a `part` of a file, which starts at `first_line`, if it held invalid bytes or has a NUL.
pub fn check(part: &str, first_line: usize) -> Result<(), ParseError> {
    match part.find([char::REPLACEMENT_CHARACTER, '\0']) {
        Some(at) => Err(ParseError::at(first_line + line_of(part, at) - 1, NOT_TEXT)),
        None => Ok(()),
    }
}

/// The line that holds the byte at `offset`.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_text() {
        let encodings: [&[u8]; 5] = [
            b"a\xc3\xa9",
            b"\xef\xbb\xbfa\xc3\xa9",
            b"a\xef\xbb\xbf\xc3\xa9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
        ];
        for bytes in encodings {
            assert_eq!(decode(bytes), "aé", "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn any_line_ending_will_do() {
        assert_eq!(decode(b"a\r\nb\rc\n\r\n"), "a\nb\nc\n\n");
    }

    #[test]
    fn what_is_no_text_is_refused_at_its_line() {
        let cases: [(&str, &[u8], usize); 7] = [
            ("Latin-1", b"a\n\xe9", 2),
            ("Latin-1 after a mark", b"\xef\xbb\xbfa\xe9", 1),
            ("UTF-16LE without a mark", b"a\0\xe9\0", 1),
            ("UTF-16BE without a mark", b"\0a\0\xe9", 1),
            ("UTF-16 appended to UTF-8", b"ab\r\nc\0d\0", 2),
            ("half a UTF-16 unit", b"\xff\xfea\0\n\0b", 2),
            ("an unpaired surrogate", b"\xff\xfea\0\n\0\0\xd8b\0", 2),
        ];
        for (name, bytes, line) in cases {
            assert_eq!(check(&decode(bytes), 1), Err(ParseError::at(line, NOT_TEXT)), "{name}");
        }
    }
}
