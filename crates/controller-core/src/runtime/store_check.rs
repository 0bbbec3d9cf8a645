//! Asks the store what only it can say of the cluster's health, and only while someone wants to know.
//!
//! Those who keep asking, such as the metrics, may get what a recent check found. A verdict that is
//! given once and then acted on rests on a check that began after the question.

use std::convert::Infallible;
use std::time::Duration;

use controller_proto::inspect::{Concerns, StoreWrites, Strays};
use coord_api::Session;
use replica_fsm::Moment;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use znodes::Folder;

use super::clock::Clock;

/// However many ask, the store sees one check in this time at most.
const INTERVAL: Duration = Duration::from_millis(250);
/// How long a quick answer waits for a check, so that a frozen store does not look like a frozen controller.
const WAIT: Duration = Duration::from_millis(400);
/// A store that takes longer over one write counts as taking none.
const OVERDUE: Duration = Duration::from_secs(3);
/// No quick answer waits out a slow check, so what that found stands for this long, until the next has ended.
const SLOW_REUSED_FOR: Duration = Duration::from_secs(10);
/// Time for a check that is under way, and for the next, to end or be overdue.
const LONGEST_WAIT: Duration = Duration::from_secs(7);

#[derive(Debug)]
pub(super) struct StoreCheck {
    clock: Clock,
    wanted: Notify,
    state: watch::Sender<State>,
}

#[derive(Debug, Default)]
struct State {
    is_served: bool,
    begun: u64,
    under_way_since: Option<Moment>,
    last: Option<Check>,
}

#[derive(Debug)]
struct Check {
    /// Counts from 1, across sessions.
    number: u64,
    ended: Moment,
    was_slow: bool,
    findings: Findings,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    pub(super) writes: StoreWrites,
    strays: Option<Vec<Strays>>,
}

impl Findings {
    pub(super) fn add_to(self, mut concerns: Concerns) -> Concerns {
        concerns.strays = concerns.strays.and(self.strays);
        if concerns.store == StoreWrites::Unknown {
            concerns.store = self.writes;
        }
        concerns
    }
}

impl StoreCheck {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, wanted: Notify::new(), state: watch::Sender::default() }
    }

    pub(super) async fn serve(&self, session: &dyn Session) -> Infallible {
        self.state.send_modify(|state| {
            *state = State { is_served: true, begun: state.begun, ..State::default() };
        });
        loop {
            self.wanted.notified().await;
            let began = self.clock.now();
            self.state.send_modify(|state| {
                state.begun += 1;
                state.under_way_since = Some(began);
            });
            let findings = check(session).await;
            let ended = self.clock.now();
            self.state.send_modify(|state| {
                let was_slow = ended.since(began) >= WAIT;
                state.last = Some(Check { number: state.begun, ended, was_slow, findings });
                state.under_way_since = None;
            });
            sleep(INTERVAL).await;
        }
    }

    /// A quick answer, which may come from a check that began before this call.
    pub(super) async fn recent_findings(&self) -> Findings {
        let asked = self.clock.now();
        let is_recent = |check: &Check| asked.since(check.ended) < INTERVAL;
        if let Some(findings) = self.state.borrow().last_if(is_recent) {
            return findings;
        }
        self.wanted.notify_one();
        let stands = |check: &Check| check.was_slow && asked.since(check.ended) < SLOW_REUSED_FOR;
        let found = self.await_findings(WAIT, is_recent).await;
        found.or_else(|| self.state.borrow().last_if(stands)).unwrap_or_default()
    }

    /// Vouches only for what a check finds that begins after this call, and ends within `wait`.
    pub(super) async fn fresh_findings(&self, wait: Duration) -> Findings {
        let earlier = self.state.borrow().begun;
        self.wanted.notify_one();
        let mut left = wait.min(LONGEST_WAIT);
        while !left.is_zero() {
            let step = left.min(WAIT);
            if let Some(findings) = self.await_findings(step, |it| it.number > earlier).await {
                return findings;
            }
            left -= step;
        }
        Findings::default()
    }

    /// Whether a fresh check does not pass. A driver that makes no checks gives no cause for doubt.
    pub(super) async fn is_failing(&self) -> bool {
        let is_served = self.state.borrow().is_served;
        is_served && self.fresh_findings(LONGEST_WAIT).await.writes != StoreWrites::Taken
    }

    /// Waits for a check that `counts`. Without one, only a failure is known.
    async fn await_findings(
        &self,
        wait: Duration,
        counts: impl Fn(&Check) -> bool,
    ) -> Option<Findings> {
        let mut state = self.state.subscribe();
        drop(timeout(wait, state.wait_for(|it| it.last.as_ref().is_some_and(&counts))).await);
        let state = state.borrow();
        state.last_if(counts).or_else(|| state.failure(self.clock.now()))
    }
}

impl State {
    fn last_if(&self, counts: impl Fn(&Check) -> bool) -> Option<Findings> {
        self.last.as_ref().filter(|check| counts(check)).map(|check| check.findings.clone())
    }

    /// A failure stands until a later check has passed.
    fn failure(&self, now: Moment) -> Option<Findings> {
        if let Some(failed) = self.last_if(|check| check.findings.writes != StoreWrites::Taken) {
            return Some(failed);
        }
        (now.since(self.under_way_since?) >= OVERDUE).then(|| Findings {
            writes: StoreWrites::Failing(format!("it has not answered within {OVERDUE:?}")),
            strays: None,
        })
    }
}

async fn check(session: &dyn Session) -> Findings {
    let writes = StoreWrites::after(session.commit(&[StoreWrites::trial()]).await);
    let reports = session.read(&[Folder::Strays.children()]).await.ok();
    let mut strays: Option<Vec<_>> =
        reports.map(|znodes| znodes.iter().filter_map(Strays::read).collect());
    if let Some(strays) = &mut strays {
        strays.sort_by_key(|it| it.broker);
    }
    Findings { writes, strays }
}
