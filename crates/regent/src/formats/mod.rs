//! The files that people write by hand: plans, and a node's properties.
//!
//! **Invariant:** nothing here does I/O or uses the rest of the program. So `parser-checks` compiles
//! this folder as it is, and fuzzes it.

pub(crate) mod config;
mod listeners;
pub(crate) mod names;
pub(crate) mod plan;
pub(crate) mod properties;
pub(crate) mod text;

use std::fmt::{self, Display};

/// A parser may quote a value of any length.
const LONGEST_CAUSE: usize = 500;

/// Where a file is wrong, why, and what to do. It prints so as to follow `FILE:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    line: usize,
    column: Option<usize>,
    cause: String,
}

impl Flaw {
    /// Lines count from 1.
    pub(crate) fn at(line: usize, cause: impl Display) -> Self {
        Self { line, column: None, cause: cause.to_string().chars().take(LONGEST_CAUSE).collect() }
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { line, column: Some(column), cause } => write!(f, "{line}:{column}: {cause}"),
            Self { line, column: None, cause } => write!(f, "{line}: {cause}"),
        }
    }
}
