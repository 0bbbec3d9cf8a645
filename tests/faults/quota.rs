//! etcd's space: compacting it, using it up, and winning it back as an operator would.

use anyhow::{Result, bail, ensure};
use integration_tests::Store;
use test_servers::eventually;

use crate::history::History;

/// Quick to fill, yet far more than the cluster writes between two compactions.
pub(crate) const FLAG: &str = "--quota-backend-bytes=8000000";

/// A key outside the cluster's prefix. Each revision of it takes space until it is compacted.
const BALLAST: &str = "ballast";
const BALLAST_BYTES: usize = 500_000;

/// Drops all history, once it has been checked. Returns the oldest revision that is left.
pub(crate) fn compact(store: &Store, history: &mut History) -> Result<i64> {
    let etcd = store.etcd()?;
    // Another tenant's writes leave every watch that is cut off behind the compaction.
    for _ in 0..2 {
        eventually("etcd to take a write", || etcd.put_key(BALLAST, ""))?;
    }
    compact_checked(store, history)
}

/// Writes until etcd raises its alarm, and so refuses everybody's writes.
pub(crate) fn fill(store: &Store) -> Result<()> {
    let (etcd, ballast) = (store.etcd()?, "x".repeat(BALLAST_BYTES));
    eventually("etcd to run out of space", || match etcd.put_key(BALLAST, &ballast) {
        Ok(()) => bail!("it still takes writes"),
        Err(error) if error.to_string().contains("database space exceeded") => Ok(()),
        Err(error) => Err(error),
    })
}

/// Follows the steps in `docs/stores.md`. Every member must be running.
pub(crate) fn recover(store: &Store, history: &mut History) -> Result<()> {
    let members = store.etcd_members()?;
    for member in &members {
        // A read through a member proves that it has applied all the ballast.
        eventually("a member to catch up", || member.etcdctl(&["get", "--keys-only", BALLAST]))?;
    }
    compact_checked(store, history)?;
    eventually("etcd to take writes again", || {
        // A member that has yet to finish compacting stays large, and raises the alarm anew.
        for member in &members {
            member.etcdctl(&["defrag"])?;
        }
        members[0].etcdctl(&["alarm", "disarm"])?;
        for member in &members {
            member.etcdctl(&["put", BALLAST, ""])?;
        }
        let alarms = members[0].etcdctl(&["alarm", "list"])?;
        ensure!(alarms.trim().is_empty(), "it says {alarms}");
        Ok(())
    })
}

fn compact_checked(store: &Store, history: &mut History) -> Result<i64> {
    let revision = history.replay(store)?;
    let etcd = store.etcd()?.server;
    eventually("etcd to compact", || {
        match etcd.etcdctl(&["compact", "--physical", &revision.to_string()]) {
            Err(error) if !error.to_string().contains("has been compacted") => Err(error),
            _ => Ok(revision),
        }
    })
}
