//! SIGTERM and SIGINT.

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Requests to stop. Once this exists, neither signal kills the process.
#[derive(Debug)]
pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub(crate) fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    /// Does `work`, unless a signal comes first.
    pub(crate) async fn unless_signalled<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            _ = self.terminate.recv() => None,
            _ = self.interrupt.recv() => None,
            done = work => Some(done),
        }
    }

    /// Sees `shutdown` through, unless one more signal cuts it short.
    pub(crate) async fn shut_down(
        mut self,
        shutdown: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let Some(outcome) = self.unless_signalled(shutdown).await else {
            bail!("a second signal cut the shutdown short; the cluster will take this for a crash");
        };
        outcome
    }
}
