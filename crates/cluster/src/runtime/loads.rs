//! Sends the controller what the node's leaderships weigh.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::peers::Peers;

/// The controller averages loads over its balancing delay, and this many figures make a fair average.
const REPORTS_PER_DELAY: u32 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

pub(super) async fn report(shared: Arc<Shared>, balance_delay: Duration) -> Infallible {
    let interval = (balance_delay / REPORTS_PER_DELAY).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    let peers = Peers::new(shared.transport.clone());
    loop {
        tokio::time::sleep(interval).await;
        if let Some(report) = shared.with_core(|core, _| core.take_load_report()) {
            let answer = peers.report_loads(&report).await;
            shared.with_core(|core, _| core.loads_answered(answer));
        }
    }
}
