//! Leaves a member that has stopped serving, though its sockets are open.
//!
//! A member that is frozen, or cannot write its log, fails no watch: it just reports nothing more.
//! So the session keeps asking it something that it can answer only while it is up to date.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::connection::Connection;
use crate::failure::unavailable;
use crate::link::{Link, RETRY_PAUSE};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a member has to itself, before the others are dialled.
const PATIENCE: Duration = Duration::from_millis(750);
/// After an election all members answer again at about the same time.
const GRACE: Duration = Duration::from_millis(250);
/// Time for a full window to pass a link of 35 KB/s.
const BUSY_SOCKET_TIMEOUT: Duration = Duration::from_secs(30);
const SICK: &str = "it is frozen, cut off or behind the other members; check its disk and its log";

/// Runs for as long as it is polled.
pub(crate) async fn keep_checking(link: &Link, session_timeout: Duration) -> Infallible {
    tokio::select! {
        never = check_member(link), if link.has_choice() => never,
        never = check_busy_socket(link, session_timeout / 3) => never,
    }
}

/// A move breaks every watch. So a member is left only for one that does better, and never because
/// the whole cluster, or this process, is slow.
async fn check_member(link: &Link) -> Infallible {
    loop {
        sleep(CHECK_INTERVAL).await;
        let Ok(connection) = link.connection().await.map(|it| it.express()) else { continue };
        tokio::select! {
            biased;
            () = await_answer(link, &connection) => {}
            better = find_better(link, &connection) => {
                link.switch(&connection, better, &unavailable(&connection.address, SICK)).await;
            }
        }
    }
}

/// Returns too if the connection is given up meanwhile.
async fn await_answer(link: &Link, connection: &Connection) {
    let probe = link.probe();
    let answer = async {
        while !connection.serves(&probe).await {
            sleep(RETRY_PAUSE).await;
        }
    };
    tokio::select! {
        () = answer => {}
        () = connection.given_up() => {}
    }
}

async fn find_better(link: &Link, connection: &Connection) -> Connection {
    loop {
        sleep(PATIENCE).await;
        if let Ok(other) = link.dial_another(connection).await {
            sleep(GRACE).await;
            return other;
        }
    }
}

/// Behind a load balancer, the socket that carries the watches may lead to another member than the
/// one that carries the renewals. Once it is given up, the next dial may fare better.
async fn check_busy_socket(link: &Link, interval: Duration) -> Infallible {
    loop {
        sleep(interval).await;
        let Ok(connection) = link.connection().await else { continue };
        if timeout(BUSY_SOCKET_TIMEOUT, await_answer(link, &connection)).await.is_err() {
            let cause = format!("no answer within {BUSY_SOCKET_TIMEOUT:?}");
            connection.give_up(&unavailable(&connection.address, &cause));
        }
    }
}
