//! Keeps the `meta` file in step with its edits. Those that arrive during a write share the next.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use tracing::debug;

use super::folder::sync_folder;
use super::meta::{Edit, FORMAT, Head, Meta, Unreadable};
use crate::{Error, lock};

const NAME: &str = "meta";
const DRAFT: &str = "meta.new";
/// Edits may take this much even after a smaller snapshot, which would otherwise be rewritten often.
const LEAST_ROOM: u64 = 16 << 10;

#[derive(Debug)]
pub(super) struct MetaFile {
    folder: PathBuf,
    /// Never held during I/O.
    state: Mutex<State>,
    /// Waiters do not queue for a lock, which a stream of later edits could keep from them for ever.
    write_ended: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// With every edit, saved or not.
    meta: Meta,
    /// The edits that no write has taken yet, encoded.
    pending: Vec<u8>,
    edits: u64,
    saved_edits: u64,
    is_writing: bool,
    has_earlier_format: bool,
    /// `None` at first and after a failure, when only a rewrite makes sure of what the file holds.
    tail: Option<Tail>,
}

/// What it takes to append to the file.
#[derive(Clone, Copy, Debug)]
struct Tail {
    head: Head,
    /// How many more bytes of edits it takes before it is rewritten.
    room: u64,
}

impl MetaFile {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let (folder, file) = (folder.to_owned(), folder.join(NAME));
        let (meta, format) = match read_synced(&file) {
            Ok(bytes) => Meta::decode(&bytes).map_err(|why| match why {
                Unreadable::Newer(found) => {
                    Error::NewerFormat { folder: folder.clone(), found, supported: FORMAT }
                }
                Unreadable::Damaged => Error::DamagedMeta { file },
            })?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => (Meta::default(), FORMAT),
            Err(cause) => return Err(Error::Disk { folder, cause }),
        };
        let state = State { meta, has_earlier_format: format < FORMAT, ..State::default() };
        Ok(Self { folder, state: Mutex::new(state), write_ended: Condvar::new() })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.join(NAME)
    }

    pub(super) fn look<T>(&self, look: impl FnOnce(&Meta) -> T) -> T {
        look(&lock(&self.state).meta)
    }

    /// Returns once the edit is synced. After an error, the next write still saves it.
    pub(super) fn edit(&self, edit: Edit) -> io::Result<()> {
        let line = edit.encode()?;
        let mut state = lock(&self.state);
        state.pending.extend(line);
        state.meta.apply(edit);
        self.save(state)
    }

    /// Waits for no write once the format is the present one.
    pub(super) fn raise_format(&self) -> io::Result<()> {
        let state = lock(&self.state);
        if state.has_earlier_format { self.save(state) } else { Ok(()) }
    }

    fn save<'a>(&'a self, mut state: MutexGuard<'a, State>) -> io::Result<()> {
        state.edits += 1;
        let mine = state.edits;
        loop {
            let must_wait = |state: &mut State| state.is_writing && state.saved_edits < mine;
            let waited = self.write_ended.wait_while(state, must_wait);
            state = waited.unwrap_or_else(PoisonError::into_inner);
            if state.saved_edits >= mine {
                return Ok(());
            }
            let (edits, pending) = (state.edits, std::mem::take(&mut state.pending));
            let tail = state.tail.take().filter(|tail| tail.room >= pending.len() as u64);
            let bytes = if tail.is_some() { pending } else { state.meta.encode()? };
            state.is_writing = true;
            drop(state);
            let written = match tail {
                Some(tail) => self.append(tail, &bytes),
                None => self.rewrite(&bytes),
            };
            state = lock(&self.state);
            state.is_writing = false;
            self.write_ended.notify_all();
            match written {
                Ok(tail) => {
                    (state.tail, state.saved_edits) = (Some(tail), edits);
                    state.has_earlier_format = false;
                }
                Err(cause) if tail.is_some() => debug!(%cause, "will write `meta` whole"),
                Err(cause) => return Err(cause),
            }
        }
    }

    fn append(&self, Tail { head, room }: Tail, edits: &[u8]) -> io::Result<Tail> {
        let mut file = File::options().write(true).open(self.path())?;
        if file.seek(io::SeekFrom::End(0))? != head.file_bytes() {
            return Err(io::Error::other("something else has changed its length"));
        }
        file.write_all(edits)?;
        // First, or a crash could leave a head that promises more than there is.
        file.sync_data()?;
        let head = head.after(edits);
        file.rewind()?;
        file.write_all(head.line().as_bytes())?;
        file.sync_data()?;
        Ok(Tail { head, room: room - edits.len() as u64 })
    }

    fn rewrite(&self, snapshot: &[u8]) -> io::Result<Tail> {
        let (draft, head) = (self.folder.join(DRAFT), Head::of(snapshot));
        let mut file = File::create(&draft)?;
        file.write_all(head.line().as_bytes())?;
        file.write_all(snapshot)?;
        file.sync_all()?;
        fs::rename(draft, self.path())?;
        sync_folder(&self.folder)?;
        // So the edits pay for the next rewrite, and the bytes written stay linear in them.
        Ok(Tail { head, room: LEAST_ROOM.max(snapshot.len() as u64) })
    }
}

