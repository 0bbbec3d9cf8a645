//! Sending a transaction, and telling how it ended.

use std::collections::{HashMap, HashSet};

use coord_api::{
    CommitError, Committed, CreateMode, Op, Refusal, Security, Select, StoreError, Version, ZPath,
};
use zookeeper_client::{self as zk, MultiWriteError, MultiWriteResult, MultiWriter};

use crate::link::Link;
use crate::plan::{ObservedTree, Step, Transaction, deleted_trees};
use crate::{acl, read};

/// An attempt is lost only to a rival's commit that succeeded, so a few are nearly always enough.
const ATTEMPTS: usize = 32;

/// Why a multi is not known to be applied.
enum MultiError {
    /// The tree differs from what was observed at this path. Nothing was applied.
    Outdated(ZPath),
    Failed(CommitError),
}

impl From<StoreError> for MultiError {
    fn from(error: StoreError) -> Self {
        Self::Failed(CommitError::NotApplied(error))
    }
}

/// `replaced` is deleted ahead of every write, in the same multi.
pub(crate) async fn commit(
    link: &Link,
    replaced: Option<&ZPath>,
    ops: &[Op],
) -> Result<Committed, CommitError> {
    // The first attempt takes the parents for granted, which makes most commits one round trip.
    let mut outcome = attempt(link, replaced, ops, Parents::Assumed).await;
    for _ in 1..ATTEMPTS {
        let Err(MultiError::Outdated(_)) = outcome else { break };
        outcome = attempt(link, replaced, ops, Parents::LookedUp).await;
    }
    outcome.map_err(|failed| match failed {
        MultiError::Failed(error) => error,
        MultiError::Outdated(path) => CommitError::NotApplied(StoreError::Unavailable(format!(
            "other writers changed the tree around {path} under {ATTEMPTS} attempts; try again"
        ))),
    })
}

#[derive(PartialEq, Eq)]
enum Parents {
    Assumed,
    LookedUp,
}

async fn attempt(
    link: &Link,
    replaced: Option<&ZPath>,
    ops: &[Op],
    parents: Parents,
) -> Result<Committed, MultiError> {
    let transaction = Transaction::new(ops, &link.chroot)?;
    let mut observed = ObservedTree::default();
    if parents == Parents::LookedUp {
        observed.missing = absent(link, transaction.parents()).await?;
    }
    let trees: Vec<_> = deleted_trees(ops).chain(replaced).cloned().map(Select::Tree).collect();
    if !trees.is_empty() {
        observed.to_delete = read::paths(link, &trees).await?;
    }

    let plan = transaction.plan(&observed)?;
    for batch in &plan.ahead {
        send(link, ops, batch).await.map_err(|failed| match failed {
            // Whatever became of this batch, the transaction itself was never sent.
            MultiError::Failed(CommitError::Unknown(error)) => error.into(),
            other => other,
        })?;
    }
    let results = send(link, ops, &plan.transaction).await?;
    sequential_names(&plan.transaction, results).map_err(MultiError::Failed)
}

async fn absent(link: &Link, mut paths: HashSet<ZPath>) -> Result<HashSet<ZPath>, StoreError> {
    let selects: Vec<_> = paths.iter().cloned().map(Select::Node).collect();
    for znode in read::znodes(link, &selects).await? {
        paths.remove(&znode.path);
    }
    Ok(paths)
}

