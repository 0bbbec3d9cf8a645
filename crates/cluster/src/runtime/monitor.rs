//! Noticing that another node's process is gone.

use std::io::ErrorKind;
use std::time::Duration;

use tokio::time::sleep;
use wire::{ClientError, Connection, Failure};

use crate::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A dying process may close a connection ahead of its port, so the first tries follow at once.
const TRIES_AT_ONCE: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

/// Keeps a connection to `node`, and calls `vanished` whenever it breaks and a new one is refused.
///
/// A node that was never reached is not reported, as the fault may well be on this side.
pub(super) async fn monitor(node: Endpoint, vanished: impl Fn()) {
    let (address, mut was_reached, mut tries) = (node.to_string(), false, 0);
    loop {
        let began = tokio::time::Instant::now();
        match Connection::open(&address, "regent-monitor", CONNECT_TIMEOUT).await {
            Ok(mut connection) => {
                was_reached = true;
                connection.closed().await;
            }
            Err(error) if is_refusal(&error) && std::mem::take(&mut was_reached) => vanished(),
            Err(_) => {}
        }
        tries = if began.elapsed() < PAUSE { TRIES_AT_ONCE.min(tries + 1) } else { 0 };
        if tries == TRIES_AT_ONCE {
            sleep(PAUSE).await;
        }
    }
}

fn is_refusal(error: &ClientError) -> bool {
    matches!(&error.failure, Failure::Connect(cause) if cause.kind() == ErrorKind::ConnectionRefused)
}
