//! `regent topic delete`

use anyhow::Result;
use cluster::{ErrorCode, TopicName};

use super::{Change, Changed};
use crate::client::Client;

#[derive(Debug, clap::Args)]
pub(super) struct Delete {
    /// The topic's name
    #[arg(long)]
    topic: TopicName,
    /// Succeed if there is no topic of this name
    #[arg(long)]
    if_exists: bool,
}

impl Delete {
    pub(super) async fn run(self, client: &Client) -> Result<Changed> {
        let result = match client.connect().await?.delete_topic(self.topic.as_str()).await {
            Ok(()) => Change::Deleted,
            Err(error)
                if self.if_exists && error.code() == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION =>
            {
                Change::NotFound
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Changed { topic: self.topic, result })
    }
}
