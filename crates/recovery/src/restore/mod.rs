//! Writing a backup to an empty tree.
//!
//! The first transaction creates `/regent/restoring`, and the last deletes it. No node starts while
//! it exists. The first also creates the cluster's id and the controller epoch, which a node or a
//! controller that has just found the tree empty is about to create too. So only one side succeeds.

mod rewrite;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use bytes::Bytes;
use coord_api::{CommitError, Limits, Op, Select, Session, StoreError, Version, ZPath, Znode};
use replica_fsm::ControllerEpoch;
use znodes::{Key, RECLAIM_MARK, encode_controller_epoch};

use crate::Backup;

/// Stands in `/cluster/id` until the end. It is no JSON, so nothing takes it for an id.
pub(crate) const NO_ID_YET: &str = "a restore is unfinished";

/// All that a restore will write.
#[derive(Clone, Debug)]
pub struct Restore {
    backup_name: String,
    controller_epoch: ControllerEpoch,
    cluster_id: Option<Bytes>,
    /// The others. A parent sorts before its children, and a topic before its states.
    znodes: BTreeMap<ZPath, Bytes>,
}

/// A restore's first transaction. It shuts out nodes, controllers and any earlier run.
#[derive(Clone, Debug)]
pub struct Claim {
    ops: Vec<Op>,
    /// The versions that it gives the mark and the controller epoch.
    fence: [Op; 2],
}

