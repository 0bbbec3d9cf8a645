//! `regent topic`

mod alter;
mod create;
mod delete;
mod describe;
mod list;
mod replica_lists;
mod replica_logs;

use std::fmt;

use anyhow::{Context, Result};
use cluster::{Admin, BrokerId, Metadata, PlanProgress, TopicMetadata, TopicName};
use controller_core::topic_config::NO_EFFECT;
use serde::Serialize;

use crate::arguments::KeyValue;
use crate::client::Client;
use crate::output::{self, Joined};

#[derive(Debug, clap::Args)]
pub(crate) struct Topic {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a topic, and wait until it has leaders
    Create(create::Create),
    /// List the topics' names
    List,
    /// Show topics with their settings and partitions, and each replica's size and lag
    Describe(describe::Describe),
    /// Add partitions to a topic, or change its settings or replication factor
    Alter(alter::Alter),
    /// Delete a topic and all its records
    Delete(delete::Delete),
}

impl Topic {
    pub(crate) async fn run(self) -> Result<()> {
        let Self { action, client } = self;
        match action {
            Action::Create(create) => client.format.print(&create.run(&client).await?),
            Action::List => client.format.print(&list::run(&client).await?),
            Action::Describe(describe) => client.format.print(&describe.run(&client).await?),
            Action::Alter(alter) => client.format.print(&alter.run(&client).await?),
            Action::Delete(delete) => client.format.print(&delete.run(&client).await?),
        }
    }
}

/// What a command did to a topic.
#[derive(Debug, Serialize)]
struct Changed {
    topic: TopicName,
    #[serde(flatten)]
    result: Change,
}

#[derive(Debug, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Change {
    Created,
    AlreadyExists,
    Altered,
    #[serde(rename = "altered")]
    Planned {
        progress: PlanProgress,
    },
    Deleted,
    Deleting {
        waits_for: Vec<BrokerId>,
    },
    NotFound,
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topic = &self.topic;
        match &self.result {
            Change::Created => writeln!(f, "Created topic {topic}."),
            Change::AlreadyExists => {
                writeln!(f, "Topic {topic} exists already, and stays as it is.")
            }
            Change::Planned { progress } if progress.stage.is_active() => {
                writeln!(
                    f,
                    "Topic {topic} is being altered. `regent reassign list` shows the moves."
                )
            }
            Change::Altered | Change::Planned { .. } => writeln!(f, "Altered topic {topic}."),
            Change::Deleted => writeln!(f, "Deleted topic {topic}."),
            Change::Deleting { waits_for } => {
                let brokers = Joined(waits_for);
                writeln!(
                    f,
                    "Topic {topic} is no longer served, but keeps its name until broker {brokers} is \
                     back.\nIf that is gone for good, run `regent drain --broker {brokers} --execute`. If no \
                     other broker can take its replicas, start a node with its id and an empty disk."
                )
            }
            Change::NotFound => writeln!(f, "There is no topic {topic} to delete."),
        }
    }
}

/// The change has been made, so this only ever warns.
async fn warn_of_ignored(admin: &Admin, topic: &TopicName, set: &[KeyValue]) {
    if set.is_empty() {
        return;
    }
    match admin.topic_config(topic.as_str()).await {
        Ok(entries) => {
            let was_set = |name: &str| set.iter().any(|it| it.key == name);
            for entry in entries.iter().filter(|it| it.is_ignored && was_set(&it.name)) {
                output::warn(format_args!("{} {NO_EFFECT}", entry.name));
            }
        }
        Err(error) => {
            output::warn(format_args!("cannot tell whether the settings have an effect: {error}"));
        }
    }
}

fn find<'a>(metadata: &'a Metadata, name: &TopicName) -> Result<&'a TopicMetadata> {
    let topic = metadata.topics.get(name).map(AsRef::as_ref);
    topic.with_context(|| format!("there is no topic `{name}`; `regent topic list` shows them all"))
}
