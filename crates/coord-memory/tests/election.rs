//! The election over a session that fails. The conformance suite has the cases without faults.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    BootInstant, CommitError, Committed, Election, Leadership, LeadershipLost, Limits, Notifier,
    Op, Select, Session, SessionId, SessionState, Store, StoreError, Watch, ZPath, Znode,
};
use coord_memory::MemoryStore;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// The clock is paused, so this passes as soon as all tasks wait.
const MINUTE: Duration = Duration::from_mins(1);

/// What becomes of one commit.
#[derive(Debug)]
enum Fault {
    /// It is applied, and its outcome is unknown.
    ReplyLost,
    /// Its outcome is unknown, and the test may deliver it later.
    Delayed,
    /// It never returns, and the test may deliver it later.
    Hangs,
    /// The delayed commit is applied just ahead of it.
    Overtaken,
    /// It waits for a second.
    Slow,
}

#[derive(Debug, Default)]
struct Faults {
    commits: VecDeque<Fault>,
    delayed: Vec<Op>,
    /// Every call fails with this.
    outage: Option<StoreError>,
    /// Every commit fails with this.
    write_outage: Option<StoreError>,
    /// If set, new watches report only what the test has these report.
    notifiers: Option<Vec<Notifier>>,
    /// Stands in for the session's state.
    state: Option<watch::Sender<SessionState>>,
    calls: Vec<&'static str>,
}

#[derive(Debug)]
struct Faulty {
    inner: Arc<dyn Session>,
    faults: Mutex<Faults>,
}

fn away() -> StoreError {
    StoreError::Unavailable("it is away".to_owned())
}

impl Faulty {
    fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    fn call(&self, name: &'static str) -> Result<(), StoreError> {
        let mut faults = self.faults();
        faults.calls.push(name);
        assert!(faults.calls.len() < 500, "the election spins");
        faults.outage.clone().map_or(Ok(()), Err)
    }

    async fn deliver_delayed(&self) -> Result<Committed, CommitError> {
        let ops = std::mem::take(&mut self.faults().delayed);
        assert!(!ops.is_empty());
        self.inner.commit(&ops).await
    }

    fn report_missed(&self) {
        self.faults().notifiers.iter().flatten().for_each(Notifier::missed);
    }
}

#[async_trait]
impl Session for Faulty {
    fn id(&self) -> SessionId {
        self.inner.id()
    }

    fn timeout(&self) -> Duration {
        self.inner.timeout()
    }

    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.faults().state.as_ref().map_or_else(|| self.inner.state(), watch::Sender::subscribe)
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.call("read")?;
        self.inner.read(selects).await
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.call("children")?;
        self.inner.children(parent).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.call("commit").map_err(CommitError::NotApplied)?;
        if let Some(error) = self.faults().write_outage.clone() {
            return Err(CommitError::NotApplied(error));
        }
        let fault = self.faults().commits.pop_front();
        match fault {
            None => {}
            Some(Fault::ReplyLost) => {
                self.inner.commit(ops).await.unwrap();
                return Err(CommitError::Unknown(away()));
            }
            Some(Fault::Delayed) => {
                self.faults().delayed = ops.to_vec();
                return Err(CommitError::Unknown(away()));
            }
            Some(Fault::Hangs) => {
                self.faults().delayed = ops.to_vec();
                return std::future::pending().await;
            }
            Some(Fault::Overtaken) => drop(self.deliver_delayed().await.unwrap()),
            Some(Fault::Slow) => sleep(Duration::from_secs(1)).await,
        }
        self.inner.commit(ops).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        self.call("watch")?;
        if let Some(notifiers) = &mut self.faults().notifiers {
            let (notifier, watch) = Watch::channel();
            notifiers.push(notifier);
            return Ok(watch);
        }
        self.inner.watch(select).await
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}

struct Rig {
    session: Arc<Faulty>,
    /// On the faulty session.
    election: Election,
    /// A session without faults.
    other: Arc<dyn Session>,
    rival: Election,
}

