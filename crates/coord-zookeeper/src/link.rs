//! A session's life: its opening, its renewal, its moves to new connections, and its end.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use coord_api::{BootInstant, SessionDeadline, StoreError, ZPath};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, debug, info, warn};
use zookeeper_client::{self as zk, Acls, Client, CreateMode, SessionInfo};

use crate::channel::Channel;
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
    /// `None` between two connections.
    current: watch::Sender<Option<Arc<Connection>>>,
    pub(crate) session: SessionInfo,
    /// As the server has granted it.
    pub(crate) timeout: Duration,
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
        let connection = ensemble.open(session_timeout).await?;
        let root = chroot.path().as_str();
        let acls = acl::of_new(&ZPath::root(), &ensemble.security);
        connection.drive(create_if_missing(&connection.client, root, acls)).await?;

        let connection = Arc::new(connection.chroot(root)?);
        let granted = connection.client.session_timeout();
        let mut link = Self {
            current: watch::Sender::new(Some(Arc::clone(&connection))),
            session: connection.client.session().clone(),
            timeout: granted,
            ensemble: ensemble.clone(),
            chroot: chroot.clone(),
            // This only bounds the renewal below.
            life: SessionDeadline::new(BootInstant::now() + granted),
        };
        // The leader counts from the session's creation, which goes through the quorum.
        let mut until = connection.dialled + granted;
        // A slow server may have used up much of the time.
        if until.time_left() < granted * 2 / 3 {
            until = connection.drive(renewal::renew(&link)).await;
        }
        link.life = SessionDeadline::new(until);
        Ok(link)
    }

    /// Runs the client and renews the session, until it ends.
    pub(crate) async fn keep_alive(&self) {
        let mut connected = pin!(self.stay_connected());
        // A process that wakes past its deadline must not let the client speak first.
        let driving = poll_fn(|context| match self.life.deadline() {
            Ok(_) => connected.poll_unpin(context),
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

    /// Replaces each connection that is lost. Returns if the session cannot be resumed.
    ///
    /// The client would reconnect by itself, but it doubles its pauses without limit, and may wait
    /// for the same silent server again.
    async fn stay_connected(&self) {
        while let Some(connection) = self.connection() {
            connection.run_until_lost().await;
            self.current.send_replace(None);
            let lost = connection.address.clone();
            drop(connection);
            warn!("ZooKeeper at {lost} has hung up or fallen silent; looking for a server");
            // The client would log each of many tries.
            let resuming = self.ensemble.resume(&self.session, self.timeout, &lost);
            let resumed = resuming.with_subscriber(Dispatch::none()).await;
            match resumed.and_then(|it| it.chroot(self.chroot.path().as_str())) {
                Ok(connection) => {
                    info!("the session goes on with ZooKeeper at {}", connection.address);
                    self.current.send_replace(Some(Arc::new(connection)));
                }
                Err(error) => warn!("cannot resume the session with {}: {error}", self.ensemble),
            }
        }
    }

    fn connection(&self) -> Option<Arc<Connection>> {
        self.current.borrow().clone()
    }

    /// Returns once the deadline has passed. Renewals overlap, as each takes a while to confirm.
    async fn renew(&self, last_deadline: &mut Option<BootInstant>) {
        let mut starts = interval(self.timeout / RENEWALS_PER_TIMEOUT);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut renewals = FuturesUnordered::new();
        while let Ok(until) = self.life.deadline() {
            *last_deadline = Some(until);
            tokio::select! {
                Some(confirmed) = renewals.next() => self.life.extend(confirmed),
                _ = starts.tick() => renewals.push(renewal::renew(self)),
                () = sleep(until.time_left()) => {}
            }
        }
    }

    /// Waits out a reconnection, so that no request sits in a queue with its fate in doubt.
    pub(crate) async fn connected(&self) -> Result<Channel<'_>, StoreError> {
        let mut current = self.current.subscribe();
        loop {
            self.life.deadline()?;
            if let Some(connection) = current.borrow_and_update().clone() {
                return Ok(Channel::new(self, connection));
            }
            let _ = self.life.during(current.changed()).await?;
        }
    }

    /// Waits until `connection` is no longer the session's.
    pub(crate) async fn left(&self, connection: &Arc<Connection>) {
        let is_other = |now: &Option<_>| now.as_ref().is_none_or(|it| !Arc::ptr_eq(it, connection));
        // It holds the sender itself, so the channel cannot close.
        let _ = self.current.subscribe().wait_for(is_other).await;
    }

    /// Falls silent, then takes the session over on a new connection and closes it there.
    ///
    /// The first client would close it only once every call in flight had let go of its handle.
    pub(crate) async fn close(&self) {
        self.life.end();
        let closing = async {
            let address = match self.connection() {
                Some(connection) => connection.address.clone(),
                None => self.ensemble.open(self.timeout).await?.address,
            };
            self.ensemble.connect(&address, self.timeout, Some(&self.session)).await?.close().await;
            Ok(())
        };
        if let Err(error) = timeout(CLOSE_LIMIT, closing).await.unwrap_or(Err(zk::Error::Timeout)) {
            debug!(session = %self.session.id(), %error, "left the session to expire");
        }
    }

    /// Words the failure of an attempt to do `what`, such as "read /a".
    pub(crate) fn failure(&self, what: &str, error: &zk::Error) -> StoreError {
        use zk::Error as E;
        let told = |remedy| format!("cannot {what} on {}: {error}; {remedy}", self.ensemble);
        match error {
            E::SessionExpired | E::ClientClosed | E::AuthFailed => {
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
