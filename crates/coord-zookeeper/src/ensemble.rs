//! Where the servers listen, and how a client makes itself known to them.

use std::time::Duration;

use coord_api::{Login, Security, SecurityError};
use derive_more::Display;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use zookeeper_client::{self as zk, Client, Connector, SaslOptions, SessionInfo};

use crate::connection::Connection;

/// Keeps a call that fails at once from being repeated in a tight loop.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How long one server has to answer before the next is dialled as well.
const HEAD_START: Duration = Duration::from_millis(100);

/// Between two tries of one server, while none serves.
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

/// The client sends its login right behind its greeting. A busy server on Netty, as all with TLS
/// are, may answer the login first, and the client then gives that server up for the round.
const LOGIN_ROUNDS: usize = 16;

/// It keeps no [`Connector`], whose `Debug` shows the password.
#[derive(Clone, Debug, Display)]
#[display("ZooKeeper at {}", addresses.join(","))]
pub(crate) struct Ensemble {
    pub(crate) addresses: Vec<String>,
    pub(crate) security: Security,
}

impl Ensemble {
    pub(crate) fn secured(self, security: Security) -> Result<Self, SecurityError> {
        let has_certificate = security.tls.as_ref().is_some_and(|tls| tls.identity.is_some());
        if security.sets_acls && security.login.is_none() && !has_certificate {
            let flaw = "an ACL has nobody to name; give a login or a client certificate";
            return Err(SecurityError::new(flaw));
        }
        match &security.tls {
            #[cfg(feature = "tls")]
            Some(tls) => tls.validate(&self.addresses)?,
            #[cfg(not(feature = "tls"))]
            Some(_) => {
                let flaw = "this build has no TLS towards ZooKeeper; turn on the `tls` feature";
                return Err(SecurityError::new(flaw));
            }
            None => {}
        }
        Ok(Self { security, ..self })
    }

    /// Opens a session on the first server that grants one, which only a server with a quorum does.
    /// Any that the slower ones grant are left to expire.
    pub(crate) async fn open(&self, session_timeout: Duration) -> Result<Connection, zk::Error> {
        self.race(None, |address| self.connect(address, session_timeout, None)).await
    }

    /// Takes `session` over on any server, and asks `lost` last. It tries for as long as it is
    /// polled, and fails only if the session has expired or the login is refused.
    ///
    /// Of two takeovers at once the later would win. So the server is chosen with new sessions.
    pub(crate) async fn resume(
        &self,
        session: &SessionInfo,
        session_timeout: Duration,
        lost: &str,
    ) -> Result<Connection, zk::Error> {
        let keep_dialling = |address| async move {
            loop {
                match self.connect_once(address, session_timeout, None).await {
                    Err(error) if !is_final(&error) => sleep(REDIAL_PAUSE).await,
                    outcome => return outcome,
                }
            }
        };
        loop {
            let address = match &self.addresses[..] {
                [only] => only.clone(),
                _ => self.race(Some(lost), keep_dialling).await?.address,
            };
            match self.connect_once(&address, session_timeout, Some(session)).await {
                Err(error) if !is_final(&error) => sleep(REDIAL_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    /// The dials overlap, so that a silent server delays the next by its head start only.
    async fn race<'a, F: Future<Output = Result<Connection, zk::Error>>>(
        &'a self,
        last: Option<&str>,
        dial: impl Fn(&'a str) -> F,
    ) -> Result<Connection, zk::Error> {
        // Shuffled, so that many clients spread over the servers.
        let mut in_turn: Vec<_> = self.addresses.iter().map(String::as_str).collect();
        fastrand::shuffle(&mut in_turn);
        in_turn.sort_by_key(|&address| Some(address) == last);
        let mut dials = FuturesUnordered::new();
        for (turn, address) in (0..).zip(in_turn) {
            let dialling = dial(address);
            dials.push(async move {
                sleep(HEAD_START * turn).await;
                dialling.await
            });
        }
        let mut failure = zk::Error::NoHosts;
        while let Some(outcome) = dials.next().await {
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(error) if !is_final(&failure) => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    /// Opens a session on one server, or takes over `session`. The client resolves the name at each
    /// connection, and logs in again.
    pub(crate) async fn connect(
        &self,
        address: &str,
        session_timeout: Duration,
        session: Option<&SessionInfo>,
    ) -> Result<Connection, zk::Error> {
        let mut rounds_left = if self.security.login.is_some() { 1..LOGIN_ROUNDS } else { 0..0 };
        loop {
            match self.connect_once(address, session_timeout, session).await {
                Err(zk::Error::NoHosts) if rounds_left.next().is_some() => sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    async fn connect_once(
        &self,
        address: &str,
        session_timeout: Duration,
        session: Option<&SessionInfo>,
    ) -> Result<Connection, zk::Error> {
        let mut connector = Client::connector().with_session_timeout(session_timeout);
        if let Some(session) = session {
            connector = connector.with_session(session.clone());
        }
        if let Some(login) = &self.security.login {
            connector = with_login(connector, login);
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.security.tls {
            connector = with_tls(connector, tls)?;
        }
        let scheme = if self.security.tls.is_some() { "tcp+tls" } else { "tcp" };
        Connection::open(connector, scheme, address).await
    }
}

fn is_final(error: &zk::Error) -> bool {
    matches!(error, zk::Error::SessionExpired | zk::Error::AuthFailed)
}

fn with_login(connector: Connector, Login { user, password, is_digest, .. }: &Login) -> Connector {
    if *is_digest {
        connector.with_auth("digest", format!("{user}:{}", password.expose()).as_bytes())
    } else {
        connector.with_sasl(SaslOptions::digest_md5(user.clone(), password.expose().to_owned()))
    }
}

#[cfg(feature = "tls")]
fn with_tls(connector: Connector, tls: &coord_api::Tls) -> Result<Connector, zk::Error> {
    // The client takes the process's default, and panics if it has to choose between two. One that
    // is installed already stays.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut options = zk::TlsOptions::new().with_pem_ca(&tls.authorities)?;
    if let Some((chain, key)) = &tls.identity {
        options = options.with_pem_identity(chain, key.expose())?;
    }
    Ok(connector.with_tls(options))
}
