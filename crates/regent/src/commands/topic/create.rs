//! `regent topic create`

use anyhow::Result;
use cluster::inspect::Health;
use cluster::{Admin, ErrorCode, NewTopic, TopicName, TopicPartition};

use super::replica_lists::ReplicaLists;
use super::{Change, Changed, warn_of_ignored};
use crate::arguments::KeyValue;
use crate::client::Client;

#[derive(Debug, clap::Args)]
pub(super) struct Create {
    /// The topic's name
    #[arg(long)]
    topic: TopicName,
    /// How many partitions it has [default: the controller's num.partitions]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many replicas each has [default: the controller's default.replication.factor]
    #[arg(long, value_name = "R", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Each partition's replicas, the preferred leader first
    #[arg(long, value_name = "1:2,2:3", conflicts_with_all = ["partitions", "replication_factor"])]
    replica_assignment: Option<ReplicaLists>,
    /// A setting of the topic's own
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<KeyValue>,
    /// Succeed, and change nothing, if there is a topic of this name
    #[arg(long)]
    if_not_exists: bool,
}

impl Create {
    pub(super) async fn run(self, client: &Client) -> Result<Changed> {
        let admin = client.connect().await?;
        let result = match admin.create_topic(self.new_topic()).await {
            Ok(_) => {
                warn_of_ignored(&admin, &self.topic, &self.config).await;
                Change::Created
            }
            Err(error)
                if self.if_not_exists
                    && error.code() == ErrorCode::TOPIC_ALREADY_EXISTS
                    && !self.is_being_deleted(&admin).await =>
            {
                Change::AlreadyExists
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Changed { topic: self.topic, result })
    }

    /// Kafka's protocol has one code for a topic that exists, and for a name that a deletion still holds.
    async fn is_being_deleted(&self, admin: &Admin) -> bool {
        let explanation = admin.explain(TopicPartition::new(self.topic.clone(), 0)).await;
        explanation.is_ok_and(|it| it.health == Health::Deleting)
    }

    fn new_topic(&self) -> NewTopic {
        let mut topic = match self.replica_assignment.clone() {
            Some(ReplicaLists(lists)) => NewTopic::explicit(self.topic.as_str(), lists),
            None => NewTopic::new(self.topic.as_str()),
        };
        if let Some(count) = self.partitions {
            topic = topic.partitions(count);
        }
        if let Some(factor) = self.replication_factor {
            topic = topic.replication_factor(factor);
        }
        self.config.iter().fold(topic, |topic, KeyValue { key, value }| topic.config(key, value))
    }
}
