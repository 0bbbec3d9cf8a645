//! The token that stands for a session's login.

use std::sync::{Mutex, MutexGuard, PoisonError};

use coord_api::Login;
use tonic::Status;
use tonic::metadata::AsciiMetadataValue;

use crate::proto::Authenticate;

/// Outlives the session's connections, because a login costs etcd a bcrypt hash and a write.
#[derive(Debug)]
pub(crate) struct Tokens {
    login: Option<Login>,
    latest: Mutex<Token>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Token {
    /// Tells apart two tokens of the same text, as JWTs of the same second are.
    logins: u64,
    /// `None` while etcd asks for no login.
    pub(crate) text: Option<AsciiMetadataValue>,
}

impl Tokens {
    pub(crate) fn new(login: Option<Login>) -> Self {
        Self { login, latest: Mutex::default() }
    }

    pub(crate) fn is_first_login_due(&self) -> bool {
        self.login.is_some() && self.lock().logins == 0
    }

    pub(crate) fn latest(&self) -> Token {
        self.lock().clone()
    }

    /// The login that would replace `stale`, unless there is none or that has been done.
    pub(crate) fn login_after(&self, stale: &Token) -> Option<Authenticate> {
        let Login { user, password, .. } = self.login.as_ref()?;
        (*self.lock() == *stale)
            .then(|| Authenticate { user: user.clone(), password: password.expose().to_owned() })
    }

    pub(crate) fn replace(&self, text: Option<String>) -> Result<(), Status> {
        let text = text.map(AsciiMetadataValue::try_from).transpose();
        let mut text = text.map_err(|_| Status::invalid_argument("its token is not ASCII"))?;
        if let Some(text) = &mut text {
            text.set_sensitive(true);
        }
        let mut latest = self.lock();
        *latest = Token { logins: latest.logins + 1, text };
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Token> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
