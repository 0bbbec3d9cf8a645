//! Seizing `/controller`, and writing as its holder beside the core.

use std::sync::Arc;

use controller_core::{Resignation, session_info};
use coord_api::{CommitError, Op, Select, Session, StoreError, Version, Znode};
use coord_zookeeper::ZooKeeperSession;
use replica_fsm::{BrokerId, ControllerEpoch};
use znodes::{Key, check_format, encode_controller_epoch, parse_controller_epoch};

use crate::{Blocker, Error};

/// An attempt is lost only to another writer's success.
const ATTEMPTS: usize = 16;

/// This node's hold on `/controller`, and the epoch that came with it.
#[derive(Debug)]
pub(crate) struct ControllerClaim {
    pub(crate) session: Arc<dyn Session>,
    pub(crate) epoch: ControllerEpoch,
    /// The version of `/controller_epoch` that the claim wrote. The core may move it on.
    pub(crate) first_fence: Version,
}

impl ControllerClaim {
    /// Replaces the current controller in one transaction. Brokers never find `/controller`
    /// missing, so none starts an election.
    ///
    /// It also marks `id` as a takeover's, and removes that mark from the ids that `brokers` now
    /// use.
    pub(crate) async fn seize(
        session: Arc<dyn Session>,
        id: BrokerId,
        brokers: &[BrokerId],
    ) -> Result<Self, Error> {
        let mark = Key::Takeover(id);
        let selects =
            [&Key::Controller, &Key::ControllerEpoch, &Key::Format, &Key::Restoring, &mark]
                .map(Key::select);
        let mut attempts = 1..ATTEMPTS;
        loop {
            let znodes = session.read(&selects).await?;
            check_format(&znodes).map_err(|it| Error::Unsafe(vec![Blocker::UnknownFormat(it)]))?;
            let (holder, counter) =
                (Key::Controller.find(&znodes), Key::ControllerEpoch.find(&znodes));
            let (epoch, fence) = (epoch_in(counter)?, counter.map(|znode| znode.stat.version));
            // An earlier attempt has landed, though its reply was lost.
            if let Some(first_fence) = fence
                && holder.is_some_and(|znode| znode.stat.owner == Some(session.id()))
            {
                return Ok(Self { session, epoch, first_fence });
            }
            if holder.is_some_and(|it| {
                znodes::ControllerZnode::parse(&it.data).is_ok_and(|it| it.is_kraft)
            }) {
                return Err(Error::Unsafe(vec![Blocker::Migration("/controller".to_owned())]));
            }
            if Key::Restoring.find(&znodes).is_some() {
                return Err(Error::Unsafe(vec![Blocker::RestoreUnfinished]));
            }

            let exhausted = || Error::damaged(&Key::ControllerEpoch, "it cannot rise further");
            let epoch = epoch.next().ok_or_else(exhausted)?;
            let data = znodes::ControllerZnode::encode(id, session_info(&*session).unix_millis);
            let mut ops = vec![
                Op::put(Key::ControllerEpoch.path(), encode_controller_epoch(epoch), fence),
                Op::create_ephemeral(Key::Controller.path(), data),
                Op::create_ephemeral(Key::Term(epoch, session.id()).path(), ""),
                Op::put(mark.path(), "", mark.find(&znodes).map(|znode| znode.stat.version)),
            ];
            ops.extend(brokers.iter().map(|&id| Op::DeleteTree { path: Key::Takeover(id).path() }));
            let outcome = match (holder, ZooKeeperSession::of(&*session)) {
                (None, _) => session.commit(&ops).await,
                (Some(old), Some(zookeeper)) => zookeeper.commit_replacing(&old.path, &ops).await,
                (Some(Znode { path, .. }), None) => {
                    let why = format!("it cannot replace {path} in one transaction; use ZooKeeper");
                    Err(CommitError::NotApplied(StoreError::Rejected(why)))
                }
            };
            match outcome {
                Ok(_) => {
                    let first_fence = fence.map_or(Version::CREATED, Version::next);
                    return Ok(Self { session, epoch, first_fence });
                }
                Err(CommitError::Refused { .. } | CommitError::Unknown(_))
                    if attempts.next().is_some() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Reads `selects`, and commits what `plan` makes of them, fenced on the epoch. If the znodes
    /// change in between, it starts again.
    pub(crate) async fn update<T>(
        &self,
        selects: &[Select],
        plan: impl Fn(&[Znode]) -> Result<(Vec<Op>, T), Error>,
    ) -> Result<T, Error> {
        let selects = [selects, &[Key::ControllerEpoch.select()]].concat();
        let mut attempts = 1..ATTEMPTS;
        loop {
            let znodes = self.session.read(&selects).await?;
            let counter = Key::ControllerEpoch
                .find(&znodes)
                .filter(|&counter| epoch_in(Some(counter)).is_ok_and(|epoch| epoch == self.epoch))
                .ok_or(Error::Deposed(Resignation::Fenced))?;
            let (mut ops, result) = plan(&znodes)?;
            if ops.is_empty() {
                return Ok(result);
            }
            let term = Key::Term(self.epoch, self.session.id());
            ops.insert(0, Op::check(counter.path.clone(), counter.stat.version));
            ops.insert(1, Op::check(term.path(), Version::CREATED));
            match self.session.commit(&ops).await {
                Ok(_) => return Ok(result),
                Err(CommitError::Refused { .. }) if attempts.next().is_some() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn epoch_in(counter: Option<&Znode>) -> Result<ControllerEpoch, Error> {
    let epoch = counter.map_or(Ok(ControllerEpoch(0)), |it| parse_controller_epoch(&it.data));
    epoch.map_err(|cause| Error::damaged(&Key::ControllerEpoch, cause))
}
