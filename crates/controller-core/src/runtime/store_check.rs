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
        self.serve_by(|| check(session)).await
    }

    async fn serve_by<F: Future<Output = Findings>>(&self, check: impl Fn() -> F) -> Infallible {
        self.state.send_modify(|state| {
            // Somebody may still wait for a check that the last session's end cut short.
            if state.under_way_since.is_some() {
                self.wanted.notify_one();
            }
            *state = State { is_served: true, begun: state.begun, ..State::default() };
        });
        loop {
            self.wanted.notified().await;
            let began = self.clock.now();
            self.state.send_modify(|state| {
                state.begun += 1;
                state.under_way_since = Some(began);
            });
            let findings = check().await;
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
        self.await_check(WAIT, is_recent).await;
        let state = self.state.borrow();
        // A failure stands until a later check has passed.
        state
            .last_if(|it| is_recent(it) || it.findings.writes != StoreWrites::Taken)
            .or_else(|| state.overdue(self.clock.now()))
            .or_else(|| state.last_if(|it| it.was_slow && asked.since(it.ended) < SLOW_REUSED_FOR))
            .unwrap_or_default()
    }

    /// What a check finds that begins after this call and ends within `wait`, unless one is overdue.
    pub(super) async fn fresh_findings(&self, wait: Duration) -> Findings {
        let earlier = self.state.borrow().begun;
        let is_fresh = |check: &Check| check.number > earlier;
        self.wanted.notify_one();
        let mut left = wait.min(StoreWrites::LONGEST_WAIT);
        while !left.is_zero() {
            let step = left.min(WAIT);
            self.await_check(step, is_fresh).await;
            let state = self.state.borrow();
            if let Some(found) = state.last_if(is_fresh).or_else(|| state.overdue(self.clock.now()))
            {
                return found;
            }
            left -= step;
        }
        Findings::default()
    }

    /// Whether a fresh check does not pass. A driver that makes no checks gives no cause for doubt.
    pub(super) async fn is_failing(&self) -> bool {
        let is_served = self.state.borrow().is_served;
        is_served && self.fresh_findings(Duration::MAX).await.writes != StoreWrites::Taken
    }

    async fn await_check(&self, wait: Duration, counts: impl Fn(&Check) -> bool) {
        let mut state = self.state.subscribe();
        drop(timeout(wait, state.wait_for(|it| it.last.as_ref().is_some_and(&counts))).await);
    }
}

impl State {
    fn last_if(&self, counts: impl Fn(&Check) -> bool) -> Option<Findings> {
        self.last.as_ref().filter(|check| counts(check)).map(|check| check.findings.clone())
    }

    fn overdue(&self, now: Moment) -> Option<Findings> {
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

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const SLOW: Duration = Duration::from_secs(1);

    async fn slowly(writes: StoreWrites) -> Findings {
        sleep(SLOW).await;
        Findings { writes, strays: None }
    }

    #[tokio::test(start_paused = true)]
    async fn a_fresh_answer_does_not_repeat_an_earlier_failure() {
        let checks = StoreCheck::new(Clock::start_on_tokio());
        let session = checks.serve_by(|| match checks.state.borrow().begun {
            1 => slowly(StoreWrites::Failing("it is full".to_owned())),
            _ => slowly(StoreWrites::Taken),
        });
        let twice = async { [checks.is_failing().await, checks.is_failing().await] };
        tokio::select! {
            biased;
            never = session => match never {},
            answers = twice => assert_eq!(answers, [true, false]),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_that_its_session_cut_short_is_made_in_the_next() {
        let checks = StoreCheck::new(Clock::start_on_tokio());
        let sessions = async {
            timeout(SLOW, checks.serve_by(pending)).await.unwrap_err();
            checks.serve_by(|| slowly(StoreWrites::Taken)).await
        };
        tokio::select! {
            biased;
            never = sessions => match never {},
            is_failing = checks.is_failing() => assert!(!is_failing),
        }
    }
}
