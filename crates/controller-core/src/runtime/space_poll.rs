//! Tells the controller how full its store is.

use std::time::Duration;

use controller_proto::Input;
use coord_api::Session;
use tokio::time::sleep;

use super::queue::EventQueue;

const INTERVAL: Duration = Duration::from_secs(1);
/// After this many failures in a row the last reading counts no longer, or work could wait for ever.
const MOST_FAILURES: u32 = 10;
/// It takes this many readings for the controller's estimates to lapse.
const REPEATS: u32 = 3;
/// Beyond those, one in this many equal readings is passed on, to spare an idle cluster's recording.
const IDLE_REPEAT: u32 = 30;

impl EventQueue {
    /// Queues an [`Input::StoreSpace`] about every second. Run it from each election to the end of
    /// that term. It returns at once if the store has no quota.
    pub async fn poll_space(&self, session: &dyn Session) {
        let (mut last, mut repeats, mut failures) = (None, 0_u32, 0_u32);
        loop {
            match session.space().await {
                Ok(None) if last.is_none() => return,
                Ok(space) => {
                    repeats =
                        if space == last && failures == 0 { repeats.wrapping_add(1) } else { 0 };
                    (last, failures) = (space, 0);
                    // With little room, work waits for estimates to lapse, and for pages to be freed.
                    let is_tight = repeats >= REPEATS && self.is_store_half_full().await;
                    if repeats < REPEATS || is_tight || repeats.is_multiple_of(IDLE_REPEAT) {
                        self.push(Input::StoreSpace(space));
                    }
                    if is_tight && repeats.is_multiple_of(REPEATS) {
                        // If it fails, the figures stay as they are, and it is tried again.
                        drop(session.recount_space().await);
                    }
                }
                Err(cause) => {
                    failures = failures.saturating_add(1);
                    if failures == MOST_FAILURES {
                        tracing::warn!(
                            target: "controller",
                            "cannot read how full the store is, so nothing keeps moves and new \
                             partitions from using up its quota; watch its size yourself ({cause})"
                        );
                        self.push(Input::StoreSpace(None));
                    }
                }
            }
            sleep(if failures < MOST_FAILURES { INTERVAL } else { INTERVAL * IDLE_REPEAT }).await;
        }
    }

    async fn is_store_half_full(&self) -> bool {
        self.ask(|_, controller, _| Ok(controller.is_store_half_full())).await == Ok(true)
    }
}
