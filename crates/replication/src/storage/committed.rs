//! A replica's `committed` file: a lower bound of its high watermark, and a CRC-32C of that.
//!
//! It is written in place and never synced. Any earlier value is a lower bound too, and so is the
//! zero that a torn or missing file stands for.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use cluster::Offset;

use super::folder::sync_folder;

const NAME: &str = "committed";

pub(super) fn read(replica: &Path) -> io::Result<Offset> {
    let bytes = match fs::read(replica.join(NAME)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    let offset = bytes.first_chunk().map(|&number| Offset(i64::from_be_bytes(number)));
    Ok(offset.filter(|&offset| encode(offset) == bytes).unwrap_or_default())
}

/// The log must be synced up to `offset`.
pub(super) fn raise(replica: &Path, offset: Offset) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(false).open(replica.join(NAME))?;
    file.write_all(&encode(offset))
}

/// Must come before the log is cut below the bound, or the next start would take that for a loss.
pub(super) fn forget(replica: &Path) -> io::Result<()> {
    match fs::remove_file(replica.join(NAME)) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
        _ => sync_folder(replica),
    }
}

fn encode(offset: Offset) -> Vec<u8> {
    let number = offset.0.to_be_bytes();
    [&number[..], &crc32c::crc32c(&number).to_be_bytes()].concat()
}
