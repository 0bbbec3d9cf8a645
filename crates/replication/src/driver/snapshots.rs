//! Taking snapshots, and copying them from a leader to a follower.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use cluster::wire::messages::{CopySnapshotRequest, CopySnapshotResponse};
use cluster::wire::{Connection, Uuid};
use cluster::{Follow, FollowerToken, Offset, PartitionIndex, TopicId};
use replication_core::{Refusal, Report};
use tokio::time;
use tracing::info;

use super::fetcher::CALL_TIMEOUT;
use super::{Driver, Key, LogChange, protocol, throttle};
use crate::ShardId;
use crate::log::Leader;
use crate::storage::{BLOCK_BYTES, Draft, Position, SnapshotCopy};

/// Each request's blocks are synced, and the logs on the same disk wait behind that.
const BLOCKS_PER_REQUEST: usize = 2;
/// A follower that is throttled asks again at once.
const UNDECIDED_PAUSE: Duration = Duration::from_millis(20);

/// Begins a snapshot of the committed records before `end`, where a batch must end. This blocks.
pub(crate) fn begin_snapshot(driver: &Driver, key: &Key, end: Offset) -> io::Result<Option<Draft>> {
    let mut files = key.log.files();
    let history = driver.look(|state| {
        let log =
            state.engine.log(key).filter(|log| log.snapshot_end < end && end <= log.committed);
        log.map(|log| log.history.clone())
    });
    let Some(mut history) = history else { return Ok(None) };
    history.truncate(end);
    files.draft_snapshot(&history).map(Some)
}

/// Has `fill` write what stands for those records, and trims the log. This blocks.
pub(crate) fn finish_snapshot(
    driver: &Arc<Driver>,
    key: &Key,
    mut draft: Draft,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    draft.write(&key.log, fill)?;
    let mut files = key.log.files();
    let kept = files.keep_snapshot(&draft);
    if matches!(kept, Ok(Some(_))) {
        driver.with(|state| {
            state.engine.trimmed(key, key.log.start(), draft.end());
            state.touch(key);
        });
    }
    drop(files);
    // The files may be neither as they were nor as they should be.
    kept.map(drop).inspect_err(|cause| driver.fail(key, cause))
}

/// Begins a new segment. A failure takes the replica offline. This blocks.
pub(crate) fn roll(driver: &Arc<Driver>, key: &Key) {
    let rolled = if key.has_failed() { Ok(()) } else { key.log.files().roll() };
    if let Err(cause) = rolled {
        driver.fail(key, &cause);
    }
}

/// A leader's end of the copying.
pub(crate) async fn serve_snapshot(
    driver: &Arc<Driver>,
    request: &CopySnapshotRequest,
) -> CopySnapshotResponse {
    match read_blocks(driver, request).await {
        Ok(blocks) => CopySnapshotResponse { blocks: blocks.into(), ..Default::default() },
        Err(refusal) => CopySnapshotResponse {
            error_code: protocol::write_refusal(refusal),
            ..Default::default()
        },
    }
}

async fn read_blocks(
    driver: &Arc<Driver>,
    request: &CopySnapshotRequest,
) -> Result<Vec<u8>, Refusal> {
    let (topic_id, partition) = (TopicId(request.topic_id.0), PartitionIndex(request.partition));
    let key = driver.look(|state| state.by_id.get(&ShardId { topic_id, partition }).cloned());
    let key = key.ok_or(Refusal::NotLeader)?;
    let leader = Leader::of(driver, key.clone()).ok_or(Refusal::NotLeader)?;
    let token = FollowerToken {
        follower: request.broker_id.into(),
        registration: request.broker_epoch.into(),
        leader_epoch: request.leader_epoch.into(),
    };
    key.report(Report { token, offset: None, round: None })?;
    let metadata = driver.node.metadata();
    let rate = metadata.copy_rates(driver.node.id()).leader;
    let rate = rate.filter(|_| throttle::is_throttled(&metadata, key.id(), token.follower));
    let is_undecided = throttle::is_undecided(&metadata, key.id(), token.follower);
    drop(metadata);
    if is_undecided {
        time::sleep(UNDECIDED_PAUSE).await;
        return Err(Refusal::Throttled);
    }
    if let Some(rate) = rate
        && let Some(wait) = driver.as_leader.wait(rate)
    {
        time::sleep(wait).await;
        if driver.as_leader.wait(rate).is_some() {
            return Err(Refusal::Throttled);
        }
    }
    let (snapshot, block) =
        (request.snapshot_id.cast_unsigned(), request.next_block.cast_unsigned());
    let most = rate.map_or(usize::MAX, throttle::portion) / BLOCK_BYTES;
    let count = most.clamp(1, BLOCKS_PER_REQUEST);
    let blocks =
        leader.with_files(move |log| log.read_snapshot(Position { snapshot, block }, count));
    let blocks = blocks.await.or(Err(Refusal::NotLeader))?;
    if rate.is_some() {
        driver.as_leader.spend(blocks.len(), 0);
    }
    Ok(blocks)
}

