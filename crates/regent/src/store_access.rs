//! How a command that needs no running node reaches the store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coord_api::{Session, Store, StoreError};

use crate::output::{self, Format};
use crate::store_security::StoreSecurityFlags;

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct StoreAccess {
    /// The store, as for `regent node`
    #[arg(long, env = "REGENT_STORE", hide_env_values = true, value_name = "URL")]
    pub(crate) store: String,
    /// How to print the result
    #[arg(long, ignore_case = true, default_value = "text")]
    pub(crate) format: Format,
    #[command(flatten)]
    store_security: StoreSecurityFlags,
}

impl StoreAccess {
    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>> {
        if self.store == "memory://" {
            output::warn("each process has a memory:// of its own, so this one is empty");
        }
        Ok(Arc::clone(self.store_security.connect(&self.store).await?.store()))
    }

    /// This works on a store that is full.
    pub(crate) async fn reading<T>(
        &self,
        work: impl AsyncFnOnce(&dyn Session) -> Result<T>,
    ) -> Result<T> {
        self.within(self.open().await?.connect_read_only(SESSION_TIMEOUT).await, work).await
    }

    pub(crate) async fn writing<T>(
        &self,
        work: impl AsyncFnOnce(&dyn Session) -> Result<T>,
    ) -> Result<T> {
        self.within(self.open().await?.connect(SESSION_TIMEOUT).await, work).await
    }

    async fn within<T>(
        &self,
        session: Result<Arc<dyn Session>, StoreError>,
        work: impl AsyncFnOnce(&dyn Session) -> Result<T>,
    ) -> Result<T> {
        let session = session.with_context(|| format!("cannot open {}", self.store))?;
        let outcome = work(&*session).await;
        session.close().await;
        outcome
    }
}
