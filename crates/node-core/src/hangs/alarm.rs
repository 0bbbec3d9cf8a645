//! When a lack of progress has gone on for too long, and when it is over.

use std::time::Duration;

const MOST_DOUBLINGS: u32 = 4;
/// One doubling is forgotten after each such time without an alarm.
const DECAY: Duration = Duration::from_mins(5);
/// An alarm was false if it ended within this many timeouts. After a longer hang, more patience would
/// only have meant more downtime.
const FALSE_WITHIN: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Alarm {
    /// Since the last tick that saw progress.
    idle: Duration,
    state: State,
    doublings: u32,
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// For this long, or since the last decay.
    Calm(Duration),
    Raised {
        longest_idle: Duration,
        /// For how long there has been progress again.
        recovered: Duration,
        /// Whether the controller has acted on it. An alarm that it has not acted on cost nothing.
        is_heeded: bool,
    },
}

impl Default for State {
    fn default() -> Self {
        Self::Calm(Duration::ZERO)
    }
}

/// What one tick has found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tick {
    /// How much time it stands for.
    pub(super) counted: Duration,
    pub(super) has_progressed: bool,
    pub(super) is_heeded: bool,
}

impl Alarm {
    pub(super) fn is_raised(&self) -> bool {
        matches!(self.state, State::Raised { .. })
    }

    /// Forgets all but the false alarms.
    pub(super) fn reset(&mut self) {
        *self = Self { doublings: self.doublings, ..Self::default() };
    }

    /// It is raised after `timeout` without progress, and ends after as long with some.
    pub(super) fn tick(&mut self, tick: Tick, timeout: Duration) {
        let timeout = timeout.saturating_mul(1 << self.doublings);
        // Progress came at some time since the last tick, as a rule just after it.
        self.idle = tick.counted + if tick.has_progressed { Duration::ZERO } else { self.idle };
        let is_overdue = self.idle >= timeout;
        match &mut self.state {
            State::Calm(_) if is_overdue => {
                let (longest_idle, recovered) = (self.idle, Duration::ZERO);
                self.state = State::Raised { longest_idle, recovered, is_heeded: false };
            }
            State::Calm(calm) => {
                *calm += tick.counted;
                if *calm >= DECAY {
                    (*calm, self.doublings) = (Duration::ZERO, self.doublings.saturating_sub(1));
                }
            }
            State::Raised { longest_idle, recovered, is_heeded } => {
                *longest_idle = self.idle.max(*longest_idle);
                *recovered = if is_overdue { Duration::ZERO } else { *recovered + tick.counted };
                *is_heeded |= tick.is_heeded;
                if *recovered > timeout {
                    if *is_heeded && *longest_idle < timeout.saturating_mul(FALSE_WITHIN) {
                        self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
                    }
                    self.state = State::default();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_millis(100);
    const TIMEOUT: Duration = Duration::from_millis(500);

    fn run(alarm: &mut Alarm, ticks: usize, has_progressed: bool, is_heeded: bool) {
        for _ in 0..ticks {
            alarm.tick(Tick { counted: INTERVAL, has_progressed, is_heeded }, TIMEOUT);
        }
    }

    /// How many ticks in a row without progress raise it.
    fn patience(mut alarm: Alarm) -> usize {
        run(&mut alarm, 1, true, false);
        let mut raises = |_: &usize| {
            run(&mut alarm, 1, false, false);
            alarm.is_raised()
        };
        (1..1000).find(&mut raises).unwrap()
    }

    fn after_alarm(mut alarm: Alarm, idle_ticks: usize, is_heeded: bool) -> Alarm {
        run(&mut alarm, idle_ticks, false, is_heeded);
        assert!(alarm.is_raised());
        run(&mut alarm, 100, true, is_heeded);
        assert!(!alarm.is_raised());
        alarm
    }

    #[test]
    fn only_a_short_alarm_that_was_acted_on_doubles_the_timeout() {
        assert_eq!(patience(Alarm::default()), 4);
        assert_eq!(patience(after_alarm(Alarm::default(), 6, true)), 9);
        assert_eq!(patience(after_alarm(Alarm::default(), 6, false)), 4);
        assert_eq!(patience(after_alarm(Alarm::default(), 20, true)), 4);
    }

    #[test]
    fn the_doubling_has_a_bound_and_decays() {
        let mut alarm = Alarm::default();
        for _ in 0..10 {
            alarm = after_alarm(alarm, patience(alarm) + 1, true);
        }
        assert_eq!(patience(alarm), 79);
        run(&mut alarm, 3000, true, false);
        assert_eq!(patience(alarm), 39);
    }

    #[test]
    fn one_sign_of_life_does_not_end_it() {
        let mut alarm = Alarm::default();
        run(&mut alarm, 5, false, true);
        run(&mut alarm, 1, true, true);
        for _ in 0..20 {
            run(&mut alarm, 1, false, true);
            assert!(alarm.is_raised());
        }
    }
}
