//! Carries the core's orders to one broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use controller_core::{
    Answer, Envelope, Input, MetadataChange, NodeInfo, Order, Ticket, TopicInfo,
};
use replica_fsm::{BrokerId, TopicId, TopicName};
use tokio::sync::mpsc;
use wire::messages::MetadataRequest;
use wire::{ClientError, Connection};

use crate::dial::dial;
use crate::reign::Shared;

pub(crate) type Parcel = (Ticket, Arc<Envelope>);

pub(crate) struct Courier {
    shared: Arc<Shared>,
    broker: BrokerId,
    connection: Option<Connection>,
    /// Whether the broker may know a topic whose deletion it will never be told of.
    may_know_too_much: bool,
}

impl Courier {
    pub(crate) fn new(shared: Arc<Shared>, broker: BrokerId) -> Self {
        Self { may_know_too_much: shared.inherits_deletions, shared, broker, connection: None }
    }

    pub(crate) async fn run(mut self, mut parcels: mpsc::UnboundedReceiver<Parcel>) {
        while let Some((ticket, envelope)) = parcels.recv().await {
            let answer = self.deliver(&envelope).await.unwrap_or_else(Answer::Unreachable);
            self.shared.core.push(Input::Answered { ticket, answer });
        }
    }

    async fn deliver(&mut self, envelope: &Envelope) -> Result<Answer, String> {
        let Order::UpdateMetadata { nodes, change: MetadataChange::Complete(topics) } =
            &envelope.order
        else {
            return self.send(envelope).await;
        };
        // Kafka has no way to say "there are no other topics", so each of those must be named.
        let mut gone = Vec::new();
        if self.may_know_too_much {
            let connection = self.connect().await?;
            let names = topics.iter().map(|(name, _)| name).collect();
            gone = topics_besides(connection, &names).await.map_err(|error| error.to_string())?;
        }
        // From now on, being told everything means that news was dropped.
        self.may_know_too_much = true;
        let change = MetadataChange::Deleted(gone.into());
        let order = Order::UpdateMetadata { nodes: Arc::clone(nodes), change };
        self.send(&Envelope { order, ..envelope.clone() }).await
    }

    async fn send(&mut self, envelope: &Envelope) -> Result<Answer, String> {
        let shared = Arc::clone(&self.shared);
        let list = |nodes: &[NodeInfo]| shared.live_brokers(nodes);
        let answer = kafka_api::send_order_listing(self.connect().await?, envelope, list).await;
        answer.map_err(|error| error.to_string())
    }

    async fn connect(&mut self) -> Result<&mut Connection, String> {
        if let Some(open) = self.connection.take().and_then(Connection::if_open) {
            return Ok(self.connection.insert(open));
        }
        let listener = &self.shared.control_listener;
        let address = self.shared.roster.borrow().address(self.broker, listener);
        let address = address.ok_or_else(|| format!("it advertises no listener {listener}"))?;
        let connection = dial(&self.shared.security.transport, &address).await;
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
