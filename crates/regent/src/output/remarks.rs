//! What a command says on standard error. It takes the log's format, so that one reader serves
//! both, but not the log's filter.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::SystemTime;

use serde_json::json;

use super::{Format, Safe, safe};

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Only the first call counts.
pub(crate) fn remark_in(format: Format) {
    FORMAT.get_or_init(|| format);
}

pub(crate) fn remark(text: impl Display) {
    write("INFO", "", &text);
}

pub(crate) fn warn(text: impl Display) {
    write("WARN", "warning: ", &text);
}

pub(crate) fn fail(text: impl Display) {
    write("ERROR", "error: ", &text);
}

/// Writes one line, whatever characters `text` holds.
fn write(level: &str, label: &str, text: &dyn Display) {
    let line = if FORMAT.get() == Some(&Format::Json) {
        let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let message = text.to_string();
        let object =
            json!({"timestamp": timestamp, "level": level, "target": "regent", "message": message});
        safe::json_line(&object.to_string()).to_string()
    } else {
        format!("{label}{}\n", Safe(text))
    };
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(line.as_bytes());
}
