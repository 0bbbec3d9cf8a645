//! A won election, until it is lost or given up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::backoff::Backoff;
use super::claim::Claim;
use super::release::ReleaseOnDrop;
use super::{FencingToken, changed};
use crate::{BootInstant, CommitError, Committed, Op, Session, SessionState, StoreError, Watch};

/// Timers stand still while the machine is suspended, so the deadline is checked this often.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

/// The right to lead, from [`Election::campaign`](super::Election::campaign).
///
/// It keeps the session alive. Dropping it resigns in the background.
#[derive(Debug)]
#[must_use = "dropping it resigns"]
pub struct Leadership {
    session: Arc<dyn Session>,
    token: FencingToken,
    fence: [Op; 3],
    loss: Loss,
    /// Watches for the loss, and then releases the claim.
    monitor: JoinHandle<Result<(), StoreError>>,
}

/// Why a leadership is over. It never comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LeadershipLost {
    /// The session has ended, or its deadline has passed by the local clock.
    #[error("the leadership is lost, as its store session has ended; campaign on a new session")]
    SessionEnded,
    /// Someone has deleted or written one of the election's znodes.
    #[error("the leadership is lost, as someone changed the election's znodes; campaign again")]
    Deposed,
}

/// How a leader's transaction ended, if it is not known to be applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FencedError {
    /// The leadership is over. The transaction was not applied.
    #[error(transparent)]
    Lost(#[from] LeadershipLost),
    /// It failed as any transaction may. A refusal's index counts the caller's operations only.
    #[error(transparent)]
    Commit(#[from] CommitError),
}

/// Keeps the first reason for which the leadership ended.
#[derive(Clone, Debug, Default)]
struct Loss(watch::Sender<Option<LeadershipLost>>);

impl Loss {
    /// Returns the reason that is kept.
    fn record(&self, mut reason: LeadershipLost) -> LeadershipLost {
        self.0.send_modify(|first| reason = *first.get_or_insert(reason));
        reason
    }

    async fn recorded(&self) {
        // This cannot fail, as `self` is a sender.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }
}

impl Leadership {
    /// `watch` must be older than the claim, or than the read that showed it to hold.
    pub(super) fn begin(sent: ReleaseOnDrop, watch: Watch) -> Result<Self, StoreError> {
        let claim = sent.claim.as_ref().expect("a leadership begins with a claim");
        let (session, loss) = (sent.session.clone(), Loss::default());
        time_left(&session.state().borrow()).ok_or(StoreError::SessionEnded)?;
        let (token, fence) = (claim.token(), claim.fence());
        let monitor = tokio::spawn(monitor(sent, watch, loss.clone()));
        Ok(Self { session, token, fence, loss, monitor })
    }

    /// Higher than that of every earlier leadership.
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// Whether it still leads, as far as can be told without asking the store.
    ///
    /// This fails before the store can expire the session, also after a pause or a suspend. A
    /// deposition by hand is seen only once the store reports it, and the process may pause right
    /// after the check. So only the fence and the token make a write safe.
    pub fn check(&self) -> Result<(), LeadershipLost> {
        if time_left(&self.session.state().borrow()).is_none() {
            return Err(self.loss.record(LeadershipLost::SessionEnded));
        }
        self.loss.0.borrow().map_or(Ok(()), Err)
    }

    /// Waits until [`check`](Self::check) fails. Cancelling the wait loses nothing.
    pub async fn lost(&self) -> LeadershipLost {
        let mut state = self.session.state();
        loop {
            let left = time_left(&state.borrow_and_update()).unwrap_or_default();
            if let Err(reason) = self.check() {
                return reason;
            }
            tokio::select! {
                biased;
                () = self.loss.recorded() => {}
                Ok(()) = state.changed() => {}
                () = tokio::time::sleep(left.min(CLOCK_CHECK)) => {}
            }
        }
    }

    /// Applies `ops` in one transaction with the [fence](Self::fence), which counts against the
    /// session's [limits](Session::limits).
    pub async fn commit(&self, ops: &[Op]) -> Result<Committed, FencedError> {
        self.check()?;
        let fenced = [&self.fence, ops].concat();
        self.session.commit(&fenced).await.map_err(|error| match error {
            CommitError::Refused { index, path, refusal } => {
                match index.checked_sub(self.fence.len()) {
                    Some(index) => CommitError::Refused { index, path, refusal }.into(),
                    None => self.loss.record(LeadershipLost::Deposed).into(),
                }
            }
            CommitError::NotApplied(StoreError::SessionEnded) => {
                self.loss.record(LeadershipLost::SessionEnded).into()
            }
            CommitError::NotApplied(_) | CommitError::Unknown(_) => error.into(),
        })
    }

    /// Checks for a transaction on any session of the store. They fail once the leader's znodes
    /// have gone or changed, and so before a successor is elected.
    pub fn fence(&self) -> &[Op] {
        &self.fence
    }

    /// Lets another candidate lead at once. The session stays open.
    ///
    /// If this fails or is cancelled, a background task keeps trying while the session lasts.
    pub async fn resign(mut self) -> Result<(), StoreError> {
        self.loss.record(LeadershipLost::Deposed);
        let stopped = |error| Err(StoreError::Unavailable(format!("cannot resign: {error}")));
        (&mut self.monitor).await.unwrap_or_else(stopped)
    }
}

impl Drop for Leadership {
    fn drop(&mut self) {
        self.loss.record(LeadershipLost::Deposed);
    }
}

/// `None` once the session cannot be relied on.
fn time_left(state: &SessionState) -> Option<Duration> {
    match *state {
        SessionState::Live { until } if BootInstant::now() < until => Some(until.time_left()),
        SessionState::Live { .. } | SessionState::Ended => None,
    }
}

async fn monitor(mut sent: ReleaseOnDrop, watch: Watch, loss: Loss) -> Result<(), StoreError> {
    if let Some(claim) = &mut sent.claim {
        tokio::select! {
            biased;
            () = loss.recorded() => {}
            reason = wait_for_loss(&*sent.session, claim, watch) => {
                loss.record(reason);
            }
        }
    }
    sent.release().await
}

async fn wait_for_loss(
    session: &dyn Session,
    claim: &mut Claim,
    mut watch: Watch,
) -> LeadershipLost {
    while changed(&mut watch).await.is_ok() {
        let mut backoff = Backoff::default();
        loop {
            match claim.read(session).await {
                Ok(view) if claim.holds(&view) => break,
                Ok(_) => return LeadershipLost::Deposed,
                Err(StoreError::SessionEnded) => return LeadershipLost::SessionEnded,
                // The notice will not come again, so the read has to succeed in the end.
                Err(_) => backoff.pause().await,
            }
        }
    }
    LeadershipLost::SessionEnded
}
