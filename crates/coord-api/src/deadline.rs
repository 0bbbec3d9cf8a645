use tokio::sync::watch;

use crate::{BootInstant, SessionState, StoreError};

/// A store's end of a [`SessionState`]. It ends the session by the local clock, and for good.
#[derive(Debug)]
pub struct SessionDeadline(watch::Sender<SessionState>);

impl SessionDeadline {
    /// A session that lives `until` then, unless it is extended.
    pub fn new(until: BootInstant) -> Self {
        Self(watch::Sender::new(SessionState::Live { until }))
    }

    /// The answer to [`Session::state`](crate::Session::state).
    pub fn state(&self) -> watch::Receiver<SessionState> {
        self.0.subscribe()
    }

    /// Ends the session if its deadline has passed, as after a pause no timer may have said so yet.
    pub fn deadline(&self) -> Result<BootInstant, StoreError> {
        let state = *self.0.borrow();
        match state {
            SessionState::Live { until } if BootInstant::now() < until => Ok(until),
            SessionState::Live { .. } | SessionState::Ended => {
                self.end();
                Err(StoreError::SessionEnded)
            }
        }
    }

    /// Moves the deadline on, unless it has passed. Renewals may be confirmed in any order.
    pub fn extend(&self, new_deadline: BootInstant) {
        self.0.send_if_modified(|state| match state {
            SessionState::Live { until } if BootInstant::now() < *until => {
                *until = new_deadline.max(*until);
                true
            }
            SessionState::Live { .. } | SessionState::Ended => false,
        });
    }

    /// Ends the session, if it has not ended.
    pub fn end(&self) {
        self.0.send_if_modified(|state| {
            std::mem::replace(state, SessionState::Ended) != SessionState::Ended
        });
    }

    /// Runs `work`, unless the session is over or is ended first.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        self.deadline()?;
        let mut state = self.state();
        tokio::select! {
            biased;
            done = work => Ok(done),
            _ = state.wait_for(|state| *state == SessionState::Ended) => {
                Err(StoreError::SessionEnded)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_renewal_that_comes_after_the_deadline_revives_nothing() {
        let later = BootInstant::now() + Duration::from_hours(1);
        let lapsed = SessionDeadline::new(BootInstant::now());
        lapsed.extend(later);
        assert_eq!(lapsed.deadline(), Err(StoreError::SessionEnded));
        assert_eq!(*lapsed.state().borrow(), SessionState::Ended);

        let (live, latest) = (SessionDeadline::new(later), later + Duration::from_secs(1));
        live.extend(latest);
        live.extend(later);
        assert_eq!(live.deadline(), Ok(latest));
    }
}
