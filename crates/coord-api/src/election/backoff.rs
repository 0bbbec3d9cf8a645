//! Trying again without spinning.

use std::time::Duration;

use crate::StoreError;

const SHORTEST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(1);

/// Pauses that double. The first is skipped, as one lost race or broken connection is ordinary.
#[derive(Debug, Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) async fn pause(&mut self) {
        if !self.0.is_zero() {
            tokio::time::sleep(self.0).await;
        }
        self.0 = (self.0 * 2).clamp(SHORTEST, LONGEST);
    }
}

pub(super) fn is_transient(error: &StoreError) -> bool {
    matches!(error, StoreError::Unavailable(_))
}

/// Repeats `call` while the store is unavailable. The session's timeout bounds a long outage.
pub(super) async fn retry<T, F>(call: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match call().await {
            Err(error) if is_transient(&error) => backoff.pause().await,
            outcome => return outcome,
        }
    }
}
