use std::num::{NonZeroU16, NonZeroU64};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use controller_core::DeltaThresholds;
use node_core::HangTimeouts;

use crate::{Ballot, BrokerId, Selection};

/// A node's settings, under Kafka's names. Give every node of a cluster the same ones.
///
/// ```
/// let mut settings = cluster::Settings::default();
/// assert!(!settings.allows_unclean_election());
/// settings.set("unclean.leader.election.enable", "true")?;
/// assert!(settings.allows_unclean_election());
/// # Ok::<(), cluster::SettingError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) controller: controller_core::Settings,
    pub(crate) session_timeout: Duration,
    pub(crate) max_lag: Duration,
    pub(crate) hang_timeouts: HangTimeouts,
    pub(crate) controlled_shutdown: bool,
}

/// Why a setting was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// No setting has this name.
    #[error("there is no setting called {0:?}; docs/settings.md lists them")]
    Unknown(String),
    /// The value does not suit the setting.
    #[error("{name} cannot be {value:?}; give {expected}")]
    Invalid {
        /// The setting.
        name: String,
        /// The value.
        value: String,
        /// What would suit.
        expected: String,
    },
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            controller: controller_core::Settings::default(),
            session_timeout: Duration::from_secs(18),
            max_lag: Duration::from_secs(30),
            hang_timeouts: HangTimeouts::default(),
            controlled_shutdown: true,
        }
    }
}

type Setter = fn(&mut Settings, &str) -> Result<(), String>;

const LONGEST_MILLIS: u64 = i32::MAX as u64;
const LEAST_RECORDING_BYTES: u64 = 16 << 10;
const MOST_STANDBYS: u16 = 64;

const SETTERS: [(&str, Setter); 36] = [
    ("auto.leader.rebalance.enable", |it, text| {
        switch(text).map(|on| it.controller.auto_rebalance = on)
    }),
    ("auto.replica.balance.band.percentage", |it, text| {
        number(text, 1..=100).map(|band| it.controller.autopilot.band_percent = band)
    }),
    ("auto.replica.balance.budget", |it, text| {
        number(text, 0..=usize::MAX).map(|copies| it.controller.autopilot.budget = copies)
    }),
    ("auto.replica.balance.delay.ms", |it, text| {
        millis(text, 0).map(|delay| it.controller.autopilot.balance_delay = delay)
    }),
    ("auto.replica.balance.enable", |it, text| {
        switch(text).map(|on| it.controller.autopilot.balance = on)
    }),
    ("auto.replica.max.moves.per.broker", |it, text| {
        number(text, NonZeroU16::MIN..=NonZeroU16::MAX)
            .map(|most| it.controller.autopilot.max_moves_per_broker = most)
    }),
    ("auto.replica.repair.delay.ms", |it, text| {
        millis(text, 0).map(|delay| it.controller.autopilot.repair_delay = delay)
    }),
    ("auto.replica.repair.enable", |it, text| {
        switch(text).map(|on| it.controller.autopilot.repair = on)
    }),
    ("auto.replica.throttle.bytes", |it, text| {
        number(text, 0..=i64::MAX.unsigned_abs())
            .map(|rate| it.controller.autopilot.throttle = NonZeroU64::new(rate))
    }),
    ("brake.hold.ms", |it, text| millis(text, 0).map(|hold| it.controller.brake_hold = Some(hold))),
    ("controlled.shutdown.enable", |it, text| switch(text).map(|on| it.controlled_shutdown = on)),
    ("controller.deltas.enable", |it, text| {
        switch(text).map(|on| it.controller.deltas = on.then(DeltaThresholds::default))
    }),
    ("controller.recording.dir", |it, text| {
        it.controller.recording_dir = (!text.is_empty()).then(|| text.into());
        Ok(())
    }),
    ("controller.recording.max.bytes", |it, text| {
        number(text, LEAST_RECORDING_BYTES..=u64::MAX)
            .map(|most| it.controller.recording_bytes = most)
    }),
    ("controller.standby.count", |it, text| {
        number(text, 0..=MOST_STANDBYS).map(|count| it.controller.standbys = count)
    }),
    ("crash.detection.enable", |it, text| switch(text).map(|on| it.controller.detect_crashes = on)),
    ("default.replication.factor", |it, text| {
        number(text, 1..=i16::MAX)
            .map(|factor| it.controller.default_replication_factor = Some(factor))
    }),
    ("delete.topic.enable", |it, text| switch(text).map(|on| it.controller.delete_topics = on)),
    ("hang.detection.enable", |it, text| switch(text).map(|on| it.controller.detect_hangs = on)),
    ("hang.detection.stall.timeout.ms", |it, text| {
        millis(text, 100).map(|timeout| it.hang_timeouts.stall = timeout)
    }),
    ("hang.detection.timeout.ms", |it, text| {
        millis(text, 50).map(|timeout| it.hang_timeouts.silence = timeout)
    }),
    ("leader.imbalance.check.interval.seconds", |it, text| {
        let seconds = number(text, 1..=u64::MAX);
        seconds.map(|seconds| it.controller.imbalance_check_interval = Duration::from_secs(seconds))
    }),
    ("leader.imbalance.per.broker.percentage", |it, text| {
        number(text, 0..=100).map(|share| it.controller.imbalance_percentage = share)
    }),
    ("leader.return.batch.size", |it, text| {
        number(text, 1..=usize::MAX).map(|size| it.controller.return_batch = size)
    }),
    ("leader.return.flapping.hold.ms", |it, text| {
        millis(text, 0).map(|hold| it.controller.flap_hold = hold)
    }),
    ("leader.return.interval.ms", |it, text| {
        millis(text, 100).map(|interval| it.controller.return_interval = interval)
    }),
    ("max.partitions", |it, text| {
        number(text, 1..=usize::MAX).map(|most| it.controller.max_partitions = most)
    }),
    ("min.insync.replicas", |it, text| {
        number(text, 1..=u16::MAX).map(|least| it.controller.min_isr = Some(least))
    }),
    ("num.partitions", |it, text| {
        number(text, 1..=i32::MAX).map(|count| it.controller.default_partitions = count)
    }),
    ("replica.lag.time.max.ms", |it, text| millis(text, 1).map(|lag| it.max_lag = lag)),
    ("session.timeout.ms", set_session_timeout),
    ("store.quota.bytes", |it, text| {
        number(text, 0..=u64::MAX).map(|quota| it.controller.store_quota = quota)
    }),
    ("unclean.leader.election.enable", |it, text| {
        switch(text).map(|on| it.controller.unclean_election = Some(on))
    }),
    ("unclean.leader.election.hold.ms", |it, text| {
        millis(text, 0).map(|hold| it.controller.unclean_hold = Some(hold))
    }),
    ("unclean.leader.election.report.timeout.ms", |it, text| {
        millis(text, 0).map(|wait| it.controller.log_report_timeout = wait)
    }),
    ("zookeeper.session.timeout.ms", set_session_timeout),
];

