//! Sends the core's orders to one Kafka broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use controller_core::{Answer, Envelope, MetadataChange, NodeInfo, Order, TopicInfo};
use replica_fsm::{BrokerId, TopicId, TopicName};
use wire::messages::MetadataRequest;
use wire::{ClientError, Connection};

use crate::dial::dial;
use crate::term::Shared;

#[derive(Debug, Default)]
pub(crate) struct BrokerChannel {
    connection: Option<Connection>,
    /// Whether complete metadata has been sent before. If it comes again, updates were dropped.
    has_sent_metadata: bool,
}

impl BrokerChannel {
    pub(crate) async fn deliver(
        &mut self,
        shared: &Shared,
        broker: BrokerId,
        envelope: &Envelope,
    ) -> Result<Answer, String> {
        let Order::UpdateMetadata { nodes, change: MetadataChange::Complete(topics) } =
            &envelope.order
        else {
            return self.send(shared, broker, envelope).await;
        };
        // The broker may have missed a deletion. Kafka has no way to say "there are no other
        // topics", so each of those must be named.
        let mut gone = Vec::new();
        if shared.inherits_deletions || self.has_sent_metadata {
            let connection = self.connect(shared, broker).await?;
            let names = topics.iter().map(|(name, _)| name).collect();
            gone = topics_besides(connection, &names).await.map_err(|error| error.to_string())?;
        }
        self.has_sent_metadata = true;
        let change = MetadataChange::Deleted(gone.into());
        let order = Order::UpdateMetadata { nodes: Arc::clone(nodes), change };
        self.send(shared, broker, &Envelope { order, ..envelope.clone() }).await
    }

    async fn send(
        &mut self,
        shared: &Shared,
        broker: BrokerId,
        envelope: &Envelope,
    ) -> Result<Answer, String> {
        let connection = self.connect(shared, broker).await?;
        let list = |nodes: &[NodeInfo]| shared.live_brokers(nodes);
        let answer = kafka_api::send_order_listing(connection, envelope, list).await;
        answer.map_err(|error| error.to_string())
    }

    async fn connect(
        &mut self,
        shared: &Shared,
        broker: BrokerId,
    ) -> Result<&mut Connection, String> {
        if let Some(open) = self.connection.take().and_then(Connection::if_open) {
            return Ok(self.connection.insert(open));
        }
        let listener = &shared.control_listener;
        let address = shared.registrations.borrow().address(broker, listener);
        let address = address.ok_or_else(|| format!("it advertises no listener {listener}"))?;
        let connection = dial(&shared.security.transport, &address).await;
        Ok(self.connection.insert(connection.map_err(|error| error.to_string())?))
    }
}

/// The topics that a broker has heard of, apart from `names`.
pub(crate) async fn topics_besides(
    connection: &mut Connection,
    names: &BTreeSet<&TopicName>,
) -> Result<Vec<TopicInfo>, ClientError> {
    let version = connection.best_version::<MetadataRequest>().await?;
    let all = MetadataRequest { topics: None, ..Default::default() };
    let others = connection.call(&all, version).await?.topics.into_iter().filter_map(|topic| {
        let name = topic.name?.parse().ok().filter(|name| !names.contains(name))?;
        let last = topic.partitions.iter().map(|it| it.partition_index).max()?;
        // The highest number of a topic that we could have stored is far below this bound.
        let partitions = usize::try_from(last).ok().filter(|&last| last < 1 << 20)? + 1;
        Some(TopicInfo { name, id: TopicId(topic.topic_id.0), partitions })
    });
    Ok(others.collect())
}
