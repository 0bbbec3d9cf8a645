//! Leaving the cluster as if we had never been listed in it.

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
use crate::reign::Shared;
use crate::roster::Roster;

/// The cluster has no working controller meanwhile, so a stuck broker is not waited for longer.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);
const UPDATE_METADATA_VERSION: i16 = 8;

/// The core must have stopped, or its next order would list us again.
pub(crate) async fn run(shared: &Shared) -> Result<(), Error> {
    let roster = shared.roster.borrow().clone();
    let farewells = roster.0.keys().map(async |&broker| {
        let heard = timeout(FAREWELL_TIMEOUT, say_farewell(shared, &roster, broker)).await;
        let heard = heard.is_ok_and(|heard| heard == Some(true));
        if !heard {
            tracing::warn!(
                "broker {broker} will count this node as live until its next controller speaks"
            );
        }
        heard
    });
    let all_heard = join_all(farewells).await.into_iter().all(|heard| heard);
    let is_swept = shared.ghosts.repair_all(&shared.seat).await?;

    let mut ops = vec![Op::DeleteTree { path: Key::Controller.path() }];
    if all_heard && is_swept {
        let marks = shared.ghosts.0.iter().map(|&id| Key::Takeover(id).path());
        ops.extend(marks.map(|path| Op::DeleteTree { path }));
    }
    shared.seat.update(&[], |_| Ok((ops.clone(), ()))).await?;
    tracing::info!("handed control back to the brokers");
    Ok(())
}

/// Tells `broker` that there is no controller, and no live broker but the real ones.
async fn say_farewell(shared: &Shared, roster: &Roster, broker: BrokerId) -> Option<bool> {
    let request = UpdateMetadataRequest {
        controller_id: BrokerId::to_kafka(None),
        controller_epoch: shared.seat.epoch.0,
        live_brokers: roster.0.keys().filter_map(|&id| roster.entry(id)).collect(),
        ..Default::default()
    };
    let address = roster.address(broker, &shared.control_listener)?;
    let mut connection = dial(&shared.security.transport, &address).await.ok()?;
    let response = connection.call(&request, UPDATE_METADATA_VERSION).await.ok()?;
    Some(response.error_code == ErrorCode::NONE)
}
