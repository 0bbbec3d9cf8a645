//! The commands that stand for admin requests.

use anyhow::{Context, Result};
use controller_core::{ConfigEdit, CopySide, Layout, Request, TopicRef};
use replica_fsm::{Assignment, BrokerId, ElectionType, TopicPartition};

/// The admin requests that a command stands for, if it is one.
pub(super) fn request(words: &[&str]) -> Result<Option<Vec<Request>>> {
    let pair =
        |text: &&str| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let one = match *words {
        ["create", topic, layout, ref config @ ..] => Request::CreateTopic {
            topic: topic.parse()?,
            layout: match layout.split_once('x') {
                Some((partitions, factor)) => Layout::Spread {
                    partitions: Some(partitions.parse()?),
                    replication_factor: Some(factor.parse()?),
                },
                None => Layout::Explicit(parse_lists(layout)?),
            },
            config: config.iter().filter_map(pair).collect(),
            validate_only: false,
        },
        ["delete", topic] => Request::DeleteTopic(TopicRef::Name(topic.parse()?)),
        ["grow", topic, total, ref lists @ ..] => Request::AddPartitions {
            topic: topic.parse()?,
            total: total.parse()?,
            assignments: lists.first().map(|lists| parse_lists(lists)).transpose()?,
            validate_only: false,
        },
        ["move", partitions, target] => {
            return reassign(partitions, Some(&parse_list(target)?)).map(Some);
        }
        ["cancel", partitions] => return reassign(partitions, None).map(Some),
        ["elect", kind @ ("preferred" | "unclean"), partition] => Request::Elect {
            partition: parse_partition(partition)?,
            election_type: if kind == "preferred" {
                ElectionType::Preferred
            } else {
                ElectionType::Unclean
            },
        },
        ["config", topic] => Request::DescribeConfig(topic.parse()?),
        ["config", topic, ref edits @ ..] => Request::AlterConfig {
            topic: topic.parse()?,
            edits: edits
                .iter()
                .filter_map(pair)
                .map(|(name, value)| (name, ConfigEdit::Set(value)))
                .collect(),
            replace: false,
            validate_only: false,
        },
        ["throttle", broker] => Request::DescribeThrottle(parse_broker(broker)?),
        ["throttle", broker, leader, follower] => Request::AlterThrottle {
            broker: parse_broker(broker)?,
            edits: vec![
                (CopySide::Leader, parse_rate(leader)?),
                (CopySide::Follower, parse_rate(follower)?),
            ],
        },
        _ => return Ok(None),
    };
    Ok(Some(vec![one]))
}

fn reassign(partitions: &str, target: Option<&Assignment>) -> Result<Vec<Request>> {
    let request =
        |name| Ok(Request::Reassign { partition: parse_partition(name)?, target: target.cloned() });
    partitions.split(',').map(request).collect()
}

pub(super) fn parse_partition(text: &str) -> Result<TopicPartition> {
    let (topic, number) = text.rsplit_once('-').context("write a partition as TOPIC-NUMBER")?;
    Ok(TopicPartition::new(topic.parse()?, number.parse::<i32>()?))
}

fn parse_broker(text: &str) -> Result<Option<BrokerId>> {
    Ok((text != "all").then(|| text.parse()).transpose()?.map(BrokerId))
}

fn parse_rate(text: &str) -> Result<Option<u64>> {
    Ok((text != "unset").then(|| text.parse()).transpose()?)
}

fn parse_list(text: &str) -> Result<Assignment> {
    let ids = text.split(':').map(|id| Ok(BrokerId(id.parse()?))).collect::<Result<Vec<_>>>()?;
    Ok(Assignment::new(ids)?)
}

fn parse_lists(text: &str) -> Result<Vec<Assignment>> {
    text.split(',').map(parse_list).collect()
}
