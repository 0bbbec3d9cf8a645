//! Bounded gRPC calls to one member of the cluster.

use std::sync::Arc;
use std::time::Duration;

use coord_api::StoreError;
use http::uri::PathAndQuery;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::failure::{AuthError, CallError, is_over_quota, unavailable};
use crate::proto::{Call, KeepAlive, LeaseReply, Range, Txn, Watch, WatchReply};
use crate::stream::Replies;
use crate::token::{Token, Tokens};

/// Outlasts the 7 s after which a default etcd gives up on a request and says why.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that etcd sends. Reads bound their replies by a count of keys.
const MAX_REPLY_BYTES: usize = i32::MAX as usize;
/// Each change to any user or role makes tokens stale, and an operator makes several in a row.
const LOGINS_PER_CALL: usize = 3;

/// What shows that a member serves this client, and is up to date.
#[derive(Debug)]
pub(crate) struct Probe {
    pub(crate) txn: Txn,
    pub(crate) if_over_quota: Range,
}

/// Its clones share two sockets and one fate: if any call finds it useless, it is given up for all.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    pub(crate) address: Arc<str>,
    grpc: Grpc<Channel>,
    express: Grpc<Channel>,
    tokens: Arc<Tokens>,
    /// Held while logging in, so that all who wait share the one new token.
    logging_in: Arc<Mutex<()>>,
    /// Why, once it is.
    given_up: watch::Sender<Option<StoreError>>,
}

