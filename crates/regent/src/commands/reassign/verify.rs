//! `regent reassign verify`, and `--wait`.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cluster::{Admin, Assignment, BrokerId, Metadata, PartitionIndex, TopicName};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use regent_formats::plan::Moves;
use serde::Serialize;

use crate::client::{Client, controllers_metadata};
use crate::output::{Joined, Table};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How far a plan has come.
#[derive(Debug, Serialize)]
pub(super) struct Progress {
    complete: bool,
    partitions: Vec<Move>,
}

#[derive(Debug, Serialize)]
struct Move {
    topic: TopicName,
    partition: PartitionIndex,
    state: State,
    replicas: Vec<BrokerId>,
    planned: Vec<BrokerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Complete,
    InProgress,
    /// It is neither where the plan wants it nor on its way there.
    Differs,
    NotFound,
}

pub(super) async fn run(client: &Client, moves: &Moves, wait: bool) -> Result<()> {
    let admin = client.connect().await?;
    let progress = if wait {
        await_end(&admin, moves).await?
    } else {
        Progress::of(moves, &controllers_metadata(&admin).await?)
    };
    client.format.print(&progress)?;
    progress.check()
}

/// Waits until none of the moves is under way. Copying may rightly take days, so this has no limit.
pub(super) async fn await_end(admin: &Admin, moves: &Moves) -> Result<Progress> {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} moves ended, {elapsed} {msg}")?;
    let bar = ProgressBar::new(moves.len() as u64);
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    let mut pause = FIRST_PAUSE;
    loop {
        let metadata = admin.metadata().await.context("lost sight of the moves, which go on")?;
        if metadata.controller.is_some() && metadata.is_complete {
            let progress = Progress::of(moves, &metadata);
            let under_way = progress.count(State::InProgress);
            if under_way == 0 {
                return Ok(progress);
            }
            bar.set_message("");
            bar.set_position((moves.len() - under_way) as u64);
        } else {
            bar.set_message("(waiting for a controller)");
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Progress {
    fn of(moves: &Moves, metadata: &Metadata) -> Self {
        let partitions = moves.iter().map(|(subject, planned)| {
            let present = metadata.partition(subject).map(|info| &info.assignment);
            Move {
                topic: subject.topic.clone(),
                partition: subject.partition,
                state: State::of(present, planned),
                replicas: present.map_or_else(Vec::new, |it| it.replicas().to_vec()),
                planned: planned.replicas().to_vec(),
            }
        });
        let partitions: Vec<_> = partitions.collect();
        Self { complete: partitions.iter().all(|it| it.state == State::Complete), partitions }
    }

    /// Fails unless the whole plan is complete.
    pub(super) fn check(&self) -> Result<()> {
        let all = self.partitions.len();
        match (
            self.count(State::Differs) + self.count(State::NotFound),
            self.count(State::InProgress),
        ) {
            (0, 0) => Ok(()),
            (0, under_way) => {
                bail!("moves still under way: {under_way} of {all}; add --wait to see them end")
            }
            (astray, _) => bail!(
                "partitions neither placed as planned nor moving there: {astray} of {all}; check \
                 the plan, and execute it"
            ),
        }
    }

    fn count(&self, state: State) -> usize {
        self.partitions.iter().filter(|it| it.state == state).count()
    }
}

impl State {
    fn of(present: Option<&Assignment>, planned: &Assignment) -> Self {
        match present {
            None => Self::NotFound,
            Some(present) if present.target() != *planned => Self::Differs,
            Some(present) if present.is_moving() => Self::InProgress,
            Some(_) => Self::Complete,
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["TOPIC", "PARTITION", "STATE", "REPLICAS", "PLANNED"]);
        for Move { topic, partition, state, replicas, planned } in &self.partitions {
            let state = match state {
                State::Complete => "complete",
                State::InProgress => "in progress",
                State::Differs => "differs",
                State::NotFound => "not found",
            };
            table.row([topic, partition, &state, &Joined(replicas), &Joined(planned)]);
        }
        table.fmt(f)
    }
}
