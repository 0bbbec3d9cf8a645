//! Leader elections that are under way: who asked for each, and what it waits for.
//!
//! None of this is stored. A successor asks the replicas again, and clients repeat their requests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use controller_proto::StepDown;
use controller_proto::inspect::Cause;
use replica_fsm::{BrokerId, ElectionType, Facts, LeaderEpoch, LogReport, Moment, Offset, Wait};

use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::env::Env;

/// All of its lists are empty while all is well.
#[derive(Clone, Debug, Default)]
pub(crate) struct Elections {
    /// Elections that somebody has asked for, each with who did.
    requested: BTreeMap<PartitionKey, (ElectionType, Cause)>,
    /// What each leaderless partition waited for when it was last reconciled, and since when.
    waits: BTreeMap<PartitionKey, (Wait, Moment)>,
    log_reports: BTreeMap<PartitionKey, Reports>,
    report_deadlines: VecDeque<(Moment, PartitionKey)>,
    /// Exclusive partitions that wait for a former leader, which may be no replica any more.
    awaiting_release: BTreeSet<PartitionKey>,
    /// Exclusive partitions whose former leader has let go.
    released: BTreeSet<PartitionKey>,
    /// Leaders that have stepped down, until the next leadership is stored.
    stepped_down: BTreeMap<PartitionKey, (BrokerId, StepDown)>,
}

/// What one partition's replicas have said about their logs.
#[derive(Clone, Debug, Default)]
struct Reports {
    answers: Vec<(BrokerId, LogReport)>,
    lost: Vec<BrokerId>,
    refusals: Vec<(BrokerId, Offset)>,
    later_epoch: Option<LeaderEpoch>,
    /// `None` once it has passed.
    deadline: Option<Moment>,
}

/// What others may ask it.
impl Elections {
    pub(crate) fn is_requested(&self, key: PartitionKey) -> bool {
        self.requested.contains_key(&key)
    }

    pub(crate) fn requested_by(&self, key: PartitionKey) -> Option<Cause> {
        self.requested.get(&key).map(|&(_, cause)| cause)
    }

    pub(crate) fn waits(&self) -> &BTreeMap<PartitionKey, (Wait, Moment)> {
        &self.waits
    }

    pub(crate) fn wait_of(&self, key: PartitionKey) -> Option<Wait> {
        self.waits.get(&key).map(|&(wait, _)| wait)
    }

    pub(crate) fn awaits_log(&self, key: PartitionKey, broker: BrokerId) -> bool {
        self.log_reports.get(&key).is_some_and(|it| it.answers.iter().all(|(id, _)| *id != broker))
    }

    pub(crate) fn logs_due(&self, key: PartitionKey) -> Option<Moment> {
        self.log_reports.get(&key)?.deadline
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.report_deadlines.front().map(|&(deadline, _)| deadline)
    }

    pub(super) fn collects_logs(&self, key: PartitionKey) -> bool {
        self.log_reports.contains_key(&key)
    }

    pub(super) fn are_logs_overdue(&self, key: PartitionKey) -> bool {
        self.log_reports.get(&key).is_some_and(|it| it.deadline.is_none())
    }

    pub(super) fn who_stepped_down(&self, key: PartitionKey) -> Option<BrokerId> {
        self.stepped_down.get(&key).map(|&(leader, _)| leader)
    }

    pub(super) fn add_to_facts<'a>(&'a self, key: PartitionKey, facts: &mut Facts<'a>) {
        if let Some(&(leader, StepDown::Resigned)) = self.stepped_down.get(&key) {
            facts.resigned = Some(leader);
        }
        facts.election_type = self.requested.get(&key).map(|&(election_type, _)| election_type);
        facts.released = self.released.contains(&key);
        if let Some(reports) = self.log_reports.get(&key) {
            facts.logs.answers = &reports.answers;
            facts.logs.lost = &reports.lost;
            facts.logs.refusals = &reports.refusals;
            facts.logs.overdue = reports.deadline.is_none();
            facts.logs.later_epoch = reports.later_epoch;
        }
    }
}

/// For the partition state machine.
impl Elections {
    /// An unclean election outranks a preferred one, and anyone's request the controller's own idea.
    pub(super) fn request(&mut self, key: PartitionKey, election_type: ElectionType, cause: Cause) {
        let known = self.requested.entry(key).or_insert((election_type, cause));
        known.0 = known.0.max(election_type);
        if !matches!(cause, Cause::AutomaticRebalance | Cause::Balancing | Cause::Repair(_)) {
            known.1 = cause;
        }
    }

