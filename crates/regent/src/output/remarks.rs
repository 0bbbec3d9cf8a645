//! What a command says on standard error. It takes the log's format, so that one reader serves
//! both, but not the log's filter.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::SystemTime;

use serde_json::json;

use super::{Format, Safe, Stderr, counted, safe};

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Only the first call counts.
pub(crate) fn remark_in(format: Format) {
    FORMAT.get_or_init(|| format);
}

pub(crate) fn remark(text: impl Display) {
    Stderr::write_line(line("INFO", "", &text).as_bytes());
}

pub(crate) fn warn(text: impl Display) {
    Stderr::write_line(warning(&text).as_bytes());
}

pub(crate) fn fail(text: impl Display) {
    Stderr::write_line(line("ERROR", "error: ", &text).as_bytes());
}

pub(super) fn dropped_lines(count: usize) -> String {
    let lines = counted(count, "line");
    warning(&format_args!("the log lacks {lines} here, as standard error was not read in time"))
}

fn warning(text: &dyn Display) -> String {
    line("WARN", "warning: ", text)
}

/// One line, whatever characters `text` holds.
fn line(level: &str, label: &str, text: &dyn Display) -> String {
    if FORMAT.get() == Some(&Format::Json) {
        let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let message = text.to_string();
        let object =
            json!({"timestamp": timestamp, "level": level, "target": "regent", "message": message});
        safe::json_line(&object.to_string()).to_string()
    } else {
        format!("{label}{}\n", Safe(text))
    }
}
