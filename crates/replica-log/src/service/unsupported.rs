//! Refusals, in the codes on which clients give up. On the others they retry without a word.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use cluster::ErrorCode;
use cluster::wire::messages::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use cluster::wire::{Incoming, Message, Reply};
use tokio::time::{self, Instant};

const GROUP: i8 = 0;
const BETWEEN_REFUSALS: Duration = Duration::from_millis(200);

pub(super) fn find_coordinator(request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let (error_code, message) = if request.key_type == GROUP {
        (
            ErrorCode::GROUP_AUTHORIZATION_FAILED,
            "this log has no consumer groups; assign partitions yourself, each with its offset, and \
             set enable.auto.commit=false (if your client needs a group.id, give any, and ignore this error)",
        )
    } else {
        (
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            "this log has no transactions; produce without a transactional.id",
        )
    };
    let refuse = |key| Coordinator {
        key,
        node_id: -1,
        port: -1,
        error_code,
        error_message: Some(message.to_owned()),
        ..Default::default()
    };
    FindCoordinatorResponse {
        error_code,
        error_message: Some(message.to_owned()),
        node_id: -1,
        port: -1,
        coordinators: request.coordinator_keys.into_iter().map(refuse).collect(),
        ..Default::default()
    }
}

/// When a connection may next be given a refusal.
struct NextRefusal(Mutex<Instant>);

/// Answers with `refusal`. A client that asks again at once all the same is made to wait.
pub(super) fn refuse(incoming: &Incoming, refusal: impl Message) -> Reply {
    let next = incoming.connection_state(|| NextRefusal(Mutex::new(Instant::now())));
    let mut next = next.0.lock().unwrap_or_else(PoisonError::into_inner);
    let (at, responder) = (Instant::now().max(*next), incoming.responder());
    *next = at + BETWEEN_REFUSALS;
    Reply::deferred(async move {
        time::sleep_until(at).await;
        responder.reply(&refusal)
    })
}
