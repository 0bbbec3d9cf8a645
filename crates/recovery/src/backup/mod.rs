//! A copy of all that must outlive a store.

mod file;
mod filter;
mod format;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use coord_api::{Revision, Select, Session, StoreError, ZPath, Znode};
use replica_fsm::LeaderEpoch;
use serde::Serialize;
use znodes::{
    ClusterId, Delta, Folder, Key, TopicZnode, UnknownFormat, check_format, merge_deltas,
};

pub use self::file::SaveError;

/// Three years of seconds. It keeps a wrong clock from using up the epochs.
const GREATEST_LEAP: u32 = 100_000_000;

/// A cluster's lasting znodes, in a form that fits any store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    unix_millis: u64,
    discarded: u64,
    pub(crate) znodes: BTreeMap<ZPath, Bytes>,
}

/// What a backup holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// The cluster, if its id is readable.
    pub cluster_id: Option<String>,
    /// When it was taken, in milliseconds since 1970.
    pub taken_unix_ms: u64,
    /// The number of topics.
    pub topics: usize,
    /// The number of partitions in the readable ones.
    pub partitions: usize,
    /// The number of znodes.
    pub znodes: usize,
    /// The number of topics and states that were left out, as being deleted, orphaned or of no use.
    pub discarded: u64,
}

/// Why no backup was taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum BackupError {
    #[error("the store holds no cluster; check the URL, and its prefix or chroot")]
    NoCluster,
    #[error("the store holds an unfinished restore; run `regent store restore` again")]
    RestoreUnfinished,
    #[error(transparent)]
    UnknownFormat(#[from] UnknownFormat),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Deltas go oldest first. One that was read just before it went may lack its successors, and would
/// then undo them; its topic's znode, if read after this, has them all.
async fn drop_spent_moves(session: &dyn Session, tree: &mut Vec<Znode>) -> Result<(), StoreError> {
    let has_moves = |znode: &mut Znode| {
        matches!(Key::parse(&znode.path), Some(Key::Delta(..)))
            && Delta::parse(&znode.data).is_ok_and(|delta| !delta.moves.is_empty())
    };
    let mut deltas: Vec<_> = tree.extract_if(.., has_moves).collect();
    if !deltas.is_empty() {
        let left = read_again(session, &deltas.iter().map(identity).collect()).await?;
        // That read may have missed later ones in turn, so a topic keeps all from its first that is left.
        let left: BTreeSet<_> = left.iter().filter_map(|it| Key::parse(&it.path)).collect();
        deltas.retain(|znode| match Key::parse(&znode.path) {
            Some(Key::Delta(topic, number)) => {
                let before = left.range(..=Key::Delta(topic.clone(), number)).next_back();
                matches!(before, Some(Key::Delta(its_topic, _)) if *its_topic == topic)
            }
            _ => true,
        });
    }
    tree.append(&mut deltas);
    Ok(())
}

fn identity(znode: &Znode) -> (ZPath, Revision) {
    (znode.path.clone(), znode.stat.created)
}

/// Those of the znodes that are still there, and have not been made anew.
async fn read_again(
    session: &dyn Session,
    seen: &BTreeSet<(ZPath, Revision)>,
) -> Result<Vec<Znode>, StoreError> {
    let selects: Vec<_> = seen.iter().map(|(path, _)| Select::Node(path.clone())).collect();
    let mut znodes = session.read(&selects).await?;
    znodes.retain(|znode| seen.contains(&identity(znode)));
    Ok(znodes)
}

impl Backup {
    /// Reads a store, whose cluster may be running.
    ///
    /// A read is no snapshot. A restore trusts no state, so all that matters is that each topic comes
    /// with its settings. They are therefore read between two reads of the topic.
    pub async fn take(session: &dyn Session) -> Result<Self, BackupError> {
        let began = SystemTime::now();
        let mut tree = session.read(&[Select::Tree(ZPath::root())]).await?;
        let is_in = |znode: &Znode, folder| Folder::of(&znode.path) == Some(folder);
        let topics = tree.extract_if(.., |znode| is_in(znode, Folder::Topics));
        let seen: BTreeSet<_> = topics.map(|znode| identity(&znode)).collect();

        tree.retain(|znode| !is_in(znode, Folder::TopicConfigs));
        tree.extend(session.read(&[Folder::TopicConfigs.children()]).await?);

        drop_spent_moves(session, &mut tree).await?;
        tree.extend(read_again(session, &seen).await?);
        Self::of_owned(tree, began)
    }

    /// The backup of a whole tree, as it was at `time`.
    pub fn of(tree: &[Znode], time: SystemTime) -> Result<Self, BackupError> {
        Self::of_owned(tree.to_vec(), time)
    }

    fn of_owned(mut tree: Vec<Znode>, time: SystemTime) -> Result<Self, BackupError> {
        check_format(&tree)?;
        // A read may have listed the mark just too late, but the placeholder id is written with it.
        let (mark, id) = (Key::Restoring.path(), Key::ClusterId.path());
        let shows_restore =
            |it: &Znode| it.path == mark || (it.path == id && it.data == crate::restore::NO_ID_YET);
        if tree.iter().any(shows_restore) {
            return Err(BackupError::RestoreUnfinished);
        }
        merge_deltas(&mut tree);
        let (znodes, discarded) = filter::select_znodes(&tree);
        let shows_cluster =
            |key| matches!(key, Key::ClusterId | Key::ControllerEpoch | Key::Topic(_));
        if !znodes.keys().filter_map(Key::parse).any(shows_cluster) {
            return Err(BackupError::NoCluster);
        }
        let unix_millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Ok(Self { unix_millis: unix_millis.try_into().unwrap_or(u64::MAX), discarded, znodes })
    }

    /// What it holds.
    pub fn contents(&self) -> Contents {
        let size = |topic: Option<TopicZnode>| topic.map_or(0, |topic| topic.partitions.len());
        let sizes: Vec<_> = self.topics().map(|(_, topic)| size(topic)).collect();
        let id = self.znodes.get(&Key::ClusterId.path());
        Contents {
            cluster_id: id.and_then(|data| Some(ClusterId::parse(data).ok()?.to_string())),
            taken_unix_ms: self.unix_millis,
            topics: sizes.len(),
            partitions: sizes.iter().sum(),
            znodes: self.znodes.len(),
            discarded: self.discarded,
        }
    }

    /// How far a restore at `now` should raise every epoch: by a million, and one for each second of age.
    ///
    /// This passes the epochs that no replica can report, such as those that only clients remember.
    /// It does not pass those that elections have leapt to since an earlier restore of the same file.
    pub fn leap_at(&self, now: SystemTime) -> u32 {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let age = now.saturating_sub(Duration::from_millis(self.unix_millis)).as_secs();
        u32::try_from(age).unwrap_or(u32::MAX).saturating_add(LeaderEpoch::LEAP).min(GREATEST_LEAP)
    }

    /// Each with its content, if that is readable.
    fn topics(&self) -> impl Iterator<Item = (&ZPath, Option<TopicZnode>)> {
        let is_topic = |path| matches!(Key::parse(path), Some(Key::Topic(_)));
        let topics = self.znodes.iter().filter(move |(path, _)| is_topic(*path));
        topics.map(|(path, data)| (path, TopicZnode::parse(data).ok()))
    }
}
