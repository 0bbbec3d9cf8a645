//! Selections as ranges of paths.

use coord_api::{Scope, Select};

/// The paths from `start` up to, but not including, `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: String,
    pub(crate) end: String,
    /// No selected path has more slashes than this.
    pub(crate) depth: Option<i32>,
}

impl Span {
    /// Spans that do not overlap, and that hold every selected znode among others.
    pub(crate) fn of(select: &Select) -> impl Iterator<Item = Self> + use<> {
        let depth = match select {
            Select::Node(_) | Select::Tree(_) => None,
            Select::Matching { root, patterns } => {
                let longest = patterns.iter().map(|it| it.segments().count()).max().unwrap_or(0);
                i32::try_from(root.stem().matches('/').count() + longest).ok()
            }
        };
        select.scopes().into_iter().map(move |scope| match scope {
            Scope::Node(path) => Self { start: path.to_string(), end: after(path.as_str()), depth },
            // `0` is the character after `/`, so this leaves out siblings such as `top-2`.
            Scope::Below(top) => {
                let stem = top.stem();
                Self { start: after(&format!("{stem}/")), end: format!("{stem}0"), depth }
            }
        })
    }
}

/// The starts and the ends, as the schema's functions take them.
pub(crate) fn bounds<'a>(
    spans: impl IntoIterator<Item = &'a Span>,
) -> (Vec<&'a str>, Vec<&'a str>) {
    spans.into_iter().map(|span| (span.start.as_str(), span.end.as_str())).unzip()
}

/// The least text that follows `path`. PostgreSQL's text holds no NUL.
pub(crate) fn after(path: &str) -> String {
    format!("{path}\u{1}")
}
