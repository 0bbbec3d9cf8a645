//! A line for each event, and one for each burst of decisions. A plan's lines stand for its decisions.

use std::collections::BTreeSet;

use controller_proto::inspect::{Cause, Cursor, DecisionKind, Severity, Subject, TimelineEntry};
use controller_proto::words::counted;
use controller_proto::{AutopilotEvent, Decided, Event, Summary, Tally};
use replica_fsm::{BrokerId, ControllerEpoch, TopicPartition};

use super::clock::Millis;
use super::history::Entry;
use super::ring::Ring;

pub(super) const MAJOR_KEPT: usize = 1024;
pub(super) const MINOR_KEPT: usize = 256;
const PARTITIONS_NAMED: usize = 5;
/// Of warnings, and of deleted topics. The rest of a period's are counted.
const LINES_A_PERIOD: usize = 5;
const PERIOD_MILLIS: u64 = 1000;
/// A warning may quote a znode.
const LONGEST_TEXT: usize = 500;

/// An entry's `at_ms` counts from the start of the driver's clock until it is given out.
#[derive(Clone, Debug)]
pub(super) struct TimelineLog {
    id: BrokerId,
    latest: Cursor,
    /// Elections, and what happens to controller and brokers.
    major: Ring<TimelineEntry, MAJOR_KEPT>,
    minor: Ring<TimelineEntry, MINOR_KEPT>,
    burst: Option<Burst>,
    is_plan_active: bool,
    /// The partitions whose planned or automatic moves have begun, and not ended.
    plan_moves: BTreeSet<TopicPartition>,
    warnings: Flood,
    deletions: Flood,
}

/// What a [`Summary`] does not say about its decisions.
#[derive(Clone, Debug)]
struct Burst {
    first: Entry,
    ended: Millis,
    /// The gravest first.
    samples: Vec<(Severity, TopicPartition, Cause)>,
    has_one_cause: bool,
    /// Without a plan's decisions, which the summary's includes.
    tally: Tally,
}

/// Events of one kind that may come by the thousand.
#[derive(Clone, Copy, Debug, Default)]
struct Flood {
    began: Millis,
    count: usize,
}

impl Flood {
    /// Counts one more, and says whether it gets a line.
    fn admits(&mut self, now: Millis) -> bool {
        if self.count == 0 {
            self.began = now;
        }
        self.count += 1;
        self.count <= LINES_A_PERIOD
    }

    /// Once the period is over, how many got no line.
    fn end(&mut self, now: Millis) -> Option<usize> {
        let is_over = now.0.saturating_sub(self.began.0) >= PERIOD_MILLIS;
        let count = is_over.then(|| std::mem::take(&mut self.count))?;
        count.checked_sub(LINES_A_PERIOD).filter(|&more| more > 0)
    }
}

impl TimelineLog {
    pub(super) fn new(id: BrokerId, epoch: ControllerEpoch) -> Self {
        let (major, minor, burst, is_plan_active, plan_moves, warnings, deletions) =
            Default::default();
        let latest = Cursor { epoch, serial: 0 };
        Self { id, latest, major, minor, burst, is_plan_active, plan_moves, warnings, deletions }
    }

    pub(super) fn latest(&self) -> Cursor {
        self.latest
    }

    /// The entries, and whether any are missing.
    pub(super) fn after(&self, cursor: Option<Cursor>) -> (Vec<TimelineEntry>, bool) {
        let own = cursor.filter(|it| it.epoch == self.latest.epoch && *it <= self.latest);
        let is_new = |it: &&TimelineEntry| Some(it.id) > own;
        let all = self.major.items.iter().chain(&self.minor.items);
        let mut entries: Vec<_> = all.filter(is_new).cloned().collect();
        entries.sort_by_key(|entry| entry.id);
        let mut lost = self.major.last_lost.iter().chain(&self.minor.last_lost);
        (entries, own != cursor || lost.any(|it| is_new(&it)))
    }

    pub(super) fn note(&mut self, now: Millis, event: &Event) {
        if let Event::Decided(decided) = event {
            if !self.is_for_plan(decided) {
                self.sample(now, decided);
            }
            return;
        }
        let mut plan = None;
        if let Event::Plan(progress) = event {
            plan = Some(progress.id);
            self.is_plan_active = progress.stage.is_active();
        }
        let is_over = match event {
            Event::Plan(_) => !self.is_plan_active,
            Event::Autopilot(it) => {
                matches!(**it, AutopilotEvent::Finished { .. }) && !self.is_plan_active
            }
            _ => false,
        };
        if is_over {
            self.plan_moves.clear();
        }
        self.sum_up_floods(now);
        let (subject, severity, broker) = match *event {
            Event::Summary(ref summary) => return self.sum_up(summary),
            Event::ActiveController(_) | Event::StandingBy { .. } => return,
            Event::Warning(_) if !self.warnings.admits(now) => return,
            Event::TopicDeleted(_) if !self.deletions.admits(now) => return,
            Event::Warning(_) | Event::Braked { .. } => {
                (Subject::Controller, Severity::Warning, None)
            }
            Event::Autopilot(ref it) => {
                if matches!(**it, AutopilotEvent::Abandoned(..)) && !self.warnings.admits(now) {
                    return;
                }
                let subject = it.broker().map_or(Subject::Controller, |_| Subject::Broker);
                let severity = if it.is_warning() { Severity::Warning } else { Severity::Notice };
                (subject, severity, it.broker())
            }
            Event::TopicDeleted(_) => (Subject::Topic, Severity::Notice, None),
            Event::BrokerCame(id) | Event::Recovered(id) => {
                (Subject::Broker, Severity::Notice, Some(id))
            }
            Event::BrokerWent(id)
            | Event::Absent(id)
            | Event::Suspected(id)
            | Event::Hung(id, _)
            | Event::OutOfReach(id)
            | Event::Flapping { broker: id, .. } => (Subject::Broker, Severity::Warning, Some(id)),
            _ => (Subject::Controller, Severity::Notice, Some(self.id)),
        };
        let mut text = match event {
            Event::Elected(_) | Event::Loaded { .. } => format!("node {}: {event}", self.id),
            _ => event.to_string(),
        };
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        let entry = TimelineEntry { broker, plan, ..self.entry(now, subject, severity, text) };
        match event {
            Event::Warning(_) | Event::TopicDeleted(_) => self.minor.push(entry),
            _ => self.major.push(entry),
        }
    }

