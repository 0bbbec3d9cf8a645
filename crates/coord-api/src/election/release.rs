//! Removing a claim's znodes. Left on a live session, they would keep everyone from leading.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::backoff::Backoff;
use super::claim::Claim;
use crate::{CommitError, Session, StoreError};

/// Holds a claim that has been sent, and sees to its release however its holder ends.
#[derive(Debug)]
pub(super) struct ReleaseOnDrop {
    pub(super) session: Arc<dyn Session>,
    pub(super) claim: Option<Claim>,
    runtime: Handle,
}

impl ReleaseOnDrop {
    pub(super) fn new(session: Arc<dyn Session>) -> Self {
        Self { session, claim: None, runtime: Handle::current() }
    }

    /// Tries once. After a failure it goes on in the background.
    pub(super) async fn release(mut self) -> Result<(), StoreError> {
        if let Some(claim) = &mut self.claim {
            release(&*self.session, claim).await?;
        }
        self.claim = None;
        Ok(())
    }

    pub(super) fn release_in_background(&mut self) {
        if let Some(claim) = self.claim.take() {
            self.runtime.spawn(keep_releasing(self.session.clone(), claim));
        }
    }
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.release_in_background();
    }
}

async fn keep_releasing(mut session: Arc<dyn Session>, mut claim: Claim) {
    let mut backoff = Backoff::default();
    while release(&*session, &mut claim).await.is_err() {
        // Holding a session renews it. One that its user has dropped must be left to expire.
        let weak = Arc::downgrade(&session);
        drop(session);
        backoff.pause().await;
        let Some(still_held) = weak.upgrade() else { return };
        session = still_held;
    }
}

async fn release(session: &dyn Session, claim: &mut Claim) -> Result<(), StoreError> {
    let mut backoff = Backoff::default();
    let error = loop {
        let ops = match claim.read(session).await {
            Ok(view) => claim.release(&view),
            Err(error) => break error,
        };
        if ops.is_empty() {
            return Ok(());
        }
        match session.commit(&ops).await {
            Ok(_) => return Ok(()),
            Err(CommitError::Refused { .. }) => backoff.pause().await,
            Err(CommitError::NotApplied(error) | CommitError::Unknown(error)) => break error,
        }
    };
    // The claim's ephemerals go with the session.
    if error == StoreError::SessionEnded { Ok(()) } else { Err(error) }
}
