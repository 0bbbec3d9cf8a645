//! Requests on their way from a call to its reply.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use coord_api::Revision;
use replica_fsm::{Assignment, BrokerId, ElectionType, Moment, TopicName, TopicPartition};
use znodes::Spelling;

use super::Term;
use super::context::PartitionKey;
use super::plan::Plan;
use crate::{BalanceRequest, CallId, Outcome, Output, Request, RequestError, Response};

/// A single call may be larger, so that no plan is too big to be asked for.
const MAX_OPEN_REQUESTS: usize = 250_000;
const MAX_ATTEMPTS: u8 = 10;
/// How long a stored request is kept open for its effects, which a stuck service can hold up.
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// How long a reply waits for a broker that is slow to take in the change.
const VISIBILITY_WAIT: Duration = Duration::from_secs(1);

/// One request, and who waits for it.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) request: Arc<Request>,
    origin: Origin,
    attempts: u8,
    has_stored_a_step: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Call(CallId, usize),
    MoveZnode,
    /// The stored plan of moves.
    Plan,
    ElectionZnode(Spelling, Revision),
}

/// What planning a request came to.
#[derive(Debug)]
pub(super) enum Progress {
    Done(Response),
    /// A [`Promise`] will answer it.
    Promised,
    /// It collides with a write of this round, and is tried again in the next.
    Blocked,
}

#[derive(Clone, Debug)]
pub(super) struct Promise {
    pub(super) job: Job,
    until: Until,
}

/// What must hold before a request is answered.
#[derive(Clone, Debug)]
pub(super) enum Until {
    Stored(Box<Outcome>),
    IsrStored(PartitionKey),
    /// The request takes several writes, and is planned again after this one.
    NextStep,
    /// The topic has been read back, and each partition has had its look.
    Settled(TopicName, Box<Response>),
    Deleted(TopicName, Box<Response>),
    Elected(PartitionKey, TopicPartition, ElectionType),
    HandedOver(BrokerId),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Calls {
    open: BTreeMap<CallId, Call>,
    open_requests: usize,
    /// ISR changes and shutdowns, which no admin request may hold up.
    from_brokers: VecDeque<Job>,
    from_admins: VecDeque<Job>,
    /// Each with the time from which it is no longer waited for.
    promised: Vec<(Promise, Moment)>,
    /// Replies that wait for the brokers to hear, with the send pass to wait for and a deadline.
    unseen: VecDeque<(Output, u64, Moment)>,
}

#[derive(Clone, Debug)]
struct Call {
    outcomes: Vec<Option<Outcome>>,
    missing: usize,
    waits_for_brokers: bool,
}

impl Job {
    pub(super) fn new(request: Request, origin: Origin) -> Self {
        Self { request: Arc::new(request), origin, attempts: 0, has_stored_a_step: false }
    }

    /// See [`Until::NextStep`].
    pub(super) fn is_at_first_step(&self) -> bool {
        !self.has_stored_a_step
    }

    pub(super) fn is_from_znode(&self) -> bool {
        !matches!(self.origin, Origin::Call(..))
    }

    pub(super) fn is_planned(&self) -> bool {
        matches!(self.origin, Origin::Plan)
    }

    pub(super) fn promise(&self, until: Until) -> Promise {
        Promise { job: self.clone(), until }
    }
}

impl Calls {
    pub(super) fn enqueue(&mut self, job: Job) {
        self.queue_for(&job).push_back(job);
    }

    pub(super) fn oldest_promise_ends(&self) -> Option<Moment> {
        self.promised.first().map(|&(_, limit)| limit)
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.unseen.front().map(|&(_, _, deadline)| deadline)
    }

    /// The replies to give when the term ends.
    pub(super) fn abandon(self) -> impl Iterator<Item = Output> {
        let open = self.open.into_iter().map(|(id, call)| call.into_reply(id));
        self.unseen.into_iter().map(|(reply, ..)| reply).chain(open)
    }

