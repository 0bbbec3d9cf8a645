//! Blocks of producer ids, which brokers get from their controller.

use coord_api::{Op, Znode};
use replica_fsm::BrokerId;
use wire::ErrorCode;
use wire::messages::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};
use znodes::{Key, ProducerIdBlock};

use crate::Error;
use crate::claim::ControllerClaim;

/// A block is given only once it is known to be stored. A write in doubt wastes one at most.
pub(crate) async fn allocate(
    claim: &ControllerClaim,
    request: &AllocateProducerIdsRequest,
) -> AllocateProducerIdsResponse {
    let broker = BrokerId(request.broker_id);
    let plan = |znodes: &[Znode]| {
        let registration = Key::Broker(broker).find(znodes);
        if registration.is_none_or(|znode| znode.stat.created.0 != request.broker_epoch) {
            return Ok((Vec::new(), Err(ErrorCode::STALE_BROKER_EPOCH)));
        }
        // Brokers create it empty when they start. Counting from zero again would reuse ids.
        let missing = || Error::damaged(&Key::ProducerIds, "it is missing");
        let latest = Key::ProducerIds.find(znodes).ok_or_else(missing)?;
        let block = ProducerIdBlock::after(&latest.data)
            .map_err(|cause| Error::damaged(&Key::ProducerIds, cause))?;
        let write = Op::put(latest.path.clone(), block.encode(broker), Some(latest.stat.version));
        Ok((vec![write], Ok(block)))
    };
    let outcome =
        claim.update(&[Key::ProducerIds.select(), Key::Broker(broker).select()], plan).await;
    let mut response = AllocateProducerIdsResponse::default();
    match outcome {
        Ok(Ok(block)) => {
            response.producer_id_start = block.first;
            response.producer_id_len = ProducerIdBlock::SIZE;
        }
        Ok(Err(code)) => response.error_code = code,
        Err(Error::Deposed(_)) => response.error_code = ErrorCode::NOT_CONTROLLER,
        Err(error) => {
            tracing::warn!("cannot give broker {broker} producer ids: {error}");
            response.error_code = ErrorCode::UNKNOWN_SERVER_ERROR;
        }
    }
    response
}
