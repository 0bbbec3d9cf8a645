//! Stores of several members.

use anyhow::{Context, Result};

use crate::Process;

/// The members of an ensemble: the fewest that can lose one.
pub const ENSEMBLE_SIZE: usize = 3;

/// One server of an ensemble, whichever store it is.
pub trait Member {
    /// Its process, to kill or pause it or to read its log.
    fn process(&mut self) -> &mut Process;

    /// Kills it if it runs, and starts it on the same address and data. This does not wait, as it
    /// cannot serve until a majority runs.
    fn respawn(&mut self) -> Result<()>;

    /// Waits until it serves clients.
    fn await_service(&mut self) -> Result<()>;

    /// Whether it takes itself for the ensemble's leader.
    fn is_leader(&self) -> Result<bool>;

    /// How many watches its own clients hold.
    fn watch_count(&self) -> Result<u64>;
}

pub(crate) fn start<M: Member>(spawn: impl FnMut(usize) -> Result<M>) -> Result<Vec<M>> {
    let mut members = (0..ENSEMBLE_SIZE).map(spawn).collect::<Result<Vec<_>>>()?;
    members.iter_mut().try_for_each(M::await_service)?;
    Ok(members)
}

/// The value of `name` in a report that has one name and one number on each line.
pub(crate) fn figure(report: &str, name: &str) -> Result<u64> {
    report
        .lines()
        .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
        .with_context(|| format!("the server reports no {name}"))
}
