//! One connection at a time, to whichever member answers.

use std::sync::Arc;
use std::time::Duration;

use coord_api::{Login, StoreError};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::connection::{CALL_TIMEOUT, Connection, Probe};
use crate::failure::CallError;
use crate::member::Member;
use crate::proto::{Action, Call, Range, RangeReply, Span, Txn};
use crate::token::Tokens;

/// Between the rounds of work that lasts as long as its session: renewing, and reopening a watch.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long one member has to answer before the next is dialled as well.
const HEAD_START: Duration = Duration::from_millis(100);
const ATTEMPTS: usize = 3;

#[derive(Debug)]
pub(crate) struct Link {
    members: Arc<[Member]>,
    tokens: Arc<Tokens>,
    /// All the keys that the session may come to use.
    scope: Span,
    /// Locked while dialling, so that all who wait share the one new connection.
    current: Mutex<Option<Connection>>,
}

impl Link {
    pub(crate) fn new(members: Arc<[Member]>, login: Option<Login>, scope: Span) -> Self {
        Self { members, tokens: Arc::new(Tokens::new(login)), scope, current: Mutex::new(None) }
    }

    /// Makes a call that is harmless to repeat.
    pub(crate) async fn ask<C: Call>(
        &self,
        message: C,
        call_timeout: Duration,
    ) -> Result<C::Reply, StoreError> {
        Ok(self.repeat(&message, call_timeout).await?)
    }

    /// Reads all `ranges` at one revision.
    pub(crate) async fn snapshot(
        &self,
        ranges: &[Range],
        call_timeout: Duration,
    ) -> Result<Vec<RangeReply>, StoreError> {
        let success = ranges.iter().map(|range| Action::Range(range.clone()).into()).collect();
        match self.repeat(&Txn { success, ..Txn::default() }, call_timeout).await {
            Ok(reply) => return Ok(reply.steps.into_iter().map(|step| step.range).collect()),
            Err(failure) if failure.is_over_quota => {}
            Err(failure) => return Err(failure.into()),
        }
        let mut replies: Vec<RangeReply> = Vec::new();
        for range in ranges {
            let revision = replies.first().map_or(0, |first| first.header.revision);
            replies.push(self.ask(Range { revision, ..range.clone() }, call_timeout).await?);
        }
        Ok(replies)
    }

    async fn repeat<C: Call>(
        &self,
        message: &C,
        call_timeout: Duration,
    ) -> Result<C::Reply, CallError> {
        let call = |via: Connection| async move { via.call(message, call_timeout).await };
        self.retry(call, CallError::is_transient).await
    }

    /// Makes a call that etcd must carry out at most once.
    pub(crate) async fn submit<C: Call>(&self, message: &C) -> Result<C::Reply, CallError> {
        let call = |via: Connection| async move { via.call(message, CALL_TIMEOUT).await };
        self.retry(call, |failure| failure.is_transient() && !failure.in_doubt).await
    }

    /// Runs `attempt` a few times at most, for as long as it fails in a `repeatable` way.
    pub(crate) async fn retry<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        attempt: impl Fn(Connection) -> F,
        repeatable: fn(&CallError) -> bool,
    ) -> Result<T, CallError> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            match attempt(self.connection().await.map_err(CallError::certain)?).await {
                Err(failure) if repeatable(&failure) && attempts.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// The current connection, or a new one if that has been given up.
    pub(crate) async fn connection(&self) -> Result<Connection, StoreError> {
        let connect = async {
            let mut current = self.current.lock().await;
            let failed = match &*current {
                Some(connection) if connection.why_given_up().is_none() => {
                    return Ok(connection.clone());
                }
                failed => failed.as_ref(),
            };
            let connection = self.dial(self.members_after(failed)).await?;
            replace(&mut current, connection.clone());
            Ok(connection)
        };
        let late = |_| Err(unreachable(&[format!("no etcd answered within {CALL_TIMEOUT:?}")]));
        timeout(CALL_TIMEOUT, connect).await.unwrap_or_else(late)
    }

    /// Whether there is a member to move to.
    pub(crate) fn has_choice(&self) -> bool {
        self.members.len() > 1
    }

    /// A connection to another member than that of `connection`, which stays in use.
    pub(crate) async fn dial_another(
        &self,
        connection: &Connection,
    ) -> Result<Connection, StoreError> {
        self.dial(self.members_after(Some(connection)).take(self.members.len() - 1)).await
    }

    /// Gives `old` up for `new`, unless it has been given up already.
    pub(crate) async fn switch(&self, old: &Connection, new: Connection, cause: &StoreError) {
        let mut current = self.current.lock().await;
        if old.why_given_up().is_none() {
            old.give_up(cause);
            replace(&mut current, new);
        }
    }

    /// Every member once, with that of `connection` last.
    fn members_after(&self, connection: Option<&Connection>) -> impl Iterator<Item = &Member> {
        let index = connection
            .and_then(|it| self.members.iter().position(|member| member.address == it.address));
        let (earlier, later) = self.members.split_at(index.map_or(0, |index| index + 1));
        later.iter().chain(earlier)
    }

    /// The dials overlap, so that a silent member delays the next by its head start only.
    async fn dial(&self, in_turn: impl Iterator<Item = &Member>) -> Result<Connection, StoreError> {
        let mut dials = FuturesUnordered::new();
        for (turn, member) in (0..).zip(in_turn) {
            dials.push(async move {
                sleep(HEAD_START * turn).await;
                member.dial(Arc::clone(&self.tokens), self.probe()).await
            });
        }
        let (mut causes, mut rejection) = (Vec::new(), None);
        while let Some(outcome) = dials.next().await {
            match outcome {
                Ok(connected) => return Ok(connected),
                Err(StoreError::Unavailable(cause)) => causes.push(cause),
                Err(error) => rejection = Some(error),
            }
        }
        Err(rejection.unwrap_or_else(|| unreachable(&causes)))
    }

    /// Only a member that has applied all that the quorum has committed answers this, since it is
    /// linearizable.
    ///
    /// etcd checks the right to read in both branches of a transaction, and runs only the empty
    /// one. A learner, which would serve a plain read and then no write, refuses it.
    pub(crate) fn probe(&self) -> Probe {
        let Span { key, end } = self.scope.clone();
        let read = Range { key, serializable: false, ..Range::default() };
        let failure = vec![Action::Range(Range { end, ..read.clone() }).into()];
        Probe { txn: Txn { failure, ..Txn::default() }, if_over_quota: read }
    }
}

fn replace(current: &mut Option<Connection>, new: Connection) {
    if let Some(old) = current
        && let Some(cause) = old.why_given_up()
    {
        if old.address == new.address {
            tracing::info!(
                "connected to etcd at {} again, after this failure: {cause}",
                new.address
            );
        } else {
            tracing::warn!("moved to etcd at {}, after this failure: {cause}", new.address);
        }
    }
    *current = Some(new);
}

fn unreachable(causes: &[String]) -> StoreError {
    let causes = causes.join("; ");
    StoreError::Unavailable(format!(
        "{causes}; check the addresses, whether they speak TLS, and that etcd has a quorum"
    ))
}
