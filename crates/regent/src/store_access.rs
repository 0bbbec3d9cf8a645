//! How a command that needs no running node reaches the store.

use std::time::Duration;

use anyhow::{Context, Result};
use coord_api::Session;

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
    pub(crate) async fn with_session<T>(
        &self,
        work: impl AsyncFnOnce(&dyn Session) -> Result<T>,
    ) -> Result<T> {
        if self.store == "memory://" {
            output::warn("each process has a memory:// of its own, so this one is empty");
        }
        let cluster = self.store_security.connect(&self.store).await?;
        let session = cluster.store().connect(SESSION_TIMEOUT).await;
        let session = session.with_context(|| format!("cannot open {}", self.store))?;
        let outcome = work(&*session).await;
        session.close().await;
        outcome
    }
}