/// An election that has had one leader, so that a candidate's first commit is its claim.
async fn rig() -> Rig {
    let store = MemoryStore::new();
    let (inner, other) =
        (store.connect(MINUTE).await.unwrap(), store.connect(MINUTE).await.unwrap());
    let session = Arc::new(Faulty { inner, faults: Mutex::default() });
    let election = Election::new(session.clone(), path("/e"));
    let rival = Election::new(other.clone(), path("/e"));
    win(&rival).await.resign().await.unwrap();
    Rig { session, election, other, rival }
}

fn path(text: &str) -> ZPath {
    ZPath::new(text).unwrap()
}

fn delete(text: &str) -> Op {
    Op::Delete { path: path(text), version: None }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(5 * MINUTE, work).await.expect("the test hangs")
}

async fn win(election: &Election) -> Leadership {
    let leadership = soon(election.campaign("name")).await.unwrap();
    leadership.commit(&[]).await.unwrap();
    leadership
}

async fn assert_pending(work: impl Future) {
    assert!(timeout(MINUTE, work).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_token_costs_no_read_and_leading_costs_nothing() {
    let Rig { session, election, .. } = rig().await;
    let leadership = election.campaign("a").await.unwrap();
    assert_eq!(session.faults().calls, ["watch", "read", "commit"]);
    // The notice of its own claim is checked once.
    assert_pending(leadership.lost()).await;
    assert_eq!(session.faults().calls[3..], ["read"]);
}

#[tokio::test(start_paused = true)]
async fn every_call_may_run_in_a_spawned_task() {
    let Rig { election, .. } = rig().await;
    let task = tokio::spawn(async move {
        let leadership = win(&election).await;
        assert!(election.leader_change(None).await.unwrap().is_some());
        assert_pending(leadership.lost()).await;
        leadership.resign().await.unwrap();
    });
    task.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_outcome_is_unknown_wins_once() {
    use Fault::{Delayed, Overtaken, ReplyLost};
    for faults in [vec![ReplyLost], vec![Delayed], vec![Delayed, Overtaken]] {
        let Rig { session, election, other, .. } = rig().await;
        session.faults().commits = faults.into();
        let leadership = win(&election).await;
        assert_pending(leadership.lost()).await;
        let epoch = other.read(&[Select::Node(path("/e/epoch"))]).await.unwrap();
        assert_eq!(epoch[0].stat.version.0, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_candidate_in_doubt_does_not_take_its_twins_win_for_its_own() {
    let Rig { session, election, .. } = rig().await;
    session.faults().commits = [Fault::Delayed, Fault::Slow].into();
    let mut in_doubt = Box::pin(election.campaign("name"));
    assert!(timeout(Duration::from_millis(500), &mut in_doubt).await.is_err());
    let twin = win(&election).await;
    assert_pending(&mut in_doubt).await;
    twin.commit(&[]).await.unwrap();
    let token = twin.token();
    drop(twin);
    assert!(soon(in_doubt).await.unwrap().token() > token);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_claim_blocks_nobody_whenever_it_arrives() {
    for arrives_first in [true, false] {
        let Rig { session, election, rival, .. } = rig().await;
        session.faults().commits = [Fault::Hangs].into();
        let mut campaign = Box::pin(election.campaign("a"));
        assert_pending(&mut campaign).await;
        if arrives_first {
            session.deliver_delayed().await.unwrap();
            drop(campaign);
        } else {
            drop(campaign);
            sleep(MINUTE).await;
            session.deliver_delayed().await.unwrap_err();
        }
        drop(win(&rival).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_campaign_waits_out_an_outage_without_spinning() {
    for writes_only in [false, true] {
        let Rig { session, election, .. } = rig().await;
        session.faults().write_outage = Some(away());
        session.faults().outage = (!writes_only).then(away);
        let mut campaign = Box::pin(election.campaign("a"));
        assert_pending(&mut campaign).await;
        *session.faults() = Faults::default();
        drop(timeout(Duration::from_secs(2), campaign).await.unwrap().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_campaign_fails_on_what_only_an_operator_can_mend() {
    let Rig { session, election, .. } = rig().await;
    let denied = StoreError::Denied("no right".to_owned());
    session.faults().write_outage = Some(denied.clone());
    assert_eq!(soon(election.campaign("a")).await.err(), Some(denied));
}

#[tokio::test(start_paused = true)]
async fn a_missed_notice_has_candidate_and_leader_read_again() {
    let Rig { session, election, other, rival } = rig().await;
    session.faults().notifiers = Some(Vec::new());
    let first = win(&rival).await;
    let mut campaign = Box::pin(election.campaign("a"));
    assert_pending(&mut campaign).await;
    first.resign().await.unwrap();
    session.report_missed();
    let leadership = soon(campaign).await.unwrap();
    session.report_missed();
    assert_pending(leadership.lost()).await;

    // The replacement looks the same, and the read that would show it fails at first.
    other.commit(&[delete("/e/leader")]).await.unwrap();
    other.commit(&[Op::create_ephemeral(path("/e/leader"), "a")]).await.unwrap();
    session.faults().outage = Some(away());
    session.report_missed();
    assert_pending(leadership.lost()).await;
    session.faults().outage = None;
    assert_eq!(soon(leadership.lost()).await, LeadershipLost::Deposed);
    leadership.resign().await.unwrap();
    assert!(rival.leader().await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn the_store_refuses_a_leader_that_has_heard_nothing() {
    let leader = delete("/e/leader");
    let whole_tree = Op::DeleteTree { path: path("/e") };
    for edit in [vec![leader.clone()], vec![leader, delete("/e/epoch")], vec![whole_tree]] {
        let Rig { session, election, other, rival } = rig().await;
        session.faults().notifiers = Some(Vec::new());
        let old = win(&election).await;
        other.commit(&edit).await.unwrap();
        // If `epoch` was deleted, the second election brings it back to the old leader's version.
        win(&rival).await.resign().await.unwrap();
        let new = win(&rival).await;
        assert_eq!(old.check(), Ok(()));
        assert_eq!(old.commit(&[]).await, Err(LeadershipLost::Deposed.into()), "{edit:?}");
        assert_eq!(old.check(), Err(LeadershipLost::Deposed));
        old.resign().await.unwrap();
        new.commit(&[]).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_resignation_spares_the_successor() {
    let Rig { session, election, other, rival } = rig().await;
    let old = win(&election).await;
    session.faults().commits = [Fault::Slow].into();
    let succeed = async {
        sleep(Duration::from_millis(500)).await;
        other.commit(&[delete("/e/leader")]).await.unwrap();
        win(&rival).await
    };
    let (resigned, new) = tokio::join!(old.resign(), succeed);
    resigned.unwrap();
    new.commit(&[]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failed_resignation_goes_on_until_the_session_is_dropped() {
    for is_dropped in [false, true] {
        let Rig { session, election, rival, .. } = rig().await;
        let leadership = win(&election).await;
        session.faults().outage = Some(away());
        assert_eq!(leadership.resign().await, Err(away()));
        assert_pending(rival.campaign("b")).await;
        if is_dropped {
            drop((session, election));
        } else {
            session.faults().outage = None;
        }
        drop(win(&rival).await);
    }
}

/// The deadline is on the real clock.
#[tokio::test]
async fn a_leadership_ends_at_the_deadline_though_the_session_says_nothing() {
    let Rig { session, election, .. } = rig().await;
    let live_for = |span| SessionState::Live { until: BootInstant::now() + span };
    let state = watch::Sender::new(live_for(MINUTE));
    session.faults().state = Some(state.clone());
    let leadership = win(&election).await;

    state.send_replace(live_for(Duration::from_millis(50)));
    let lost = timeout(Duration::from_secs(10), leadership.lost()).await;
    assert_eq!(lost, Ok(LeadershipLost::SessionEnded));
    assert_eq!(soon(election.campaign("a")).await.err(), Some(StoreError::SessionEnded));
    state.send_replace(live_for(MINUTE));
    assert_eq!(leadership.commit(&[]).await, Err(LeadershipLost::SessionEnded.into()));
}
