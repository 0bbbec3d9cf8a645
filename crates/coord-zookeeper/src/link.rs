//! A session's life: its opening, its renewal and its end.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use coord_api::{BootInstant, SessionDeadline, StoreError, ZPath};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::{debug, warn};
use zookeeper_client::{self as zk, Acls, Client, CreateMode};

use crate::chroot::Chroot;
use crate::connection::Connection;
use crate::ensemble::Ensemble;
use crate::{acl, renewal};

/// With a quarter of the timeout to confirm each, an ensemble's outage of up to two thirds of the
/// timeout can be outlived.
const RENEWALS_PER_TIMEOUT: u32 = 12;

/// Past this a shutdown is better off leaving the session to expire.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

const NO_RIGHT: &str = "log in as a client that the znode's ACL, or its parent's, allows";
const NO_IDENTITY: &str = "ZooKeeper knows no identity of this client to put in an ACL; set up \
                           SASL or client certificates on its servers";

/// What a session shares with its background tasks.
#[derive(Debug)]
pub(crate) struct Link {
    connection: Connection,
    pub(crate) ensemble: Ensemble,
    pub(crate) chroot: Chroot,
    /// Its end bounds every call. Replies come in order, so a call that is never answered holds up
    /// the next renewal, and the session ends within its timeout.
    pub(crate) life: SessionDeadline,
}

impl Link {
    /// Opens a session, which stands still until [`Self::keep_alive`] runs.
    pub(crate) async fn open(
        ensemble: &Ensemble,
        chroot: &Chroot,
        session_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let opening = timeout(session_timeout, Self::try_open(ensemble, chroot, session_timeout));
        opening.await.unwrap_or(Err(zk::Error::Timeout)).map_err(|error| {
            let told =
                |remedy| format!("cannot use {} on {ensemble}: {error}; {remedy}", chroot.path());
            match error {
                zk::Error::AuthFailed => {
                    StoreError::Denied(told("give a user and a password that its servers know"))
                }
                zk::Error::NoAuth => StoreError::Denied(told(NO_RIGHT)),
                zk::Error::InvalidAcl => StoreError::Denied(told(NO_IDENTITY)),
                zk::Error::NoChildrenForEphemerals => {
                    StoreError::Rejected(told("choose a persistent chroot"))
                }
                _ => StoreError::Unavailable(format!(
                    "cannot connect to {ensemble}: {error}; check the address, whether it speaks \
                     TLS, and that a quorum of its servers runs"
                )),
            }
        })
    }

    async fn try_open(
        ensemble: &Ensemble,
        chroot: &Chroot,
        session_timeout: Duration,
    ) -> Result<Self, zk::Error> {
        // The leader counts from the session's creation, which goes through the quorum.
        let dialled = BootInstant::now();
        let connection = ensemble.connect(session_timeout, None).await?;
        let root = chroot.path().as_str();
        let acls = acl::of_new(&ZPath::root(), &ensemble.security);
        connection.drive(create_if_missing(&connection.client, root, acls)).await?;

        let Connection { client, driver } = connection;
        let client = client.chroot(root).map_err(|_| zk::Error::BadArguments(&"bad chroot"))?;
        let granted = client.session_timeout();
        let (connection, mut until) = (Connection { client, driver }, dialled + granted);
        // A silent server that was tried first may have used up much of the time.
        if until.time_left() < granted * 2 / 3 {
            until = connection.drive(renewal::renew(&connection.client)).await;
        }
        Ok(Self {
            life: SessionDeadline::new(until),
            connection,
            ensemble: ensemble.clone(),
            chroot: chroot.clone(),
        })
    }

    /// Await its calls through [`SessionDeadline::during`]: after the end, nothing answers them.
    pub(crate) fn client(&self) -> &Client {
        &self.connection.client
    }

    /// Runs the client and renews the session, until it ends.
    pub(crate) async fn keep_alive(&self) {
        let mut driver = self.connection.driver.clone();
        // A process that wakes past its deadline must not let the client speak first.
        let driving = poll_fn(|context| match self.life.deadline() {
            Ok(_) => driver.poll_unpin(context),
            Err(_) => Poll::Ready(()),
        });
        let mut last_deadline = None;
        tokio::select! {
            _ = self.life.during(self.renew(&mut last_deadline)) => {}
            () = driving => {}
        }
        self.life.end();
        if last_deadline.is_some_and(|deadline| deadline <= BootInstant::now()) {
            warn!("the session with {} was not renewed in time", self.ensemble);
        }
    }

    /// Returns once the deadline has passed. Renewals overlap, as each takes a while to confirm.
    async fn renew(&self, last_deadline: &mut Option<BootInstant>) {
        let mut starts = interval(self.client().session_timeout() / RENEWALS_PER_TIMEOUT);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut renewals = FuturesUnordered::new();
        while let Ok(until) = self.life.deadline() {
            *last_deadline = Some(until);
            tokio::select! {
                Some(confirmed) = renewals.next() => self.life.extend(confirmed),
                _ = starts.tick() => renewals.push(renewal::renew(self.client())),
                () = sleep(until.time_left()) => {}
            }
        }
    }

    /// Waits out a reconnection, so that no request sits in a queue with its fate in doubt.
    pub(crate) async fn connected(&self) -> Result<(), StoreError> {
        let mut watcher = self.client().state_watcher();
        self.life
            .during(async {
                while watcher.state() != zk::SessionState::SyncConnected {
                    watcher.changed().await;
                }
            })
            .await?;
        self.life.deadline().map(drop)
    }

    /// Falls silent, then takes the session over on a new connection and closes it there.
    ///
    /// The first client would close it only once every call in flight had let go of its handle.
    pub(crate) async fn close(&self) {
        self.life.end();
        let (client, session) = (self.client(), self.client().session());
        let closing = async {
            self.ensemble.connect(client.session_timeout(), Some(session)).await?.close().await;
            Ok(())
        };
        if let Err(error) = timeout(CLOSE_LIMIT, closing).await.unwrap_or(Err(zk::Error::Timeout)) {
            debug!(session = %self.client().session_id(), %error, "left the session to expire");
        }
    }

    /// Words the failure of an attempt to do `what`, such as "read /a".
    pub(crate) fn failure(&self, what: &str, error: &zk::Error) -> StoreError {
        use zk::Error as E;
        let told = |remedy| format!("cannot {what} on {}: {error}; {remedy}", self.ensemble);
        match error {
            E::SessionExpired | E::SessionMoved | E::ClientClosed | E::AuthFailed => {
                self.life.end();
                StoreError::SessionEnded
            }
            E::NoAuth => StoreError::Denied(told(NO_RIGHT)),
            E::InvalidAcl => StoreError::Denied(told(NO_IDENTITY)),
            E::QuotaExceeded => StoreError::Rejected(told("raise the quota")),
            E::Unimplemented => StoreError::Rejected(told("upgrade ZooKeeper")),
            E::BadArguments(_) | E::NoChildrenForEphemerals => {
                StoreError::Rejected(told("use another path"))
            }
            _ => StoreError::Unavailable(told("try again")),
        }
    }
}

async fn create_if_missing(client: &Client, path: &str, acls: Acls<'_>) -> Result<(), zk::Error> {
    // Looking first needs no right to create, which the parent's ACL may well withhold.
    let ((), found) = tokio::try_join!(biased; client.sync("/"), client.check_stat(path))?;
    match found {
        Some(_) => Ok(()),
        None => client.mkdir(path, &CreateMode::Persistent.with_acls(acls)).await,
    }
}
