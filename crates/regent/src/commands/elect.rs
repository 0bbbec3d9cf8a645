//! `regent elect`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ArgGroup;
use cluster::{TopicName, TopicPartition};

use crate::client::Client;
use crate::input;
use crate::outcomes::Outcomes;

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("scope").required(true))]
pub(crate) struct Elect {
    /// Which election to hold
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    election_type: ElectionType,
    /// One partition's topic
    #[arg(long, group = "scope", requires = "partition")]
    topic: Option<TopicName>,
    /// That partition's number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    #[arg(requires = "topic", conflicts_with_all = ["all_topic_partitions", "path_to_json_file"])]
    partition: Option<i32>,
    /// Every partition that needs the election
    #[arg(long, group = "scope")]
    all_topic_partitions: bool,
    /// The partitions that a JSON file lists
    #[arg(long, group = "scope", value_name = "FILE")]
    path_to_json_file: Option<PathBuf>,
    #[command(flatten)]
    client: Client,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ElectionType {
    /// Let the first replica lead, if it is in sync
    Preferred,
    /// Give a leaderless partition a leader, even if that loses records
    Unclean,
}

impl Elect {
    pub(crate) async fn run(self) -> Result<()> {
        let election_type = match self.election_type {
            ElectionType::Preferred => cluster::ElectionType::Preferred,
            ElectionType::Unclean => cluster::ElectionType::Unclean,
        };
        let chosen = match (self.topic.zip(self.partition), &self.path_to_json_file) {
            (Some((topic, partition)), _) => Some(vec![TopicPartition::new(topic, partition)]),
            (None, Some(path)) => Some(input::read_partitions(path)?),
            (None, None) => None,
        };
        let admin = self.client.connect().await?;
        let results = match chosen {
            Some(partitions) => admin.elect(election_type, partitions).await,
            None => admin.elect_all(election_type).await,
        };
        let outcomes = Outcomes::new(results.context("cannot hold the elections")?, "elected");
        self.client.format.print(&outcomes)?;
        outcomes.check()
    }
}
