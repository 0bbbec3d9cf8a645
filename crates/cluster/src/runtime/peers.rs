//! Connections to other nodes, each carrying one request at a time.

use std::time::Duration;

use controller_core::{Answer, Envelope};
use kafka_api::{CallError, Dialect, ErrorCode, OrderSender};
use node_core::{IsrAccepted, LoadAnswer, LoadReport};
use replica_fsm::{IsrProposal, Member, PartitionIndex, TopicId};
use tokio::sync::Mutex;
use wire::{ClientError, Connection, Transport};

use super::monitor::monitor;
use crate::driver::ControllerIo;
use crate::{BrokerId, ClusterId, Endpoint, TopicPartition};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CLIENT_ID: &str = "regent-node";

/// A connection that is between requests, and where it leads.
type Idle = Option<(Endpoint, Connection)>;

pub(super) struct Peers {
    transport: Transport,
    orders: OrderSender,
    /// The connection on which this node asks the controller for ISR changes.
    isr_channel: Mutex<Idle>,
}

impl ControllerIo for Peers {
    type Channel = (Idle, Dialect);

    async fn send(
        &self,
        (idle, dialect): &mut Self::Channel,
        _: BrokerId,
        to: Endpoint,
        envelope: &Envelope,
    ) -> Answer {
        let sent = async {
            let mut connection = if let Some(open) = if_open(idle.take(), &to) {
                open
            } else {
                *dialect = Dialect::default();
                self.connect(None, &to).await?
            };
            let answer = self.orders.send(&mut connection, dialect, envelope).await?;
            *idle = Some((to, connection));
            Ok(answer)
        };
        sent.await.unwrap_or_else(|error: ClientError| Answer::Unreachable(error.to_string()))
    }

    async fn monitor(&self, endpoint: Endpoint, vanished: impl Fn() + Send + Sync) {
        monitor(self.transport.clone(), endpoint, vanished).await;
    }
}

impl Peers {
    pub(super) fn new(transport: Transport) -> Self {
        Self { transport, orders: OrderSender::default(), isr_channel: Mutex::default() }
    }

    pub(super) async fn alter_isr(
        &self,
        to: Endpoint,
        sender: Member,
        proposals: &[(TopicId, PartitionIndex, IsrProposal)],
    ) -> Option<Vec<Option<IsrAccepted>>> {
        let mut idle = self.isr_channel.lock().await;
        let mut connection = self.connect(idle.take(), &to).await.ok()?;
        let results = kafka_api::alter_isr(&mut connection, sender, proposals).await.ok()?;
        *idle = Some((to, connection));
        Some(results.into_iter().map(Result::ok).collect())
    }

    pub(super) async fn ask_to_leave(
        &self,
        to: &Endpoint,
        cluster: Option<&ClusterId>,
        sender: Member,
    ) -> Option<Vec<TopicPartition>> {
        let mut connection = self.connect(None, to).await.ok()?;
        kafka_api::controlled_shutdown(&mut connection, cluster, sender).await.ok()
    }

    pub(super) async fn report_loads(&self, report: &LoadReport) -> LoadAnswer {
        let sent = async {
            let mut connection = self.connect(None, &report.to).await?;
            kafka_api::report_loads(&mut connection, &report.loads).await
        };
        match sent.await {
            Ok(()) => LoadAnswer::Taken,
            Err(CallError::Refused(ErrorCode::UNSUPPORTED_VERSION)) => LoadAnswer::NotServed,
            Err(error) => {
                tracing::debug!("cannot report loads to the controller at {}: {error}", report.to);
                LoadAnswer::Failed
            }
        }
    }

    /// Reuses `idle` if it leads to `to` and is still open, and otherwise connects anew.
    async fn connect(&self, idle: Idle, to: &Endpoint) -> Result<Connection, ClientError> {
        if let Some(open) = if_open(idle, to) {
            return Ok(open);
        }
        let mut connection =
            self.transport.connect(&to.to_string(), CLIENT_ID, CONNECT_TIMEOUT).await?;
        connection.set_timeout(REQUEST_TIMEOUT);
        Ok(connection)
    }
}

fn if_open(idle: Idle, to: &Endpoint) -> Option<Connection> {
    idle.filter(|(endpoint, _)| endpoint == to)?.1.if_open()
}
