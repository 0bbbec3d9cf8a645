//! Hands control back to the brokers, and removes this node from their metadata.

use std::time::Duration;

use coord_api::Op;
use futures_util::future::join_all;
use replica_fsm::BrokerId;
use tokio::time::timeout;
use wire::ErrorCode;
use wire::messages::UpdateMetadataRequest;
use znodes::Key;

use crate::Error;
use crate::dial::dial;
use crate::registrations::Registrations;
use crate::term::Shared;

/// The cluster has no working controller meanwhile, so a stuck broker is not waited for longer.
const LAST_UPDATE_TIMEOUT: Duration = Duration::from_secs(5);
const UPDATE_METADATA_VERSION: i16 = 8;

/// The core must have stopped, or its next order would list us again.
pub(crate) async fn run(shared: &Shared) -> Result<(), Error> {
    // Only a controller may clear it, but a failure must not leave the brokers without one.
    let cleared = shared.throttles.clear(&shared.claim).await;
    let registrations = shared.registrations.borrow().clone();
    let updates = registrations.0.keys().map(async |&broker| {
        let update = send_last_update(shared, &registrations, broker);
        let heard = timeout(LAST_UPDATE_TIMEOUT, update).await == Ok(Some(true));
        if !heard {
            tracing::warn!(
                "broker {broker} will count this node as live until its next controller speaks"
            );
        }
        heard
    });
    let all_heard = join_all(updates).await.into_iter().all(|heard| heard);
    let is_repaired = shared.takeover_ids.repair_all(&shared.claim).await?;

    let mut ops = vec![Op::DeleteTree { path: Key::Controller.path() }];
    if all_heard && is_repaired {
        let marks = shared.takeover_ids.0.iter().map(|&id| Key::Takeover(id).path());
        ops.extend(marks.map(|path| Op::DeleteTree { path }));
    }
    shared.claim.update(&[], |_| Ok((ops.clone(), ()))).await?;
    tracing::info!("handed control back to the brokers");
    cleared
}

/// Tells `broker` that there is no controller, and no live broker but the real ones.
async fn send_last_update(
    shared: &Shared,
    registrations: &Registrations,
    broker: BrokerId,
) -> Option<bool> {
    let request = UpdateMetadataRequest {
        controller_id: BrokerId::to_kafka(None),
        controller_epoch: shared.claim.epoch.0,
        live_brokers: registrations.0.keys().filter_map(|&id| registrations.entry(id)).collect(),
        ..Default::default()
    };
    let address = registrations.address(broker, &shared.control_listener)?;
    let mut connection = dial(&shared.security.transport, &address).await.ok()?;
    let response = connection.call(&request, UPDATE_METADATA_VERSION).await.ok()?;
    Some(response.error_code == ErrorCode::NONE)
}