    pub(super) fn sum_up_floods(&mut self, now: Millis) {
        if let Some(more) = self.warnings.end(now) {
            let text = format!("and {}", counted(more, "more warning"));
            let entry =
                self.entry(self.warnings.began, Subject::Controller, Severity::Warning, text);
            self.minor.push(entry);
        }
        if let Some(more) = self.deletions.end(now) {
            let text = format!("and {}", counted(more, "more deleted topic"));
            let entry = self.entry(self.deletions.began, Subject::Topic, Severity::Notice, text);
            self.minor.push(entry);
        }
    }

    /// Whether it is a step of an automatic move, or of any while a plan is active. What may cost
    /// records is never folded.
    fn is_for_plan(&mut self, decided: &Decided) -> bool {
        let moves = &mut self.plan_moves;
        let is_step = match decided.cause {
            Cause::MoveBegan if !self.is_plan_active => false,
            Cause::MoveBegan | Cause::Repair(_) | Cause::Balancing => {
                moves.insert(decided.partition.clone());
                true
            }
            Cause::MoveEnded | Cause::MoveCancelled | Cause::Plan => {
                moves.remove(&decided.partition) || self.is_plan_active
            }
            Cause::LeaderAsked(_) => moves.contains(&decided.partition),
            _ => false,
        };
        let kind = DecisionKind::of(decided.reason);
        is_step && !matches!(kind, DecisionKind::UncleanElection | DecisionKind::Leaderless)
    }

    fn sample(&mut self, now: Millis, decided: &Decided) {
        let Burst { ended, samples, has_one_cause, tally, .. } =
            self.burst.get_or_insert_with(|| Burst {
                first: Entry::new(now, decided),
                ended: now,
                samples: Vec::new(),
                has_one_cause: true,
                tally: Tally::default(),
            });
        tally.count(decided);
        *ended = now;
        *has_one_cause &= samples.first().is_none_or(|&(.., cause)| cause == decided.cause);
        let gravity = match DecisionKind::of(decided.reason) {
            DecisionKind::UncleanElection => Severity::Critical,
            DecisionKind::Leaderless => Severity::Warning,
            DecisionKind::IsrChanged => Severity::Routine,
            _ => Severity::Notice,
        };
        let place = samples.partition_point(|&(other, ..)| other >= gravity);
        if place < PARTITIONS_NAMED && samples[..place].iter().all(|it| it.1 != decided.partition) {
            samples.retain(|it| it.1 != decided.partition);
            samples.insert(place, (gravity, decided.partition.clone(), decided.cause));
            samples.truncate(PARTITIONS_NAMED);
        }
    }

    fn sum_up(&mut self, summary: &Summary) {
        let Some(Burst { first, ended, samples, has_one_cause, tally }) = self.burst.take() else {
            return;
        };
        let Some(&(gravity, ref partition, cause)) = samples.first() else { return };
        let mut summary = summary.clone();
        summary.tally = tally;
        let text = if tally.decisions() == 1 && tally.unclean == 0 {
            format!("{partition}: {}, because {cause}", first.text())
        } else if has_one_cause && summary.triggers.is_empty() {
            format!("{summary}, because {cause}")
        } else {
            summary.to_string()
        };
        let severity = match gravity {
            Severity::Warning if summary.offline > 0 => Severity::Critical,
            // They were leaderless only on their way to a new leader.
            Severity::Warning => Severity::Notice,
            other => other,
        };
        let took = summary.took.as_millis().try_into().unwrap_or(u64::MAX);
        let began = Millis(ended.0.saturating_sub(took));
        let entry = TimelineEntry {
            cause: Some(cause),
            tally: Some(tally),
            partitions: samples.into_iter().map(|(_, partition, _)| partition).collect(),
            ..self.entry(began, Subject::Partition, severity, text)
        };
        if tally.elected + tally.returned + tally.unclean + tally.leaderless > 0 {
            self.major.push(entry);
        } else {
            self.minor.push(entry);
        }
    }

    fn entry(
        &mut self,
        at: Millis,
        subject: Subject,
        severity: Severity,
        text: String,
    ) -> TimelineEntry {
        self.latest.serial += 1;
        let (broker, plan, cause, tally, partitions) = Default::default();
        let (id, at_ms) = (self.latest, at.0);
        TimelineEntry { id, at_ms, subject, severity, text, broker, plan, cause, tally, partitions }
    }
}
