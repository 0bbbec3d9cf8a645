//! The log folder. All that touches a file blocks, and reaches async code only through [`Disk`].

mod aside;
mod committed;
mod disk;
mod folder;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod index;
mod log;
mod meta;
mod recovery;
mod segment;

pub(crate) use self::disk::Disk;
pub(crate) use self::folder::Folder;
pub(crate) use self::index::{EpochEnd, Tip};
pub(crate) use self::log::{Found, Log, Reader};
pub(crate) use self::meta::Meta;

#[cfg(test)]
mod tests;
