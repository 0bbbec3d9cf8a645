//! `/admin/reassign_partitions`: the moves that an operator wants now. Each entry stays until its move
//! has ended, and the znode goes with the last.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use controller_proto::{Outcome, Request, RequestError};
use coord_api::{Op, Stat, Znode};
use replica_fsm::{Assignment, Moment, TopicName, TopicPartition};
use znodes::{Key, PartitionList};

use super::reassign::reassign;
use crate::brokers::holds::HoldCause;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Origin, Progress};
use crate::rounds::plan::RoundPlan;

/// Finished entries are taken out once they make up this share, or after this long. Rewriting the
/// znode for each would make the work grow with the square of its size.
const TRIM_SHARE: usize = 4;
const TRIM_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct ReassignZnode {
    stat: Option<Stat>,
    list: PartitionList,
    /// Every partition that the znode names; `None` for one that is to be taken out.
    entries: BTreeMap<TopicPartition, Option<Entry>>,
    open: usize,
    jobs: VecDeque<Job>,
    /// Jobs that name a broker which may still be starting.
    parked: Vec<Job>,
    /// Jobs that wait for the store to have room.
    short_of_space: Vec<Job>,
    trim_at: Option<Moment>,
    trim_now: bool,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    position: usize,
    started: bool,
}

impl ReassignZnode {
    pub(crate) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub(crate) fn retry(&mut self, job: Job) {
        self.jobs.push_front(job);
    }

    pub(super) fn unpark(&mut self) {
        self.jobs.extend(self.parked.drain(..));
    }

    pub(super) fn unpark_for_space(&mut self) {
        self.jobs.extend(self.short_of_space.drain(..));
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.trim_at
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        self.trim_now |= self.trim_at.take_if(|at| *at <= now).is_some();
    }

    pub(super) fn move_ended(&mut self, partition: &TopicPartition, now: Moment) {
        if self.entries.get(partition).is_some_and(|entry| entry.is_some_and(|entry| entry.started))
        {
            self.close(partition);
            self.trim_at.get_or_insert(now + TRIM_AFTER);
        }
    }

    /// Has the partition taken out at once. Says whether the znode names it.
    pub(super) fn overrule(&mut self, partition: &TopicPartition) -> bool {
        let named = self.entries.contains_key(partition);
        self.close(partition);
        self.trim_now |= named;
        named
    }

