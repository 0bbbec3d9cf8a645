//! A client's one connection to each node.
//!
//! Calls go out together as they pile up. At most one request at a time asks for answers, and its
//! response brings whichever are ready. So a slow shard holds up no other.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cluster::wire::messages::{Call, CallAnswer, SubmitRequest};
use cluster::wire::{ClientError, Requests, Responses, Uuid};
use cluster::{Endpoint, Routes, TopicId};
use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::task::{self, JoinSet};
use tokio::time::{self, Instant};

use crate::{Error, calls, lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node answers each poll within a second, if only with nothing.
const SILENCE: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const REQUEST_BYTES: usize = 4 << 20;

pub(super) struct Links {
    routes: Routes,
    pub(super) topic_id: TopicId,
    client: Uuid,
    runtime: Handle,
    open: Mutex<HashMap<Endpoint, OpenLink>>,
}

/// Dropping the set aborts its one task.
type OpenLink = (Arc<Link>, JoinSet<()>);

/// Why a call got no answer.
#[derive(Clone, Debug)]
pub(super) struct LinkError {
    pub(super) cause: String,
    pub(super) was_sent: bool,
}

type Outcome = Result<CallAnswer, LinkError>;

#[derive(Default)]
struct Link {
    calls: Mutex<Calls>,
    has_work: Notify,
}

#[derive(Default)]
struct Calls {
    unsent: Vec<Call>,
    unanswered: HashMap<i64, Unanswered>,
    next_id: i64,
    /// When the request that asks for answers went out, if one is out.
    polled_at: Option<Instant>,
    is_closed: bool,
}

struct Unanswered {
    /// The partition, if the call is for its leader.
    leader_of: Option<i32>,
    caller: oneshot::Sender<Outcome>,
}

impl Links {
    pub(super) fn new(routes: Routes, topic_id: TopicId) -> Result<Self, Error> {
        let mut client = Uuid::ZERO;
        getrandom::fill(&mut client.0)
            .map_err(|cause| cluster::Error::System(cause.to_string()))?;
        Ok(Self { routes, topic_id, client, runtime: Handle::current(), open: Mutex::default() })
    }

    pub(super) async fn send(&self, to: &Endpoint, call: Call) -> Outcome {
        let ended =
            |_| LinkError { cause: "the client's runtime has ended".into(), was_sent: true };
        self.queue(to, call).await.map_err(ended)?
    }

    fn queue(&self, to: &Endpoint, mut call: Call) -> oneshot::Receiver<Outcome> {
        let (caller, outcome) = oneshot::channel();
        let mut open = lock(&self.open);
        loop {
            if let Some((link, _)) = open.get(to) {
                let mut calls = lock(&link.calls);
                if !calls.is_closed {
                    (call.id, calls.next_id) = (calls.next_id, calls.next_id + 1);
                    let leader_of = (call.kind != calls::FOLLOWER_QUERY).then_some(call.partition);
                    calls.unanswered.insert(call.id, Unanswered { leader_of, caller });
                    calls.unsent.push(call);
                    if calls.unsent.len() == 1 {
                        link.has_work.notify_one();
                    }
                    return outcome;
                }
            }
            open.retain(|_, (link, _)| !lock(&link.calls).is_closed);
            let (link, mut task) = (Arc::<Link>::default(), JoinSet::new());
            let (topic_id, client) = (Uuid(self.topic_id.0), self.client);
            let blank = SubmitRequest { topic_id, client, ..Default::default() };
            task.spawn_on(
                Arc::clone(&link).run(to.clone(), self.routes.clone(), blank),
                &self.runtime,
            );
            open.insert(to.clone(), (link, task));
        }
    }
}

impl Link {
    async fn run(self: Arc<Self>, to: Endpoint, routes: Routes, blank: SubmitRequest) {
        let transport = routes.transport().clone();
        let talk = async {
            let mut connection =
                transport.connect(&to.to_string(), "regent-client", CONNECT_TIMEOUT).await?;
            let version = connection.best_version::<SubmitRequest>().await?;
            let (requests, responses) = connection.into_pipeline()?;
            tokio::select! {
                biased;
                failed = self.receive(responses, version) => failed,
                failed = self.send(requests, blank, version) => failed,
            }
        };
        let cause = tokio::select! {
            biased;
            Err(cause) = talk => cause.to_string(),
            cause = self.watch(&to, routes) => cause,
        };
        let mut calls = lock(&self.calls);
        calls.is_closed = true;
        calls.give_up(&cause, |_| true);
    }

    async fn send(
        &self,
        mut requests: Requests,
        mut request: SubmitRequest,
        version: i16,
    ) -> Result<Infallible, ClientError> {
        loop {
            self.has_work.notified().await;
            // Those who were just answered may have their next calls ready in a moment.
            task::yield_now().await;
            loop {
                (request.calls, request.wants_answers) = lock(&self.calls).next_request();
                if request.calls.is_empty() && !request.wants_answers {
                    break;
                }
                requests.send(&request, version).await?;
            }
        }
    }

    async fn receive(
        &self,
        mut responses: Responses,
        version: i16,
    ) -> Result<Infallible, ClientError> {
        loop {
            let answers = responses.receive::<SubmitRequest>(version).await?.answers;
            let mut calls = lock(&self.calls);
            calls.polled_at = None;
            let with_caller = |it: CallAnswer| Some((calls.unanswered.remove(&it.id)?.caller, it));
            let answered: Vec<_> = answers.into_iter().filter_map(with_caller).collect();
            if !calls.unanswered.is_empty() {
                self.has_work.notify_one();
            }
            drop(calls);
            for (caller, answer) in answered {
                let _ = caller.send(Ok(answer));
            }
        }
    }

    /// Gives up the calls whose leader has been replaced, as one that hangs never answers. Ends if
    /// the node is silent, and says so.
    async fn watch(&self, to: &Endpoint, mut routes: Routes) -> String {
        loop {
            let _ = time::timeout(CHECK_EVERY, routes.changed()).await;
            let mut calls = lock(&self.calls);
            if calls.polled_at.is_some_and(|at| at.elapsed() >= SILENCE) {
                return format!("{to} has not answered for {SILENCE:?}");
            }
            let has_moved =
                |partition| routes.route(partition).is_some_and(|it| it.endpoint() != to);
            calls.give_up(&format!("{to} was replaced as leader, and has not answered"), |call| {
                call.caller.is_closed() || call.leader_of.is_some_and(has_moved)
            });
        }
    }
}

impl Calls {
    /// The calls to send, and whether to ask for answers.
    fn next_request(&mut self) -> (Vec<Call>, bool) {
        let mut bytes = 0;
        let fits = |call: &&Call| {
            let has_room = bytes < REQUEST_BYTES;
            bytes += call.body.len();
            has_room
        };
        let rest = self
            .unsent
            .split_off(self.unsent.iter().take(calls::WINDOW.into()).take_while(fits).count());
        let polls = self.polled_at.is_none() && !self.unanswered.is_empty();
        if polls {
            self.polled_at = Some(Instant::now());
        }
        (std::mem::replace(&mut self.unsent, rest), polls)
    }

    fn give_up(&mut self, cause: &str, is_lost: impl Fn(&Unanswered) -> bool) {
        let first_unsent = self.unsent.first().map_or(i64::MAX, |call| call.id);
        for (id, call) in self.unanswered.extract_if(|_, call| is_lost(call)) {
            let _ = call
                .caller
                .send(Err(LinkError { cause: cause.into(), was_sent: id < first_unsent }));
        }
        self.unsent.retain(|call| self.unanswered.contains_key(&call.id));
    }
}