/// Why a restore did not finish. Only [`Interrupted`](Self::Interrupted) may have left a part.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum RestoreError {
    #[error(
        "the tree is in use, as a live session holds {0}; stop its nodes, and restore to an empty \
         prefix or chroot"
    )]
    InUse(ZPath),
    #[error("the tree is not empty, as it holds {0}; restore to an empty prefix or chroot")]
    NotEmpty(ZPath),
    #[error(
        "the tree is not empty, as a restore of this backup has finished there; start the nodes"
    )]
    Finished,
    #[error(
        "the tree holds an unfinished restore of another backup; finish that one, or restore to an \
         empty prefix or chroot"
    )]
    OtherBackup,
    #[error(
        "{path} has {bytes} bytes, which is too much for this store's transactions of {limit}; \
         restore to the kind of store that it came from"
    )]
    TooLarge { path: ZPath, bytes: usize, limit: usize },
    #[error("the restore was interrupted: {0}; run it again")]
    Interrupted(CommitError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Restore {
    /// The restore of `backup` that raises each epoch by `leap`, which [`Backup::leap_at`] gives.
    pub fn new(backup: &Backup, leap: u32) -> Self {
        let (controller_epoch, mut znodes) = rewrite::for_new_store(&backup.znodes, leap);
        let cluster_id = znodes.remove(&Key::ClusterId.path());
        Self { backup_name: backup.name(), controller_epoch, cluster_id, znodes }
    }

    /// What it stores in `/controller_epoch`.
    pub fn controller_epoch(&self) -> ControllerEpoch {
        self.controller_epoch
    }

    /// Writes it all, to a tree that is empty or holds an unfinished restore of the same backup.
    pub async fn run(&self, session: &dyn Session) -> Result<(), RestoreError> {
        let (everything, limits) = ([Select::Tree(ZPath::root())], session.limits());
        let claim = self.claim(&session.read(&everything).await?, limits)?;
        match session.commit(claim.ops()).await {
            Ok(_) => {}
            Err(CommitError::Refused { path, .. }) => return Err(RestoreError::NotEmpty(path)),
            Err(error) => return Err(RestoreError::Interrupted(error)),
        }
        // Only now can no write of an earlier run land any more.
        let tree = session.read(&everything).await;
        let tree = tree.map_err(|it| RestoreError::Interrupted(CommitError::NotApplied(it)))?;
        for ops in self.transactions(&claim, &tree, limits) {
            session.commit(&ops).await.map_err(RestoreError::Interrupted)?;
        }
        Ok(())
    }

    /// The first transaction for a store that holds `tree`, or the reason not to begin.
    pub fn claim(&self, tree: &[Znode], limits: Limits) -> Result<Claim, RestoreError> {
        let own = [
            (Key::Restoring.path(), Bytes::from(self.backup_name.clone())),
            (Key::ControllerEpoch.path(), encode_controller_epoch(self.controller_epoch).into()),
            (Key::ClusterId.path(), NO_ID_YET.into()),
        ];
        let find = |path: &ZPath| tree.iter().find(|znode| znode.path == *path);
        let mut expected = BTreeSet::from([ZPath::root()]);
        if let Some(mark) = find(&Key::Restoring.path()) {
            if mark.data != self.backup_name {
                return Err(RestoreError::OtherBackup);
            }
            let paths = self.znodes.keys().chain(own.iter().map(|(path, _)| path));
            expected.extend(paths.flat_map(|path| successors(Some(path.clone()), ZPath::parent)));
        }
        if let Some(held) = tree.iter().find(|znode| znode.stat.owner.is_some()) {
            return Err(RestoreError::InUse(held.path.clone()));
        }
        if find(&Key::Restored.path())
            .is_some_and(|it| it.data.starts_with(self.backup_name.as_bytes()))
        {
            return Err(RestoreError::Finished);
        }
        if let Some(other) = tree.iter().find(|znode| !expected.contains(&znode.path)) {
            return Err(RestoreError::NotEmpty(other.path.clone()));
        }

        let version = |path: &ZPath| find(path).map(|znode| znode.stat.version);
        let fence = [Key::Restoring, Key::ControllerEpoch].map(|key| {
            Op::check(key.path(), version(&key.path()).map_or(Version::CREATED, Version::next))
        });
        let ops = own.map(|(path, data)| Op::put(path.clone(), data, version(&path)));
        let claim = Claim { ops: ops.into(), fence };
        self.check_sizes(&claim, limits).map(|()| claim)
    }

    /// The transactions that follow `claim`, in order, given the `tree` that was read after it.
    pub fn transactions(&self, claim: &Claim, tree: &[Znode], limits: Limits) -> Vec<Vec<Op>> {
        let found: BTreeMap<_, _> = tree.iter().map(|znode| (&znode.path, znode)).collect();
        let (mut transactions, mut size) = (Vec::<Vec<Op>>::new(), 0);
        for (path, data) in &self.znodes {
            let known = found.get(path);
            if known.is_some_and(|znode| znode.data == data) {
                continue;
            }
            let put = Op::put(path.clone(), data.clone(), known.map(|znode| znode.stat.version));
            size += put.size();
            if let Some(open) = transactions.last_mut()
                && open.len() < limits.ops
                && size <= limits.bytes
            {
                open.push(put);
            } else {
                let next = claim.fenced([put]);
                size = next.iter().map(Op::size).sum();
                transactions.push(next);
            }
        }
        transactions.push(self.last_transaction(claim));
        transactions
    }

    fn last_transaction(&self, claim: &Claim) -> Vec<Op> {
        let path = Key::ClusterId.path();
        let id = match self.cluster_id.clone() {
            Some(data) => Op::Set { path, data, version: None },
            None => Op::Delete { path, version: None },
        };
        let record =
            format!("{} at epoch {}{RECLAIM_MARK}", self.backup_name, self.controller_epoch);
        let record = Op::create(Key::Restored.path(), record);
        claim.fenced([id, record, Op::Delete { path: Key::Restoring.path(), version: None }])
    }

    fn check_sizes(&self, claim: &Claim, limits: Limits) -> Result<(), RestoreError> {
        let too_large = |path, bytes| RestoreError::TooLarge { path, bytes, limit: limits.bytes };
        for (path, data) in &self.znodes {
            if !limits.admit(&claim.fenced([Op::create(path.clone(), data.clone())])) {
                return Err(too_large(path.clone(), data.len()));
            }
        }
        match &self.cluster_id {
            Some(id) if !limits.admit(&self.last_transaction(claim)) => {
                Err(too_large(Key::ClusterId.path(), id.len()))
            }
            _ => Ok(()),
        }
    }
}

impl Claim {
    /// The transaction.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    fn fenced(&self, ops: impl IntoIterator<Item = Op>) -> Vec<Op> {
        self.fence.iter().cloned().chain(ops).collect()
    }
}
