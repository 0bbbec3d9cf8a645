//! A session's life: its opening, its renewal and its end.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use coord_api::{SessionState, StoreError};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep_until, timeout, timeout_at};
use tracing::{debug, warn};
use zookeeper_client::{self as zk, Acls, Client, CreateMode};

use crate::chroot::Chroot;
use crate::connection::Connection;

/// An outage shorter than five sixths of the timeout can be outlived.
const RENEWALS_PER_TIMEOUT: u32 = 6;

/// Keeps a call that fails at once from being repeated in a tight loop.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Past this a shutdown is better off leaving the session to expire.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// What a session shares with its background tasks.
#[derive(Debug)]
pub(crate) struct Link {
    connection: Connection,
    servers: String,
    pub(crate) chroot: Chroot,
    state: watch::Sender<SessionState>,
}

impl Link {
    /// Opens a session, which stands still until [`Self::keep_alive`] runs.
    pub(crate) async fn open(
        servers: &str,
        chroot: &Chroot,
        session_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let opening = timeout(session_timeout, Self::try_open(servers, chroot, session_timeout));
        opening.await.unwrap_or(Err(zk::Error::Timeout)).map_err(|error| match error {
            zk::Error::NoAuth | zk::Error::AuthFailed | zk::Error::NoChildrenForEphemerals => {
                StoreError::Rejected(format!(
                    "cannot use {} on ZooKeeper at {servers}: {error}; choose a persistent \
                     chroot that is open to unauthenticated clients",
                    chroot.path()
                ))
            }
            _ => StoreError::Unavailable(format!(
                "cannot connect to ZooKeeper at {servers}: {error}; check the address, and that \
                 a quorum of its servers runs"
            )),
        })
    }

    async fn try_open(
        servers: &str,
        chroot: &Chroot,
        session_timeout: Duration,
    ) -> Result<Self, zk::Error> {
        let connector = Client::connector().with_session_timeout(session_timeout);
        let connection = Connection::open(connector, servers).await?;
        let root = chroot.path().as_str();
        let sent = Instant::now();
        connection.drive(create_if_missing(&connection.client, root)).await?;

        let Connection { client, driver } = connection;
        let client = client.chroot(root).map_err(|_| zk::Error::BadArguments(&"bad chroot"))?;
        let state = SessionState::Live { until: sent + client.session_timeout() };
        Ok(Self {
            connection: Connection { client, driver },
            servers: servers.to_owned(),
            chroot: chroot.clone(),
            state: watch::Sender::new(state),
        })
    }

    /// Await its calls through [`Self::while_live`]: after the end, nothing answers them.
    pub(crate) fn client(&self) -> &Client {
        &self.connection.client
    }

    pub(crate) fn state(&self) -> watch::Receiver<SessionState> {
        self.state.subscribe()
    }

    /// Runs the client and renews the session, until it ends.
    pub(crate) async fn keep_alive(&self) {
        let mut driver = self.connection.driver.clone();
        // A process that wakes past its deadline must not let the client speak first.
        let driving = poll_fn(|context| match self.deadline() {
            Ok(_) => driver.poll_unpin(context),
            Err(_) => Poll::Ready(()),
        });
        tokio::select! {
            _ = self.while_live(self.renew()) => {}
            () = driving => {}
        }
        self.end();
    }

    /// Returns once a renewal has gone unacknowledged past the deadline.
    async fn renew(&self) {
        let session_timeout = self.client().session_timeout();
        while let Ok(until) = self.deadline() {
            let sent = Instant::now();
            // A follower answers pings and reads by itself; a sync must reach the leader.
            let pause = match timeout_at(until.into(), self.client().sync("/")).await {
                Ok(Ok(())) => {
                    self.extend(sent + session_timeout);
                    session_timeout / RENEWALS_PER_TIMEOUT
                }
                Ok(Err(_)) | Err(_) => RETRY_PAUSE,
            };
            if let Ok(until) = self.deadline() {
                sleep_until(until.min(Instant::now() + pause).into()).await;
            }
        }
    }

