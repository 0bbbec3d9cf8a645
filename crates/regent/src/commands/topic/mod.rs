//! `regent topic`

mod alter;
mod create;
mod delete;
mod describe;
mod list;
mod replica_lists;

use std::fmt;

use anyhow::{Context, Result};
use cluster::{Metadata, TopicMetadata, TopicName};
use serde::Serialize;

use crate::client::Client;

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
    /// Show topics with their settings and partitions
    Describe(describe::Describe),
    /// Add partitions to a topic, or change its settings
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
    result: Change,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Created,
    AlreadyExists,
    Altered,
    Deleted,
    NotFound,
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topic = &self.topic;
        match self.result {
            Change::Created => writeln!(f, "Created topic {topic}."),
            Change::AlreadyExists => {
                writeln!(f, "Topic {topic} exists already, and stays as it is.")
            }
            Change::Altered => writeln!(f, "Altered topic {topic}."),
            Change::Deleted => writeln!(f, "Deleted topic {topic}."),
            Change::NotFound => writeln!(f, "There is no topic {topic} to delete."),
        }
    }
}

fn find<'a>(metadata: &'a Metadata, name: &TopicName) -> Result<&'a TopicMetadata> {
    let topic = metadata.topics.get(name).map(AsRef::as_ref);
    topic.with_context(|| format!("there is no topic `{name}`; `regent topic list` shows them all"))
}
