//! Telling when a cluster was done, without disturbing it while it works.
//!
//! Brokers stamp each thing that they apply. Once they have been quiet for a while, their state is
//! checked, and if it is right the last stamp counts. So the check is in no figure.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::figures::{Measure, Scenario};

/// Only a cluster that is broken waits this out.
pub(crate) const PATIENCE: Duration = Duration::from_mins(3);

/// A reading of the wall clock, which all processes and their logs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(pub(crate) SystemTime);

impl Stamp {
    pub(crate) fn now() -> Self {
        Self(SystemTime::now())
    }

    /// Zero if `earlier` is not.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).unwrap_or_default()
    }
}

/// What some brokers have done since they were last told to forget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub(crate) first_led: Option<Stamp>,
    pub(crate) last_led: Option<Stamp>,
    pub(crate) last_applied: Option<Stamp>,
}

impl Activity {
    pub(crate) fn applied(at: Stamp) -> Self {
        Self { last_applied: Some(at), ..Self::default() }
    }

    pub(crate) fn led(at: Stamp) -> Self {
        Self { first_led: Some(at), last_led: Some(at), last_applied: Some(at) }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            first_led: self.first_led.into_iter().chain(other.first_led).min(),
            last_led: self.last_led.max(other.last_led),
            last_applied: self.last_applied.max(other.last_applied),
        }
    }
}

/// The live brokers of a cluster.
pub(crate) trait Watched {
    /// What they should come to.
    type Goal;

    /// How long they must have applied nothing before they are checked.
    fn lull(&self) -> Duration;

    /// This must be cheap.
    fn activity(&mut self) -> Result<Activity>;

    /// Says how the first broker that falls short of the goal does so.
    fn shortfall(&mut self, goal: &Self::Goal) -> Result<Option<String>>;

    /// Waits until they are quiet and have all reached the goal.
    fn settle(&mut self, goal: &Self::Goal) -> Result<Activity> {
        let (started, lull) = (Instant::now(), self.lull());
        let (mut checked, mut checked_at) = (Activity::default(), started);
        let mut why = "they never fell quiet".to_owned();
        while started.elapsed() < PATIENCE {
            thread::sleep(lull / 4);
            let activity = self.activity()?;
            let is_quiet = activity.last_applied.is_none_or(|at| Stamp::now().since(at) >= lull);
            // Not every peer stamps every change.
            let is_due = activity != checked || checked_at.elapsed() >= 5 * lull;
            if is_quiet && is_due {
                match self.shortfall(goal)? {
                    Some(shortfall) => why = shortfall,
                    None if self.activity()? == activity => return Ok(activity),
                    None => {}
                }
                (checked, checked_at) = (activity, Instant::now());
            }
        }
        bail!("the brokers did not settle within {PATIENCE:?}: {why}")
    }
}

/// Asks every few milliseconds until there is an answer. An error ends the wait.
pub(crate) fn poll<T>(what: &str, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask()? {
            return Ok(answer);
        }
        ensure!(started.elapsed() < PATIENCE, "gave up after {PATIENCE:?} waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// One run's value of one figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sample {
    pub(crate) scenario: Scenario,
    pub(crate) measure: Measure,
    pub(crate) value: f64,
    pub(crate) is_floor: bool,
}

impl Sample {
    pub(crate) fn new(scenario: Scenario, measure: Measure, value: f64) -> Self {
        Self { scenario, measure, value, is_floor: false }
    }

    pub(crate) fn time(scenario: Scenario, measure: Measure, time: Duration) -> Self {
        Self::new(scenario, measure, time.as_secs_f64() * 1000.0)
    }

    pub(crate) fn of_the_floor(self) -> Self {
        Self { is_floor: true, ..self }
    }
}

/// How one run went.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeline {
    /// `None` if the controller was not made to fail, but asked to go.
    pub(crate) fault: Option<Stamp>,
    /// `None` if there was nothing to detect.
    pub(crate) noticed: Option<Stamp>,
    pub(crate) activity: Activity,
}

impl Timeline {
    pub(crate) fn samples(self, scenario: Scenario) -> Result<Vec<Sample>> {
        let Activity { first_led, last_led, last_applied } = self.activity;
        last_applied.with_context(|| format!("no broker did anything about the {scenario}"))?;
        let stretches = [
            (Measure::Detection, self.fault, self.noticed),
            (Measure::FirstLed, self.fault, first_led),
            (Measure::Led, self.fault, last_led),
            (Measure::Applied, self.fault, last_applied),
            (Measure::Reaction, self.noticed.or(self.fault), last_applied),
        ];
        let sample = |(measure, from, to): (_, Option<Stamp>, Option<Stamp>)| {
            Some(Sample::time(scenario, measure, to?.since(from?)))
        };
        Ok(stretches.into_iter().filter_map(sample).collect())
    }

    /// For a run in which only a probe was led anew.
    pub(crate) fn samples_of_probe(self, scenario: Scenario) -> Result<Vec<Sample>> {
        let activity = Activity { first_led: None, last_led: None, ..self.activity };
        Self { activity, ..self }.samples(scenario)
    }
}

/// For ratios. No count here is large enough to be rounded.
pub(crate) fn real(count: usize) -> f64 {
    u32::try_from(count).map_or(f64::NAN, f64::from)
}

pub(crate) fn megabytes(bytes: u64) -> f64 {
    u32::try_from(bytes / 1000).map_or(f64::NAN, f64::from) / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Stamp {
        Stamp(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    #[test]
    fn reaction_starts_where_detection_ends() {
        let activity =
            [Activity::led(at(15)), Activity::applied(at(19)), Activity::led(at(13))].into_iter();
        let activity = activity.fold(Activity::default(), Activity::and);
        let timeline = Timeline { fault: Some(at(10)), noticed: Some(at(12)), activity };
        let samples = timeline.samples(Scenario::BrokerCrash).unwrap();
        let values: Vec<_> = samples.iter().map(|it| (it.measure, it.value / 1000.0)).collect();
        let expected = [
            (Measure::Detection, 2.0),
            (Measure::FirstLed, 3.0),
            (Measure::Led, 5.0),
            (Measure::Applied, 9.0),
            (Measure::Reaction, 7.0),
        ];
        assert_eq!(values, expected);
    }

    #[test]
    fn a_run_in_which_nothing_happened_gives_no_figure() {
        let idle = Timeline { fault: Some(at(1)), noticed: None, activity: Activity::default() };
        assert!(idle.samples(Scenario::BrokerCrash).is_err());
    }

    /// Does one more thing whenever it is checked, and is right from its second on.
    struct Laggard(u64);

    impl Watched for Laggard {
        type Goal = ();

        fn lull(&self) -> Duration {
            Duration::ZERO
        }

        fn activity(&mut self) -> Result<Activity> {
            Ok(Activity::applied(at(self.0)))
        }

        fn shortfall(&mut self, (): &()) -> Result<Option<String>> {
            self.0 = (self.0 + 1).min(4);
            Ok((self.0 < 2).then(String::new))
        }
    }

    #[test]
    fn a_check_counts_only_if_nothing_happened_during_it() {
        assert_eq!(Laggard(0).settle(&()).unwrap(), Activity::applied(at(4)));
    }
}
