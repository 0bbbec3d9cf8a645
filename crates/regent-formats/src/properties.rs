//! Java's `.properties` format.
//!
//! The `java-properties` crate (2.0) gives line numbers too. But unlike Java it unescapes comments,
//! and so refuses `# C:\users`, and it refuses a character that is escaped as a surrogate pair.

use crate::{ParseError, text};

/// The white space that the format knows, and the no-break space of text copied from a web page.
const BLANKS: [char; 4] = [' ', '\t', '\u{c}', '\u{a0}'];
const BAD_ESCAPE: &str =
    r"\u must be followed by four hexadecimal digits; write \\ for a backslash";

/// One key and its value, both unescaped.
#[derive(Debug, PartialEq, Eq)]
pub struct Property {
    /// Where it starts, counting from 1.
    pub line: usize,
    /// The name.
    pub key: String,
    /// The value, with any blanks at its end.
    pub value: String,
}

/// The properties in the order in which they stand, repeated keys included.
pub fn parse(text: &str) -> Result<Vec<Property>, ParseError> {
    let mut lines = text.lines().map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = Vec::new();
    while let Some((mut part, line)) = lines.next() {
        if part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while let Some(start) = continued(part) {
            whole.push_str(start);
            part = lines.next().map_or("", |(next, _)| next);
        }
        whole.push_str(part);
        if !whole.is_empty() {
            text::check(&whole, line)?;
            let (key, value) = split(&whole);
            let unescaped = unescape(key).zip(unescape(value));
            let (key, value) = unescaped.ok_or_else(|| ParseError::at(line, BAD_ESCAPE))?;
            properties.push(Property { line, key, value });
        }
    }
    Ok(properties)
}

/// The items of a value that is a list.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The line without its last backslash, if that one is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let key_end = line.find(|character| {
        let ends_key =
            !is_escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        is_escaped = !is_escaped && character == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    // `\u` gives a UTF-16 unit, so one character may take two escapes.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                'u' => {
                    let digit = |unit: u32, _| Some(unit * 16 + characters.next()?.to_digit(16)?);
                    units.push((0..4).try_fold(0, digit)?.try_into().ok()?);
                    continue;
                }
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                itself => itself,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let show = |Property { line, key, value }| format!("{line} <{key}> <{value}>");
        parse(text).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn any_separator_will_do() {
        assert_eq!(
            read("a=1\n  b\u{a0}: 2 \nc\t3\nd\ne = = 5"),
            ["1 <a> <1>", "2 <b> <2 >", "3 <c> <3>", "4 <d> <>", "5 <e> <= 5>"]
        );
    }

    #[test]
    fn a_comment_takes_one_whole_line() {
        assert_eq!(read("# a=1 \\\nb=2 # 3\n\n  ! c=4"), ["2 <b> <2 # 3>"]);
    }

    #[test]
    fn a_comment_may_hold_anything_and_a_property_only_text() {
        assert_eq!(read(&text::decode(b"# F\xfcr \0 C:\\users\na=Z\xc3\xbc")), ["2 <a> <Zü>"]);
        for bytes in [&b"#\na=\xfc"[..], b"#\n\xfc=a", b"#\na=\\\n\xfc", b"#\0\n\0a\0"] {
            let error = parse(&text::decode(bytes)).unwrap_err().to_string();
            assert!(error.starts_with("2: this is not UTF-8 text"), "{error}");
        }
    }

    #[test]
    fn an_odd_backslash_continues_the_line() {
        assert_eq!(
            read("a=1\\\n   2\\\n#3\nb=\\\\\nc=4\\"),
            ["1 <a> <12#3>", "4 <b> <\\>", "5 <c> <4>"]
        );
    }

    #[test]
    fn escapes_work_in_keys_and_values() {
        assert_eq!(read(r"a\=b\ c=\t\q\u00e9\ud83d\ude00"), ["1 <a=b c> <\tqé😀>"]);
    }

    #[test]
    fn a_bad_escape_names_its_line() {
        assert_eq!(parse("a=1\nb=C:\\users"), Err(ParseError::at(2, BAD_ESCAPE)));
        assert_eq!(parse(r"a=\u12"), Err(ParseError::at(1, BAD_ESCAPE)));
    }
}
