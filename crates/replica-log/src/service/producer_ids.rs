//! InitProducerId, by which an idempotent producer gets its id.

use cluster::ErrorCode;
use cluster::wire::messages::{InitProducerIdRequest, InitProducerIdResponse};
use cluster::wire::{Incoming, Reply};

use super::unsupported;

/// An id is 63 random bits, so no node needs the controller or the store to give one out. Of the
/// 10,000 producers that a partition remembers, two are alike with a chance of one in 10^11.
pub(super) fn give_out(incoming: &Incoming, request: &InitProducerIdRequest) -> Reply {
    let refusal = |error_code| InitProducerIdResponse {
        error_code,
        producer_epoch: -1,
        ..Default::default()
    };
    if request.transactional_id.is_some() {
        return unsupported::refuse(
            incoming,
            refusal(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED),
        );
    }
    match getrandom::u64() {
        Ok(bits) => {
            let producer_id = (bits >> 1).cast_signed();
            incoming.reply(&InitProducerIdResponse { producer_id, ..Default::default() })
        }
        Err(_) => unsupported::refuse(incoming, refusal(ErrorCode::COORDINATOR_NOT_AVAILABLE)),
    }
}