    fn queue_for(&mut self, job: &Job) -> &mut VecDeque<Job> {
        if is_from_broker(&job.request) { &mut self.from_brokers } else { &mut self.from_admins }
    }
}

fn is_from_broker(request: &Request) -> bool {
    matches!(request, Request::AlterIsr { .. } | Request::ControlledShutdown { .. })
}

impl Call {
    fn into_reply(self, id: CallId) -> Output {
        let or_resigned = |it: Option<Outcome>| it.unwrap_or(Err(RequestError::NotController));
        Output::Reply { id, outcomes: self.outcomes.into_iter().map(or_resigned).collect() }
    }
}

impl Term {
    pub(crate) fn called(&mut self, id: CallId, requests: Vec<Request>) {
        let count = requests.len();
        let from_leaders =
            requests.iter().all(|request| matches!(request, Request::AlterIsr { .. }));
        let from_brokers = requests.iter().all(is_from_broker);
        let waiting =
            if from_brokers { self.calls.from_brokers.len() } else { self.calls.open_requests };
        if count == 0 || waiting > MAX_OPEN_REQUESTS {
            let outcomes = vec![Err(RequestError::Overloaded); count];
            return self.out.push(Output::Reply { id, outcomes });
        }
        let only_reads = requests.iter().all(|request| {
            matches!(
                request,
                Request::ListReassignments
                    | Request::ListPartitions
                    | Request::DescribeConfig(_)
                    | Request::Balance(BalanceRequest::Describe)
            )
        });
        let waits_for_brokers = !(from_leaders || only_reads);
        self.calls
            .open
            .insert(id, Call { outcomes: vec![None; count], missing: count, waits_for_brokers });
        self.calls.open_requests += count;
        for (position, request) in requests.into_iter().enumerate() {
            self.calls.enqueue(Job::new(request, Origin::Call(id, position)));
        }
    }

    pub(super) fn has_jobs(&self) -> bool {
        !(self.calls.from_brokers.is_empty() && self.calls.from_admins.is_empty())
            || self.duties.move_requests.has_jobs()
    }

    pub(super) fn plan_broker_requests(&mut self, plan: &mut Plan) {
        self.plan_queue(plan, |calls| &mut calls.from_brokers, |_| true);
    }

    /// In order, except that a request about one partition may pass a blocked one: cancelling a
    /// whole request znode blocks on every entry, and must not take a round for each.
    pub(super) fn plan_admin_requests(&mut self, plan: &mut Plan) {
        let is_narrow =
            |it: &Request| matches!(it, Request::Reassign { .. } | Request::Elect { .. });
        self.plan_queue(plan, |calls| &mut calls.from_admins, is_narrow);
    }

    fn plan_queue(
        &mut self,
        plan: &mut Plan,
        queue: fn(&mut Calls) -> &mut VecDeque<Job>,
        may_pass: fn(&Request) -> bool,
    ) {
        let mut blocked = Vec::new();
        while let Some(job) = queue(&mut self.calls)
            .pop_front_if(|job| (blocked.is_empty() || may_pass(&job.request)) && plan.take_turn())
        {
            match self.plan_request(plan, &job) {
                Ok(Progress::Done(response)) => self.finish(&job, Ok(response)),
                Ok(Progress::Promised) => {}
                Ok(Progress::Blocked) => blocked.push(job),
                Err(error) => self.finish(&job, Err(error)),
            }
        }
        blocked.into_iter().rev().for_each(|job| queue(&mut self.calls).push_front(job));
    }

    /// The one way in for a request, whether it came by API or by znode.
    pub(super) fn plan_request(
        &mut self,
        plan: &mut Plan,
        job: &Job,
    ) -> Result<Progress, RequestError> {
        match &*job.request {
            Request::CreateTopic { .. }
            | Request::AddPartitions { .. }
            | Request::Reassign { .. }
                if plan.changes_drains() =>
            {
                Ok(Progress::Blocked)
            }
            Request::CreateTopic { topic, layout, config, validate_only } => {
                self.create_topic(plan, job, topic, layout, config, *validate_only)
            }
            Request::DeleteTopic(topic) => self.delete_topic(plan, job, topic),
            Request::AddPartitions { topic, total, assignments, validate_only } => self
                .add_partitions(plan, job, topic, *total, assignments.as_deref(), *validate_only),
            Request::Reassign { partition, target } => {
                self.reassign(plan, job, partition, target.as_ref())
            }
            Request::Balance(request) => self.balance(plan, job, request),
            Request::ListReassignments => {
                plan.count_looks(self.context.partition_count);
                Ok(Progress::Done(Response::Moves(self.assignments(Assignment::is_moving))))
            }
            Request::ListPartitions => {
                plan.count_looks(self.context.partition_count);
                Ok(Progress::Done(Response::Partitions(self.assignments(|_| true))))
            }
            Request::Elect { partition, election_type } => {
                self.elect(plan, job, partition, *election_type)
            }
            Request::DescribeConfig(topic) => self.describe_config(plan, topic),
            Request::AlterConfig { topic, edits, replace, validate_only } => {
                self.alter_config(plan, job, topic, edits, *replace, *validate_only)
            }
            Request::AlterIsr { sender, topic, partition, proposal } => {
                self.alter_isr(plan, job, *sender, topic, *partition, proposal)
            }
            Request::ControlledShutdown { broker, epoch } => {
                self.controlled_shutdown(plan, job, *broker, *epoch)
            }
        }
    }