async fn send(
    link: &Link,
    ops: &[Op],
    steps: &[Step<'_>],
) -> Result<Vec<MultiWriteResult>, MultiError> {
    let failure = |path: &ZPath, error| link.failure(&format!("write {path}"), &error);
    let unknown = |error| MultiError::Failed(CommitError::Unknown(error));
    let channel = link.connected().await?;
    let mut multi = channel.client().new_multi_writer();
    for step in steps {
        add(&mut multi, step, &link.ensemble.security)
            .map_err(|error| failure(step.path(), error))?;
    }
    let (position, error) = match channel.during(multi.commit()).await.map_err(unknown)? {
        Ok(results) => return Ok(results),
        Err(MultiWriteError::OperationFailed { index, source }) => (index, source),
        Err(MultiWriteError::RequestFailed { source }) => {
            let turned_away = matches!(source, zk::Error::Throttled | zk::Error::NotReadOnly);
            let error = link.failure("commit", &source);
            return Err(if turned_away { error.into() } else { unknown(error) });
        }
    };

    let Some(step) = steps.get(position) else { return Err(link.failure("commit", &error).into()) };
    Err(match (step, refusal(&error)) {
        (_, None) => failure(step.path(), error).into(),
        (Step::Parent(_) | Step::Prune(_), Some(_))
        | (Step::Asked(_, Op::Create { .. }), Some(Refusal::Missing)) => {
            MultiError::Outdated(step.path().clone())
        }
        (&Step::Asked(index, _), Some(refusal)) => {
            let earlier = earlier_refusal(link, &ops[..index], &steps[..position]).await;
            let (index, refusal) = earlier.unwrap_or((index, refusal));
            let path = ops[index].path().clone();
            MultiError::Failed(CommitError::Refused { index, path, refusal })
        }
    })
}

fn add(multi: &mut MultiWriter<'_>, step: &Step<'_>, security: &Security) -> Result<(), zk::Error> {
    let path = step.path().as_str();
    let options = |mode: zk::CreateMode| mode.with_acls(acl::of_new(step.path(), security));
    match step {
        Step::Asked(_, Op::Check { version, .. }) => multi.add_check_version(path, exact(*version)),
        Step::Asked(_, Op::Create { data, mode, .. }) => {
            let mode = match mode {
                CreateMode::Persistent => zk::CreateMode::Persistent,
                CreateMode::Ephemeral => zk::CreateMode::Ephemeral,
                CreateMode::Sequential => zk::CreateMode::PersistentSequential,
            };
            multi.add_create(path, data, &options(mode))
        }
        Step::Asked(_, Op::Set { data, version, .. }) => {
            multi.add_set_data(path, data, version.map(exact))
        }
        Step::Asked(_, Op::Delete { version, .. }) => multi.add_delete(path, version.map(exact)),
        Step::Parent(_) => multi.add_create(path, &[], &options(zk::CreateMode::Persistent)),
        Step::Prune(_) | Step::Asked(_, Op::DeleteTree { .. }) => multi.add_delete(path, None),
    }
}

/// ZooKeeper takes -1 for any version, which would make a fence of it pass. The stand-in is as
/// many billions of writes away.
fn exact(Version(version): Version) -> i32 {
    if version == -1 { -2 } else { version }
}

fn refusal(error: &zk::Error) -> Option<Refusal> {
    match error {
        zk::Error::NoNode => Some(Refusal::Missing),
        zk::Error::NodeExists => Some(Refusal::Exists),
        zk::Error::BadVersion => Some(Refusal::OtherVersion),
        zk::Error::NotEmpty => Some(Refusal::NotEmpty),
        _ => None,
    }
}

/// A multi stops at its first failed step, and steps are not in the caller's order. So this reads
/// the znodes of those `earlier` operations that the multi never reached, and judges them.
///
/// If they cannot be read, the refusal that the server gave is still a true one.
async fn earlier_refusal(
    link: &Link,
    earlier: &[Op],
    passed: &[Step<'_>],
) -> Option<(usize, Refusal)> {
    let mut unjudged: Vec<_> = earlier.iter().map(Some).collect();
    for step in passed {
        if let Step::Asked(index, _) = step
            && let Some(op) = unjudged.get_mut(*index)
        {
            *op = None;
        }
    }
    let nodes: Vec<_> =
        unjudged.iter().flatten().map(|op| Select::Node(op.path().clone())).collect();
    if nodes.is_empty() {
        return None;
    }
    let znodes = read::znodes(link, &nodes).await.ok()?;
    let versions: HashMap<_, _> = znodes.iter().map(|it| (&it.path, it.stat.version)).collect();
    unjudged.into_iter().enumerate().find_map(|(index, op)| {
        let op = op?;
        Some((index, op.refusal(versions.get(op.path()).copied())?))
    })
}

fn sequential_names(
    steps: &[Step<'_>],
    results: Vec<MultiWriteResult>,
) -> Result<Committed, CommitError> {
    let mut results = results.into_iter();
    let mut sequential = Vec::new();
    for step in steps {
        let result = results.next();
        if let Step::Asked(_, Op::Create { mode: CreateMode::Sequential, path: prefix, .. }) = step
        {
            let name = match result {
                Some(MultiWriteResult::Create { path, .. }) => ZPath::new(path).ok(),
                _ => None,
            };
            sequential.push(name.ok_or_else(|| {
                let reason = format!("ZooKeeper did not name the new {prefix}; list its parent");
                CommitError::Unknown(StoreError::Unavailable(reason))
            })?);
        }
    }
    Ok(Committed { sequential })
}
