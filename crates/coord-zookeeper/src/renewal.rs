//! One renewal of a session, and the proof that the ensemble's leader has seen it.
//!
//! Only the leader expires sessions. A follower notes which sessions it has heard from, and tells
//! the leader in its answer to the next ping. A request that it forwards renews nothing. And a
//! leader that has lost its quorum goes on answering `sync` for up to `syncLimit` ticks.

use coord_api::BootInstant;
use tokio::time::sleep;
use zookeeper_client::{Client, Error, MultiWriteError};

use crate::ensemble::RETRY_PAUSE;
use crate::link::Link;

/// The leader pings twice a tick, and by default grants no timeout of less than two ticks. A client
/// cannot ask for the length of a tick.
const FEWEST_PINGS_PER_TIMEOUT: u32 = 4;
const ANY_VERSION: i32 = -1;

/// Returns a time before which the session will not expire. It tries for as long as it is polled.
///
/// The proof holds across a reconnection, since that renews the session at the leader itself.
pub(crate) async fn renew(link: &Link) -> BootInstant {
    let timeout = link.timeout;
    let sent = BootInstant::now();
    // Any request renews the session on the server that takes it.
    if !until_answered(link, is_standalone).await {
        sleep(timeout / FEWEST_PINGS_PER_TIMEOUT).await;
        // The answer comes behind a ping, so the follower has sent its note by then. It also shows
        // that the leader has a quorum, and any later leader starts every session afresh.
        until_answered(link, pass_through_quorum).await;
        // This goes to the leader behind that note.
        until_answered(link, |client| async move { client.sync("/").await }).await;
    }
    sent + timeout
}

/// Only an ensemble lists its servers. An operator may have hidden the list.
async fn is_standalone(client: Client) -> Result<bool, Error> {
    match client.get_config().await {
        Ok((servers, _)) => Ok(servers.is_empty()),
        Err(Error::NoAuth | Error::NoNode) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The quorum logs a multi even if it changes nothing, and even if it fails.
async fn pass_through_quorum(client: Client) -> Result<(), Error> {
    let mut multi = client.new_multi_writer();
    multi.add_check_version("/", ANY_VERSION)?;
    match multi.commit().await {
        Ok(_)
        | Err(MultiWriteError::OperationFailed { source: Error::NoAuth | Error::NoNode, .. }) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

async fn until_answered<T, F: Future<Output = Result<T, Error>>>(
    link: &Link,
    call: impl Fn(Client) -> F,
) -> T {
    loop {
        if let Ok(channel) = link.connected().await
            && let Ok(Ok(answer)) = channel.during(call(channel.client().clone())).await
        {
            return answer;
        }
        sleep(RETRY_PAUSE).await;
    }
}