    pub(super) fn end_request(&mut self, key: PartitionKey) {
        self.requested.remove(&key);
    }

    /// Notes what the partition now waits for, and collects log reports only while it needs them.
    pub(super) fn set_wait(&mut self, env: &Env, key: PartitionKey, wait: Option<Wait>) {
        if wait.is_some_and(Wait::needs_logs) {
            self.reports(env, key);
        } else {
            self.log_reports.remove(&key);
        }
        let Some(wait) = wait else {
            self.waits.remove(&key);
            return;
        };
        if self.wait_of(key) != Some(wait) {
            self.waits.insert(key, (wait, env.now));
        }
        if let Wait::Release(_) = wait {
            self.awaiting_release.insert(key);
        }
    }

    pub(super) fn add_log(
        &mut self,
        env: &Env,
        key: PartitionKey,
        broker: BrokerId,
        log: LogReport,
    ) {
        let answers = &mut self.reports(env, key).answers;
        answers.retain(|(id, _)| *id != broker);
        answers.push((broker, log));
    }

    pub(super) fn add_loss(&mut self, env: &Env, key: PartitionKey, broker: BrokerId) {
        let lost = &mut self.reports(env, key).lost;
        if !lost.contains(&broker) {
            lost.push(broker);
        }
    }

    pub(super) fn add_refusal(
        &mut self,
        env: &Env,
        key: PartitionKey,
        broker: BrokerId,
        cut: Offset,
    ) {
        let refusals = &mut self.reports(env, key).refusals;
        refusals.retain(|(id, _)| *id != broker);
        refusals.push((broker, cut));
    }

    /// A node that has outlived the store remembers a later epoch than the restored state has. Says
    /// whether an election waits to hear that.
    pub(super) fn add_later_epoch(&mut self, key: PartitionKey, epoch: LeaderEpoch) -> bool {
        let Some(reports) = self.log_reports.get_mut(&key) else { return false };
        reports.later_epoch = reports.later_epoch.max(Some(epoch));
        true
    }

    /// A replica that comes after the deadline gets its time too, or the first to answer would win.
    pub(super) fn extend_deadline(&mut self, env: &Env, key: PartitionKey) {
        if let Some(reports) = self.log_reports.get_mut(&key).filter(|it| it.deadline.is_none()) {
            let deadline = env.now + env.settings.log_report_timeout;
            reports.deadline = Some(deadline);
            self.report_deadlines.push_back((deadline, key));
        }
    }

    /// The next partition whose time for log reports has just run out.
    pub(super) fn pop_overdue(&mut self, now: Moment) -> Option<PartitionKey> {
        while let Some((deadline, key)) = self.report_deadlines.pop_front_if(|(at, _)| *at <= now) {
            if let Some(reports) = self.log_reports.get_mut(&key)
                && reports.deadline.take_if(|own| *own == deadline).is_some()
            {
                return Some(key);
            }
        }
        None
    }

    pub(super) fn add_step_down(&mut self, key: PartitionKey, leader: BrokerId, why: StepDown) {
        self.stepped_down.insert(key, (leader, why));
    }

    pub(super) fn forget_step_down(&mut self, key: PartitionKey) {
        self.stepped_down.remove(&key);
    }

    pub(super) fn add_release(&mut self, key: PartitionKey) {
        self.released.insert(key);
    }

    pub(super) fn take_awaiting_release(&mut self) -> BTreeSet<PartitionKey> {
        std::mem::take(&mut self.awaiting_release)
    }

    /// A release counts for one state only.
    pub(super) fn forget_release(&mut self, key: PartitionKey) {
        self.awaiting_release.remove(&key);
        self.released.remove(&key);
    }

    pub(super) fn forget_logs_of(&mut self, broker: BrokerId) {
        for reports in self.log_reports.values_mut() {
            reports.answers.retain(|(id, _)| *id != broker);
        }
    }

    pub(super) fn forget_topic(&mut self, topic: TopicKey) {
        self.requested.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.waits.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.log_reports.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.stepped_down.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        for keys in [&mut self.awaiting_release, &mut self.released] {
            keys.extract_if(topic.all_partitions(), |_| true).for_each(drop);
        }
    }

    /// The first use starts the time for reports.
    fn reports(&mut self, env: &Env, key: PartitionKey) -> &mut Reports {
        self.log_reports.entry(key).or_insert_with(|| {
            let deadline = env.now + env.settings.log_report_timeout;
            self.report_deadlines.push_back((deadline, key));
            Reports { deadline: Some(deadline), ..Reports::default() }
        })
    }
}
