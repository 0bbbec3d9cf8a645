use std::fmt;

/// How a store and its client know each other. The default is plaintext, with no login.
///
/// ```
/// # let (authority, password) = ("", "hunter2");
/// let security = coord_api::Security::default().tls(authority).login("regent", password);
/// assert!(!format!("{security:?}").contains(password));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Security {
    /// `None` for plaintext.
    pub tls: Option<Tls>,
    /// `None` for a client that is anonymous, or is known by its certificate.
    pub login: Option<Login>,
    /// Whether new znodes are closed to other clients.
    pub sets_acls: bool,
}

/// The PEM text that a client needs for TLS.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tls {
    /// The certificates of those who may vouch for the store.
    pub authorities: String,
    /// The client's own certificate chain, and its private key.
    pub identity: Option<(String, Secret)>,
}

/// A user of the store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Login {
    /// Its name.
    pub user: String,
    /// Its password.
    pub password: Secret,
    /// Whether to use ZooKeeper's `digest` scheme in place of SASL.
    pub is_digest: bool,
}

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(String);

/// Why a store cannot be used with some [`Security`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot secure the connection to the store: {0}")]
pub struct SecurityError(String);

impl Security {
    /// Speaks TLS, to servers that one of these PEM certificates vouches for.
    #[must_use]
    pub fn tls(self, authorities: impl Into<String>) -> Self {
        Self { tls: Some(Tls { authorities: authorities.into(), identity: None }), ..self }
    }

    /// As [`tls`](Self::tls), and shows the store a certificate chain. All three are PEM text.
    #[must_use]
    pub fn mutual_tls(
        self,
        authorities: impl Into<String>,
        certificate: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        let identity = Some((certificate.into(), Secret(key.into())));
        Self { tls: Some(Tls { authorities: authorities.into(), identity }), ..self }
    }

    /// Logs in as one of etcd's users or PostgreSQL's roles, or to ZooKeeper by SASL DIGEST-MD5, as
    /// Kafka's brokers do.
    #[must_use]
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.with_login(user.into(), password.into(), false)
    }

    /// Logs in to ZooKeeper by its `digest` scheme, as `addauth digest` does in `zkCli`.
    #[must_use]
    pub fn digest_login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.with_login(user.into(), password.into(), true)
    }

    /// Lets only this client's login or certificate change the znodes that it creates on ZooKeeper,
    /// as Kafka's `zookeeper.set.acl` does.
    #[must_use]
    pub fn set_acls(self) -> Self {
        Self { sets_acls: true, ..self }
    }

    fn with_login(self, user: String, password: String, is_digest: bool) -> Self {
        Self { login: Some(Login { user, password: Secret(password), is_digest }), ..self }
    }
}

impl Secret {
    /// The text itself, for the store's eyes only.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

impl SecurityError {
    /// `flaw` names the cause and the remedy, and holds no secret.
    pub fn new(flaw: impl Into<String>) -> Self {
        Self(flaw.into())
    }
}