impl Connection {
    pub(crate) fn new(address: Arc<str>, channels: [Channel; 2], tokens: Arc<Tokens>) -> Self {
        let [grpc, express] =
            channels.map(|channel| Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES));
        let (logging_in, given_up) = (Arc::default(), watch::Sender::new(None));
        Self { address, grpc, express, tokens, logging_in, given_up }
    }

    /// A clone that calls over the second socket. That is kept for small calls that must be on time,
    /// as on the first a reply waits behind all that a read or a watch has in flight.
    pub(crate) fn express(&self) -> Self {
        Self { grpc: self.express.clone(), ..self.clone() }
    }

    pub(crate) fn why_given_up(&self) -> Option<StoreError> {
        self.given_up.borrow().clone()
    }

    /// Fails every call under way, and ends every watch. The first cause is the one that is kept.
    pub(crate) fn give_up(&self, cause: &StoreError) {
        self.given_up.send_modify(|first| {
            first.get_or_insert_with(|| cause.clone());
        });
    }

    /// Waits until it is given up.
    pub(crate) async fn given_up(&self) {
        // It holds a sender itself, so the channel cannot close.
        let _ = self.given_up.subscribe().wait_for(Option::is_some).await;
    }

    /// Whether the member serves `probe`, if only to deny it. A failure is not held against it.
    pub(crate) async fn serves(&self, probe: &Probe) -> bool {
        let outcome = self.send_probe(probe, self.tokens.latest()).await;
        outcome.err().is_none_or(|status| AuthError::of(&status).is_some())
    }

    /// Fails unless the member serves `probe`.
    pub(crate) async fn check(
        &self,
        probe: &Probe,
        call_timeout: Duration,
    ) -> Result<(), CallError> {
        let exchange = |token| self.send_probe(probe, token);
        self.within(call_timeout, Box::pin(self.logged_in(exchange))).await
    }

    /// Has etcd carry out one message, and takes its reply.
    pub(crate) async fn call<C: Call>(
        &self,
        message: &C,
        call_timeout: Duration,
    ) -> Result<C::Reply, CallError> {
        let exchange = |token| self.unary(request(message.clone(), token));
        self.within(call_timeout, Box::pin(self.logged_in(exchange))).await
    }

    /// Makes a call that the session can do without. A failure is not held against the member, as
    /// giving it up would break every watch.
    pub(crate) async fn call_aside<C: Call>(&self, message: &C) -> Result<C::Reply, StoreError> {
        let exchange = |token| self.unary(request(message.clone(), token));
        match timeout(CALL_TIMEOUT, Box::pin(self.logged_in(exchange))).await {
            Ok(outcome) => outcome.map_err(|it| CallError::from_status(&self.address, &it).cause),
            Err(_) => {
                Err(unavailable(&self.address, &format!("no answer within {CALL_TIMEOUT:?}")))
            }
        }
    }

    /// Renews a lease once. A proxy would go on renewing it for as long as the stream stayed open.
    pub(crate) async fn keep_alive(
        &self,
        lease: i64,
        call_timeout: Duration,
    ) -> Result<LeaseReply, CallError> {
        let exchange = |token| async move {
            let request = request(KeepAlive { lease }, token);
            Replies::open(self.ready().await?, request).await?.next().await
        };
        self.within(call_timeout, Box::pin(self.logged_in(exchange))).await
    }

    /// Returns once etcd has confirmed the watch, leaving its events to [`next`](Self::next).
    pub(crate) async fn watch(&self, message: &Watch) -> Result<Replies<WatchReply>, CallError> {
        let exchange = |token| self.subscribe(request(message.clone(), token));
        self.within(CALL_TIMEOUT, Box::pin(self.logged_in(exchange))).await
    }

    /// Waits for a watch's next reply, for as long as the connection is trusted.
    pub(crate) async fn next(
        &self,
        replies: &mut Replies<WatchReply>,
    ) -> Result<WatchReply, CallError> {
        self.unless_given_up(replies.next()).await
    }

    /// Repeats `exchange` with a new token if etcd objects to the old one, which it does before it
    /// acts.
    async fn logged_in<T, F: Future<Output = Result<T, Status>>>(
        &self,
        exchange: impl Fn(Token) -> F,
    ) -> Result<T, Status> {
        // Without a token, etcd would take the client for the user that its certificate names.
        if self.tokens.is_first_login_due() {
            self.log_in(&Token::default()).await?;
        }
        let mut logins = 0;
        loop {
            let token = self.tokens.latest();
            let status = match exchange(token.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(status) => status,
            };
            match AuthError::of(&status) {
                Some(AuthError::StaleToken) if logins < LOGINS_PER_CALL => {}
                Some(AuthError::Anonymous) if logins == 0 => {}
                Some(AuthError::Forbidden) if logins == 0 && may_need_login(&status, &token) => {}
                _ => return Err(status),
            }
            self.log_in(&token).await?;
            logins += 1;
        }
    }

    async fn send_probe(&self, probe: &Probe, token: Token) -> Result<(), Status> {
        match self.unary(request(probe.txn.clone(), token.clone())).await {
            Err(status) if is_over_quota(&status) => {
                self.unary(request(probe.if_over_quota.clone(), token)).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    async fn log_in(&self, stale: &Token) -> Result<(), Status> {
        let _turn = self.logging_in.lock().await;
        let Some(login) = self.tokens.login_after(stale) else { return Ok(()) };
        match self.unary(request(login, Token::default())).await {
            Ok(reply) => self.tokens.replace(Some(reply.token)),
            Err(status) if AuthError::of(&status) == Some(AuthError::NeedlessLogin) => {
                self.tokens.replace(None)
            }
            Err(status) => Err(status),
        }
    }

    async fn unary<C: Call>(&self, request: Request<C>) -> Result<C::Reply, Status> {
        let method = PathAndQuery::from_static(C::METHOD);
        Ok(self.ready().await?.unary(request, method, ProstCodec::default()).await?.into_inner())
    }

    async fn subscribe(&self, request: Request<Watch>) -> Result<Replies<WatchReply>, Status> {
        let mut replies = Replies::open(self.ready().await?, request).await?;
        let first = replies.next().await?;
        if first.canceled {
            Err(Status::invalid_argument(first.cancel_reason))
        } else {
            Ok(replies)
        }
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    async fn within<T>(
        &self,
        call_timeout: Duration,
        exchange: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, CallError> {
        let late = |_| Err(Status::deadline_exceeded(format!("no answer within {call_timeout:?}")));
        self.unless_given_up(async { timeout(call_timeout, exchange).await.unwrap_or_else(late) })
            .await
    }

    async fn unless_given_up<T>(
        &self,
        exchange: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, CallError> {
        tokio::select! {
            biased;
            outcome = exchange => outcome.map_err(|status| self.judge(&status)),
            () = self.given_up() => {
                Err(CallError::doubtful(unavailable(&self.address, "the connection has failed")))
            }
        }
    }

    fn judge(&self, status: &Status) -> CallError {
        let failure = CallError::from_status(&self.address, status);
        if failure.is_transient() {
            self.give_up(&failure.cause);
        }
        failure
    }
}

/// Whether a denial may be of the token, and not of the user. Without a token, etcd has judged the
/// certificate's name. And some versions cancel a watch, which shows as an invalid argument, in
/// these words if its token is merely stale.
fn may_need_login(denial: &Status, token: &Token) -> bool {
    token.text.is_none() || denial.code() == Code::InvalidArgument
}

/// Asks a member that has lost its leader to fail the call, and to end its streams, rather than
/// wait in silence.
fn request<T>(message: T, token: Token) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
    if let Some(text) = token.text {
        request.metadata_mut().insert("token", text);
    }
    request
}
