//! Noticing that another node's process is gone.

use std::io::ErrorKind;
use std::time::Duration;

use tokio::time::sleep;
use wire::messages::ApiVersionsRequest;
use wire::{ClientError, ConnectionError, Transport};

use crate::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A dying process may close a connection ahead of its port, so the first tries follow at once.
const TRIES_AT_ONCE: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

/// Keeps a connection to `node`, and calls `vanished` whenever it breaks and a new one is refused.
///
/// A node that was never reached is not reported, as the fault may well be on this side.
pub(super) async fn monitor(transport: Transport, node: Endpoint, vanished: impl Fn()) {
    let (address, mut was_reached, mut tries) = (node.to_string(), false, 0);
    loop {
        let began = tokio::time::Instant::now();
        match transport.connect(&address, "regent-monitor", CONNECT_TIMEOUT).await {
            Ok(mut connection) => {
                // A connection made just as a port closes may be left open at this end alone, and
                // is reset only once something is sent. A failure here closes it. Only a reconnection
                // is likely to meet that moment, so a new controller is spared a call to every node.
                if std::mem::replace(&mut was_reached, true) {
                    drop(connection.best_version::<ApiVersionsRequest>().await);
                }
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
    matches!(&error.failure, ConnectionError::Connect(cause) if cause.kind() == ErrorKind::ConnectionRefused)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;
    use tokio::sync::Notify;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_connection_that_a_dying_process_left_half_open_does_not_hide_its_death() {
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (node, alarm) =
            (port.local_addr().unwrap().to_string().parse().unwrap(), Notify::new());
        let die = async {
            drop(port.accept().await.unwrap());
            let (mut half_open, _) = port.accept().await.unwrap();
            drop(port);
            // The kernel resets such a connection only once something arrives on it.
            half_open.read_u8().await.unwrap();
            drop(half_open);
            alarm.notified().await;
        };
        tokio::select! {
            () = monitor(Transport::default(), node, || alarm.notify_one()) => unreachable!("a monitor never ends"),
            noticed = timeout(Duration::from_secs(30), die) => noticed.expect("an alarm"),
        }
    }
}
