//! The controller's three orders and their answers, at both ends.

mod answer;
pub(crate) mod leader_and_isr;
mod packed;
mod sender;
pub(crate) mod stop_replica;
pub(crate) mod update_metadata;

use controller_proto::{Answer, Envelope, NodeInfo, Order};
use replica_fsm::{BrokerEpoch, BrokerId, ControllerEpoch, TopicId};
use wire::messages::UpdateMetadataBroker;
use wire::{ClientError, CodecError, Connection, Tags, Uuid};
use znodes::ClusterId;

pub use self::packed::Dialect;
pub use self::sender::OrderSender;
use crate::convert::Malformed;
use crate::{Host, tags};

/// Sends one order, once, and gives the node's answer.
///
/// After an error the order may or may not have arrived. Entries are grouped by topic on the way,
/// and those for one partition keep their order.
pub async fn send_order(
    connection: &mut Connection,
    envelope: &Envelope,
) -> Result<Answer, ClientError> {
    let list = |nodes: &[NodeInfo]| nodes.iter().map(update_metadata::write_node).collect();
    send_order_listing(connection, envelope, list).await
}

/// As [`send_order`], with an UpdateMetadata's live brokers being what `list` makes of its nodes.
pub async fn send_order_listing(
    connection: &mut Connection,
    envelope: &Envelope,
    list: impl FnOnce(&[NodeInfo]) -> Vec<UpdateMetadataBroker>,
) -> Result<Answer, ClientError> {
    let answer = match &envelope.order {
        Order::LeaderAndIsr(roles) => {
            let request = leader_and_isr::request(envelope, roles, Dialect::Kafka);
            let response = connection.call(&request, leader_and_isr::VERSION).await?;
            leader_and_isr::answer(roles, &response)
        }
        Order::UpdateMetadata { nodes, change } => {
            let request = update_metadata::request(envelope, nodes, list(nodes).into(), change);
            update_metadata::answer(&connection.call(&request, update_metadata::VERSION).await?)
        }
        Order::StopReplica(stops) => {
            let request = stop_replica::request(envelope, stops);
            stop_replica::answer(&connection.call(&request, stop_replica::VERSION).await?)
        }
    };
    Ok(answer.unwrap_or_else(|flaw| garbled(&flaw)))
}

fn garbled(flaw: &Malformed) -> Answer {
    Answer::Unreachable(format!("its answer is garbled: {flaw}"))
}

fn envelope_tags(envelope: &Envelope) -> Tags {
    let mut extras = Tags::default();
    tags::SEQUENCE.write(&mut extras, envelope.sequence);
    tags::CLUSTER.write_optional(&mut extras, envelope.cluster.as_ref().map(ToString::to_string));
    tags::ADDRESSEE.write_optional(&mut extras, envelope.addressee.map(|id| id.0));
    extras
}

/// The fields that open all three requests.
struct OrderHeader<'a> {
    controller_id: i32,
    controller_epoch: i32,
    broker_epoch: i64,
    extras: &'a Tags,
}

impl OrderHeader<'_> {
    fn deliver(&self, host: &impl Host, order: Order) -> Result<Answer, CodecError> {
        Ok(host.order(Envelope {
            controller: BrokerId(self.controller_id),
            controller_epoch: ControllerEpoch(self.controller_epoch),
            cluster: tags::CLUSTER.read_optional(self.extras)?.map(ClusterId::new),
            addressee: tags::ADDRESSEE.read_optional(self.extras)?.map(BrokerId),
            broker_epoch: BrokerEpoch(self.broker_epoch),
            sequence: tags::SEQUENCE.read(self.extras)?,
            order,
        }))
    }
}

/// An order that names no id means whichever topic has the name now.
fn topic_id(host: &impl Host, name: &str, sent: Uuid) -> TopicId {
    let present = || host.metadata().topics.get(name).map(|topic| topic.id);
    (sent == Uuid::ZERO).then(present).flatten().unwrap_or(TopicId(sent.0))
}
