//! `regent topic alter`

use std::num::{NonZeroU16, NonZeroU64};

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use cluster::{Admin, ConfigEdit, PlanStage, TopicName};

use super::replica_lists::ReplicaLists;
use super::{Change, Changed, find, warn_of_ignored};
use crate::arguments::{KeyValue, Trimmed};
use crate::client::{Client, complete_metadata};
use crate::commands::balance::{self, DEFAULT_MOVES_PER_BROKER, Goal, Pace};
use crate::exit::wrong_usage;
use crate::output::{self, Format, counted};

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub(super) struct Alter {
    /// The topic's name
    #[arg(long)]
    topic: TopicName,
    /// How many partitions it is to have in all. The number can only rise
    #[arg(long, group = "change", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// The replicas of every partition, old and new. Only the new ones take effect
    #[arg(long, group = "change", value_name = "1:2,2:3")]
    replica_assignment: Option<ReplicaLists>,
    /// How many replicas each partition is to have. The controller makes the moves, as a plan
    #[arg(long, group = "change", value_name = "N")]
    #[arg(conflicts_with_all = ["partitions", "replica_assignment"])]
    replication_factor: Option<NonZeroU16>,
    /// How many bytes a second each broker may send, and may fetch, for those moves
    #[arg(long, value_name = "BYTES", requires = "replication_factor")]
    #[arg(conflicts_with_all = ["partitions", "replica_assignment"])]
    throttle: Option<NonZeroU64>,
    /// Wait until those moves end. Ctrl-C stops the wait, not the moves
    #[arg(long, requires = "replication_factor")]
    #[arg(conflicts_with_all = ["partitions", "replica_assignment"])]
    wait: bool,
    /// A setting to give the topic
    #[arg(long, group = "change", value_name = "KEY=VALUE")]
    config: Vec<KeyValue>,
    /// A setting to put back to its default
    #[arg(long, group = "change", value_name = "KEY", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(NonEmptyStringValueParser::new()))]
    delete_config: Vec<String>,
}

impl Alter {
    pub(super) async fn run(self, client: &Client) -> Result<Changed> {
        let (edits, total) = (self.edits()?, self.total()?);
        let admin = client.connect().await?;
        // Settings first: if they are refused, nothing that cannot be undone has happened.
        let result = if edits.is_empty() {
            self.reshape(&admin, total, client.format).await?
        } else {
            admin.alter_topic_config(self.topic.as_str(), edits).await?;
            warn_of_ignored(&admin, &self.topic, &self.config).await;
            let reshaped = self.reshape(&admin, total, client.format).await;
            reshaped.context("the settings were changed, but no more")?
        };
        Ok(Changed { topic: self.topic, result })
    }

    /// Changes the number of partitions, or else of replicas.
    async fn reshape(&self, admin: &Admin, total: Option<i32>, format: Format) -> Result<Change> {
        let Some(factor) = self.replication_factor else {
            return self.grow(admin, total).await.map(|()| Change::Altered);
        };
        let pace = Pace { max_moves_per_broker: DEFAULT_MOVES_PER_BROKER, throttle: self.throttle };
        let (plan, id) =
            Goal::ReplicationFactor(self.topic.clone(), factor).start(admin, pace).await?;
        balance::show(format, &plan);
        let Some(id) = id else { return Ok(Change::Altered) };
        let progress = balance::progress_of(admin, id, self.wait).await?;
        let is_complete = progress.stage == PlanStage::Finished && progress.skipped == 0;
        ensure!(is_complete || progress.stage.is_active(), "{progress}; run the command again");
        Ok(Change::Planned { progress })
    }

    fn edits(&self) -> Result<Vec<(&str, ConfigEdit)>> {
        if let Some(both) = self.config.iter().find(|it| self.delete_config.contains(&it.key)) {
            let key = &both.key;
            return Err(wrong_usage(format_args!("{key} is both set and deleted; choose one")));
        }
        let set = self.config.iter().map(|it| (&*it.key, ConfigEdit::Set(it.value.clone())));
        Ok(set.chain(self.delete_config.iter().map(|key| (&**key, ConfigEdit::Delete))).collect())
    }

    /// How many partitions the topic is to have, if it is to grow.
    fn total(&self) -> Result<Option<i32>> {
        let Some(ReplicaLists(lists)) = &self.replica_assignment else {
            return Ok(self.partitions);
        };
        let listed = i32::try_from(lists.len())?;
        match self.partitions {
            Some(total) if total != listed => Err(wrong_usage(format_args!(
                "--partitions is {total}, but --replica-assignment lists {listed}; list every \
                 partition, old and new"
            ))),
            _ => Ok(Some(listed)),
        }
    }

    async fn grow(&self, admin: &Admin, total: Option<i32>) -> Result<()> {
        let (name, Some(total)) = (&self.topic, total) else { return Ok(()) };
        let Some(ReplicaLists(lists)) = &self.replica_assignment else {
            return Ok(admin.add_partitions(name.as_str(), total).await?);
        };
        let metadata = complete_metadata(admin).await?;
        let present = &find(&metadata, name)?.partitions;
        ensure!(
            lists.len() > present.len(),
            "topic `{name}` has {} and --replica-assignment adds none; list the new ones after \
             the old, or move the old with `regent reassign`",
            counted(present.len(), "partition")
        );
        let (old, new) = lists.split_at(present.len());
        admin.add_partitions_on(name.as_str(), total, new.to_vec()).await?;
        if present.iter().zip(old).any(|(info, listed)| info.assignment.replicas() != listed) {
            output::warn("old partitions keep their replicas; `regent reassign` moves them");
        }
        Ok(())
    }
}
