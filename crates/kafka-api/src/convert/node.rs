//! A [`NodeInfo`] on the wire.

use controller_proto::NodeInfo;
use replica_fsm::{BrokerEpoch, BrokerId};
use wire::Tags;
use znodes::Endpoint;

use super::Malformed;
use crate::tags;

/// What Kafka has no field for.
pub(crate) fn extras(node: &NodeInfo) -> Tags {
    let addresses = node.addresses.iter().flat_map(|(name, address)| [name, address]);
    let mut extras = Tags::default();
    tags::BROKER_EPOCH.write(&mut extras, node.epoch.0);
    tags::ADDRESSES.write(&mut extras, addresses.cloned().collect());
    tags::CONTROLLER_ONLY.write(&mut extras, !node.holds_replicas);
    tags::BROKER_ONLY.write(&mut extras, !node.is_candidate);
    tags::LEAVING.write(&mut extras, node.leaving);
    tags::PROBES.write(&mut extras, node.probes);
    tags::LEADER_RATE.write_optional(&mut extras, node.copy_rates.leader);
    tags::FOLLOWER_RATE.write_optional(&mut extras, node.copy_rates.follower);
    let hang = node.hang.as_ref().and_then(|hang| serde_json::to_string(hang).ok());
    tags::HANG.write_optional(&mut extras, hang);
    extras
}

pub(crate) fn read(
    id: BrokerId,
    (host, port): (&str, i32),
    rack: Option<String>,
    extras: &Tags,
) -> Result<NodeInfo, Malformed> {
    let port = port.try_into().map_err(|_| Malformed::Address(id))?;
    let mut texts = tags::ADDRESSES.read(extras)?.into_iter();
    let epoch = BrokerEpoch(tags::BROKER_EPOCH.read(extras)?);
    let mut node = NodeInfo::new(id, epoch, Endpoint { host: host.to_owned(), port });
    node.rack = rack;
    node.addresses = std::iter::from_fn(|| texts.next().zip(texts.next())).collect();
    node.holds_replicas = !tags::CONTROLLER_ONLY.read(extras)?;
    node.is_candidate = !tags::BROKER_ONLY.read(extras)?;
    node.leaving = tags::LEAVING.read(extras)?;
    node.probes = tags::PROBES.read(extras)?;
    node.copy_rates.leader = tags::LEADER_RATE.read_optional(extras)?;
    node.copy_rates.follower = tags::FOLLOWER_RATE.read_optional(extras)?;
    // A later release may know more symptoms. Its order must not be refused for one.
    node.hang = tags::HANG.read_optional(extras)?.and_then(|it| serde_json::from_str(&it).ok());
    Ok(node)
}
