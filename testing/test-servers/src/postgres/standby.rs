//! Streaming replication, which is asynchronous, and promotion.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{DATA, Postgres};
use crate::{eventually, stdout_of};

impl Postgres {
    /// Starts a hot standby of this server, and returns once it has caught up.
    pub fn start_standby(&self) -> Result<Self> {
        let standby = Self::start_on(|home| self.copy_for_standby(home))?;
        standby.await_replay_of(self)?;
        Ok(standby)
    }

    /// Kills it, drops its data, and starts it at the same address as a standby of `primary`.
    /// Returns once it has caught up.
    pub fn rejoin(&mut self, primary: &Self) -> Result<()> {
        self.replace_data(|home| primary.copy_for_standby(home))?;
        self.await_replay_of(primary)
    }

    fn copy_for_standby(&self, home: &Path) -> Result<()> {
        stdout_of(self.base_backup(&home.join(DATA))?.arg("--write-recovery-conf")).map(drop)
    }

    /// Returns once this standby has applied all that `primary` had committed at the call.
    pub fn await_replay_of(&self, primary: &Self) -> Result<()> {
        let end = primary.psql("SELECT pg_current_wal_flush_lsn()")?;
        let has_replayed = format!("pg_last_wal_replay_lsn() >= '{}'", end.trim());
        self.await_truth("the standby to catch up", &has_replayed)
    }

    /// From its return this standby receives nothing more.
    pub fn stop_following(&self) -> Result<()> {
        self.psql("ALTER SYSTEM SET primary_conninfo = ''")?;
        self.psql("SELECT pg_reload_conf()")?;
        self.await_truth(
            "the standby to stop receiving",
            "current_setting('primary_conninfo') = '' AND NOT EXISTS \
             (SELECT FROM pg_stat_activity WHERE backend_type = 'walreceiver') AND NOT EXISTS \
             (SELECT FROM pg_stat_wal_receiver)",
        )
    }

    /// Makes this standby a primary, and returns once it takes writes.
    pub fn promote(&mut self) -> Result<()> {
        self.psql("SELECT pg_promote(wait => false)")?;
        self.await_truth("the standby to be promoted", "NOT pg_is_in_recovery()")
    }

    fn await_truth(&self, what: &str, condition: &str) -> Result<()> {
        eventually(what, || {
            ensure!(self.psql(&format!("SELECT {condition}"))?.trim() == "t", "not {condition}");
            Ok(())
        })
    }
}