impl Settings {
    /// The name of every setting.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SETTERS.into_iter().map(|(name, _)| name)
    }

    /// Sets one setting from its text.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let setter = SETTERS.iter().find(|(known, _)| *known == name);
        let (_, set) = setter.ok_or_else(|| SettingError::Unknown(name.to_owned()))?;
        let invalid = |expected| SettingError::Invalid {
            name: name.to_owned(),
            value: value.to_owned(),
            expected,
        };
        set(self, value.trim()).map_err(invalid)
    }

    /// Lets `selection` choose among equally safe leaders. If it panics, the first one leads.
    ///
    /// It runs on the controller's thread, so it must not block: every election waits for it. The
    /// same holds of a handler given to [`serve`](crate::NodeBuilder::serve).
    pub fn set_selection(&mut self, selection: impl Selection + 'static) {
        self.controller.selection = Arc::new(CatchPanic(selection));
    }

    /// `session.timeout.ms`. The store may grant another.
    pub fn session_timeout(&self) -> Duration {
        self.session_timeout
    }

    /// Whether `unclean.leader.election.enable` is set to true, and so may cost records.
    pub fn allows_unclean_election(&self) -> bool {
        self.controller.unclean_election == Some(true)
    }
}

impl From<Settings> for controller_core::Settings {
    fn from(settings: Settings) -> Self {
        settings.controller
    }
}

fn set_session_timeout(settings: &mut Settings, text: &str) -> Result<(), String> {
    millis(text, 100).map(|timeout| settings.session_timeout = timeout)
}

fn switch(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| "true or false".to_owned())
}

fn millis(text: &str, least: u64) -> Result<Duration, String> {
    number(text, least..=LONGEST_MILLIS).map(Duration::from_millis)
}

fn number<N: FromStr + PartialOrd + std::fmt::Display>(
    text: &str,
    range: RangeInclusive<N>,
) -> Result<N, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
}

/// Keeps a service's panic off the controller's thread.
#[derive(Debug)]
struct CatchPanic<S>(S);

impl<S: Selection> Selection for CatchPanic<S> {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        catch_unwind(AssertUnwindSafe(|| self.0.select(ballot))).unwrap_or(ballot.candidates[0])
    }
}
