//! Waiting for something that gives no signal.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How long to wait for what must happen. It is generous, as only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Calls `attempt` until it succeeds. After [`PATIENCE`] it fails with the last error.
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, attempt)
}

pub(crate) fn within<T>(
    limit: Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);
    let started = Instant::now();
    let mut pause = Duration::from_millis(2);
    loop {
        let outcome = attempt();
        if outcome.is_ok() || started.elapsed() >= limit {
            return outcome.with_context(|| format!("gave up after {limit:?} waiting for {what}"));
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn giving_up_names_the_goal_and_the_last_error() {
        let error = within::<()>(Duration::ZERO, "a leader", || anyhow::bail!("none")).unwrap_err();
        assert_eq!(format!("{error:#}"), "gave up after 0ns waiting for a leader: none");
    }
}
