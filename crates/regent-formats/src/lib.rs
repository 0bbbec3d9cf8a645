//! Parsers for the files that people write for the `regent` program: plans, and a node's properties.
//!
//! **Invariant:** nothing here does I/O, so `parser-checks` can fuzz it.
//!
//! The crate is a part of the program. Its API may change in any release.

pub mod config;
mod listeners;
pub mod names;
pub mod plan;
pub mod properties;
pub mod text;

use std::fmt::{self, Display};

/// A parser may quote a value of any length.
const LONGEST_CAUSE: usize = 500;

/// Where a file is wrong, why, and what to do. It prints so as to follow `FILE:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    line: usize,
    column: Option<usize>,
    cause: String,
}

impl ParseError {
    /// Lines count from 1.
    pub fn at(line: usize, cause: impl Display) -> Self {
        Self { line, column: None, cause: cause.to_string().chars().take(LONGEST_CAUSE).collect() }
    }
}

impl Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { line, column: Some(column), cause } => write!(f, "{line}:{column}: {cause}"),
            Self { line, column: None, cause } => write!(f, "{line}: {cause}"),
        }
    }
}
