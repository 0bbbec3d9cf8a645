//! Asks the store what only it can say of the cluster's health, and only while someone wants to know.

use std::convert::Infallible;
use std::time::Duration;

use controller_proto::inspect::{StoreWrites, Strays};
use coord_api::Session;
use replica_fsm::Moment;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use znodes::Folder;

use super::clock::Clock;

/// However many ask, the store sees one check in this time at most.
const REUSED_FOR: Duration = Duration::from_millis(250);
/// How long an answer waits for a check, so that a frozen store does not look like a frozen controller.
const WAIT: Duration = Duration::from_millis(400);
/// A store that takes longer over one write counts as taking none.
const OVERDUE: Duration = Duration::from_secs(3);
/// No answer waits out a slow check, so what that found stands for this long, until the next has ended.
const SLOW_REUSED_FOR: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct StoreCheck {
    clock: Clock,
    wanted: Notify,
    state: watch::Sender<State>,
}

#[derive(Debug, Default)]
struct State {
    under_way_since: Option<Moment>,
    /// With the time at which it ended.
    last: Option<(Moment, Findings)>,
    was_slow: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    pub(super) writes: StoreWrites,
    pub(super) strays: Option<Vec<Strays>>,
}

impl StoreCheck {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, wanted: Notify::new(), state: watch::Sender::default() }
    }

    pub(super) async fn serve(&self, session: &dyn Session) -> Infallible {
        self.state.send_replace(State::default());
        loop {
            self.wanted.notified().await;
            let began = self.clock.now();
            self.state.send_modify(|state| state.under_way_since = Some(began));
            let writes = StoreWrites::after(session.commit(&[StoreWrites::trial()]).await);
            let reports = session.read(&[Folder::Strays.children()]).await.ok();
            let mut strays: Option<Vec<_>> =
                reports.map(|znodes| znodes.iter().filter_map(Strays::read).collect());
            if let Some(strays) = &mut strays {
                strays.sort_by_key(|it| it.broker);
            }
            let ended = self.clock.now();
            let last = Some((ended, Findings { writes, strays }));
            let was_slow = ended.since(began) >= WAIT;
            self.state.send_replace(State { under_way_since: None, last, was_slow });
        }
    }

    pub(super) async fn findings(&self) -> Findings {
        let asked = self.clock.now();
        let is_fresh = |state: &State| {
            state.last.as_ref().is_some_and(|(at, _)| asked.since(*at) < REUSED_FOR)
        };
        let mut state = self.state.subscribe();
        if !is_fresh(&state.borrow()) {
            self.wanted.notify_one();
            drop(timeout(WAIT, state.wait_for(is_fresh)).await);
        }
        let state = state.borrow();
        let waited = state.under_way_since.map(|since| self.clock.now().since(since));
        match &state.last {
            // A failure stands until a later check has passed.
            Some((_, last)) if is_fresh(&state) || last.writes != StoreWrites::Taken => {
                last.clone()
            }
            _ if waited >= Some(OVERDUE) => {
                let why = format!("it has not answered within {OVERDUE:?}");
                Findings { writes: StoreWrites::Failing(why), strays: None }
            }
            Some((at, last)) if state.was_slow && asked.since(*at) < SLOW_REUSED_FOR => {
                last.clone()
            }
            _ => Findings::default(),
        }
    }

    /// Waits for a check that is under way, until it is overdue.
    pub(super) async fn is_failing(&self) -> bool {
        loop {
            match self.findings().await.writes {
                StoreWrites::Unknown if self.state.borrow().under_way_since.is_some() => {}
                writes => return matches!(writes, StoreWrites::Failing(_)),
            }
        }
    }
}
