use std::pin::Pin;
use std::sync::Arc;

use crate::runtime::{LeadershipWatch, wait_for};
use crate::{Offset, PermitRefused, ReadRound};

/// A linearizable read that has [begun](crate::Leadership::read_barrier).
///
/// Awaiting it gives the offset up to which the state must be applied before the read is answered.
/// It does not keep the leadership alive.
#[derive(Clone, Debug)]
#[must_use = "a read is not safe to answer until its barrier is passed"]
pub struct ReadBarrier {
    watch: Arc<LeadershipWatch>,
    round: ReadRound,
    offset: Offset,
}

impl ReadBarrier {
    pub(crate) fn new(watch: Arc<LeadershipWatch>, round: ReadRound, offset: Offset) -> Self {
        Self { watch, round, offset }
    }

    /// The round that the followers must confirm. Any later one does too.
    pub fn round(&self) -> ReadRound {
        self.round
    }

    /// What awaiting it would give now, or `None` if that would wait.
    pub fn outcome(&self) -> Option<Result<Offset, PermitRefused>> {
        match self.watch.state() {
            state if state.confirmed_round >= self.round.serial => Some(Ok(self.offset)),
            state if state.is_over => Some(Err(PermitRefused::NotLeader)),
            state if state.under_min_isr => Some(Err(PermitRefused::UnderMinIsr)),
            _ => None,
        }
    }
}

impl IntoFuture for ReadBarrier {
    type Output = Result<Offset, PermitRefused>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { wait_for(&self.watch.read_settled, || self.outcome()).await })
    }
}
