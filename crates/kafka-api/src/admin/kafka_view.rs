//! Asks one of Kafka's brokers for what its metadata leaves out, and Regent's nodes put in tags.

use std::collections::BTreeMap;

use controller_proto::MetadataChange;
use node_core::Metadata;
use wire::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, ListPartitionReassignmentsRequest,
};
use wire::{Connection, ErrorCode};

use super::partitions::{Moves, read_listed_moves};
use crate::convert::config;

const MIN_ISR: &str = "min.insync.replicas";
const TOPICS_AT_ONCE: usize = 1000;

/// Adds each partition's minimum ISR and, if the broker is the controller, its move.
pub(super) async fn complete(
    broker: &mut Connection,
    metadata: &mut Metadata,
    is_controller: bool,
) -> Result<(), String> {
    let moves = if is_controller { moves(broker).await? } else { Moves::new() };
    let settings = min_isr_settings(broker, metadata).await?;
    let mut partitions: Vec<_> = metadata.partitions().cloned().collect();
    for info in &mut partitions {
        if let Some(moving) = moves.get(&info.partition) {
            info.assignment = moving.clone();
        }
        // Brokers never ask for more in sync than there are replicas.
        let replicas = u16::try_from(info.assignment.replicas().len()).unwrap_or(u16::MAX);
        if let Some(&least) = settings.get(info.partition.topic.as_str()) {
            info.min_isr = least.min(replicas);
        }
    }
    metadata.update(&[], &MetadataChange::Partitions(vec![partitions.into()]));
    Ok(())
}

/// None if it has resigned meanwhile, which the check of its claim then finds.
async fn moves(controller: &mut Connection) -> Result<Moves, String> {
    let request = ListPartitionReassignmentsRequest { topics: None, ..Default::default() };
    let response = controller.call(&request, 0).await.map_err(|error| error.to_string())?;
    if response.error_code == ErrorCode::NOT_CONTROLLER {
        return Ok(Moves::new());
    }
    read_listed_moves(response).map_err(|refusal| refusal.message.to_string())
}

/// By topic. One that has been deleted meanwhile has none.
async fn min_isr_settings(
    broker: &mut Connection,
    metadata: &Metadata,
) -> Result<BTreeMap<String, u16>, String> {
    let names: Vec<_> = metadata.topics.keys().collect();
    let mut settings = BTreeMap::new();
    for names in names.chunks(TOPICS_AT_ONCE) {
        let resources = names.iter().map(|name| DescribeConfigsResource {
            resource_type: config::TOPIC,
            resource_name: name.to_string(),
            configuration_keys: Some(vec![MIN_ISR.to_owned()]),
            ..Default::default()
        });
        let request =
            DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
        let response = broker.call(&request, 1).await.map_err(|error| error.to_string())?;
        for result in response.results {
            let (topic, code) = (result.resource_name, result.error_code);
            let value = result.configs.into_iter().find(|it| it.name == MIN_ISR);
            match value.and_then(|it| it.value?.parse::<u32>().ok()) {
                Some(least) => drop(settings.insert(topic, least.try_into().unwrap_or(u16::MAX))),
                None if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {}
                None => {
                    return Err(format!("the broker does not tell {MIN_ISR} of `{topic}`: {code}"));
                }
            }
        }
    }
    Ok(settings)
}