    /// Whatever the request had to write has landed.
    pub(super) fn stored(&mut self, promise: Promise) {
        match promise.until {
            Until::Stored(outcome) => self.finish(&promise.job, *outcome),
            Until::IsrStored(key) => self.finish(&promise.job, self.isr_response(key)),
            Until::NextStep => {
                let job = Job { has_stored_a_step: true, ..promise.job };
                self.calls.queue_for(&job).push_front(job);
            }
            _ => self.calls.promised.push((promise, self.now + LONGEST_WAIT)),
        }
    }

    /// Between rounds, answers the requests whose effects are complete.
    pub(super) fn check_promises(&mut self) {
        for (promise, limit) in std::mem::take(&mut self.calls.promised) {
            let outcome = match &promise.until {
                Until::Settled(topic, response) => {
                    self.is_settled(topic).then(|| Ok((**response).clone()))
                }
                Until::Deleted(topic, response) => {
                    self.is_deleted_for_now(topic).then(|| Ok((**response).clone()))
                }
                Until::Elected(key, partition, election_type) => {
                    self.election_outcome(*key, partition, *election_type)
                }
                Until::HandedOver(broker) => self.shutdown_outcome(*broker),
                Until::Stored(_) | Until::IsrStored(_) | Until::NextStep => None,
            };
            match outcome.or((limit <= self.now).then_some(Err(RequestError::TimedOut))) {
                Some(outcome) => self.finish(&promise.job, outcome),
                None => self.calls.promised.push((promise, limit)),
            }
        }
    }

    /// The request's write did not land. It is judged afresh, against what the store now holds.
    pub(super) fn try_again(&mut self, mut job: Job, rejection: Option<&str>) {
        job.attempts = job.attempts.saturating_add(1);
        let hopeless = rejection.or((job.attempts >= MAX_ATTEMPTS).then_some("it keeps failing"));
        match (job.origin, hopeless) {
            (Origin::MoveZnode, _) => self.duties.move_requests.put_back(job),
            // The plan finds the partition as it was, and queues the move again.
            (Origin::Plan, _) => {}
            (_, Some(why)) => self.finish(&job, Err(RequestError::Store(why.to_owned()))),
            (_, None) => self.calls.queue_for(&job).push_front(job),
        }
    }

    pub(super) fn finish(&mut self, job: &Job, outcome: Outcome) {
        // The request's znode may now be due to go.
        self.rounds.plan_again |= job.is_from_znode();
        match job.origin {
            Origin::Call(id, position) => self.fill_in(id, position, outcome),
            Origin::MoveZnode => self.move_request_ended(job, outcome),
            Origin::Plan => self.planned_move_ended(job, outcome),
            Origin::ElectionZnode(spelling, revision) => {
                self.election_request_ended(spelling, revision, outcome);
            }
        }
    }

    fn fill_in(&mut self, id: CallId, position: usize, outcome: Outcome) {
        let Some(call) = self.calls.open.get_mut(&id) else { return };
        call.outcomes[position] = Some(outcome);
        call.missing -= 1;
        if call.missing == 0
            && let Some(call) = self.calls.open.remove(&id)
        {
            self.calls.open_requests -= call.outcomes.len();
            if call.waits_for_brokers && call.outcomes.iter().flatten().any(Result::is_ok) {
                let deadline = self.now + VISIBILITY_WAIT;
                self.calls.unseen.push_back((
                    call.into_reply(id),
                    self.links.next_pass(),
                    deadline,
                ));
            } else {
                self.out.push(call.into_reply(id));
            }
        }
    }

    pub(super) fn release_replies(&mut self) {
        while let Some((reply, ..)) = (self.calls.unseen).pop_front_if(|(_, pass, deadline)| {
            *deadline <= self.now || self.links.all_heard(*pass)
        }) {
            self.out.push(reply);
        }
    }
}
