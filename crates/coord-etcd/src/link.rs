//! One connection at a time, to whichever member answers.

use std::sync::Arc;
use std::time::Duration;

use coord_api::StoreError;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::connection::{CALL_TIMEOUT, Connection, Member};
use crate::failure::Failure;
use crate::proto::Call;

/// Between the rounds of work that lasts as long as its session: renewing, and mending a watch.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long one member has to answer before the next is dialled as well.
const HEAD_START: Duration = Duration::from_millis(100);
const ATTEMPTS: usize = 3;

#[derive(Debug)]
pub(crate) struct Link {
    members: Arc<[Member]>,
    probe: Vec<u8>,
    /// Locked while dialling, so that all who wait share the one new connection.
    current: Mutex<Option<(usize, Connection)>>,
}

impl Link {
    /// `probe` is any key that this client may read.
    pub(crate) fn new(members: Arc<[Member]>, probe: Vec<u8>) -> Self {
        Self { members, probe, current: Mutex::new(None) }
    }

    /// Makes a call that is harmless to repeat.
    pub(crate) async fn ask<C: Call>(
        &self,
        message: C,
        patience: Duration,
    ) -> Result<C::Reply, StoreError> {
        let message = &message;
        let call = |via: Connection| async move { via.call(message.clone(), patience).await };
        Ok(self.retry(call, Failure::is_transient).await?)
    }

    /// Makes a call that etcd must carry out at most once.
    pub(crate) async fn submit<C: Call>(&self, message: &C) -> Result<C::Reply, Failure> {
        let call = |via: Connection| async move { via.call(message.clone(), CALL_TIMEOUT).await };
        self.retry(call, |failure| failure.is_transient() && !failure.in_doubt).await
    }

    /// Runs `attempt` a few times at most, for as long as it fails in a `repeatable` way.
    pub(crate) async fn retry<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        attempt: impl Fn(Connection) -> F,
        repeatable: fn(&Failure) -> bool,
    ) -> Result<T, Failure> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            match attempt(self.connection().await.map_err(Failure::certain)?).await {
                Err(failure) if repeatable(&failure) && attempts.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// The current connection, or a new one if that has been given up.
    pub(crate) async fn connection(&self) -> Result<Connection, StoreError> {
        let connect = async {
            let mut current = self.current.lock().await;
            let first = match &*current {
                Some((_, connection)) if !connection.is_given_up() => return Ok(connection.clone()),
                Some((failed, _)) => failed + 1,
                None => 0,
            };
            Ok(current.insert(self.dial(first).await?).1.clone())
        };
        let late = |_| Err(unreachable(&[format!("no etcd answered within {CALL_TIMEOUT:?}")]));
        timeout(CALL_TIMEOUT, connect).await.unwrap_or_else(late)
    }

    /// The dials overlap, so that a silent member delays the next by its head start only.
    async fn dial(&self, first: usize) -> Result<(usize, Connection), StoreError> {
        let in_turn = self.members.iter().enumerate().cycle().skip(first).take(self.members.len());
        let mut dials = FuturesUnordered::new();
        for (turn, (index, member)) in (0..).zip(in_turn) {
            dials.push(async move {
                sleep(HEAD_START * turn).await;
                Ok((index, member.dial(self.probe.clone()).await?))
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
}

fn unreachable(causes: &[String]) -> StoreError {
    let causes = causes.join("; ");
    StoreError::Unavailable(format!("{causes}; check the addresses, and that etcd has a quorum"))
}
