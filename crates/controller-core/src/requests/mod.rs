//! The owner of the requests that wait: to be planned, for their effects, or for their replies.

pub(crate) mod alter_isr;
mod autopilot;
mod config;
mod create;
mod delete;
pub(crate) mod dispatch;
mod elect;
mod maintenance;
mod shutdown;
mod throttle;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use controller_proto::{
    AutopilotRequest, BalanceRequest, CallId, Outcome, Output, Request, RequestError,
};
use replica_fsm::Moment;

use crate::job::{Job, Origin, Promise};
use crate::outbox::Outbox;
use crate::rounds::plan::RoundPlan;

/// A single call may be larger, so that no plan is too big to be asked for.
const MAX_OPEN_REQUESTS: usize = 250_000;
/// How long a stored request is kept open for its effects, which a stuck service can hold up.
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// How long a reply waits for a broker that is slow to take in the change.
const VISIBILITY_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct Requests {
    open: BTreeMap<CallId, Call>,
    open_count: usize,
    from_brokers: VecDeque<Job>,
    from_admins: VecDeque<Job>,
    /// Stored, and waiting for their effects. Each with the time at which it is given up.
    promised: Vec<(Promise, Moment)>,
    /// Replies that wait for the brokers to hear, with the channels' pass to wait for and a deadline.
    held_replies: VecDeque<(Output, u64, Moment)>,
}

/// Brokers' requests have a queue of their own, so that no admin request holds them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sender {
    Broker,
    Admin,
}

#[derive(Clone, Debug)]
struct Call {
    outcomes: Vec<Option<Outcome>>,
    missing: usize,
    waits_for_brokers: bool,
}

impl Requests {
    pub(crate) fn handle_call(&mut self, id: CallId, requests: Vec<Request>, out: &mut Outbox) {
        let count = requests.len();
        let is_from_broker = requests.iter().all(|request| sender(request) == Sender::Broker);
        let waiting = if is_from_broker { self.from_brokers.len() } else { self.open_count };
        if count == 0 || waiting > MAX_OPEN_REQUESTS {
            let outcomes = vec![Err(RequestError::Overloaded); count];
            return out.push(Output::Reply { id, outcomes });
        }
        let is_from_leader = requests.iter().all(|it| matches!(it, Request::AlterIsr { .. }));
        let waits_for_brokers = !(is_from_leader || requests.iter().all(only_reads));
        self.open
            .insert(id, Call { outcomes: vec![None; count], missing: count, waits_for_brokers });
        self.open_count += count;
        for (position, request) in requests.into_iter().enumerate() {
            self.push_back(Job::new(request, Origin::Call(id, position)));
        }
    }

    pub(crate) fn push_back(&mut self, job: Job) {
        self.queue(sender(&job.request)).push_back(job);
    }

    pub(crate) fn push_front(&mut self, job: Job) {
        self.queue(sender(&job.request)).push_front(job);
    }

    /// The next job, if the round has room for it. Admin requests keep their order, except that one
    /// about a single partition may pass a blocked one: cancelling a whole request znode blocks on
    /// every entry, and must not take a round for each.
    pub(crate) fn pop(
        &mut self,
        sender: Sender,
        is_one_blocked: bool,
        plan: &mut RoundPlan,
    ) -> Option<Job> {
        self.queue(sender).pop_front_if(|job| {
            let may_pass = sender == Sender::Broker
                || matches!(*job.request, Request::Reassign { .. } | Request::Elect { .. });
            (!is_one_blocked || may_pass) && plan.take_turn()
        })
    }

    /// Takes out the waiting requests that store nothing.
    pub(crate) fn take_reads(&mut self) -> Vec<Job> {
        let waiting = std::mem::take(&mut self.from_admins).into_iter();
        let (reads, others): (Vec<_>, Vec<_>) = waiting.partition(|job| only_reads(&job.request));
        self.from_admins = others.into();
        reads
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !(self.from_brokers.is_empty() && self.from_admins.is_empty())
    }

    pub(crate) fn await_effects(&mut self, promise: Promise, now: Moment) {
        self.promised.push((promise, now + LONGEST_WAIT));
    }

    pub(crate) fn oldest_promise_ends(&self) -> Option<Moment> {
        self.promised.first().map(|&(_, limit)| limit)
    }

    /// Takes out the promises that have an `outcome`, or have waited too long.
    pub(crate) fn take_due(
        &mut self,
        now: Moment,
        outcome: impl Fn(&Promise) -> Option<Outcome>,
    ) -> Vec<(Job, Outcome)> {
        let mut due = Vec::new();
        for (promise, limit) in std::mem::take(&mut self.promised) {
            match outcome(&promise) {
                Some(outcome) => due.push((promise.job, outcome)),
                None if limit <= now => due.push((promise.job, Err(RequestError::TimedOut))),
                None => self.promised.push((promise, limit)),
            }
        }
        due
    }

    /// Notes one request's outcome. The reply to a call that changed something waits for the brokers
    /// to hear all that is known at `pass`, so that the caller finds its change on any of them.
    pub(crate) fn finish(
        &mut self,
        (id, position): (CallId, usize),
        outcome: Outcome,
        now: Moment,
        pass: u64,
        out: &mut Outbox,
    ) {
        let Some(call) = self.open.get_mut(&id) else { return };
        debug_assert!(call.outcomes[position].is_none(), "a request ends once");
        call.outcomes[position] = Some(outcome);
        call.missing -= 1;
        if call.missing == 0
            && let Some(call) = self.open.remove(&id)
        {
            self.open_count -= call.outcomes.len();
            if call.waits_for_brokers && call.outcomes.iter().flatten().any(Result::is_ok) {
                self.held_replies.push_back((call.into_reply(id), pass, now + VISIBILITY_WAIT));
            } else {
                out.push(call.into_reply(id));
            }
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.held_replies.front().map(|&(_, _, deadline)| deadline)
    }

    pub(crate) fn release_replies(
        &mut self,
        now: Moment,
        have_all_heard: impl Fn(u64) -> bool,
        out: &mut Outbox,
    ) {
        let is_due =
            |(_, pass, deadline): &mut (_, _, Moment)| *deadline <= now || have_all_heard(*pass);
        while let Some((reply, ..)) = self.held_replies.pop_front_if(is_due) {
            out.push(reply);
        }
    }

    /// Every call gets its reply, also when the term ends.
    pub(crate) fn end(self, out: &mut Outbox) {
        for (reply, ..) in self.held_replies {
            out.push(reply);
        }
        for (id, call) in self.open {
            out.push(call.into_reply(id));
        }
    }

    fn queue(&mut self, sender: Sender) -> &mut VecDeque<Job> {
        match sender {
            Sender::Broker => &mut self.from_brokers,
            Sender::Admin => &mut self.from_admins,
        }
    }
}

impl Call {
    fn into_reply(self, id: CallId) -> Output {
        let or_resigned = |it: Option<Outcome>| it.unwrap_or(Err(RequestError::NotController));
        Output::Reply { id, outcomes: self.outcomes.into_iter().map(or_resigned).collect() }
    }
}

fn sender(request: &Request) -> Sender {
    match request {
        Request::AlterIsr { .. } | Request::ControlledShutdown { .. } => Sender::Broker,
        _ => Sender::Admin,
    }
}

fn only_reads(request: &Request) -> bool {
    matches!(
        request,
        Request::ListReassignments
            | Request::ListPartitions
            | Request::DescribeConfig(_)
            | Request::DescribeThrottle(_)
            | Request::Balance(BalanceRequest::Describe)
            | Request::Autopilot(AutopilotRequest::ReportLoads(_))
    )
}
