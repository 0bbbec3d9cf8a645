//! `regent topic delete`

use anyhow::{Context, Result};
use cluster::{Admin, ErrorCode, TopicName};

use super::{Change, Changed};
use crate::client::Client;
use crate::output;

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
        let admin = client.connect().await?;
        let result = match admin.delete_topic(self.topic.as_str()).await {
            Ok(()) => self.outcome(&admin).await,
            Err(error)
                if self.if_exists && error.code() == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION =>
            {
                Change::NotFound
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Changed { topic: self.topic, result })
    }

    /// The controller answers also when the deletion has only got as far as it can.
    async fn outcome(&self, admin: &Admin) -> Change {
        let concerns = admin.concerns().await.map_err(anyhow::Error::from);
        let concerns = concerns.and_then(|it| it.context("this controller does not say"));
        let concerns = concerns.inspect_err(|why| {
            output::warn(format_args!(
                "cannot tell whether the deletion waits for a broker: {why}"
            ));
        });
        let mut stuck = concerns.unwrap_or_default().stuck_deletions.into_iter();
        let own = stuck.find(|it| it.topic == self.topic);
        own.map_or(Change::Deleted, |it| Change::Deleting { waits_for: it.brokers })
    }
}
