//! From a file's bytes to its text.

use super::Flaw;

/// Reads UTF-8, UTF-16, or else Latin-1, as older Java writes. Every line then ends in `\n`.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, Flaw> {
    // Without a byte-order mark UTF-16 still shows, since both formats begin with ASCII.
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).unwrap_or_else(|it| line_by_line(it.as_bytes())),
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Files that were joined have a mark in the middle too.
    if text.contains('\u{feff}') {
        text = text.replace('\u{feff}', "");
    }
    match text.find('\0') {
        Some(at) => Err(Flaw::at(line_of(&text, at), "this is no text; save the file as UTF-8")),
        None => Ok(text),
    }
}

/// The line that holds the byte at `offset`.
pub(super) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// What is no UTF-16 becomes a NUL, and is refused as that is.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (units, half) = bytes.as_chunks();
    let characters = char::decode_utf16(units.iter().copied().map(unit));
    characters.map(|it| it.unwrap_or('\0')).chain(half.iter().map(|_| '\0')).collect()
}

/// A file that two editors have saved may have lines of each kind.
fn line_by_line(bytes: &[u8]) -> String {
    let lines = bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
    lines.map(|line| str::from_utf8(line).map_or_else(|_| latin1(line), str::to_owned)).collect()
}

fn latin1(bytes: &[u8]) -> String {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    bytes.iter().copied().map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_text() {
        let encodings: [&[u8]; 9] = [
            b"a\xc3\xa9",
            b"\xef\xbb\xbfa\xc3\xa9",
            b"a\xef\xbb\xbf\xc3\xa9",
            b"a\xe9",
            b"\xef\xbb\xbfa\xe9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
            b"a\0\xe9\0",
            b"\0a\0\xe9",
        ];
        for bytes in encodings {
            assert_eq!(decode(bytes.into()).unwrap(), "aé", "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn a_line_in_latin1_leaves_the_others_in_utf8() {
        assert_eq!(decode(b"# F\xfcr\nZ\xc3\xbcrich".into()).unwrap(), "# Für\nZürich");
    }

    #[test]
    fn any_line_ending_will_do() {
        assert_eq!(decode(b"a\r\nb\rc\n\r\n".into()).unwrap(), "a\nb\nc\n\n");
    }

    #[test]
    fn what_is_no_text_is_refused_at_its_line() {
        let (appended, cut, unpaired) =
            (b"ab\r\nc\0d\0", b"\xff\xfea\0\n\0b", b"\xff\xfea\0\n\0\0\xd8b\0");
        for bytes in [&appended[..], cut, unpaired] {
            assert_eq!(decode(bytes.into()).unwrap_err().line, 2, "{}", bytes.escape_ascii());
        }
    }
}
