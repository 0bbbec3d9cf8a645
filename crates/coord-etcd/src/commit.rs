//! Sends a transaction, and draws its sequence numbers again if a rival took them.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{CommitError, Committed, Op, StoreError, ZPath};
use tokio::time::{Instant, timeout_at};

use crate::client::Client;
use crate::connection::CALL_TIMEOUT;
use crate::plan::{Conflict, Counter, LIMITS, TxnPlan, numbered_under};
use crate::proto::{Action, KeyValue, Range, Txn};

impl Client {
    pub(crate) async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.lease
            .life
            .deadline()
            .and_then(|_| LIMITS.validate(ops))
            .map_err(CommitError::NotApplied)?;
        let parents: BTreeSet<_> = ops.iter().filter_map(numbered_under).collect();
        let deadline = Instant::now() + CALL_TIMEOUT;
        let _turn = if parents.is_empty() {
            None
        } else {
            Some(timeout_at(deadline, self.numbering.lock()).await.map_err(|_| contended())?)
        };

        // Names that a restore or a hand made lie ahead of the counter. Doubling the stride gets
        // past any run of them in a few tries.
        let mut stride = 0_u64;
        while Instant::now() < deadline {
            let counters = self.lease.life.during(self.counters(&parents, stride)).await.flatten();
            let counters = counters.map_err(CommitError::NotApplied)?;
            let plan = TxnPlan::new(&self.keys, self.lease.id, ops, counters);
            let sent = self.lease.life.during(self.link.submit(&plan.txn)).await;
            let reply = sent.map_err(CommitError::Unknown)??;
            if reply.succeeded {
                return Ok(plan.committed);
            }
            let versions = reply.steps.iter().map(|step| Ok(step.range.key()?.version));
            let versions: Vec<_> =
                versions.collect::<Result<_, _>>().map_err(CommitError::NotApplied)?;
            match plan.conflict(&versions).ok_or_else(unexplained)? {
                Conflict::SessionGone => {
                    self.lease.life.end();
                    return Err(CommitError::NotApplied(StoreError::SessionEnded));
                }
                Conflict::Refused(index, refusal) => {
                    let path = ops[index].path().clone();
                    return Err(CommitError::Refused { index, path, refusal });
                }
                Conflict::CounterMoved => {}
                Conflict::NameTaken => stride = stride.saturating_mul(2).max(1),
            }
        }
        Err(contended())
    }

    /// Each parent's counter, moved on by `stride`.
    async fn counters(
        &self,
        parents: &BTreeSet<ZPath>,
        stride: u64,
    ) -> Result<BTreeMap<ZPath, Counter>, StoreError> {
        if parents.is_empty() {
            return Ok(BTreeMap::new());
        }
        let get =
            |parent| Action::Range(Range { key: self.keys.counter(parent), ..Range::default() });
        let success = parents.iter().map(|parent| get(parent).into()).collect();
        let reply = self.link.ask(Txn { success, ..Txn::default() }, CALL_TIMEOUT).await?;
        let counters = parents.iter().zip(&reply.steps).map(|(parent, step)| {
            let KeyValue { value, version, .. } = step.range.key()?;
            let stored: u64 = String::from_utf8_lossy(&value).parse().unwrap_or(0);
            Ok((
                parent.clone(),
                Counter { next: stored.saturating_add(stride), key_version: version },
            ))
        });
        counters.collect()
    }
}

fn unexplained() -> CommitError {
    let cause = "etcd refused a transaction whose conditions hold; check its log";
    CommitError::NotApplied(StoreError::Unavailable(cause.to_owned()))
}

fn contended() -> CommitError {
    CommitError::NotApplied(StoreError::Unavailable(format!(
        "other writers took every sequence number for {CALL_TIMEOUT:?}; try again"
    )))
}
