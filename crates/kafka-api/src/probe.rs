//! A [`Probe`] on the wire, at both ends.

use node_core::{Probe, ProbeAnswer};
use replica_fsm::{BrokerEpoch, BrokerId, Member};
use wire::messages::{ProbeRequest, ProbeResponse};
use wire::{ClientError, Connection};

use crate::Host;

const VERSION: i16 = 0;

/// Makes one attempt to probe the node at the other end.
pub async fn probe(connection: &mut Connection, probe: Probe) -> Result<ProbeAnswer, ClientError> {
    let (broker_id, broker_epoch) = write(probe.sender);
    let request = ProbeRequest { broker_id, broker_epoch, ..Default::default() };
    let ProbeResponse { broker_id, broker_epoch, process, sender_is_gone, is_returning, .. } =
        connection.call(&request, VERSION).await?;
    let (node, process) = (read(broker_id, broker_epoch), process.cast_unsigned());
    Ok(ProbeAnswer { node, process, sender_is_gone, is_returning })
}

pub(crate) fn serve(host: &impl Host, request: &ProbeRequest) -> ProbeResponse {
    let sender = read(request.broker_id, request.broker_epoch);
    let ProbeAnswer { node, process, sender_is_gone, is_returning } = host.probe(Probe { sender });
    let ((broker_id, broker_epoch), process) = (write(node), process.cast_signed());
    ProbeResponse {
        broker_id,
        broker_epoch,
        process,
        sender_is_gone,
        is_returning,
        ..Default::default()
    }
}

fn write(node: Option<Member>) -> (i32, i64) {
    node.map_or((-1, -1), |node| (node.id.0, node.epoch.0))
}

fn read(id: i32, epoch: i64) -> Option<Member> {
    Some(Member { id: BrokerId::from_kafka(id)?, epoch: BrokerEpoch(epoch) })
}
