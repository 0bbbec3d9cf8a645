//! Claims a node id in the store.

use std::time::Duration;

use coord_api::{CommitError, Session, Store};
use node_core::TakenIds;
use znodes::Key;

use crate::runtime::{RECONNECT_PAUSE, connect};
use crate::{BrokerId, Error, StoreError};

/// The session owns nothing, so its timeout matters little.
const SESSION: Duration = Duration::from_secs(10);
const LONGEST_PAUSE_MILLIS: u64 = 64;

/// Keeps trying while the store is away. A claim whose outcome is unknown only wastes an id.
pub(crate) async fn claim(store: &dyn Store) -> Result<BrokerId, Error> {
    loop {
        let session = connect(store, SESSION).await?;
        let claimed = claim_in(&*session).await;
        session.close().await;
        match claimed {
            Err(Error::Store(cause @ (StoreError::Unavailable(_) | StoreError::SessionEnded))) => {
                tracing::debug!("cannot claim a node id, and keep trying: {cause}");
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

/// Each refusal means that another node has got its id, so the tries are bounded by the rivals.
async fn claim_in(session: &dyn Session) -> Result<BrokerId, Error> {
    let taken = TakenIds::parse(&session.read(&TakenIds::selects()).await?)?;
    let mut spread = 1;
    loop {
        let (id, write) = taken.claim(&session.read(&[Key::LastNodeId.select()]).await?)?;
        match session.commit(&[write]).await {
            Ok(_) => return Ok(id),
            Err(CommitError::Refused { .. }) => {}
            Err(CommitError::NotApplied(cause) | CommitError::Unknown(cause)) => {
                return Err(cause.into());
            }
        }
        // Rivals that all tried again at once would cost the store a write for each pair of them.
        spread = LONGEST_PAUSE_MILLIS.min(spread * 2);
        let pause = getrandom::u64().unwrap_or_default() % spread;
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}