    fn extend(&self, new_deadline: Instant) {
        self.state.send_if_modified(|state| match state {
            SessionState::Live { until } if Instant::now() < *until => {
                *until = new_deadline;
                true
            }
            _ => false,
        });
    }

    /// Ends the session if its deadline has passed, as a timer may be late to say so.
    fn deadline(&self) -> Result<Instant, StoreError> {
        let state = *self.state.borrow();
        match state {
            SessionState::Live { until } if Instant::now() < until => Ok(until),
            SessionState::Live { .. } => {
                warn!(servers = self.servers, "the ZooKeeper session was not renewed in time");
                self.end();
                Err(StoreError::SessionEnded)
            }
            SessionState::Ended => Err(StoreError::SessionEnded),
        }
    }

    /// Gives up on `future` when the session ends.
    ///
    /// That bounds every call. Replies come in order, so a call that is never answered holds up
    /// the next renewal, and the session ends within its timeout.
    pub(crate) async fn while_live<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> Result<T, StoreError> {
        self.deadline()?;
        let mut state = self.state();
        tokio::select! {
            biased;
            outcome = future => Ok(outcome),
            _ = state.wait_for(|state| *state == SessionState::Ended) => {
                Err(StoreError::SessionEnded)
            }
        }
    }

    /// Waits out a reconnection, so that no request sits in a queue with its fate in doubt.
    pub(crate) async fn connected(&self) -> Result<(), StoreError> {
        let mut watcher = self.client().state_watcher();
        self.while_live(async {
            while watcher.state() != zk::SessionState::SyncConnected {
                watcher.changed().await;
            }
        })
        .await?;
        self.deadline().map(drop)
    }

    /// Falls silent, as a crash would.
    pub(crate) fn end(&self) {
        self.state.send_if_modified(|state| {
            std::mem::replace(state, SessionState::Ended) != SessionState::Ended
        });
    }

    /// Falls silent, then takes the session over on a new connection and closes it there.
    ///
    /// The first client would close it only once every call in flight had let go of its handle.
    pub(crate) async fn close(&self) {
        self.end();
        let connector = Client::connector()
            .with_session(self.client().session().clone())
            .with_session_timeout(self.client().session_timeout());
        let closing = async {
            Connection::open(connector, &self.servers).await?.close().await;
            Ok(())
        };
        if let Err(error) = timeout(CLOSE_LIMIT, closing).await.unwrap_or(Err(zk::Error::Timeout)) {
            debug!(session = %self.client().session_id(), %error, "left the session to expire");
        }
    }

    /// Words the failure of an attempt to do `what`, such as "read /a".
    pub(crate) fn failure(&self, what: &str, error: &zk::Error) -> StoreError {
        use zk::Error as E;
        let told =
            |remedy| format!("cannot {what} on ZooKeeper at {}: {error}; {remedy}", self.servers);
        match error {
            E::SessionExpired | E::SessionMoved | E::ClientClosed | E::AuthFailed => {
                self.end();
                StoreError::SessionEnded
            }
            E::NoAuth | E::InvalidAcl => {
                StoreError::Rejected(told("open the znode's ACL to unauthenticated clients"))
            }
            E::QuotaExceeded => StoreError::Rejected(told("raise the quota")),
            E::Unimplemented => StoreError::Rejected(told("use ZooKeeper 3.6 or later")),
            E::BadArguments(_) | E::NoChildrenForEphemerals => {
                StoreError::Rejected(told("use another path"))
            }
            _ => StoreError::Unavailable(told("try again")),
        }
    }
}

async fn create_if_missing(client: &Client, path: &str) -> Result<(), zk::Error> {
    // Looking first needs no right to create, which the parent's ACL may well withhold.
    let ((), found) = tokio::try_join!(biased; client.sync("/"), client.check_stat(path))?;
    match found {
        Some(_) => Ok(()),
        None => client.mkdir(path, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await,
    }
}
