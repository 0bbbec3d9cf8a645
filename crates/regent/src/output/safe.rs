//! Showing text that someone else wrote.

use std::fmt::{self, Display, Write};

/// Shows a value with an escape for each character that could steer a terminal, break the line or
/// reorder it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Safe<T>(pub(crate) T);

impl<T: Display> Display for Safe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| {
            if is_unsafe(character) {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}

/// Compact JSON and a line break, with escapes for the unsafe characters that JSON lets stand.
pub(super) fn json_line(json: &str) -> impl Display {
    fmt::from_fn(move |f| {
        for character in json.chars() {
            if is_unsafe(character) {
                write!(f, "\\u{:04x}", u32::from(character))?;
            } else {
                f.write_char(character)?;
            }
        }
        writeln!(f)
    })
}

fn is_unsafe(character: char) -> bool {
    let is_layout_mark = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    character.is_control() || is_layout_mark
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        let shown = Safe("zürich \"東\"\n\u{1b}[2J\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r#"zürich "東"\n\u{1b}[2J\u{9b}\u{202e}"#);
    }

    #[test]
    fn escaped_json_means_the_same() {
        let text = "é\u{1b}\u{7f}\u{9b}\u{202e}";
        let line = json_line(&serde_json::to_string(text).unwrap()).to_string();
        assert_eq!(line, "\"é\\u001b\\u007f\\u009b\\u202e\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