/// A follower's end of the copying. It has a connection of its own, so that it holds up no fetch.
pub(super) struct Transfer<'a> {
    driver: &'a Arc<Driver>,
    key: &'a Key,
    follow: &'a Follow,
    connection: Option<Connection>,
    /// `None` while a job on the disk has it.
    copy: Option<SnapshotCopy>,
}

/// Why a request brought no blocks.
#[derive(Debug, thiserror::Error)]
pub(super) enum Miss {
    #[error(transparent)]
    Connection(#[from] cluster::wire::ClientError),
    #[error(transparent)]
    Refused(Refusal),
    #[error("the leader's snapshot has arrived damaged, or does not continue this log")]
    Unsound,
}

impl<'a> Transfer<'a> {
    pub(super) async fn resume(
        driver: &'a Arc<Driver>,
        key: &'a Key,
        follow: &'a Follow,
    ) -> io::Result<Self> {
        let owner = key.clone();
        let copy = driver.disk.run_long(move |_| {
            let mut copy = owner.log.files().copy_snapshot()?;
            copy.resume()?;
            // It may be of an earlier leader's log.
            if copy.is_whole() {
                copy.discard()?;
            }
            Ok(copy)
        });
        let copy = copy.await?;
        let (name, leader, block) = (&key.id().partition, follow.leader(), copy.next().block);
        info!("{name} copies a snapshot from node {leader}, from block {block} on");
        Ok(Self { driver, key, follow, connection: None, copy: Some(copy) })
    }

    /// Asks for the next blocks. This may be cancelled.
    pub(super) async fn fetch(&mut self) -> Result<bytes::Bytes, Miss> {
        let is_throttled = await_follower_throttle(self.driver, self.key).await;
        let mut connection = if let Some(connection) = self.connection.take() {
            connection
        } else {
            let address = self.follow.endpoint().to_string();
            self.driver.node.transport().connect(&address, "regent-follower", CALL_TIMEOUT).await?
        };
        let next = self.copy.as_ref().map(SnapshotCopy::next).unwrap_or_default();
        let (id, token) = (self.key.id(), self.follow.token());
        let request = CopySnapshotRequest {
            topic_id: Uuid(id.topic_id.0),
            partition: id.partition.partition.0,
            broker_id: token.follower.0,
            broker_epoch: token.registration.0,
            leader_epoch: token.leader_epoch.0,
            snapshot_id: next.snapshot.cast_signed(),
            next_block: next.block.cast_signed(),
            ..Default::default()
        };
        let response = connection.call(&request, 0).await?;
        self.connection = Some(connection);
        if response.error_code.is_error() {
            return Err(Miss::Refused(protocol::read_refusal(response.error_code)));
        }
        if is_throttled {
            self.driver.as_follower.spend(response.blocks.len(), 0);
        }
        Ok(response.blocks)
    }

    /// Stores `blocks`. Once the copy is whole, it puts that in place of the log, and says so.
    pub(super) async fn store(&mut self, blocks: bytes::Bytes) -> io::Result<Result<bool, Miss>> {
        let mut copy = self.copy.take().ok_or_else(|| io::Error::other("the copy has failed"))?;
        let append = move |_: &_| Ok((copy.append(&blocks)?, copy));
        let (is_sound, mut copy) = self.driver.disk.run(append).await?;
        if !is_sound || !copy.is_whole() {
            self.copy = Some(copy);
            return Ok(if is_sound { Ok(false) } else { Err(Miss::Unsound) });
        }
        let (driver, key) = (Arc::clone(self.driver), self.key.clone());
        let install = move |_: &_| Ok((install(&driver, &key, &mut copy)?, copy));
        let (is_installed, copy) = self.driver.disk.run_long(install).await?;
        self.copy = Some(copy);
        Ok(if is_installed { Ok(true) } else { Err(Miss::Unsound) })
    }
}

fn install(driver: &Arc<Driver>, key: &Key, copy: &mut SnapshotCopy) -> io::Result<bool> {
    let fits = |history: &_| driver.look(|state| state.engine.may_install(key, history));
    let Some(history) = copy.history()?.filter(fits) else {
        return copy.discard().map(|()| false);
    };
    let end = history.tip().end;
    driver.change_log(key, LogChange::Replace, || {
        let mut files = key.log.files();
        files.install(copy, end)?;
        driver.with(|state| {
            state.engine.installed(key, history.clone());
            state.publish(key);
        });
        Ok(())
    })?;
    info!("{} has installed its leader's snapshot, up to offset {end}", key.id().partition);
    Ok(true)
}

/// Waits until the replica may copy more. Says whether it is throttled.
pub(super) async fn await_follower_throttle(driver: &Driver, key: &Key) -> bool {
    loop {
        let (me, metadata) = (driver.node.id(), driver.node.metadata());
        let rate = metadata.copy_rates(me).follower;
        let rate = rate.filter(|_| throttle::is_throttled(&metadata, key.id(), me));
        drop(metadata);
        match rate.and_then(|rate| driver.as_follower.wait(rate)) {
            Some(wait) => time::sleep(wait).await,
            None => return rate.is_some(),
        }
    }
}
