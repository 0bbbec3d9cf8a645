//! A store's server, and the bare client that seeds it and watches it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cluster::Cluster;
use coord_api::{Limits, Op, Select, Session, ZPath, Znode};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use test_servers::{Etcd, Postgres, ZooKeeper};
use tokio::task::JoinHandle;

use crate::figures::Store;
use crate::runtime::{block_on, spawn};
use crate::stopwatch::{PATIENCE, Stamp, megabytes};

/// As many as the controller has.
const TRANSACTIONS_IN_FLIGHT: usize = 8;
/// Four times the default, as nobody compacts it, and a million partitions are changed many times.
pub(crate) const ETCD_QUOTA: u64 = 8 << 30;
/// What `initdb` sets, where the tests' servers differ.
const POSTGRES_DEFAULTS: [&str; 3] =
    ["shared_buffers=128MB", "max_connections=100", "wal_keep_size=0"];
const SESSION: Duration = Duration::from_mins(1);

/// One member, which syncs each write to its disk before it answers.
#[derive(Debug)]
pub(crate) enum Server {
    Etcd(Etcd),
    ZooKeeper(ZooKeeper),
    Postgres(Postgres),
}

impl Server {
    pub(crate) fn start(store: Store) -> Result<Self> {
        Ok(match store {
            Store::Etcd => {
                Self::Etcd(Etcd::start_with(&[&format!("--quota-backend-bytes={ETCD_QUOTA}")])?)
            }
            Store::Zookeeper => Self::ZooKeeper(ZooKeeper::start_stock()?),
            Store::Postgres => Self::Postgres(Postgres::start_with(&POSTGRES_DEFAULTS)?),
            Store::Raft => bail!("KRaft's log is no server of its own"),
        })
    }

    pub(crate) fn address(&self) -> &str {
        match self {
            Self::Etcd(etcd) => etcd.address(),
            Self::ZooKeeper(zookeeper) => zookeeper.address(),
            Self::Postgres(postgres) => postgres.address(),
        }
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        match self {
            Self::Etcd(etcd) => etcd.process().kill(),
            Self::ZooKeeper(zookeeper) => zookeeper.process().kill(),
            Self::Postgres(postgres) => postgres.kill(),
        }
    }

    pub(crate) fn pause(&mut self) -> Result<()> {
        match self {
            Self::Etcd(etcd) => etcd.process().pause(),
            Self::ZooKeeper(zookeeper) => zookeeper.process().pause(),
            Self::Postgres(postgres) => postgres.pause(),
        }
    }

    pub(crate) fn resume(&mut self) -> Result<()> {
        match self {
            Self::Etcd(etcd) => etcd.process().resume(),
            Self::ZooKeeper(zookeeper) => zookeeper.process().resume(),
            Self::Postgres(postgres) => postgres.resume(),
        }
    }

    /// Starts it again on the same data, and waits until it serves.
    pub(crate) fn restart(&mut self) -> Result<()> {
        match self {
            Self::Etcd(etcd) => etcd.restart(),
            Self::ZooKeeper(zookeeper) => zookeeper.restart(),
            Self::Postgres(postgres) => postgres.restart(),
        }
    }

    /// What counts against etcd's quota.
    pub(crate) fn megabytes(&self) -> Result<f64> {
        let Self::Etcd(etcd) = self else { bail!("only etcd says how large it is") };
        let status = etcd.etcdctl(&["endpoint", "status", "--write-out=json"])?;
        let size = serde_json::from_str::<Value>(&status)?[0]["Status"]["dbSize"].as_u64();
        size.map(megabytes).context("etcd gives no size")
    }

    /// Does `work`, and counts the statements that clients send meanwhile, if this is PostgreSQL.
    pub(crate) fn count_statements(&self, work: impl FnOnce()) -> Result<Option<usize>> {
        let Self::Postgres(postgres) = self else {
            work();
            return Ok(None);
        };
        let log_statements = |which: &str| {
            postgres.psql(&format!("ALTER SYSTEM SET log_statement = '{which}'"))?;
            postgres.psql("SELECT pg_reload_conf()")
        };
        let logged = || {
            let log = postgres.log();
            log.matches("LOG:  statement: ").count() + log.matches("LOG:  execute ").count()
        };
        log_statements("all")?;
        let before = logged();
        work();
        let count = logged() - before;
        log_statements("none")?;
        ensure!(count > 0, "PostgreSQL has logged no statement, not even a session's renewal");
        Ok(Some(count))
    }

