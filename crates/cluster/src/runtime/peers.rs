//! Connections to other nodes, each carrying one request at a time.

use std::sync::Arc;
use std::time::Duration;

use controller_core::{Answer, Envelope};
use dashmap::DashMap;
use kafka_api::OrderSender;
use node_core::IsrAccepted;
use replica_fsm::{IsrProposal, Member, PartitionIndex, TopicId};
use wire::{ClientError, Connection, Transport};

use crate::{BrokerId, ClusterId, Endpoint, TopicPartition};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CLIENT_ID: &str = "regent-node";

/// What a connection is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Line {
    Orders(BrokerId),
    IsrChanges,
    Shutdown,
}

#[derive(Clone)]
pub(super) struct Peers {
    transport: Transport,
    /// The connections that are between requests.
    idle: Arc<DashMap<Line, (Endpoint, Connection)>>,
    orders: Arc<OrderSender>,
}

impl Peers {
    pub(super) fn new(transport: Transport) -> Self {
        Self { transport, idle: Arc::default(), orders: Arc::default() }
    }

    pub(super) fn hang_up(&self, line: Line) {
        self.idle.remove(&line);
    }

    pub(super) async fn send_order(
        &self,
        broker: BrokerId,
        to: Endpoint,
        envelope: &Envelope,
    ) -> Answer {
        let line = Line::Orders(broker);
        let sent = async {
            let mut connection = self.take(line, &to).await?;
            let answer = self.orders.send(&mut connection, envelope).await?;
            self.idle.insert(line, (to, connection));
            Ok(answer)
        };
        sent.await.unwrap_or_else(|error: ClientError| Answer::Unreachable(error.to_string()))
    }

    pub(super) async fn alter_isr(
        &self,
        to: Endpoint,
        sender: Member,
        proposals: &[(TopicId, PartitionIndex, IsrProposal)],
    ) -> Option<Vec<Option<IsrAccepted>>> {
        let mut connection = self.take(Line::IsrChanges, &to).await.ok()?;
        let results = kafka_api::alter_isr(&mut connection, sender, proposals).await.ok()?;
        self.idle.insert(Line::IsrChanges, (to, connection));
        Some(results.into_iter().map(Result::ok).collect())
    }

    pub(super) async fn ask_to_leave(
        &self,
        to: &Endpoint,
        cluster: Option<&ClusterId>,
        sender: Member,
    ) -> Option<Vec<TopicPartition>> {
        let mut connection = self.take(Line::Shutdown, to).await.ok()?;
        kafka_api::controlled_shutdown(&mut connection, cluster, sender).await.ok()
    }

    /// The idle connection, unless it leads elsewhere or its peer has closed it; or else a new one.
    async fn take(&self, line: Line, to: &Endpoint) -> Result<Connection, ClientError> {
        let idle = self.idle.remove(&line).filter(|(_, (endpoint, _))| endpoint == to);
        if let Some(open) = idle.and_then(|(_, (_, idle))| idle.if_open()) {
            return Ok(open);
        }
        let mut connection =
            self.transport.connect(&to.to_string(), CLIENT_ID, CONNECT_TIMEOUT).await?;
        connection.set_timeout(REQUEST_TIMEOUT);
        Ok(connection)
    }
}
