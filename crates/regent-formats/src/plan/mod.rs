//! Kafka's plan file, of partitions to move or to hold elections for.

mod json;
mod writer;

use std::borrow::Cow;
use std::collections::BTreeMap;

use cluster::{Assignment, BrokerId, TopicPartition};
use serde_json::error::Category;

use self::json::File;
pub use self::writer::PlanJson;
use crate::ParseError;
use crate::text::{self, line_of};

const VERSION: u8 = 1;
/// What stands above the second of the two plans that `kafka-reassign-partitions --generate` prints.
const PROPOSAL_HEADING: &str = "Proposed partition reassignment";

/// Where each partition is to go.
pub type Moves = BTreeMap<TopicPartition, Assignment>;

/// What a file asks of each of its partitions.
#[derive(Debug, PartialEq, Eq)]
pub struct PlanEntries<T> {
    /// The entries.
    pub partitions: BTreeMap<TopicPartition, T>,
    /// Whether an entry's `log_dirs` has more than `any`.
    pub names_folders: bool,
}

/// What an entry must say beyond its partition.
pub trait Detail: Sized {
    /// A valid plan, to show in errors.
    const EXAMPLE: &str;

    /// Reads it from an entry's `replicas`, or says why it cannot.
    fn of(replicas: Option<Vec<BrokerId>>) -> Result<Self, String>;
}

impl Detail for Assignment {
    const EXAMPLE: &str = r#"{"partitions":[{"topic":"T","partition":0,"replicas":[1,2]}]}"#;

    fn of(replicas: Option<Vec<BrokerId>>) -> Result<Self, String> {
        let replicas = replicas.ok_or(r#"it has no replicas; add, say, "replicas":[1,2]"#)?;
        Self::new(replicas).map_err(|cause| cause.to_string())
    }
}

impl Detail for () {
    const EXAMPLE: &str = r#"{"partitions":[{"topic":"T","partition":0}]}"#;

    fn of(_: Option<Vec<BrokerId>>) -> Result<Self, String> {
        Ok(())
    }
}

/// Takes all of a plan or none of it, since half a plan is rarely what its author wants.
///
/// Lines of prose around the JSON are passed over, such as those that Kafka's tool prints.
pub fn parse<T: Detail>(text: &str) -> Result<PlanEntries<T>, ParseError> {
    // Text copied from a web page is indented with no-break spaces, which no topic's name has.
    let text: Cow<'_, str> =
        if text.contains('\u{a0}') { text.replace('\u{a0}', " ").into() } else { text.into() };
    let start = json_in(&text).unwrap_or(0);
    let (before, json) = text.split_at(start);
    let (line, indent) = (line_of(&text, start), before.rsplit('\n').next().unwrap_or_default());
    // The prose around the JSON is like a comment, and may hold anything.
    let end = json.rfind('}').map_or(text.len(), |at| start + at);
    text::check(&text[start - indent.len()..end], line)?;
    let no_plan =
        || ParseError::at(line, format_args!("no plan starts here; write {}", T::EXAMPLE));
    if !json.starts_with('{') || !indent.trim().is_empty() {
        return Err(no_plan());
    }

    let mut values = serde_json::Deserializer::from_str(json).into_iter::<File<T>>();
    let file = values.next().ok_or_else(no_plan)?;
    let File { version, partitions: plan } =
        file.map_err(|error| locate::<T>(&error, line, indent.len()))?;
    check_rest(&text, start + values.byte_offset(), line)?;
    if let Some(version) = version.filter(|&version| version != u64::from(VERSION)) {
        let cause = format!("the plan has version {version}; this release reads version {VERSION}");
        return Err(ParseError::at(line, cause));
    }
    if plan.partitions.is_empty() {
        return Err(ParseError::at(
            line,
            format_args!("it lists no partition; write {}", T::EXAMPLE),
        ));
    }
    Ok(plan)
}

/// Where the first sign of JSON is. Log lines have quotes and square brackets, so those are none.
fn json_in(text: &str) -> Option<usize> {
    text.find(['{', '}'])
}

/// Nothing that follows `end` may be a plan, or a part of one that a stray brace has cut off.
fn check_rest(text: &str, end: usize, first_line: usize) -> Result<(), ParseError> {
    let rest = &text[end..];
    if let Some(at) = json_in(rest) {
        let line = line_of(text, end + at);
        let cause = if rest[at..].starts_with('{') && rest[at..].contains("\"partitions\"") {
            format!(
                "there are two plans, at lines {first_line} and {line}; keep the one that you \
                 mean (kafka-reassign-partitions prints the current one first, then its proposal)"
            )
        } else {
            let last_line = line_of(text, end);
            format!("the plan ended at line {last_line}, yet more JSON follows; check its braces")
        };
        return Err(ParseError::at(line, cause));
    }
    match rest.find(PROPOSAL_HEADING) {
        Some(at) => Err(ParseError::at(
            line_of(text, end + at),
            "no plan follows this heading, and the one above is no proposal; copy the proposal",
        )),
        None => Ok(()),
    }
}

/// Moves `error` from its place in the JSON to its place in the file.
fn locate<T: Detail>(error: &serde_json::Error, first_line: usize, indent: usize) -> ParseError {
    let (line, column) = (error.line().max(1), error.column());
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let cause = match error.classify() {
        Category::Eof => "the file ends within the plan; copy all of it".to_owned(),
        // Regent's own causes come with a remedy.
        Category::Data if cause.contains("; ") => cause.to_owned(),
        _ if cause.starts_with("duplicate field") => format!("{cause}; keep one of the two"),
        Category::Data => {
            let whole = "expected a whole number";
            let cause = cause.replace("expected i32", whole).replace("expected u64", whole);
            format!("{cause}; write {}", T::EXAMPLE)
        }
        Category::Syntax | Category::Io => {
            format!("this is no JSON: {cause}; write {}", T::EXAMPLE)
        }
    };
    let column = Some(if line == 1 { column + indent } else { column }.max(1));
    ParseError { column, ..ParseError::at(first_line + line - 1, cause) }
}