    pub(crate) fn url(&self, root: &str) -> String {
        let address = self.address();
        match self {
            Self::Etcd(_) => format!("etcd://{address}/{root}"),
            Self::ZooKeeper(_) => format!("zk://{address}/{root}"),
            Self::Postgres(_) => format!("postgres://{address}/{}/{root}", Postgres::DATABASE),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Client(Arc<dyn Session>);

/// Stamps the next change of one znode.
#[derive(Debug)]
pub(crate) struct Tripwire(JoinHandle<Option<Stamp>>);

impl Client {
    pub(crate) fn connect(url: &str) -> Result<Self> {
        block_on(async { Ok(Self(Cluster::connect(url).await?.store().connect(SESSION).await?)) })
    }

    pub(crate) fn read(&self, selects: &[Select]) -> Result<Vec<Znode>> {
        Ok(block_on(self.0.read(selects))?)
    }

    pub(crate) fn write(&self, ops: impl IntoIterator<Item = Op>) -> Result<()> {
        self.commit(&self.pack(None, ops))
    }

    /// As few transactions as the store allows, each opening with `fence`.
    pub(crate) fn pack(
        &self,
        fence: Option<&Op>,
        ops: impl IntoIterator<Item = Op>,
    ) -> Vec<Vec<Op>> {
        pack(self.0.limits(), fence, ops)
    }

    pub(crate) fn commit(&self, transactions: &[Vec<Op>]) -> Result<()> {
        let commits = stream::iter(transactions).map(|ops| self.0.commit(ops));
        let commits = commits.buffer_unordered(TRANSACTIONS_IN_FLIGHT).map_ok(drop);
        Ok(block_on(commits.try_collect())?)
    }

    pub(crate) fn tripwire(&self, path: ZPath) -> Result<Tripwire> {
        let mut watch = block_on(self.0.watch(Select::Node(path)))?;
        Ok(Tripwire(spawn(async move { watch.next().await.map(|_| Stamp::now()) })))
    }
}

impl Tripwire {
    pub(crate) fn tripped(self) -> Result<Stamp> {
        let stamp = block_on(async { tokio::time::timeout(PATIENCE, self.0).await });
        stamp.context("the store never showed the change")??.context("the watch has ended")
    }
}

fn pack(limits: Limits, fence: Option<&Op>, ops: impl IntoIterator<Item = Op>) -> Vec<Vec<Op>> {
    let (mut transactions, mut bytes) = (Vec::<Vec<Op>>::new(), 0);
    for op in ops {
        bytes += op.size();
        match transactions.last_mut() {
            Some(last) if last.len() < limits.ops && bytes <= limits.bytes => last.push(op),
            _ => {
                bytes = op.size() + fence.map_or(0, Op::size);
                transactions.push(fence.cloned().into_iter().chain([op]).collect());
            }
        }
    }
    transactions
}

#[cfg(test)]
mod tests {
    use coord_api::Version;

    use super::*;

    #[test]
    fn transactions_are_full_fenced_and_within_both_limits() {
        let fence = Op::check(ZPath::new("/f").unwrap(), Version::CREATED);
        let op = Op::create(ZPath::new("/a").unwrap(), vec![0; 100]);
        let lengths = |limits: Limits| {
            let packed = pack(limits, Some(&fence), vec![op.clone(); 5]);
            assert!(packed.iter().all(|ops| ops[0] == fence && limits.admit(ops)));
            packed.iter().map(|ops| ops.len() - 1).collect::<Vec<_>>()
        };
        assert_eq!(lengths(Limits { ops: 4, bytes: 10_000 }), [3, 2]);
        assert_eq!(lengths(Limits { ops: 99, bytes: fence.size() + 2 * op.size() }), [2, 2, 1]);
    }
}