    pub(super) fn drop_topic(&mut self, topic: &TopicName) {
        let all = TopicPartition::new(topic.clone(), i32::MIN)
            ..=TopicPartition::new(topic.clone(), i32::MAX);
        for partition in self.entries.range(all).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.overrule(&partition);
        }
    }

    pub(crate) fn handle_znode(
        &mut self,
        cx: &Context,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let stat = znode.map(|znode| znode.stat);
        if self.stat == stat {
            return;
        }
        *self = Self { stat, ..Self::default() };
        let Some(Znode { path, data, .. }) = znode else { return };
        self.list = out.readable(path, PartitionList::parse(data)).unwrap_or_default();
        // From the end, so that of two entries for one partition the later counts.
        for (position, entry) in self.list.entries.iter().enumerate().rev() {
            let flaw = match entry.partition().and_then(|name| Ok((name, entry.replicas()?))) {
                Ok((name, _)) if self.entries.contains_key(&name) => {
                    format!("{name} is named again")
                }
                Ok((partition, target)) => {
                    // Watches keep no order among themselves, so only a read shows what is missing.
                    for key in missing(cx, &partition, &target) {
                        out.push(FollowUp::Reread(key));
                    }
                    self.entries
                        .insert(partition.clone(), Some(Entry { position, started: false }));
                    let request = Request::Reassign { partition, target: Some(target) };
                    self.jobs.push_front(Job::new(request, Origin::ReassignZnode));
                    continue;
                }
                Err(cause) => cause.to_string(),
            };
            out.warn(format!("dropping entry {} of {path}: {flaw}", position + 1));
            self.trim_now = true;
        }
        self.open = self.entries.len();
    }

    /// Starts the entries' moves, and takes out those that have ended. `overrule` is that of
    /// [`reassign`].
    pub(super) fn plan(
        &mut self,
        cx: &Context,
        mut overrule: impl FnMut(&TopicPartition, Option<&Assignment>) -> bool,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let mut blocked = Vec::new();
        while let Some(job) = self.jobs.pop_front_if(|_| plan.take_turn()) {
            let Request::Reassign { partition: name, target: Some(target) } = &*job.request else {
                continue;
            };
            if self.entries.get(name).is_none_or(Option::is_none) {
                continue;
            }
            let is_changing = cx.topics.awaits_id(&name.topic)
                || missing(cx, name, target).iter().any(|key| cx.stale.contains(key));
            if is_changing {
                blocked.push(job);
                continue;
            }
            match reassign(cx, &job, name, Some(target), |it| overrule(name, it), plan, out) {
                Ok(Progress::Done(response)) => self.handle_outcome(cx, &job, Ok(response), out),
                Ok(Progress::Promised | Progress::Waiting(_)) => {}
                Ok(Progress::Blocked) => blocked.push(job),
                Err(RequestError::BrokerNotLive { .. })
                    if cx.brokers.holds().has(HoldCause::NewTerm) =>
                {
                    self.parked.push(job);
                }
                Err(RequestError::NoSpaceForMove { .. }) => self.short_of_space.push(job),
                Err(error) => self.handle_outcome(cx, &job, Err(error), out),
            }
        }
        self.jobs.extend(blocked);

        let Some(trim) = self.trim() else { return };
        if plan.fits(&trim, 0) {
            plan.write(trim, None);
        } else if self.jobs.is_empty() && !plan.has_drafts() {
            // The store took more from its writer than it takes from us. The moves that have
            // started go on, as their topics record them.
            let path = Key::Reassign.path();
            out.warn(format!("removing {path}, which is too large to rewrite"));
            plan.write(vec![Op::DeleteTree { path }], None);
        }
    }

    pub(crate) fn handle_outcome(
        &mut self,
        cx: &Context,
        job: &Job,
        outcome: Outcome,
        out: &mut FollowUps,
    ) {
        let Request::Reassign { partition, .. } = &*job.request else { return };
        if let Err(error) = outcome {
            out.warn(format!("dropping {partition} from {}: {error}", Key::Reassign.path()));
            self.overrule(partition);
        } else if let Some(Some(entry)) = self.entries.get_mut(partition) {
            entry.started = true;
            if cx.catalog().find(partition).is_none_or(|(.., it)| !it.assignment.is_moving()) {
                self.move_ended(partition, cx.env.now);
            }
        }
    }

    fn close(&mut self, partition: &TopicPartition) {
        self.open -= usize::from(self.entries.get_mut(partition).and_then(Option::take).is_some());
    }

    fn trim(&self) -> Option<Vec<Op>> {
        let (version, path) = (self.stat?.version, Key::Reassign.path());
        if self.open == 0 {
            return Some(vec![Op::check(path.clone(), version), Op::DeleteTree { path }]);
        }
        let total = self.list.entries.len();
        (self.trim_now || (total - self.open) * TRIM_SHARE >= total).then(|| {
            let kept: BTreeSet<usize> =
                self.entries.values().flatten().map(|it| it.position).collect();
            vec![Op::put(
                path,
                self.list.encode_only(|position| kept.contains(&position)),
                Some(version),
            )]
        })
    }
}

/// The znodes that a move needs, and that the context lacks.
fn missing(cx: &Context, name: &TopicPartition, target: &Assignment) -> Vec<Key> {
    let topic = cx.catalog().find(name).is_none().then(|| Key::Topic(name.topic.clone()));
    let brokers = target.replicas().iter().filter(|&&id| cx.brokers.node(id).is_none());
    brokers.map(|&id| Key::Broker(id)).chain(topic).collect()
}
