//! The log folder. All that touches a file blocks, and reaches async code only through
//! [`Disk`](crate::driver::Disk).

mod aside;
mod committed;
mod files;
mod folder;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod generation;
mod index;
mod journal;
mod log;
mod meta;
mod meta_file;
mod recovery;
mod scan;
mod segment;
mod side_by_side;
mod snapshot;
mod snapshot_copy;

pub(crate) use self::aside::damaged_name;
pub(crate) use self::files::Draft;
pub(crate) use self::folder::{Folder, sync_folder};
pub use self::index::SegmentInfo;
pub(crate) use self::journal::{Journal, replay_journals};
pub use self::log::Found;
pub(crate) use self::log::Log;
pub(crate) use self::meta::Edit;
pub(crate) use self::side_by_side::side_by_side;
pub(crate) use self::snapshot::{BLOCK_BYTES, Body, Position};
pub(crate) use self::snapshot_copy::SnapshotCopy;

#[cfg(test)]
mod tests;
