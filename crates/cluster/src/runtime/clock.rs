//! Wakes the node's core when it is due and sends its probes, with or without a store session.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use controller_core::Ticket;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use node_core::{Probe, ProbeAnswer};
use tokio::sync::mpsc;
use tokio::time::{self, Instant};
use wire::{Connection, Transport};

use super::Shared;
use crate::Endpoint;

/// A late answer is still a sign of life, but a connection through a black hole must be given up.
const LEAST_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A node probes a few others, and they seldom change.
const CONNECTIONS_KEPT: usize = 4;
const NO_DEADLINE: Duration = Duration::from_hours(1);

/// Runs on a task of its own, as it wakes ten times a second and should poll nothing else.
pub(super) async fn run(
    shared: Arc<Shared>,
    mut probes: mpsc::UnboundedReceiver<(Ticket, Endpoint, Probe)>,
    hang_timeout: Duration,
) -> Infallible {
    let timeout = hang_timeout.max(LEAST_PROBE_TIMEOUT);
    let (mut idle, mut in_flight) = (VecDeque::new(), FuturesUnordered::new());
    let mut alarm = pin!(time::sleep(Duration::ZERO));
    loop {
        let pause = shared.with_core(|core, now| {
            core.note_controller_step(shared.queue().step_under_way());
            core.advance(now);
            core.deadline().map_or(NO_DEADLINE, |deadline| deadline.since(now).min(NO_DEADLINE))
        });
        alarm.as_mut().reset(Instant::now() + pause);
        loop {
            tokio::select! {
                // An answer that has come counts before the tick that would miss it.
                biased;
                Some((ticket, to, probe)) = probes.recv() => {
                    let known = idle.iter().position(|(endpoint, _)| *endpoint == to);
                    let connection = known.and_then(|it| idle.remove(it)).map(|(_, it)| it);
                    let transport = &shared.transport;
                    in_flight.push(async move {
                        let outcome = send(transport, connection, &to, probe, timeout).await;
                        (ticket, to, outcome)
                    });
                }
                Some((ticket, to, outcome)) = in_flight.next() => {
                    let (answer, connection) = outcome.unzip();
                    idle.truncate(CONNECTIONS_KEPT - 1);
                    if let Some(connection) = connection {
                        idle.push_front((to, connection));
                    }
                    shared.with_core(|core, _| core.probe_answered(ticket, answer));
                }
                () = shared.rescheduled.notified() => break,
                () = &mut alarm => break,
            }
        }
    }
}

async fn send(
    transport: &Transport,
    connection: Option<Connection>,
    to: &Endpoint,
    probe: Probe,
    timeout: Duration,
) -> Option<(ProbeAnswer, Connection)> {
    let mut connection = match connection {
        Some(connection) => connection,
        None => transport.connect(&to.to_string(), "regent-probe", timeout).await.ok()?,
    };
    let answer = kafka_api::probe(&mut connection, probe).await.ok()?;
    Some((answer, connection))
}
