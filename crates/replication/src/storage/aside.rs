//! Names for what may be the last copy of some records. Only an operator deletes those.

use std::path::{Path, PathBuf};

/// A segment that was cut for damage, or a damaged snapshot.
const DAMAGED: &str = "damaged";
/// What a follower cut after an election that went without those records.
pub(super) const CUT: &str = "cut";
/// A replica that was moved away after such an election.
pub(super) const REMOVED: &str = "removed";
/// What a follower last cut in the usual way. The next such cut replaces it.
pub(super) const LAST_CUT: &str = "last-cut";

/// A name beside `path` that ends in `kind`, and that nothing has.
pub(super) fn free_name(path: &Path, kind: &str) -> PathBuf {
    let mut names = (1..=u16::MAX).map(|nth| path.with_extension(format!("{nth}.{kind}")));
    names.find(|name| !name.exists()).unwrap_or_else(|| path.with_extension(kind))
}

pub(crate) fn damaged_name(path: &Path) -> PathBuf {
    free_name(path, DAMAGED)
}
