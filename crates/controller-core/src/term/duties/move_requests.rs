//! `/admin/reassign_partitions`: the operator's present wish. Each entry stays until its move has
//! ended, and the znode goes with the last.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use coord_api::{Op, Stat, Znode};
use replica_fsm::{Moment, TopicName, TopicPartition};
use znodes::{Key, PartitionList};

use crate::term::Term;
use crate::term::calls::{Job, Origin, Progress};
use crate::term::hold::HoldCause;
use crate::term::plan::Plan;
use crate::{Outcome, Request, RequestError};

/// Finished entries are taken out once they make up this share, or after this long. Rewriting the
/// znode for each would make the work grow with the square of its size.
const TRIM_SHARE: usize = 4;
const TRIM_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct MoveRequests {
    stat: Option<Stat>,
    list: PartitionList,
    /// Every partition that the znode names; `None` for one that is to be taken out.
    entries: BTreeMap<TopicPartition, Option<Entry>>,
    open: usize,
    jobs: VecDeque<Job>,
    /// Jobs that name a broker which may still be starting.
    parked: Vec<Job>,
    trim_at: Option<Moment>,
    trim_now: bool,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    position: usize,
    started: bool,
}

impl MoveRequests {
    pub(in crate::term) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub(in crate::term) fn put_back(&mut self, job: Job) {
        self.jobs.push_front(job);
    }

    pub(super) fn unpark(&mut self) {
        self.jobs.extend(self.parked.drain(..));
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.trim_at
    }

    pub(super) fn fire_timer(&mut self, now: Moment) {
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

impl Term {
    pub(in crate::term) fn absorb_move_requests(&mut self, znode: Option<&Znode>) {
        if self.duties.move_requests.stat == znode.map(|znode| znode.stat) {
            return;
        }
        let mut requests = MoveRequests::default();
        if let Some(Znode { path, data, stat }) = znode {
            requests.stat = Some(*stat);
            match PartitionList::parse(data) {
                Ok(list) => requests.list = list,
                Err(cause) => {
                    self.out.warn(format!("removing {path}, which is unreadable: {cause}"));
                }
            }
            // From the end, so that of two entries for one partition the later counts.
            for (position, entry) in requests.list.entries.iter().enumerate().rev() {
                let flaw = match entry.partition().and_then(|name| Ok((name, entry.replicas()?))) {
                    Ok((name, _)) if requests.entries.contains_key(&name) => {
                        format!("{name} is named again")
                    }
                    Ok((partition, target)) => {
                        requests
                            .entries
                            .insert(partition.clone(), Some(Entry { position, started: false }));
                        let request = Request::Reassign { partition, target: Some(target) };
                        self.doubt_what_is_missing(&request);
                        requests.jobs.push_front(Job::new(request, Origin::MoveZnode));
                        continue;
                    }
                    Err(cause) => cause.to_string(),
                };
                self.out.warn(format!("dropping entry {} of {path}: {flaw}", position + 1));
                requests.trim_now = true;
            }
            requests.open = requests.entries.len();
        }
        self.duties.move_requests = requests;
    }

    /// Watches do not keep order among themselves, so nothing counts as missing without a read.
    fn doubt_what_is_missing(&mut self, request: &Request) {
        for key in self.missing_for(request) {
            self.stale.add(key);
        }
    }

    fn missing_for(&self, request: &Request) -> Vec<Key> {
        let Request::Reassign { partition, target: Some(target) } = request else {
            return Vec::new();
        };
        let topic =
            self.context.find(partition).is_none().then(|| Key::Topic(partition.topic.clone()));
        let brokers = target.replicas().iter().filter(|id| !self.context.nodes.contains_key(id));
        brokers.map(|&id| Key::Broker(id)).chain(topic).collect()
    }

    pub(in crate::term) fn plan_move_requests(&mut self, plan: &mut Plan) {
        let mut blocked = Vec::new();
        while let Some(job) = self.duties.move_requests.jobs.pop_front_if(|_| plan.take_turn()) {
            let Request::Reassign { partition, .. } = &*job.request else { continue };
            if self.duties.move_requests.entries.get(partition).is_none_or(Option::is_none) {
                continue;
            }
            let in_flux = self.duties.topics.without_id.contains_key(&partition.topic)
                || self.missing_for(&job.request).iter().any(|key| self.stale.contains(key));
            match if in_flux { Ok(Progress::Blocked) } else { self.plan_request(plan, &job) } {
                Ok(Progress::Done(response)) => self.move_request_ended(&job, Ok(response)),
                Ok(Progress::Promised) => {}
                Ok(Progress::Blocked) => blocked.push(job),
                Err(RequestError::BrokerNotLive { .. })
                    if self.duties.holds.get(HoldCause::NewTerm).is_some() =>
                {
                    self.duties.move_requests.parked.push(job);
                }
                Err(error) => self.move_request_ended(&job, Err(error)),
            }
        }
        self.duties.move_requests.jobs.extend(blocked);

        let Some(trim) = self.duties.move_requests.trim() else { return };
        if plan.chores.admits(&trim, 0) {
            plan.add_chore(trim, None);
        } else {
            // The store took more from its writer than it takes from us. The moves that have
            // started go on, as their topics record them.
            let requests = &mut self.duties.move_requests;
            if requests.jobs.is_empty() && plan.drafts.is_empty() {
                self.out.warn(format!(
                    "removing {}, which is too large to rewrite",
                    Key::Reassign.path()
                ));
                plan.add_chore(vec![Op::DeleteTree { path: Key::Reassign.path() }], None);
            }
        }
    }

    pub(in crate::term) fn move_request_ended(&mut self, job: &Job, outcome: Outcome) {
        let Request::Reassign { partition, .. } = &*job.request else { return };
        let requests = &mut self.duties.move_requests;
        if let Err(error) = outcome {
            self.out.warn(format!("dropping {partition} from {}: {error}", Key::Reassign.path()));
            requests.overrule(partition);
        } else if let Some(Some(entry)) = requests.entries.get_mut(partition) {
            entry.started = true;
            let found = self.context.find(partition).and_then(|key| self.context.get(key));
            if found.is_none_or(|(_, it)| !it.assignment.is_moving()) {
                requests.move_ended(partition, self.now);
            }
        }
    }
}
