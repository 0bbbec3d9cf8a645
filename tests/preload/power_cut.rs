//! Keeps what a process has synced in the folder that `POWER_CUT_FOLDER` names, so that a test can
//! take all the rest away.
//!
//! **Invariant:** an image changes only in `fsync` or `fdatasync`. Syncing a file keeps its bytes
//! but not its name, and syncing a folder keeps its names but not their bytes.
//!
//! The folder `POWER_CUT_IMAGES` holds:
//!
//! | File | Is |
//! |---|---|
//! | `file-ID` | A file's bytes |
//! | `folder-ID`, `folder-root` | A folder's entries, each a line with its image and its name |
//! | `off` | Made by the test. From then on no sync takes effect, or returns. |

use std::ffi::c_int;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;
use std::{env, thread};

/// Copying a whole log at each sync would starve the node. So a change is missed if it lies further
/// than this before the end of the file, both as it was at the last sync and as it is now.
const REWRITABLE_BYTES: u64 = 64 * 1024;

pub(crate) fn keep(descriptor: c_int) -> io::Result<()> {
    // Otherwise an earlier state could be written over a later one.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    let Some(root) = env::var_os("POWER_CUT_FOLDER") else { return Ok(()) };
    let images =
        env::var_os("POWER_CUT_IMAGES").ok_or(io::Error::other("POWER_CUT_IMAGES is not set"))?;
    let (open, images) = (format!("/proc/self/fd/{descriptor}"), Path::new(&images));
    let path = fs::read_link(&open)?;
    if !path.starts_with(&root) {
        return Ok(());
    }
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    if images.join("off").exists() {
        loop {
            thread::park();
        }
    }
    let metadata = fs::metadata(&open)?;
    let name = if path == root { "folder-root".to_owned() } else { image_name(&metadata)? };
    if metadata.is_dir() {
        keep_folder(open.as_ref(), &images.join(name))
    } else {
        keep_file(open.as_ref(), metadata.len(), &images.join(name))
    }
}

/// It outlasts a rename. The time of birth tells apart the files that one inode has been.
fn image_name(metadata: &Metadata) -> io::Result<String> {
    let kind = if metadata.is_dir() { "folder" } else { "file" };
    let born = metadata.created()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Ok(format!("{kind}-{}-{}", metadata.ino(), born.as_nanos()))
}

fn keep_file(file: &Path, length: u64, image: &Path) -> io::Result<()> {
    let mut file = File::open(file)?;
    let mut image = File::options().write(true).create(true).truncate(false).open(image)?;
    let start = length.min(image.metadata()?.len()).saturating_sub(REWRITABLE_BYTES);
    file.seek(SeekFrom::Start(start))?;
    image.seek(SeekFrom::Start(start))?;
    let copied = io::copy(&mut file.take(length - start), &mut image)?;
    image.set_len(start + copied)
}

fn keep_folder(folder: &Path, image: &Path) -> io::Result<()> {
    let entries = loop {
        match list(folder) {
            // Another thread has renamed an entry, which must not be missed under both names.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => break outcome?,
        }
    };
    // The process may be killed at any point.
    let draft = image.with_file_name("draft");
    fs::write(&draft, entries)?;
    fs::rename(draft, image)
}

fn list(folder: &Path) -> io::Result<String> {
    let line = |entry: fs::DirEntry| {
        Ok(format!("{} {}\n", image_name(&entry.metadata()?)?, entry.file_name().display()))
    };
    fs::read_dir(folder)?.map(|entry| line(entry?)).collect()
}
