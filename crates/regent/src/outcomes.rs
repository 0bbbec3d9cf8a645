//! How a request for many partitions ended for each of them.

use std::fmt;

use anyhow::{Result, bail};
use cluster::{ErrorCode, PartitionIndex, PartitionResults, TopicName};
use serde::Serialize;

use crate::output::Table;

#[derive(Debug, Serialize)]
pub(crate) struct Outcomes {
    partitions: Vec<Outcome>,
}

#[derive(Debug, Serialize)]
struct Outcome {
    topic: TopicName,
    partition: PartitionIndex,
    result: &'static str,
    error: Option<String>,
}

impl Outcomes {
    /// `done` is the word for success. A partition that needed no change has not failed.
    pub(crate) fn new(results: PartitionResults, done: &'static str) -> Self {
        const NEEDLESS: [ErrorCode; 2] =
            [ErrorCode::ELECTION_NOT_NEEDED, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS];
        let outcomes = results.into_iter().map(|(subject, result)| {
            let (result, error) = match result {
                Ok(()) => (done, None),
                Err(error) if error.outcome_unknown() => ("unknown", Some(error.to_string())),
                Err(error) if NEEDLESS.contains(&error.code()) => ("not_needed", None),
                Err(error) => ("refused", Some(error.to_string())),
            };
            Outcome { topic: subject.topic, partition: subject.partition, result, error }
        });
        Self { partitions: outcomes.collect() }
    }

    /// Fails if any partition did.
    pub(crate) fn check(&self) -> Result<()> {
        let errors: Vec<_> = self.partitions.iter().filter_map(|it| it.error.as_ref()).collect();
        match (&errors[..], self.partitions.len()) {
            ([], _) => Ok(()),
            ([only], 1) => bail!("{only}"),
            ([first, ..], all) => {
                bail!("{} of {all} partitions failed; the first: {first}", errors.len())
            }
        }
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.partitions.is_empty() {
            return writeln!(f, "No partition needs it.");
        }
        let mut table = Table::new(["TOPIC", "PARTITION", "RESULT", ""]);
        for Outcome { topic, partition, result, error } in &self.partitions {
            let error = error.as_deref().unwrap_or_default();
            table.row([topic, partition, &result.replace('_', " "), &error]);
        }
        table.fmt(f)
    }
}