/// A killed process leaves writes that can be read, yet would not outlast a power cut.
fn read_synced(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.read_to_end(&mut bytes)?;
    file.sync_data().map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::thread;

    use cluster::{Offset, ReplicaId, TopicId, TopicPartition};
    use tempfile::TempDir;

    use super::*;

    fn id(partition: i32) -> ReplicaId {
        let partition = TopicPartition::new("orders".parse().unwrap(), partition);
        ReplicaId { topic_id: TopicId([7; 16]), partition }
    }

    fn list(partition: i32) -> Edit {
        Edit::List(id(partition), Offset(0))
    }

    fn new_file() -> (TempDir, MetaFile) {
        let dir = TempDir::new().unwrap();
        let file = MetaFile::open(dir.path()).unwrap();
        (dir, file)
    }

    fn stored(file: &MetaFile) -> Meta {
        Meta::decode(&fs::read(file.path()).unwrap()).unwrap().0
    }

    #[test]
    fn the_bytes_written_are_linear_in_the_edits() {
        let (_dir, file) = new_file();
        let (mut written, mut rewrites, mut last) = (0, 0, None);
        for edit in (0..600).map(list).chain((0..600).map(|it| Edit::Unlist(id(it)))) {
            file.edit(edit).unwrap();
            let now = fs::metadata(file.path()).unwrap();
            let kept = last.filter(|&(inode, _)| inode == now.ino()).map_or(0, |(_, len)| len);
            written += now.len() - kept;
            rewrites += u32::from(kept == 0);
            last = Some((now.ino(), now.len()));
        }
        assert!(written < 1200 * 200, "{written}");
        assert!(rewrites > 1, "the file grows without end");
        assert_eq!(stored(&file), Meta::default());
    }

    #[test]
    fn a_shortened_or_changed_file_is_damaged_unless_only_an_unfinished_edit_is_hit() {
        let (_dir, file) = new_file();
        let join = Edit::Join { node: 1.into(), cluster: Some("c".into()) };
        for edit in [list(0), join, list(1), Edit::MarkDamaged(id(1)), Edit::Unlist(id(0))] {
            file.edit(edit).unwrap();
        }
        let (synced, meta) = (fs::read(file.path()).unwrap(), file.look(Meta::clone));
        let crashed = [synced.clone(), Edit::ClearIntact.encode().unwrap()].concat();
        for at in 0..crashed.len() {
            let mut changed = crashed.clone();
            changed[at] ^= 1;
            for bytes in [&crashed[..at], &changed] {
                let found = Meta::decode(bytes).ok().map(|(meta, _)| meta);
                assert_eq!(found.as_ref(), (at >= synced.len()).then_some(&meta), "{at}");
            }
        }
    }

    #[test]
    fn an_unfinished_edit_never_comes_to_count() {
        let (dir, file) = new_file();
        file.edit(list(0)).unwrap();
        let crashed = [fs::read(file.path()).unwrap(), list(1).encode().unwrap()].concat();
        fs::write(file.path(), crashed).unwrap();
        let file = MetaFile::open(dir.path()).unwrap();
        file.edit(list(2)).unwrap();
        file.edit(list(3)).unwrap();
        assert_eq!(stored(&file).replicas.into_keys().collect::<Vec<_>>(), [0, 2, 3].map(id));
    }

    #[test]
    fn the_write_after_a_failure_saves_everything() {
        let (dir, file) = new_file();
        file.edit(list(0)).unwrap();
        fs::write(file.path(), "").unwrap();
        fs::create_dir(dir.path().join(DRAFT)).unwrap();
        file.edit(list(1)).unwrap_err();
        fs::remove_dir(dir.path().join(DRAFT)).unwrap();
        file.edit(list(2)).unwrap();
        assert_eq!(stored(&file).replicas.len(), 3);
    }

    #[test]
    fn edits_from_many_threads_are_all_saved() {
        let (_dir, file) = new_file();
        thread::scope(|scope| {
            for first in (0..400).step_by(50) {
                let file = &file;
                scope
                    .spawn(move || (first..first + 50).for_each(|it| file.edit(list(it)).unwrap()));
            }
        });
        assert_eq!(stored(&file).replicas.len(), 400);
    }

    #[test]
    fn a_new_journal_does_not_wait_for_a_write_under_way() {
        let (_dir, file) = new_file();
        file.edit(list(0)).unwrap();
        lock(&file.state).is_writing = true;
        file.raise_format().unwrap();
    }
}
